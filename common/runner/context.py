"""The dependencies that a worker's chats share, and those of one chat."""

import asyncio
import sqlite3
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from common.agent.discovery import McpClientCache
from common.agent.input_queue import InputQueue
from common.approval.manager import ApprovalManager
from common.delivery.channel import OutboundChannel
from common.delivery.outbox import Outbox
from common.gate.authorizer import SenderAuthorizer, SenderIdentity
from common.gate.rules import DenialReason, RateLimiter
from common.net.http import HttpClient
from common.providers import ModelClient
from common.state.audit import Actor
from common.state.database import Database, explain_sqlite_error
from common.tasks import BackgroundTasks, iter_backoff_delays

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerContext:
    database: Database
    http: HttpClient
    model_client: ModelClient
    request_recheck: Callable[[], None]  # Makes the supervisor reload the settings and probe demo mode now.
    write_tasks: BackgroundTasks = field(default_factory=BackgroundTasks)  # A sent write outlives its chat.
    denial_counts: Counter[tuple[Actor, DenialReason]] = field(default_factory=Counter)  # Not yet audited.
    commit_errors: dict[object, str] = field(default_factory=dict)  # One for each commit that is retrying.

    async def commit_with_retry(self, change: Callable[[], T], *, durable: bool = False) -> T:
        """Run `change` in one transaction, retrying while the file is locked or the disk is full."""
        delays = iter_backoff_delays(max_seconds=5)
        try:
            while True:
                try:
                    with self.database.begin_transaction(durable=durable):
                        return change()
                except sqlite3.Error as error:
                    self.commit_errors[delays] = str(explain_sqlite_error(error, self.database.paths))
                await asyncio.sleep(next(delays))
        finally:
            self.commit_errors.pop(delays, None)


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatContext:
    worker: WorkerContext
    identity: SenderIdentity
    authorizer: SenderAuthorizer
    channel: OutboundChannel
    outbox: Outbox
    input_queue: InputQueue
    approvals: ApprovalManager
    mcp_clients: McpClientCache  # Shared by the binding's chats.
    rate_limiter: RateLimiter  # Shared by the binding's chats.

    @property
    def database(self) -> Database:
        return self.worker.database
