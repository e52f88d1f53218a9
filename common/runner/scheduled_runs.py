"""Starts a sender's due schedules as jobs, and runs those jobs."""

import logging
import sqlite3
import time
from dataclasses import replace

from common.agent.context import RunContext
from common.agent.input_queue import InputQueue
from common.agent.tools.schedules import format_task, to_local_time
from common.agent.unattended import UnattendedTurn, answer_schedule
from common.agent.user_input import format_time
from common.commands.reports import send_report
from common.delivery.rendering import join_lines
from common.errors import UserFacingError
from common.gate.authorizer import AccessRevokedError
from common.i18n import Message
from common.i18n.messages import notices
from common.i18n.messages import scheduling as messages
from common.mcp import DemoModeError, TokenRejectedError
from common.runner.context import ChatContext
from common.scheduling import occurrences
from common.state import jobs, schedules, senders, turns
from common.state.jobs import ScheduleJob
from common.state.schedules import RunOutcome, Schedule

log = logging.getLogger(__name__)
MIN_LATENESS_SECONDS = 120  # A run that starts later than this is labelled as late.
MAX_LAST_ANSWER_CHARS = 4000


def claim_due_job(chat: ChatContext) -> ScheduleJob | None:
    """Record the earliest due occurrence, and return its job. Report those that are too old to run."""
    database, sender_id = chat.database, chat.identity.sender_id
    if not schedules.find_due_schedule(database, sender_id, time.time()):
        return None  # Without the write lock and the sync.
    job, skip_notices = None, []
    with chat.outbox.begin_transaction():
        while not job and (occurrence := occurrences.claim_occurrence(database, sender_id, time.time())):
            schedule, due_at, is_skipped = occurrence
            if is_skipped:
                skip_notices.append(_format_skip_notice(schedule, due_at))
            else:
                job = jobs.add_schedule_job(database, sender_id, schedule.id, due_at)
        chat.outbox.enqueue_notice(*join_lines(skip_notices))
    return job


async def run_schedule(run: RunContext) -> None:
    job, binding_name = run.job, run.identity.actor.binding_name
    assert isinstance(job, ScheduleJob)
    if not (schedule := schedules.find_schedule(run.database, run.identity.sender_id, job.schedule_id)):
        return
    if time.time() - job.due_at > occurrences.MAX_LATENESS_SECONDS:  # It was claimed before a restart.
        run.reply.enqueue_notice(_format_skip_notice(schedule, job.due_at))
        _finish_run(run, schedule, RunOutcome.SKIPPED)
        return
    run.turn, run.input_queue = UnattendedTurn(run.database, schedule), InputQueue()
    run.reply.is_muted = True
    try:
        answer = await _deliver_answer(run, schedule, job.due_at)
    except (AccessRevokedError, TokenRejectedError, DemoModeError, sqlite3.Error):
        raise  # These concern the whole chat. The executor reports them, and the outcome stays "interrupted".
    except UserFacingError as error:
        log.warning("%s: schedule %d failed. %s", binding_name, schedule.id, error.log_text)
        _report_failure(run, schedule, error.message)
    except Exception:
        log.exception("%s: schedule %d failed.", binding_name, schedule.id)
        _report_failure(run, schedule, notices.UNEXPECTED())
    else:
        _finish_run(run, schedule, RunOutcome.DELIVERED if answer else RunOutcome.SILENT, answer)


async def recover_schedule(run: RunContext) -> None:
    """Report a scheduled run that an earlier worker left unfinished."""
    assert isinstance(run.job, ScheduleJob)
    run.reply.enqueue_notice(messages.RUN_INTERRUPTED(number=run.job.schedule_id))
    if schedule := schedules.find_schedule(run.database, run.identity.sender_id, run.job.schedule_id):
        _finish_run(run, schedule, RunOutcome.INTERRUPTED)


async def _deliver_answer(run: RunContext, schedule: Schedule, due_at: float) -> str:
    """Enqueue the report or the model's answer, and return its text, which is "" if there is none."""
    is_late, now = time.time() - due_at > MIN_LATENESS_SECONDS, to_local_time(schedule, time.time())
    answer = "" if schedule.report else await answer_schedule(run, schedule, now)
    if is_late and (schedule.report or answer):
        run.reply.enqueue_notice(messages.RUN_LATE(number=schedule.id, time=to_local_time(schedule, due_at)))
    if schedule.report:
        await send_report(schedule.report, run)
        return run.turn.messages[-1]["text"]
    run.reply.begin_section(run.turn.build_url_filter())
    run.reply.append_text(answer)
    await run.reply.render_backlog()
    return answer


def _report_failure(run: RunContext, schedule: Schedule, cause: Message) -> None:
    run.reply.enqueue_notice(notices.FAILURE(cause=messages.RUN_FAILED(number=schedule.id, cause=cause)))
    _finish_run(run, schedule, RunOutcome.FAILED)


def _finish_run(run: RunContext, schedule: Schedule, outcome: RunOutcome, answer: str = "") -> None:
    """Store the outcome together with the output, so that a kill loses neither."""
    database = run.database
    run.reply.finish()
    with database.begin_transaction():
        if answer:
            _add_to_conversation(run, schedule, answer)
        # The operator may have removed it during the run.
        if current := schedules.find_schedule(database, schedule.sender_id, schedule.id):
            if answer and schedule.prompt:
                current = replace(
                    current,
                    last_answer=answer[:MAX_LAST_ANSWER_CHARS],
                    is_last_answer_untrusted=run.turn.has_untrusted_content,
                )
            if occurrences.record_outcome(database, current, outcome):
                run.reply.enqueue_notice(messages.PAUSED_AFTER_FAILURES(number=schedule.id))
        run.outbox.store_entries()
        jobs.finish_job(database, run.job)


def _add_to_conversation(run: RunContext, schedule: Schedule, answer: str) -> None:
    cause_text = f"[Schedule {schedule.id} ran: {schedule.prompt or f'/{schedule.report}'}]"
    time_text = format_time(to_local_time(schedule, time.time()))
    turns.add_bot_initiated_turn(run.database, schedule.sender_id, cause_text, time_text, answer)
    run.approvals.guard_next_prompt()
    if run.turn.has_untrusted_content:
        senders.mark_untrusted_content(run.database, schedule.sender_id)


def _format_skip_notice(schedule: Schedule, due_at: float) -> Message:
    due_time = to_local_time(schedule, due_at)
    return messages.RUN_SKIPPED(number=schedule.id, task=format_task(schedule), time=due_time)
