"""Completes the model's fields by their profile, and rejects what the app would misread."""

from collections.abc import Sequence
from typing import Any

from common.approval import completion, trades
from common.approval.draft import WriteDraft
from common.approval.plan import Action, PlannedWrite
from common.approval.references import resolve_references
from common.approval.row_reader import RowReader
from common.approval.undo import list_ignored_nulls
from common.approval.validation import forbid_unknown_fields, list_schema_problems, raise_problems
from common.approval.values import is_empty, is_number, select_changed_fields
from common.net.json_values import JsonObject
from common.resources import ResourceProfile

_COMPLETION_FUNCTIONS = {
    "reminders": completion.complete_reminder,
    "portfolio_operations": completion.complete_operation,
    "events": completion.check_event,
}


async def apply_profile(
    draft: WriteDraft,
    profile: ResourceProfile,
    schema: JsonObject,
    reader: RowReader,
    earlier: Sequence[PlannedWrite],
) -> None:
    """Complete `draft.changes`, or raise `ToolCallError`."""
    is_create, is_trade = draft.action is Action.CREATE, profile.name == "trades"
    completion.normalise_fields(draft)
    hint = trades.REPEATED_FILL_HINT if is_trade and draft.changes.keys() & {"entries", "exits"} else ""
    if not is_create:
        select_changes = trades.select_trade_changes if is_trade else select_changed_fields
        draft.changes = select_changes(draft.stored, draft.changes)
    raise_problems(
        await resolve_references(draft, reader, earlier) or _list_field_problems(draft, profile, schema)
    )
    if is_trade:
        if is_create:
            await trades.complete_currency(draft, reader)
        trades.complete_trade(draft)
    elif complete_resource := _COMPLETION_FUNCTIONS.get(profile.name):
        raise_problems(complete_resource(draft))
    if is_create:
        for name, field in profile.fields.items():
            if field.is_default_shown and name not in draft.changes:
                draft.changes[name] = field.default
        if "currency" in draft.body_fields and profile.name == "portfolio_assets":
            _default_asset_currency(draft)
    elif not select_changed_fields(draft.stored, draft.changes):
        raise_problems([f"The row already has these values, so this would change nothing.{hint}"])
    raise_problems(profile.list_violations(draft.after, None if is_create else draft.before))


def _default_asset_currency(draft: WriteDraft) -> None:
    if not (draft.changes.get("currency") or draft.before) and (currency := draft.parent_row.get("currency")):
        draft.set_default("currency", currency)


def _list_field_problems(draft: WriteDraft, profile: ResourceProfile, schema: JsonObject) -> list[str]:
    is_create, changes = draft.action is Action.CREATE, draft.changes
    if is_create and (dropped := [name for name in profile.create_drops if name in changes]):
        return [f"A POST ignores {', '.join(dropped)}. Create the row, then set that with a PATCH."]
    field_schema: JsonObject = schema | {"required": []}
    if profile.name == "trades" and draft.body_fields:  # Where the release lacks it, it becomes a bracket.
        field_schema["properties"] = {"stop_price": {"type": ["number", "null"]}} | schema["properties"]
    stored_row = None if is_create else draft.before
    problems = list_schema_problems(changes, forbid_unknown_fields(field_schema), stored_row)
    problems += list_schema_problems(changes, profile.build_schema(draft.body_fields or None), stored_row)
    problems += [
        f"{name} is required, and cannot be empty."
        for name in profile.required_fields
        if (is_create or name in changes) and is_empty(str(changes.get(name) or "").strip())
    ]
    problems += [
        f"{name}: a number must be below {completion.MAX_NUMBER}."
        for name, value in changes.items()
        if name in profile.fields and _has_oversized_number(value)
    ]
    if not is_create:
        problems += [
            f'{name}: this endpoint reads null as "keep the value". To clear text, send "".'
            for name in list_ignored_nulls(profile, changes)
        ]
    return problems


def _has_oversized_number(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_oversized_number, value.values() if isinstance(value, dict) else value))
    return is_number(value) and abs(value) >= completion.MAX_NUMBER
