"""Builds a prompt's receipt from the stored state of its writes alone, so that it is true after a crash."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import groupby

from common.adapter import Button
from common.approval.plan import CompletedWrite, PlannedWrite, Verification, VerificationStatus
from common.approval.undo import can_undo
from common.i18n import Locale, Message
from common.i18n.messages import approval as messages
from common.markup import neutralize_markers
from common.state.audit import Decision, Outcome
from common.state.writes import SENT_OUTCOMES, WriteRecord, WriteState

ASK_AGAIN_ACTION, UNDO_ACTION = "again", "undo"
MAX_ERROR_CHARS = 200


class WriteOutcome(Enum):
    SENDING = messages.OUTCOME_SENDING
    DONE = messages.OUTCOME_DONE
    DIFFERENT = messages.OUTCOME_DIFFERENT
    FAILED = messages.OUTCOME_FAILED
    NOT_SENT = messages.OUTCOME_NOT_SENT
    UNKNOWN = messages.OUTCOME_UNKNOWN
    CHANGED = messages.OUTCOME_CHANGED
    UNREADABLE = messages.OUTCOME_UNREADABLE
    ONE_BY_ONE = messages.OUTCOME_ONE_BY_ONE
    REFUSED = messages.OUTCOME_REFUSED
    EXPIRED = messages.OUTCOME_EXPIRED
    DROPPED = messages.OUTCOME_DROPPED


_NUMBERED_TEMPLATES = {
    WriteOutcome.DONE: messages.NUMBERED_DONE,
    WriteOutcome.DIFFERENT: messages.NUMBERED_DIFFERENT,
    WriteOutcome.FAILED: messages.NUMBERED_FAILED,
    WriteOutcome.UNKNOWN: messages.NUMBERED_UNKNOWN,
    WriteOutcome.CHANGED: messages.NUMBERED_CHANGED,
    WriteOutcome.UNREADABLE: messages.NUMBERED_UNREADABLE,
}
_UNSENT_OUTCOMES = {
    Decision.APPROVED: WriteOutcome.NOT_SENT,
    Decision.REFUSED: WriteOutcome.REFUSED,
    Decision.TIMED_OUT: WriteOutcome.EXPIRED,
}


@dataclass(frozen=True, slots=True)
class Receipt:
    outcomes: list[Message]  # At most three lines, since a batch stops at its first other outcome.
    details: list[Message]
    buttons: list[Button]


def build_receipt(
    records: Mapping[int, WriteRecord], nonce: str, locale: Locale, unsent_outcome: WriteOutcome | None = None
) -> Receipt:
    """Return the receipt for `records`, keyed by number. `unsent_outcome` explains those not sent."""
    if unsent_outcome is WriteOutcome.SENDING:
        return Receipt([unsent_outcome.value()], [], [])
    outcomes = {number: get_outcome(record, unsent_outcome) for number, record in records.items()}
    details = [
        messages.NUMBERED_DETAIL(number=number, detail=detail) if len(records) > 1 else detail
        for number, record in records.items()
        for detail in _list_details(record)
    ]
    return Receipt(_format_outcomes(outcomes), details, _list_buttons(list(records.values()), nonce, locale))


def get_outcome(record: WriteRecord, unsent_outcome: WriteOutcome | None = None) -> WriteOutcome:
    match record.outcome:
        case Outcome.OK:
            write = load_completed_write(record)
            is_different = write and write.verification.status is VerificationStatus.DIFFERENT
            return WriteOutcome.DIFFERENT if is_different else WriteOutcome.DONE
        case Outcome.FAILED:
            return WriteOutcome.FAILED
        case Outcome.UNKNOWN:
            return WriteOutcome.UNKNOWN
    return unsent_outcome or _UNSENT_OUTCOMES.get(record.decision, WriteOutcome.DROPPED)


def load_completed_write(record: WriteRecord) -> CompletedWrite | None:
    if not (record.plan and record.verification):
        return None
    return CompletedWrite(PlannedWrite.from_json(record.plan), Verification.from_json(record.verification))


def _format_outcomes(outcomes: Mapping[int, WriteOutcome]) -> list[Message]:
    groups = [(outcome, list(numbers)) for outcome, numbers in groupby(outcomes, outcomes.__getitem__)]
    if len(groups) <= 1:
        return [(groups[0][0] if groups else WriteOutcome.DROPPED).value()]
    return [
        _NUMBERED_TEMPLATES.get(outcome, messages.NUMBERED_NOT_SENT)(
            numbers=f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else numbers[0]
        )
        for outcome, numbers in groups
    ]


def _list_details(record: WriteRecord) -> list[Message]:
    if record.error:
        line = "".join(filter(str.isprintable, " ".join(record.error.replace("`", "'").split())))
        excerpt = f"{line[:MAX_ERROR_CHARS]}…" if len(line) > MAX_ERROR_CHARS else line
        return [messages.APP_ERROR(detail=neutralize_markers(excerpt))]
    write = load_completed_write(record)
    return list(write.verification.receipt) if write else []


def _list_buttons(records: list[WriteRecord], nonce: str, locale: Locale) -> list[Button]:
    buttons = []
    sent_records = [record for record in records if record.outcome in SENT_OUTCOMES]
    if sent_records and all(map(_is_undoable, sent_records)):
        buttons.append(Button(messages.UNDO_BUTTON().localize(locale), f"{UNDO_ACTION}:{nonce}"))
    if any(record.state is WriteState.OFFERED for record in records):
        buttons.append(Button(messages.ASK_AGAIN_BUTTON().localize(locale), f"{ASK_AGAIN_ACTION}:{nonce}"))
    return buttons


def _is_undoable(record: WriteRecord) -> bool:
    write = load_completed_write(record)
    return write is not None and record.undone_id is None and can_undo(write)
