"""Completes a body, so that a write changes only the fields that the model named."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from common.approval.draft import WriteDraft
from common.approval.plan import Action
from common.approval.trade_legs import LIST_FIELDS
from common.approval.trade_times import MAX_CLOCK_SKEW
from common.approval.values import Row, is_empty, is_same_value, parse_timestamp
from common.resources import FieldProfile
from common.resources.types import FORMAT_PATTERNS

MAX_REMINDER_DELAY = timedelta(hours=1)  # The app never fires a one-time reminder that is older.
MAX_NUMBER = 2**53  # Above it, a double does not hold every integer.
# The app sets the quantity of these to 1, and their price to `amount`.
CASH_OPERATIONS = ("dividend", "interest", "coupon", "fee", "tax")
REMINDER_TIME_FIELDS = ("start_date", "start_time", "tz_offset_minutes")


def select_own_fields(draft: WriteDraft, body: Row) -> Row:
    """Return `body` without the read-only fields that the model copied from the row."""
    return {
        name: value
        for name, value in body.items()
        if not (draft.body_fields and name not in draft.body_fields and name in draft.stored)
        or not is_same_value(draft.stored[name], value)
    }


def complete_body(draft: WriteDraft, required_fields: list[str]) -> Row:
    """Return `draft.changes`, then the stored value of each omitted field.

    A null is left out where omitting the field means null too.
    """
    return draft.changes | {
        name: value
        for name, schema in draft.body_fields.items()
        if name in draft.stored and name not in draft.changes
        if (value := draft.stored[name]) is not None
        or schema.get("default") is not None
        or name in required_fields
    }


def compact_body(draft: WriteDraft, body: Row) -> Row:
    """Shorten the call and keep its meaning: write 10.0 as 10, and drop the nulls of a trade's legs."""
    compacted = {name: _compact_number(value) for name, value in body.items()}
    for name in LIST_FIELDS if draft.resource == "trades" else ():
        if legs := body.get(name):
            compacted[name] = [
                {key: _compact_number(value) for key, value in leg.items() if value is not None}
                for leg in legs
            ]
    return compacted


def normalise_fields(draft: WriteDraft) -> None:
    """Give a time without an offset the owner's zone, and an enum value the app's letter case."""
    fields = draft.profile.fields if draft.profile else {}
    draft.changes = {
        name: _normalise_value(draft, fields.get(name), value) for name, value in draft.changes.items()
    }


def complete_reminder(draft: WriteDraft) -> list[str]:
    """Default the date and the offset to the owner's zone, where the app would use UTC."""
    changes = draft.changes
    if not any(name in changes for name in REMINDER_TIME_FIELDS) and draft.action is Action.UPDATE:
        return []
    if not draft.after.get("start_date"):
        changes["start_date"] = draft.now.date().isoformat()
    stored_start = get_reminder_start(draft.stored)
    uses_owner_zone = (
        not stored_start or stored_start.utcoffset() == stored_start.astimezone(draft.timezone).utcoffset()
    )
    needs_offset = "tz_offset_minutes" not in changes and (uses_owner_zone or "start_time" in changes)
    if needs_offset and (start := get_reminder_start(draft.after)):
        offset = start.replace(tzinfo=draft.timezone).astimezone(draft.timezone).utcoffset() or timedelta()
        changes["tz_offset_minutes"] = offset // timedelta(minutes=1)
    start = get_reminder_start(draft.after)
    is_one_time = draft.after.get("frequency", "once") == "once" and draft.after.get("active", True)
    if start and is_one_time and start < draft.now - MAX_REMINDER_DELAY:
        return [
            f"start_date and start_time: {start.isoformat()} is in the past, so it would never fire. "
            f"The time is now {draft.now.isoformat()}."
        ]
    return []


def get_reminder_start(row: Row) -> datetime | None:
    start = parse_timestamp(f"{row.get('start_date')}T{row.get('start_time') or '00:00'}")
    with suppress(ValueError, TypeError, OverflowError):
        return start and start.replace(tzinfo=timezone(timedelta(minutes=row.get("tz_offset_minutes") or 0)))
    return None


def complete_operation(draft: WriteDraft) -> list[str]:
    """Default the date to the owner's today, and check the figures that the app would default or reject."""
    changes, problems = draft.changes, []
    if is_empty(changes.get("op_date")):
        draft.set_default("op_date", draft.now.date().isoformat())
    if changes["op_date"] > (draft.now.astimezone(UTC) + MAX_CLOCK_SKEW).date().isoformat():
        problems.append(f"op_date: {changes['op_date']} is in the future. Today is {draft.now.date()}.")
    if (changes.get("fee") or 0) < 0:
        problems.append("fee cannot be negative.")
    side, quantity, price = changes["side"], changes.get("quantity") or 0, changes.get("price")
    if side in ("buy", "sell") and (quantity <= 0 or price is None or price < 0):
        problems.append("A buy or a sell needs a quantity above 0 and a price of 0 or more.")
    if side in CASH_OPERATIONS and ((changes.get("amount") or 0) <= 0 or quantity or price):
        problems.append(f"side {side} needs its total in amount, above 0, and no quantity or price.")
    return problems


def check_event(draft: WriteDraft) -> list[str]:
    start, end = (parse_timestamp(draft.after.get(name)) for name in ("start_at", "end_at"))
    if draft.changes.keys() & {"start_at", "end_at"} and start and end and end < start:
        return [f"end_at ({end.isoformat()}) is before start_at. Send both to move an event."]
    return []


def _compact_number(value: object) -> object:
    return (
        int(value) if isinstance(value, float) and value.is_integer() and abs(value) < MAX_NUMBER else value
    )


def _normalise_value(draft: WriteDraft, field: FieldProfile | None, value: object) -> object:
    if not field:
        return value
    if isinstance(value, list):
        return [
            {name: _normalise_value(draft, field.items.get(name), inner) for name, inner in item.items()}
            if isinstance(item, dict)
            else item
            for item in value
        ]
    if field.format == "date-time" and (timestamp := parse_timestamp(value)):
        if not timestamp.tzinfo:
            return timestamp.replace(tzinfo=draft.timezone).astimezone(draft.timezone).isoformat()
        return value if re.fullmatch(FORMAT_PATTERNS["date-time"], str(value)) else timestamp.isoformat()
    return next((choice for choice in field.list_values() if choice.lower() == str(value).lower()), value)
