"""Handles a job that an earlier worker left running.

The job is reported and never run again. Its writes that were never sent get a new approval prompt.
"""

import time
from collections.abc import Sequence

from common.agent.context import RunContext
from common.agent.tools.direct_writes import repeat_writes
from common.delivery.rendering import join_lines
from common.errors import UserFacingError
from common.gate import rules
from common.gate.authorizer import AccessRevokedError
from common.i18n import Message
from common.i18n.messages import notices
from common.runner.notices import format_job_excerpt, format_last_write
from common.state import approvals, audit, jobs, settings, writes
from common.state.audit import Decision
from common.state.writes import SENT_OUTCOMES, WriteRecord, WriteState

RESTART_NOTE = "[otw-chat was restarted, and asked the user again about the writes that it had not sent.]"


async def recover_interrupted_job(run: RunContext) -> None:
    run.outbox.enqueue_deletions(jobs.get_draft_ids(run.database, run.job))
    run.approvals.guard_next_prompt()
    records = writes.list_job_writes(run.database, run.identity.sender_id, run.job.id)
    unsent_records = [record for record in records if record.state is WriteState.PENDING]
    must_prompt = await _try_resuming(run, unsent_records)
    if unsent_records and not must_prompt:
        _offer_writes(run, unsent_records)
    notice = _format_restart_notice(run)
    last_call = run.approvals.get_last_call(run.job)  # For a job of schema version 1, `records` is empty.
    may_have_written = any(record and record.outcome in SENT_OUTCOMES for record in (*records, last_call))
    notice += format_last_write(last_call)
    notice += [] if must_prompt or may_have_written else [notices.SAY_AGAIN()]
    run.approvals.show_outcome(run.job)
    run.reply.enqueue_notice(*join_lines(notice))
    if must_prompt:
        await repeat_writes(run, unsent_records, RESTART_NOTE)


async def _try_resuming(run: RunContext, records: Sequence[WriteRecord]) -> bool:
    """Return whether `records` get a new prompt now. If so, the app's tools are discovered."""
    if not records or _has_expired(run, records):
        return False
    if records[0].updated_at < rules.get_active_since(run.authorizer.authorize_reply()):
        return False  # The owner closed the gate on the prompt.
    try:
        await run.discover_tools()
    except (UserFacingError, AccessRevokedError):  # After a reboot, the app may still be starting.
        return False
    return not run.input_queue  # Anything that the sender wrote meanwhile comes first.


def _has_expired(run: RunContext, records: Sequence[WriteRecord]) -> bool:
    return time.time() - records[0].updated_at > settings.get_integer(run.database, "confirm-seconds")


def _offer_writes(run: RunContext, records: Sequence[WriteRecord]) -> None:
    """Leave `records` to the Ask again button of the interrupted prompt."""
    prompt = approvals.get_latest_prompt(run.database, run.job.id)
    with run.database.begin_transaction():
        for record in records:
            if record.decision is Decision.UNANSWERED and _has_expired(run, records):
                audit.set_decision(run.database, record.id, Decision.TIMED_OUT)
        if prompt:
            writes.offer_writes(run.database, [record.id for record in records], prompt.nonce)


def _format_restart_notice(run: RunContext) -> list[Message]:
    joined_jobs = jobs.list_joined_jobs(run.database, run.job)
    return [
        notices.RESTARTED(excerpt=format_job_excerpt(run.job)),
        *(notices.ALSO_INTERRUPTED(excerpt=format_job_excerpt(job)) for job in joined_jobs),
    ]
