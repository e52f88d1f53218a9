"""Reads a row back after a write, and compares its meaning with what was approved."""

from collections.abc import Iterable
from datetime import tzinfo
from typing import Any

from common.approval import trade_legs, trade_summary
from common.approval.field_lines import get_field_label, join_messages, truncate_lines
from common.approval.formatting import format_value, skip_common_prefix, to_decimal
from common.approval.plan import Action, PlannedWrite, Verification, VerificationStatus
from common.approval.row_lookup import RowLookup, unwrap_sole_object
from common.approval.row_reader import RowReader
from common.approval.values import Row, is_same_value
from common.i18n import Message
from common.i18n.messages import summary as messages
from common.mcp import McpError, ToolResult, parse_result_text
from common.net.json_values import dump_compact_json
from common.resources import RowReadError, load_profiles

MAX_DIFFERENCE_LINES = 5
_CASE_INSENSITIVE_FIELDS = ("ticker", "symbol", "currency")


async def verify_write(
    plan: PlannedWrite, result: ToolResult, reader: RowReader, timezone: tzinfo | None
) -> Verification:
    created_row = unwrap_sole_object(parse_result_text(result.text).value) or {}
    if plan.resource and plan.action is Action.CREATE:
        created_row = load_profiles()[plan.resource].extract_row(parse_result_text(result.text).value) or {}
    is_created = plan.request.method == "POST" and isinstance(created_row.get("id"), str)
    if not (is_created or plan.lookup or plan.row_id):
        return Verification(VerificationStatus.UNVERIFIED, model_text=result.text)
    try:
        row = await (
            _fetch_created_row(plan, created_row, reader) if is_created else _fetch_row(plan, reader)
        )
    except (RowReadError, McpError):
        text = f"{result.text}\nThe write ran, but the row could not be read back. Do not send it again."
        return Verification(VerificationStatus.UNVERIFIED, None, (messages.READ_BACK_FAILED(),), text)
    if row is None and not plan.resource and plan.action is not Action.DELETE:
        return Verification(VerificationStatus.UNVERIFIED, model_text=result.text)  # It may have a new path.
    if plan.action is Action.DELETE:
        differences = [] if row is None else [messages.STILL_EXISTS()]
    else:
        differences = [messages.NOT_STORED()] if row is None else _describe_differences(plan, row, timezone)
    receipt = [
        *truncate_lines(differences, MAX_DIFFERENCE_LINES),
        *_describe_effect(plan, row or {}, timezone),
    ]
    is_in_result = row is None or row == created_row
    lines = [result.text] if is_in_result or not (plan.resource and is_created) else []
    if not is_in_result:
        lines.append(f"Stored row: {dump_compact_json(row)}")
    if differences:
        lines += [
            "The result differs from what the user approved. They have been told:",
            *map(str, differences),
        ]
    status = VerificationStatus.DIFFERENT if differences else VerificationStatus.VERIFIED
    return Verification(status, row, tuple(receipt), "\n".join(lines))


def list_unexpected_fields(expected: Row, row: Row, names: Iterable[str]) -> list[str]:
    """List the fields among `names` whose stored value is not the app's spelling of the expected one."""
    return [name for name in names if not _is_expected_value(name, expected.get(name), row.get(name))]


def _is_expected_value(name: str, expected: Any, stored: Any) -> bool:
    if name in _CASE_INSENSITIVE_FIELDS and isinstance(expected, str) and isinstance(stored, str):
        expected, stored = expected.casefold(), stored.casefold()
    if name == "exits" and isinstance(expected, list) and isinstance(stored, list):
        # The app adds and removes the exits of `brackets` itself.
        expected_ids, stored_ids = (
            {leg["id"] for leg in legs if isinstance(leg, dict) and trade_legs.is_bracket_exit(leg)}
            for legs in (expected, stored)
        )
        derived_ids = list(expected_ids ^ stored_ids)
        expected, stored = (
            [leg for leg in legs if not (isinstance(leg, dict) and leg.get("id") in derived_ids)]
            for legs in (expected, stored)
        )
    return is_same_value(expected, stored)


async def _fetch_row(plan: PlannedWrite, reader: RowReader) -> Row | None:
    if plan.lookup:
        return (await reader.fetch_looked_up_row(plan.lookup))[0]
    return await reader.fetch_row(load_profiles()[plan.resource], plan.row_id)


async def _fetch_created_row(plan: PlannedWrite, created_row: Row, reader: RowReader) -> Row | None:
    if plan.resource:
        return await reader.fetch_row(load_profiles()[plan.resource], created_row["id"])
    if created_row.keys() != {"id"}:
        return created_row
    try:  # The response has only the id, so the row is in the list at the same path, if there is one.
        lookup = RowLookup(plan.request.path.partition("?")[0], created_row["id"])
        return (await reader.fetch_looked_up_row(lookup))[0]
    except RowReadError:
        return None


def _describe_differences(plan: PlannedWrite, row: Row, timezone: tzinfo | None) -> list[Message]:
    # In a create, null or "" asks for the default.
    is_create = plan.request.method == "POST"
    names = [
        name for name, value in plan.body.items() if name in row and not (is_create and value in (None, ""))
    ]
    pairs = {name: (plan.body[name], row[name]) for name in list_unexpected_fields(plan.body, row, names)}
    if plan.resource == "trades" and "open_qty" in row:
        quantity = max(trade_legs.get_open_quantity((plan.before or {}) | plan.body), 0)
        if abs(quantity - row["open_qty"]) > trade_legs.QUANTITY_TOLERANCE * max(quantity, 1):
            pairs["open_qty"] = (quantity, row["open_qty"])
    lines = []
    for name, pair in pairs.items():
        approved, stored = (format_value(value, timezone) for value in skip_common_prefix(*pair))
        label = get_field_label(name, is_profiled=bool(plan.resource))
        lines.append(messages.STORED_DIFFERENTLY(label=label, stored=stored, approved=approved))
    if plan.resource == "reminders" and is_create and row.get("active") and not row.get("next_fire_at"):
        lines += [] if plan.is_undo else [messages.REMINDER_NEVER_FIRES()]
    return lines


def _describe_effect(plan: PlannedWrite, row: Row, timezone: tzinfo | None) -> list[Message]:
    """Describe the computed fields that show what the write did."""
    parts = []
    for name in load_profiles()[plan.resource].receipt_fields if plan.resource else ():
        if (value := row.get(name)) is None:
            continue
        if name == "net_pnl":
            parts.append(trade_summary.describe_pnl(row))
        else:
            text = to_decimal(round(value, 10)) if name == "open_qty" else format_value(value, timezone)
            parts.append(messages.FIELD(label=get_field_label(name), value=text))
    return [join_messages(parts)] if parts else []
