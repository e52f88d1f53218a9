"""The dependencies of one agent run."""

import asyncio
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from common.agent.discovery import DiscoveredTools, McpClientCache
from common.agent.input_queue import InputQueue
from common.agent.turn import Turn
from common.approval.manager import ApprovalManager
from common.approval.request import ToolRequest
from common.delivery.channel import OutboundChannel
from common.delivery.outbox import Outbox
from common.delivery.stream import ReplyStream
from common.errors import UserFacingError
from common.gate.authorizer import SenderAuthorizer, SenderIdentity
from common.i18n.messages import agent as messages
from common.mcp import McpClient
from common.providers import ModelClient
from common.state import audit
from common.state.audit import AuditKind, Decision, Outcome
from common.state.database import Database
from common.state.jobs import Job
from common.state.personas import Persona, load_persona
from common.tasks import BackgroundTasks

MAX_AUDIT_DETAIL_CHARS = 500


@dataclass(kw_only=True)
class RunContext:
    """What a job works with, whether it runs the agent, a command or the action of a button."""

    database: Database
    job: Job
    identity: SenderIdentity
    authorizer: SenderAuthorizer
    turn: Turn
    reply: ReplyStream
    channel: OutboundChannel
    outbox: Outbox
    input_queue: InputQueue
    approvals: ApprovalManager
    mcp_clients: McpClientCache
    model_client: ModelClient
    chat_tasks: BackgroundTasks  # These outlive the run.
    write_tasks: BackgroundTasks  # These outlive the chat.
    sent_writes: list[asyncio.Task[Any]] = field(default_factory=list)  # This run's `write_tasks`.

    app: DiscoveredTools = field(init=False)  # Set by `discover_tools`.

    @cached_property
    def persona(self) -> Persona:
        return load_persona(self.database, self.authorizer.authorize_tool_call().persona_id)

    async def discover_tools(self) -> DiscoveredTools:
        """Check the token with the app, and set `app` to what it can access now."""
        self.app = await self.mcp_clients.discover_tools(self.authorizer.authorize_tool_call())
        return self.app

    def authorize_call(self, client: McpClient) -> None:
        """Apply the gate, and check that `client` still has the binding's token. Use before every call."""
        if self.mcp_clients.get_client(self.authorizer.authorize_tool_call()) is not client:
            raise UserFacingError(messages.TOKEN_REPLACED())

    def record_call(
        self, request: ToolRequest, decision: Decision, outcome: Outcome, kind: AuditKind = AuditKind.READ
    ) -> None:
        """Add the audit row of a call that has no approval prompt."""
        detail = json.dumps(request.arguments)[:MAX_AUDIT_DETAIL_CHARS]
        audit.record_event(
            self.database,
            kind,
            request.title,
            self.identity.actor,
            detail=detail,
            decision=decision,
            outcome=outcome,
        )
