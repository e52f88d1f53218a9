"""Runs one job, and reports its failure to the sender."""

import asyncio
import logging
import sqlite3
from contextlib import suppress
from functools import partial

from common.adapter import PlatformError
from common.agent.context import RunContext
from common.agent.input_queue import RunAction
from common.agent.loop import run_agent
from common.agent.tools.write_batch import SLOW_WRITE_SECONDS
from common.agent.turn import Turn
from common.agent.user_input import add_waiting_messages
from common.approval.receipt import WriteOutcome
from common.delivery.rendering import join_lines
from common.delivery.stream import ReplyStream
from common.errors import UserFacingError
from common.gate.authorizer import AccessRevokedError
from common.gate.rules import TOKEN_DENIALS, DenialReason
from common.i18n import Message
from common.i18n.messages import notices
from common.mcp import DemoModeError, TokenRejectedError
from common.providers import ProviderError, RequestRejectedError
from common.runner.context import ChatContext
from common.runner.notices import DenialNotifier, format_last_write
from common.state import bindings, jobs, writes
from common.state.database import explain_sqlite_error
from common.state.jobs import Job, MessageJob
from common.state.writes import SENT_OUTCOMES
from common.tasks import BackgroundTasks

log = logging.getLogger(__name__)


class RunCancelledError(Exception):
    """The sender sent /stop."""


class JobExecutor:
    """Runs one chat's jobs, one at a time. A job whose end cannot be reported stays `running`."""

    def __init__(self, chat: ChatContext, denials: DenialNotifier) -> None:
        self.is_model_run = False  # Whether the current job answers a message with the model.
        self._chat, self._denials = chat, denials
        self._job_tasks, self._background_tasks = BackgroundTasks(), BackgroundTasks()
        # Resolves to the error that ended the current job, or to None on success.
        self._job_result: asyncio.Future[BaseException | None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._job_result is not None

    def end_job(self, error: BaseException) -> bool:
        """End the current job with `error`. Return False if there is none, or it is already ending."""
        if not self._job_result or self._job_result.done():
            return False
        self._job_result.set_result(error)
        self._job_tasks.cancel_tasks()
        return True

    async def close(self) -> None:
        await self._job_tasks.close()
        await self._background_tasks.close()

    async def execute_job(self, job: Job, action: RunAction | None) -> None:
        """Run `action`, or the agent if it is None."""
        chat = self._chat
        self._job_result = job_result = asyncio.get_running_loop().create_future()
        self.is_model_run = action is None
        if isinstance(job, MessageJob):
            chat.channel.chat_id = job.message.chat_id  # A reply goes to the topic of its message.
        reply = ReplyStream(
            channel=chat.channel,
            outbox=chat.outbox,
            background_tasks=self._background_tasks,
            store_draft_ids=partial(jobs.set_draft_ids, chat.database, job),
        )
        try:
            await chat.channel.holder.wait_for_connection()
            run = await chat.worker.commit_with_retry(lambda: self._start_job(job, reply))
            if not job_result.done():
                work = self._run_action(run, action or self._answer_message, job_result)
                await asyncio.wait([self._job_tasks.start_task(work)])
            if error := job_result.result():
                await self._handle_failure(run, error)
        finally:
            self._job_result = None
            reply.close()

    def _start_job(self, job: Job, reply: ReplyStream) -> RunContext:
        chat = self._chat
        chat.authorizer.authorize_reply()
        jobs.start_job(chat.database, job)
        return RunContext(
            database=chat.database,
            job=job,
            identity=chat.identity,
            authorizer=chat.authorizer,
            turn=Turn(chat.database, chat.identity.sender_id),
            reply=reply,
            channel=chat.channel,
            outbox=chat.outbox,
            input_queue=chat.input_queue,
            approvals=chat.approvals,
            mcp_clients=chat.mcp_clients,
            model_client=chat.worker.model_client,
            chat_tasks=self._background_tasks,
            write_tasks=chat.worker.write_tasks,
        )

    async def _run_action(
        self, run: RunContext, action: RunAction, job_result: asyncio.Future[BaseException | None]
    ) -> None:
        try:
            await action(run)
            run.reply.finish()
        except Exception as error:
            if not job_result.done():
                job_result.set_result(error)
            return
        if not job_result.done():
            job_result.set_result(None)
            # Nothing is awaited since the last output was enqueued, so this transaction is what stores it.
            await self._finish_job(run, "" if self.is_model_run else None)

    async def _answer_message(self, run: RunContext) -> None:
        assert isinstance(run.job, MessageJob)
        if not self._denials.was_reported(DenialReason.TOKEN_REJECTED):
            run.reply.start_typing()
        await add_waiting_messages(run, [run.job])
        if not run.turn.messages:  # It had only attachments, and all were refused.
            return
        await run_agent(run)
        self._denials.reset_reasons(DenialReason.TOKEN_REJECTED)

    async def _handle_failure(self, run: RunContext, error: BaseException) -> None:
        if isinstance(error, AccessRevokedError) and error.reason not in TOKEN_DENIALS:
            raise error
        is_interruption = isinstance(error, RunCancelledError | AccessRevokedError)
        if is_interruption:
            run.reply.discard_pending()
        await run.reply.render_backlog()
        await self._wait_for_sent_writes(run)
        if isinstance(error, RequestRejectedError | TokenRejectedError):
            with suppress(sqlite3.Error):  # The sender must be told even so.
                run.turn.discard_if_unanswered()
        notice = self._explain_error(run.job, error)
        last_error = None if is_interruption or not self.is_model_run else str(notice or error)
        if not is_interruption and isinstance(error, UserFacingError):
            log.warning("%s: a job failed. %s", run.identity.actor.binding_name, error.log_text)
        must_not_resend = self.is_model_run and not is_interruption and _may_have_written(run)
        if must_not_resend and isinstance(error, ProviderError) and error.advises_retry:
            notice = notices.PROVIDER_FAILED_AFTER_WRITE(name=error.message.values["name"])
        if notice and not is_interruption and not isinstance(error, TokenRejectedError):
            notice = notices.FAILURE(cause=notice)
        lines = [notice] if notice else []
        lines += format_last_write(run.approvals.get_last_call(run.job))
        lines += [notices.DO_NOT_RESEND()] if must_not_resend else []
        run.approvals.show_outcome(run.job)
        run.reply.enqueue_notice(*join_lines(lines))
        run.reply.finish()
        await self._finish_job(run, last_error)

    async def _wait_for_sent_writes(self, run: RunContext) -> None:
        if not run.sent_writes:
            return
        _, pending_writes = await asyncio.wait(run.sent_writes, timeout=SLOW_WRITE_SECONDS)
        if pending_writes:
            run.approvals.show_outcome(run.job, WriteOutcome.SENDING)
            run.outbox.enqueue_notice(notices.STOPPING())
            await asyncio.wait(pending_writes)

    def _explain_error(self, job: Job, error: BaseException) -> Message | None:
        """Return the notice for `error`, or None if the sender was already told."""
        match error:
            case RunCancelledError():
                return notices.STOPPED()
            case AccessRevokedError():
                return self._denials.record_denial(error.reason, job)
            case TokenRejectedError():
                return self._denials.record_denial(DenialReason.TOKEN_REJECTED, job, error.message)
            case PlatformError():
                return notices.UNDELIVERED()
            case sqlite3.Error():
                error = UserFacingError(explain_sqlite_error(error, self._chat.database.paths))
            case DemoModeError():
                asyncio.get_running_loop().call_later(1, self._chat.worker.request_recheck)
        if not isinstance(error, UserFacingError):
            log.error("%s: a job failed.", self._chat.identity.actor.binding_name, exc_info=error)
            return notices.UNEXPECTED()
        self._denials.reset_reasons(DenialReason.TOKEN_REJECTED)
        return error.message

    async def _finish_job(self, run: RunContext, last_error: str | None) -> None:
        """Store the turn and the output, and delete the job. A `last_error` of None keeps the stored one."""

        def store_result() -> None:
            run.turn.save()
            run.outbox.store_entries()
            if last_error is not None:
                bindings.set_last_error(run.database, run.identity.binding_id, last_error)
            jobs.finish_job(run.database, run.job)

        await self._chat.worker.commit_with_retry(store_result)


def _may_have_written(run: RunContext) -> bool:
    records = writes.list_job_writes(run.database, run.identity.sender_id, run.job.id)
    return any(record.outcome in SENT_OUTCOMES for record in records)
