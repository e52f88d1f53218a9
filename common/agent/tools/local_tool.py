"""The interfaces of the tools that otw-chat implements itself."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from common.agent.context import RunContext
from common.approval.plan import PlannedWrite
from common.approval.request import ToolRequest
from common.conversation import ToolDefinition
from common.mcp import ToolResult


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalTool:
    """A tool that needs no approval."""

    # Returns None if the run is not offered the tool. `run.app` is available. For the providers' prompt
    # caches, the definition must not change from one message to the next.
    get_definition: Callable[[RunContext], ToolDefinition | None]
    # May raise `ToolCallError`. It adds its own audit rows.
    execute: Callable[[RunContext, ToolRequest], Awaitable[ToolResult]]
    can_truncate_result: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalWrite:
    """A tool that changes otw-chat's own state, and needs the same approval as a write to the app."""

    definition: ToolDefinition
    # Validates the call, or raises `ToolCallError`, and returns `PlannedWrite.for_local_tool(...)`. It is
    # called for every prompt, including those after Ask again and after a restart.
    plan: Callable[[RunContext, ToolRequest], PlannedWrite]
    # Runs in the transaction that stores the outcome, and returns the result for the model. A
    # `ToolCallError`, raised before any change, makes the write fail.
    apply: Callable[[RunContext, ToolRequest], str]
