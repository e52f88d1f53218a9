"""Builds the notices for a message that is denied or interrupted."""

import time

from common.gate.rules import DenialReason
from common.i18n import Message
from common.i18n.messages import approval, notices
from common.runner.context import ChatContext
from common.state import jobs, settings
from common.state.audit import Outcome
from common.state.jobs import Job, MessageJob
from common.state.writes import WriteRecord

MAX_EXCERPT_CHARS = 40
_DENIAL_NOTICES = {
    DenialReason.TOKEN_REJECTED: notices.TOKEN_REJECTED,
    DenialReason.TOKEN_NOT_EXTERNAL: notices.TOKEN_NOT_EXTERNAL,
    DenialReason.TOKEN_EXPIRED: notices.TOKEN_EXPIRED,
    DenialReason.RATE_LIMITED: notices.RATE_LIMITED,
    DenialReason.QUEUE_FULL: notices.QUEUE_FULL,
    DenialReason.SENT_WHILE_OFF: notices.SENT_WHILE_OFF,
    DenialReason.SENT_BEFORE_RESTORE: notices.SENT_BEFORE_RESTORE,
    DenialReason.TOO_OLD: notices.TOO_OLD,
}
_LAST_WRITE_NOTICES = {
    Outcome.OK: approval.LAST_WRITE_DONE,
    Outcome.FAILED: approval.LAST_WRITE_FAILED,
    Outcome.UNKNOWN: approval.RESPONSE_LOST,
    Outcome.NOT_SENT: approval.LAST_WRITE_NOT_SENT,
}


class DenialNotifier:
    """Counts every denied message of one paired sender, and reports each reason once."""

    def __init__(self, chat: ChatContext) -> None:
        self._chat = chat
        self._reported_reasons: set[DenialReason] = set()

    def record_denial(self, reason: DenialReason, job: Job, cause: Message | None = None) -> Message | None:
        """Count the denial, and return its notice unless `reason` was already reported."""
        chat = self._chat
        sent_at = job.message.sent_at if isinstance(job, MessageJob) else time.time()
        if reason is DenialReason.SENT_WHILE_OFF and sent_at < settings.get_restored_at(chat.database):
            reason = DenialReason.SENT_BEFORE_RESTORE  # The replaced state may have run it.
        message_count = 1 + len(jobs.list_joined_jobs(chat.database, job))
        chat.worker.denial_counts[chat.identity.actor, reason] += message_count
        if reason in self._reported_reasons:
            return None
        self._reported_reasons.add(reason)
        return _DENIAL_NOTICES[reason](
            excerpt=format_job_excerpt(job),
            token=chat.authorizer.authorize_reply().token_name,
            rate_limit=settings.get_integer(chat.database, "rate-limit"),
            cause=cause,
        )

    def was_reported(self, reason: DenialReason) -> bool:
        return reason in self._reported_reasons

    def reset_reasons(self, *reasons: DenialReason) -> None:
        self._reported_reasons.difference_update(reasons)

    def reset_gate_reasons(self) -> None:
        """Reset every reason but the app's own, after a message has passed the gate."""
        self._reported_reasons &= {DenialReason.TOKEN_REJECTED}


def format_job_excerpt(job: Job) -> Message | str:
    if isinstance(job, MessageJob):
        text = job.message.text or job.message.forwarded_text
        return format_excerpt(text) if text else notices.ATTACHMENT()
    return notices.BUTTON_PRESS()


def format_excerpt(text: str) -> str:
    """Return the start of `text` as one printable line."""
    words = text.replace("`", "'").split()
    line = "".join(filter(str.isprintable, " ".join(words))) or "?"
    return f"{line[:MAX_EXCERPT_CHARS]}…" if len(line) > MAX_EXCERPT_CHARS else line


def format_last_write(call: WriteRecord | None) -> list[Message]:
    """Describe the last write of a run that ended before it could report the outcome."""
    return [_LAST_WRITE_NOTICES[call.outcome](call=call.title)] if call else []
