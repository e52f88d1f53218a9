"""Executes the tool calls of one model response, within the limits of a run."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from common.agent import history
from common.agent.context import RunContext
from common.agent.tools.direct_writes import close_turn
from common.agent.tools.local_tool import LocalTool
from common.agent.tools.read_status import format_read_status
from common.agent.tools.reads import execute_model_read
from common.agent.tools.registry import LOCAL_TOOLS
from common.agent.tools.writes import PendingCall, WriteExecutor
from common.agent.turn import SUPERSEDED_RESULT, set_result
from common.approval.request import COMPUTE_TOOL, ToolRequest, normalise_request, strip_reserved_arguments
from common.conversation import ToolCall, ToolResultMessage
from common.errors import ToolCallError
from common.i18n import Message
from common.i18n.messages import agent as messages
from common.mcp import ToolResult
from common.state.audit import AuditKind, Decision, Outcome

MAX_COMPUTATIONS = 20
MAX_REPEATED_CALLS = 3
MAX_CONCURRENT_READS = 10


class ToolExecutor:
    def __init__(self, run: RunContext, is_unattended: bool = False) -> None:
        """With `is_unattended`, offer only reads: no computation, and nothing that needs approval."""
        self._run, self._client = run, run.app.client
        self._write_executor = WriteExecutor(run)
        self._tools = {tool.name: strip_reserved_arguments(tool) for tool in run.app.tools}
        if is_unattended:
            self._write_executor.tools.clear()
            self._tools = {
                name: tool for name, tool in self._tools.items() if tool.is_read_only and name != COMPUTE_TOOL
            }
        self._tools |= self._write_executor.tools
        self._local_tools: dict[str, LocalTool] = {}
        for local_tool in LOCAL_TOOLS:
            if definition := local_tool.get_definition(run):
                self._tools[definition.name], self._local_tools[definition.name] = definition, local_tool
        self.tools = list(self._tools.values())
        self.limit_notice: Message | None = None  # Set when a limit ends the run.
        self.is_final = False  # Set when a receipt is the answer, so that no model call follows.
        self._computation_count = 0
        self._repeat_counts: Counter[int] = Counter()

    @property
    def has_sent_write(self) -> bool:
        return self._write_executor.has_sent_write

    async def execute_tool_calls(
        self, calls: Sequence[ToolCall], result_messages: Sequence[ToolResultMessage]
    ) -> None:
        """Execute `calls` and fill in `result_messages`. All writes run together, where the first one is."""
        pairs = list(zip(calls, result_messages, strict=True))
        write_pairs = [pair for pair in pairs if pair[0]["name"] in self._write_executor.tools]
        other_pairs = [pair for pair in pairs if pair[0]["name"] not in self._write_executor.tools]
        split_index = pairs.index(write_pairs[0]) if write_pairs else len(pairs)
        await self._execute_calls(other_pairs[:split_index])
        is_final = await self._execute_writes(write_pairs)
        await self._execute_calls(other_pairs[split_index:])
        if is_final and not other_pairs:
            self.is_final = True
            close_turn(self._run)
        elif history.count_chars(self._run.turn.messages) > history.MAX_RAW_TURN_CHARS:
            self.limit_notice = messages.SIZE_LIMIT(limit=history.MAX_RAW_TURN_CHARS)

    async def _execute_calls(self, pairs: Sequence[PendingCall]) -> None:
        """Execute calls that need no approval in order, adjacent reads concurrently."""
        for are_reads, adjacent_pairs in groupby(pairs, key=lambda pair: self._is_plain_read(pair[0])):
            group, batch_size = list(adjacent_pairs), MAX_CONCURRENT_READS if are_reads else 1
            for start_index in range(0, len(group), batch_size):
                if self.limit_notice:
                    return
                batch = group[start_index : start_index + batch_size]
                if are_reads:
                    self._run.reply.show_status(format_read_status([call for call, _ in batch]))
                executions = (self._execute_call(*pair) for pair in batch)
                for error in await asyncio.gather(*executions, return_exceptions=True):
                    if error:
                        raise error

    async def _execute_writes(self, pairs: Sequence[PendingCall]) -> bool:
        if self.limit_notice or not pairs:
            return False
        is_final = await self._write_executor.execute_writes(pairs)
        self._count_repeat([call for call, _ in pairs], "".join(message["text"] for _, message in pairs))
        return is_final

    def _is_plain_read(self, call: ToolCall) -> bool:
        tool = self._tools.get(call["name"])
        return bool(tool and tool.is_read_only and tool.name != COMPUTE_TOOL)

    async def _execute_call(self, call: ToolCall, result_message: ToolResultMessage) -> None:
        if self._run.input_queue.has_message():
            set_result(result_message, ToolResult(SUPERSEDED_RESULT, is_error=True))
            return
        result, local_tool = await self._dispatch_call(call), self._local_tools.get(call["name"])
        set_result(result_message, result, can_truncate=not local_tool or local_tool.can_truncate_result)
        self._count_repeat([call], result.text)

    def _count_repeat(self, calls: Sequence[ToolCall], result_text: str) -> None:
        calls_json = json.dumps([(call["name"], call["arguments"]) for call in calls], sort_keys=True)
        key = hash((calls_json, result_text))
        self._repeat_counts[key] += 1
        if self._repeat_counts[key] >= MAX_REPEATED_CALLS:
            self.limit_notice = messages.REPEAT_LIMIT(limit=MAX_REPEATED_CALLS)

    async def _dispatch_call(self, call: ToolCall) -> ToolResult:
        run, tool = self._run, self._tools.get(call["name"])
        try:
            if not tool:
                raise ToolCallError(
                    f"Not run: there is no such tool. This token has: {', '.join(self._tools)}."
                )
            request = normalise_request(tool.name, call["arguments"])
            if local_tool := self._local_tools.get(tool.name):
                return await local_tool.execute(run, request)
        except ToolCallError as error:
            kind = AuditKind.READ if tool and tool.is_read_only else AuditKind.WRITE
            run.record_call(
                ToolRequest(call["name"], call["arguments"]), Decision.BLOCKED, Outcome.NOT_SENT, kind
            )
            return ToolResult(str(error), is_error=True)
        if tool.name == COMPUTE_TOOL:
            return await self._execute_computation(request)
        return await execute_model_read(run, self._client, request)

    async def _execute_computation(self, request: ToolRequest) -> ToolResult:
        self._computation_count += 1
        if self._computation_count >= MAX_COMPUTATIONS:
            self.limit_notice = messages.COMPUTATION_LIMIT(limit=MAX_COMPUTATIONS)
        async with self._run.mcp_clients.computation_lock:
            self._run.reply.enqueue_notice(messages.COMPUTING(name=_get_short_name(request)))
            return await execute_model_read(self._run, self._client, request)


def _get_short_name(request: ToolRequest) -> str:
    """Return one short line, because the model wrote it and it appears inside our own text."""
    return request.title.removeprefix(f"{request.method} ").partition("?")[0]
