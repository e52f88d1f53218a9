"""Checks the ids in a body against the rows that exist, and finds their names for the summary."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from common.approval.draft import WriteDraft
from common.approval.plan import Action, PlannedWrite
from common.approval.row_reader import RowReader, format_row_key
from common.approval.values import is_same_value, normalise_id
from common.resources import RowReadError, load_profiles

MAX_LISTED_CHOICES = 12
# The list path and list key of the rows without a profile that a trade refers to.
_TRADE_REFERENCES = {
    "template_id": ("/api/journal/templates", "templates"),
    "fee_schedule_id": ("/api/journal/fee-schedules", "fee_schedules"),
    "tags": ("/api/journal/tags", "tags"),
}


async def resolve_references(
    draft: WriteDraft, reader: RowReader, earlier: Sequence[PlannedWrite]
) -> list[str]:
    """Fill `draft.names_by_id`, and return a problem for each id in `draft.changes` that does not exist.

    A row's exact name is replaced by its id, and a required reference defaults to the only row.
    """
    if not draft.profile:
        return []
    deleted_keys = {plan.row_key for plan in earlier if plan.action is Action.DELETE}
    problems = []
    for name, (path, list_key) in _list_references(draft).items():
        is_needed = draft.action is Action.CREATE and name in draft.profile.required_fields
        is_shown = draft.stored.get(name) and (draft.action is Action.DELETE or name in draft.changes)
        if not (is_needed or is_shown or draft.changes.get(name)):
            continue
        with suppress(RowReadError):  # The summary then shows the id, and the app validates it.
            rows = (await reader.fetch_cached_response(path) or {}).get(list_key)
            if isinstance(rows, list):
                draft.names_by_id |= {normalise_id(row["id"]): row["name"] for row in rows}
                choices = {
                    row["id"]: row["name"]
                    for row in rows
                    if format_row_key(list_key, row["id"]) not in deleted_keys
                }
                problems += _resolve_field(draft, name, choices, is_needed=is_needed)
    return problems


def _list_references(draft: WriteDraft) -> dict[str, tuple[str, str]]:
    fields = draft.profile.fields if draft.profile else {}
    targets = {name: load_profiles()[item.reference] for name, item in fields.items() if item.reference}
    references = {name: (target.list_path, target.list_key) for name, target in targets.items()}
    return references | (_TRADE_REFERENCES if draft.resource == "trades" else {})


def _resolve_field(draft: WriteDraft, name: str, choices: dict[str, str], *, is_needed: bool) -> list[str]:
    value = draft.changes.get(name)
    if not value and is_needed and len(choices) == 1:
        draft.set_default(name, next(iter(choices)))
        return []
    if not (value or is_needed):
        return []
    row_ids = [_find_id(item, choices) for item in (value if isinstance(value, list) else [value])]
    if all(row_ids):
        draft.changes[name] = row_ids if isinstance(value, list) else row_ids[0]
        return []
    listed = [f"{row_id} ({json.dumps(label[:40])})" for row_id, label in choices.items()]
    cause = f"{json.dumps(value)[:80]} does not exist" if value else "it is required"
    return [f"{name}: {cause}. The ids are: {', '.join(listed[:MAX_LISTED_CHOICES]) or 'none yet'}."]


def _find_id(value: Any, choices: dict[str, str]) -> str | None:
    matches = [
        row_id
        for row_id, label in choices.items()
        if is_same_value(row_id, value) or (isinstance(value, str) and label.casefold() == value.casefold())
    ]
    return matches[0] if len(matches) == 1 else None
