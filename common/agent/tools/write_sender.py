"""Sends one approved write: locks its row, rechecks it, commits its state, sends it once, and verifies it."""

import asyncio
import re
import sqlite3
import time
from contextlib import ExitStack, suppress

from common.agent.context import RunContext
from common.agent.tools.local_tool import LocalWrite
from common.agent.tools.registry import LOCAL_WRITES
from common.agent.tools.write_queue import NOT_RUN, QueuedWrite, WriteQueue
from common.approval.plan import RowUnreadableError, Verification, VerificationStatus
from common.approval.planner import WritePlanner
from common.approval.receipt import WriteOutcome
from common.approval.request import ToolRequest
from common.errors import ToolCallError, UserFacingError
from common.gate.authorizer import AccessRevokedError
from common.mcp import McpError, OutcomeUnknownError, ToolResult, has_untrusted_content, parse_result_text
from common.resources import match_path
from common.scheduling.notifications import watch_reminder
from common.state import writes
from common.state.audit import Outcome
from common.state.row_locks import acquire_row_lock

UNKNOWN_RESULT = (
    "The write was sent but the app did not confirm it: it may or may not have run. "
    "Do not send it again. Read the data to find out."
)
MAX_STORED_ERROR_CHARS = 1000
# How the app reports a failure of the endpoint behind its MCP server, which may follow the commit.
_SERVER_ERROR_PATTERN = re.compile(r"HTTP 5\d\d\b|internal dispatch error")


class WriteSender:
    def __init__(self, run: RunContext, planner: WritePlanner, queue: WriteQueue) -> None:
        self.is_all_verified = True  # Whether every write that was done is also verified.
        self._run, self._planner, self._queue = run, planner, queue

    async def send_write(self, write: QueuedWrite) -> WriteOutcome:
        """Return the outcome. After `CHANGED` or `UNREADABLE`, `write` is still pending."""
        run = self._run
        if local_write := LOCAL_WRITES.get(write.plan.request.tool):
            return self._apply_local_write(write, local_write)
        with ExitStack() as row_lock:
            if write.plan.row_key:
                row_lock.callback(await acquire_row_lock(run.database.paths, write.plan.row_key))
            try:
                if not await self._planner.is_unchanged(write.plan):
                    return WriteOutcome.CHANGED
            except RowUnreadableError:
                return WriteOutcome.UNREADABLE
            run.authorize_call(run.app.client)
            with run.database.begin_transaction(durable=True):
                self._queue.store_result(write, ToolResult(UNKNOWN_RESULT, is_error=True), Outcome.UNKNOWN)
            # The task keeps the lock, since it continues if the run is cancelled.
            task = run.write_tasks.start_task(
                self._call_app(write, row_lock.pop_all()), (sqlite3.Error, McpError)
            )
        run.sent_writes.append(task)
        await asyncio.wait([task])
        return task.result()

    async def _call_app(self, write: QueuedWrite, row_lock: ExitStack) -> WriteOutcome:
        """Send the write and store its outcome. Only the worker's exit cancels this task."""
        run, request = self._run, write.plan.request
        with row_lock:
            try:
                result = await run.app.client.call_tool(request.tool, request.arguments, is_repeatable=False)
            except OutcomeUnknownError:
                return WriteOutcome.UNKNOWN
            except McpError as error:
                self._queue.store_result(write, ToolResult(f"Not sent. {error}", True), Outcome.NOT_SENT)
                raise
            if has_untrusted_content(request.path, result.text):
                run.turn.mark_untrusted_content()
            if result.is_error and _SERVER_ERROR_PATTERN.match(result.text):
                unknown_result = ToolResult(f"{UNKNOWN_RESULT} The app answered: {result.text}", True)
                self._queue.store_result(write, unknown_result, Outcome.UNKNOWN)
                return WriteOutcome.UNKNOWN
            if result.is_error:
                return self._store_failure(write, result.text)
            with run.database.begin_transaction():
                _watch_written_reminder(run, request, result)
                self._queue.store_result(write, result, Outcome.OK)
            return await self._verify_write(write, result)

    async def _verify_write(self, write: QueuedWrite, result: ToolResult) -> WriteOutcome:
        status = VerificationStatus.UNVERIFIED
        with suppress(AccessRevokedError, UserFacingError):  # The gate has closed on the read.
            verification = await self._planner.verify_write(write.plan, result)
            if has_untrusted_content(write.plan.request.path, verification.model_text):
                self._run.turn.mark_untrusted_content()
            self._store_verification(write, verification)
            status = verification.status
        self.is_all_verified &= status is VerificationStatus.VERIFIED
        return WriteOutcome.DIFFERENT if status is VerificationStatus.DIFFERENT else WriteOutcome.DONE

    def _apply_local_write(self, write: QueuedWrite, local_write: LocalWrite) -> WriteOutcome:
        run = self._run
        run.authorizer.authorize_tool_call()
        try:
            with run.database.begin_transaction(durable=True):
                result_text = local_write.apply(run, write.plan.request)
                self._queue.store_result(write, ToolResult(result_text), Outcome.OK)
        except ToolCallError as error:
            return self._store_failure(write, str(error))
        except sqlite3.Error:  # The change was rolled back.
            self._queue.set_result(write, NOT_RUN)
            raise
        return WriteOutcome.DONE

    def _store_failure(self, write: QueuedWrite, error_text: str) -> WriteOutcome:
        with self._run.database.begin_transaction():
            writes.set_error(self._run.database, write.id, error_text[:MAX_STORED_ERROR_CHARS])
            self._queue.store_result(write, ToolResult(error_text, is_error=True), Outcome.FAILED)
        return WriteOutcome.FAILED

    def _store_verification(self, write: QueuedWrite, verification: Verification) -> None:
        with self._run.database.begin_transaction():
            writes.set_verification(self._run.database, write.id, verification.to_json())
            self._queue.store_result(write, ToolResult(verification.model_text), Outcome.OK)


def _watch_written_reminder(run: RunContext, request: ToolRequest, result: ToolResult) -> None:
    """If the write created or changed a reminder, have its notifications sent to this chat."""
    match = match_path(request.path, request.method) if run.app.catalog.is_app else None
    if match and match.profile.name == "reminders" and request.method != "DELETE":
        row = match.profile.extract_row(parse_result_text(result.text).value) or {}
        if reminder_id := match.row_id or row.get("id"):
            reminder = {"id": reminder_id} if match.row_id else row
            watch_reminder(run.database, run.identity.sender_id, reminder, time.time())
