"""Routes one sender's messages and button presses, in the platform's order.

A message is the first of these that applies: /lock, denied, an edit, /stop, a reply to a prompt, or queued.
"""

import asyncio
import logging
import sqlite3
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from common.adapter import ButtonPress, IncomingMessage, PlatformError
from common.agent.input_queue import RunAction
from common.agent.user_input import CONTINUATION_TIMEOUT_SECONDS
from common.approval.replies import ReplyKind, is_bare_refusal
from common.commands.buttons import find_button_action
from common.commands.registry import LOCK, STOP, get_command_action, parse_command
from common.delivery.channel import OutboundChannel
from common.gate import rules
from common.gate.authorizer import AccessRevokedError
from common.gate.rules import DenialReason
from common.i18n import LocalizedText, Message
from common.i18n.messages import approval, notices
from common.runner.context import ChatContext
from common.runner.due_work import DueWorkScheduler
from common.runner.executor import JobExecutor, RunCancelledError
from common.runner.language import PlatformLanguageTracker
from common.runner.notices import DenialNotifier, format_job_excerpt
from common.runner.ordering import EventBuffer, ParsedMessage
from common.runner.recovery import recover_interrupted_job
from common.runner.scheduled_runs import recover_schedule, run_schedule
from common.state import bindings, jobs, schedules, settings
from common.state.jobs import ButtonJob, Job, JobPhase, MessageJob, ScheduleJob
from common.tasks import BackgroundTasks

log = logging.getLogger(__name__)
MAX_QUEUED_MESSAGES = 200
MAX_CONTINUATION_PARTS = 30  # Of a split paste or an album. Later parts count towards the rate limit.
LOCK_REPLY_TIMEOUT_SECONDS = 10  # How long the connection stays open for the reply to /lock.
TOO_OLD_STATUS = "A message over ten minutes old was not run. If it was new, this host's clock is wrong."


class ChatSession:
    def __init__(self, chat: ChatContext, latest_message_id: int) -> None:
        """Take over the jobs and the output that an earlier worker left unfinished."""
        self._chat = chat
        self._denials = DenialNotifier(chat)
        self._executor = JobExecutor(chat, self._denials)
        self._background_tasks, self._lock_reply_tasks = BackgroundTasks(), BackgroundTasks()
        self._language_tracker = PlatformLanguageTracker(chat, self._background_tasks)
        self._events = EventBuffer()
        self._due_work = DueWorkScheduler(chat, self._background_tasks, self._has_jobs)
        self._latest_input_id = latest_message_id  # An edit of this message or a later one is a correction.
        self._previous_part: IncomingMessage | None = None  # The last message, if it may continue.
        self._continuation_count = 0
        self._was_previous_part_denied = False
        self._is_paused = self._has_gap = False
        self._queue_task: asyncio.Task[None] | None = None
        sender_id = chat.identity.sender_id
        self._interrupted_jobs = deque(jobs.list_jobs(chat.database, sender_id, JobPhase.RUNNING))
        for job in jobs.list_jobs(chat.database, sender_id, JobPhase.WAITING):
            if isinstance(job, MessageJob):
                self._events.add_message(ParsedMessage(job, parse_command(job.message)))
            elif isinstance(job, ButtonJob):
                self._route_button_job(job)
            else:
                chat.input_queue.add_job(job, run_schedule)
        with suppress(AccessRevokedError):
            chat.outbox.load_entries(rules.get_active_since(chat.authorizer.authorize_reply()))
        chat.approvals.on_prompt_sent = self._route_events

    def receive_message(self, job: MessageJob) -> None:
        if not self._executor.is_busy:
            self._chat.channel.chat_id = job.message.chat_id
        parsed = ParsedMessage(job, parse_command(job.message))
        if parsed.is_command(LOCK):
            self._route_message(parsed)
        else:
            self._events.add_message(parsed)
            self._route_events()

    def receive_button_press(self, press: ButtonPress) -> LocalizedText:
        """Return the text that answers the press."""
        self._language_tracker.record_tag(press.language)
        if self._must_hold_events():
            self._events.add_press(press)
            return LocalizedText("")
        notice = self._route_press(press)
        return self._chat.channel.localize(notice) if notice else LocalizedText("")

    def begin_catch_up(self) -> None:
        """Hold new events while earlier messages may still arrive."""
        self._is_paused = self._has_gap = True
        self._denials.reset_reasons(DenialReason.SENT_WHILE_OFF, DenialReason.TOO_OLD)

    def resume_routing(self, has_gap: bool = False) -> None:
        """Route the held events. With `has_gap`, an open prompt waits, since a refusal may be missing."""
        self._is_paused, self._has_gap = False, has_gap
        self._route_events()
        self._start_queue_task()

    def send_notice(self, notice: Message) -> None:
        self._chat.outbox.enqueue_notice(notice)

    def start_due_work(self) -> None:
        """Start a due schedule or notification poll, now or after the current job."""
        if not self._is_paused and (job := self._due_work.start_work()):
            self._chat.input_queue.add_job(job, run_schedule)
            self._start_queue_task()

    def recheck_access(self) -> None:
        """End the current job if the gate has closed."""
        try:
            if self._executor.is_busy:
                self._chat.authorizer.authorize_tool_call()
        except AccessRevokedError as error:
            self._executor.end_job(error)

    async def close(self) -> None:
        self._is_paused = True
        await self._background_tasks.close()
        await self._executor.close()
        await self._lock_reply_tasks.wait_for_tasks(LOCK_REPLY_TIMEOUT_SECONDS)
        await self._lock_reply_tasks.close()
        await self._chat.outbox.close(is_gate_closed=not self._chat.authorizer.can_reply())

    def _has_jobs(self) -> bool:
        return bool(self._executor.is_busy or self._chat.input_queue or self._interrupted_jobs)

    def _must_hold_events(self) -> bool:
        approvals = self._chat.approvals
        return self._is_paused or approvals.is_sending_prompt or (self._has_gap and approvals.has_open_prompt)

    def _route_events(self) -> None:
        if self._is_paused:
            return
        for event in self._events.pop_events():
            is_stop = isinstance(event, ParsedMessage) and event.is_command(STOP)
            if self._must_hold_events() and not is_stop:
                self._events.restore_event(event)
            elif isinstance(event, ParsedMessage):
                self._route_message(event)
            elif notice := self._route_press(event.press):
                self.send_notice(notice)

    def _route_press(self, press: ButtonPress) -> Message | None:
        chat = self._chat
        if chat.approvals.handle_button_press(press.data):
            return None
        if not find_button_action(press.data):
            return approval.PROMPT_CLOSED()
        try:
            job = jobs.add_button_job(chat.database, chat.identity.sender_id, press.data)
        except sqlite3.Error:  # No platform redelivers a press. The supervisor reports the cause.
            return notices.PRESS_NOT_STORED()
        self._route_button_job(job)
        return None

    def _route_button_job(self, job: ButtonJob) -> None:
        action = find_button_action(job.data)
        if not action or time.time() - job.pressed_at > rules.MAX_MESSAGE_AGE_SECONDS:
            self._deny_job(job, DenialReason.TOO_OLD)
        elif self._try_admitting(job, job.pressed_at):
            self._enqueue_job(job, action)

    def _route_message(self, parsed: ParsedMessage) -> None:
        try:
            binding = self._chat.authorizer.authorize_reply()
        except AccessRevokedError:  # The job stays stored, and is reported when the gate opens.
            return
        job, message, now = parsed.job, parsed.job.message, time.time()
        self._language_tracker.record_tag(message.language)
        age_denial = rules.check_message_age(binding, message.sent_at, now)
        # Locking only removes access, so neither the message's age nor the token prevents it.
        if parsed.is_command(LOCK) and age_denial is not DenialReason.SENT_WHILE_OFF:
            self._lock_reply_tasks.start_task(self._switch_off(job))
        elif reason := rules.check_token(binding, now) or age_denial:
            self._deny_job(job, reason)
        elif message.is_edited and parsed.command:
            self._finish_without_run(job, notices.EDITED_COMMAND())
        elif message.is_edited and message.id < self._latest_input_id:
            self._finish_without_run(job, notices.EDITED_OLDER_MESSAGE())
        elif parsed.is_command(STOP):
            self._stop_current_job(job)
        elif not self._try_answering_prompt(parsed):
            self._accept_message(parsed)

    def _try_answering_prompt(self, parsed: ParsedMessage) -> bool:
        """Apply the message to any open prompt, and return whether that consumed it."""
        message = parsed.job.message
        # A run with no model cannot act on the words of a refusal, so those start a run of their own.
        has_no_other_use = message.is_plain_text and not (parsed.command or message.may_continue)
        has_no_other_use &= self._executor.is_model_run or is_bare_refusal(message.text or "")
        kind = self._chat.approvals.handle_message(message, can_consume=has_no_other_use)
        if kind is ReplyKind.AMBIGUOUS:
            self._finish_without_run(parsed.job, notices.NOT_COUNTED())
        elif kind is ReplyKind.APPROVAL or (kind is ReplyKind.REFUSAL and has_no_other_use):
            self._finish_without_run(
                parsed.job, notices.SECRET_REDACTED() if message.has_redacted_secret else None
            )
        else:
            return False
        return True

    def _accept_message(self, parsed: ParsedMessage) -> None:
        job, message = parsed.job, parsed.job.message
        if not self._try_admitting_message(job):
            return
        if not ((message.text or "").strip() or message.forwarded_text or message.attachments):
            self._finish_without_run(job, notices.NOTHING_READABLE())
            return
        if message.has_redacted_secret:
            self.send_notice(notices.SECRET_REDACTED())
        if message.has_unreadable_content or (parsed.command and message.attachments):
            self.send_notice(notices.PARTLY_READABLE())
        self._latest_input_id = max(self._latest_input_id, message.id)
        self._enqueue_job(job, get_command_action(parsed.command) if parsed.command else None)

    def _try_admitting_message(self, job: MessageJob) -> bool:
        """Admit or deny all the parts of a split paste or an album together, as one message."""
        message = job.message
        is_continuation = self._is_continuation(message)
        self._previous_part = message if message.may_continue else None
        if is_continuation and self._was_previous_part_denied:
            self._finish_without_run(job)
        else:
            self._was_previous_part_denied = not self._try_admitting(job, message.sent_at, is_continuation)
        return not self._was_previous_part_denied

    def _is_continuation(self, message: IncomingMessage) -> bool:
        max_gap_seconds = (
            CONTINUATION_TIMEOUT_SECONDS + self._chat.channel.holder.platform.timestamp_resolution_seconds
        )
        follows_part = (
            self._previous_part and message.sent_at - self._previous_part.sent_at <= max_gap_seconds
        )
        self._continuation_count = self._continuation_count + 1 if follows_part else 0
        return 0 < self._continuation_count < MAX_CONTINUATION_PARTS

    def _try_admitting(self, job: Job, sent_at: float, is_continuation: bool = False) -> bool:
        """Apply the queue limit and the rate limit, and deny `job` if it exceeds one."""
        chat = self._chat
        if len(chat.input_queue) >= MAX_QUEUED_MESSAGES:
            self._deny_job(job, DenialReason.QUEUE_FULL)
        elif is_continuation or chat.rate_limiter.try_acquire(
            sent_at, settings.get_integer(chat.database, "rate-limit")
        ):
            return True
        else:
            self._deny_job(job, DenialReason.RATE_LIMITED)
        return False

    def _enqueue_job(self, job: Job, action: RunAction | None) -> None:
        self._denials.reset_gate_reasons()
        self._chat.input_queue.add_job(job, action)
        self._start_queue_task()

    def _stop_current_job(self, stop_job: Job) -> None:
        if self._executor.is_busy:
            was_running = self._executor.end_job(RunCancelledError())
            self._chat.approvals.close_open_prompt()
            self._finish_without_run(stop_job, None if was_running else notices.ENDING())
        elif self._chat.input_queue:  # /stop arrived together with the messages that it stops.
            first_job, action = self._chat.input_queue.pop_job()
            skipped_jobs = [first_job, *([] if action else self._chat.input_queue.pop_messages())]
            for job in skipped_jobs:
                self._finish_without_run(job, notices.STOPPED_BEFORE_START(excerpt=format_job_excerpt(job)))
            self._finish_without_run(stop_job)
        else:
            self._finish_without_run(stop_job, notices.IDLE())

    async def _switch_off(self, job: MessageJob) -> None:
        chat = self._chat

        def store_switch() -> None:
            settings.set_switch(chat.database, False, chat.identity.actor)
            jobs.finish_job(chat.database, job)

        await chat.worker.commit_with_retry(store_switch, durable=True)
        chat.worker.request_recheck()
        # The reply bypasses the outbox, which the closed gate holds.
        channel = OutboundChannel(
            chat.channel.holder, job.message.chat_id, lambda: None, lambda: chat.channel.locale
        )
        with suppress(PlatformError):
            await channel.send_until_attempted(
                channel.render_parts(notices.LOCKED())[0], retries_server_errors=True
            )

    def _deny_job(self, job: Job, reason: DenialReason) -> None:
        chat = self._chat
        self._finish_without_run(job, self._denials.record_denial(reason, job))
        if reason is DenialReason.TOO_OLD:  # A wrong clock denies every message, and the sender is told once.
            self._start_task(
                chat.worker.commit_with_retry(
                    lambda: bindings.set_last_error(chat.database, chat.identity.binding_id, TOO_OLD_STATUS)
                )
            )

    def _finish_without_run(self, job: Job, notice: Message | None = None) -> None:
        """Finish `job` with at most a notice, which does not wait for the queue."""
        chat = self._chat

        def store_result() -> None:
            chat.outbox.store_entries()
            jobs.finish_job(chat.database, job)

        self._start_task(chat.worker.commit_with_retry(store_result))  # It runs before the delivery.
        if notice:
            chat.outbox.enqueue_notice(
                notice, chat_id=job.message.chat_id if isinstance(job, MessageJob) else ""
            )

    def _start_queue_task(self) -> None:
        has_jobs = self._chat.input_queue or self._interrupted_jobs
        if has_jobs and not self._is_paused and (not self._queue_task or self._queue_task.done()):
            self._queue_task = self._start_task(self._drain_queue())

    async def _drain_queue(self) -> None:
        with suppress(AccessRevokedError):
            while self._interrupted_jobs or self._chat.input_queue:
                if self._interrupted_jobs:
                    job = self._interrupted_jobs.popleft()
                    action: RunAction | None = (
                        recover_schedule if isinstance(job, ScheduleJob) else recover_interrupted_job
                    )
                else:
                    job, action = self._chat.input_queue.pop_job()
                await self._execute_job(job, action)
                can_claim_schedule = not (isinstance(job, ScheduleJob) or self._is_paused)
                if due_job := self._due_work.resume_work(can_claim_schedule):
                    await self._execute_job(due_job, run_schedule)
                    self._due_work.resume_work(can_claim_schedule=False)

    async def _execute_job(self, job: Job, action: RunAction | None) -> None:
        try:
            await self._executor.execute_job(job, action)
            if isinstance(job, ScheduleJob):
                schedules.delete_abandoned_schedules(self._chat.database)
        except AccessRevokedError:
            raise
        except Exception:  # The next job may succeed.
            log.exception("A message could not be answered.")
        self._route_events()  # Any that waited for this job's prompt.

    def _start_task(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        return self._background_tasks.start_task(coroutine, expected_errors=(AccessRevokedError,))
