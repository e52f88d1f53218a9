"""Decides when a chat's due schedules and notifications get their turn.

Rules:
- Neither is delivered during a job, so neither comes between an approval prompt and its answer.
- In a busy chat, they go between two of the sender's jobs, one schedule at a time, so nobody starves.
- In an idle chat, they wait for the outbox to empty, so nothing accumulates while the platform is down.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from common.errors import UserFacingError
from common.gate.authorizer import AccessRevokedError
from common.runner.context import ChatContext
from common.runner.notifier import Notifier
from common.runner.scheduled_runs import claim_due_job
from common.state.jobs import ScheduleJob
from common.tasks import BackgroundTasks


class DueWorkScheduler:
    def __init__(self, chat: ChatContext, tasks: BackgroundTasks, is_chat_busy: Callable[[], bool]) -> None:
        self._chat, self._tasks, self._is_chat_busy = chat, tasks, is_chat_busy
        self._notifier = Notifier(chat)
        self._poll_task: asyncio.Task[None] | None = None
        self._has_deferred_work = False

    def start_work(self) -> ScheduleJob | None:
        """Start a due poll. Return the job of a due schedule, if it can run now."""
        is_busy = self._is_chat_busy()
        if (self._chat.outbox.has_pending_messages and not is_busy) or not self._can_call_app():
            return None
        if not self._poll_task or self._poll_task.done():
            self._poll_task = self._tasks.start_task(self._poll_app(), (AccessRevokedError, sqlite3.Error))
        self._has_deferred_work = is_busy
        return None if is_busy else claim_due_job(self._chat)

    def resume_work(self, can_claim_schedule: bool) -> ScheduleJob | None:
        """Deliver the notifications that waited for a job, and return the job of a schedule that did."""
        has_deferred_work, self._has_deferred_work = self._has_deferred_work, False
        with suppress(AccessRevokedError, sqlite3.Error):  # The work stays due.
            self._notifier.deliver_pending()
            if has_deferred_work and can_claim_schedule and self._can_call_app():
                return claim_due_job(self._chat)
        return None

    def _can_call_app(self) -> bool:
        chat = self._chat
        with suppress(AccessRevokedError, UserFacingError):
            is_rejected = chat.mcp_clients.is_token_rejected(chat.authorizer.authorize_tool_call())
            return chat.channel.holder.is_connected and not is_rejected
        return False

    async def _poll_app(self) -> None:
        await self._notifier.poll_if_due()
        if not self._is_chat_busy():
            self._notifier.deliver_pending()
