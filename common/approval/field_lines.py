"""Describes fields and their changes, one line each, with names in place of ids."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from common.approval.draft import WriteDraft
from common.approval.formatting import (
    format_identifier,
    format_text,
    format_value,
    skip_common_prefix,
    to_decimal,
)
from common.approval.row_lookup import get_label
from common.approval.values import Row, is_empty, is_number, is_same_item, is_same_value, normalise_id
from common.i18n import Message
from common.i18n.messages import summary as messages

MAX_DEPTH = 3


def get_field_label(name: str, *, is_profiled: bool = True) -> Message:
    """Return a known field's label, and otherwise its name."""
    if is_profiled and name in messages.FIELD_LABELS:
        return messages.FIELD_LABELS[name]()
    identifier = format_identifier(name)
    return messages.PLAIN_VALUE(text=name) if identifier == name else format_text(name)


def format_amount(number: Any, currency: Any) -> Message:
    text = to_decimal(number) if is_number(number) else "?"
    if not (isinstance(currency, str) and currency.isalpha()):
        return messages.PLAIN_VALUE(text=text)
    return messages.AMOUNT(number=text, currency=currency)


def join_messages(parts: Sequence[Message]) -> Message:
    return reduce(lambda first, second: messages.LIST_PAIR(first=first, second=second), parts)


def truncate_lines(lines: Sequence[Message], max_line_count: int) -> list[Message]:
    if len(lines) <= max_line_count + 1:
        return list(lines)
    return [*lines[:max_line_count], messages.MORE_LINES(line_count=len(lines) - max_line_count)]


def format_field_value(draft: WriteDraft, name: str, value: Any) -> Message:
    if isinstance(value, str):
        field = draft.profile and draft.profile.fields.get(name)
        if field and value in field.list_values():
            return messages.PLAIN_VALUE(text=value)
        if (row_name := draft.names_by_id.get(normalise_id(value))) is not None:
            return format_text(row_name)
    if (
        isinstance(value, list)
        and 0 < len(value) <= 10
        and not any(isinstance(item, dict | list) for item in value)
    ):
        return join_messages([format_field_value(draft, name, item) for item in value])
    return format_value(value, draft.timezone)


def describe_field(draft: WriteDraft, name: str, value: Any) -> Message:
    template = messages.DEFAULT_FIELD if name in draft.defaulted_fields else messages.FIELD
    label = get_field_label(name, is_profiled=bool(draft.profile))
    return template(label=label, value=format_field_value(draft, name, value))


def describe_fields(draft: WriteDraft, row: Row, hidden_fields: Sequence[str] = ()) -> list[Message]:
    """Describe the fields of `row` that are set, leaving out the defaults that do not matter."""
    lines = []
    for name, value in row.items():
        field = draft.profile and draft.profile.fields.get(name)
        default = draft.body_fields.get(name, {}).get("default", field.default if field else None)
        is_default = is_same_value(value, default) and not (field and field.is_default_shown)
        if name not in hidden_fields and not is_empty(value) and not is_default:
            lines.append(describe_field(draft, name, value))
    return lines


def describe_changes(draft: WriteDraft, hidden_fields: Sequence[str] = ()) -> list[Message]:
    lines: list[Message] = []
    for name, value in draft.changes.items():
        label = get_field_label(name, is_profiled=bool(draft.profile))
        if name in hidden_fields:
            continue
        if name in draft.stored:
            lines += iter_change_lines(draft, name, label, draft.stored[name], value)
        else:
            after = format_field_value(draft, name, value)
            lines.append(messages.CHANGED_FIELD(label=label, before=messages.UNKNOWN_VALUE(), after=after))
    return lines


def iter_change_lines(
    draft: WriteDraft, name: str, label: Message, before: Any, after: Any, depth: int = 0
) -> Iterator[Message]:
    """Yield before → after for the innermost values that differ."""
    if is_same_value(before, after):
        return
    if depth < MAX_DEPTH and isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            child = get_field_label(key, is_profiled=bool(draft.profile))
            child_label = messages.NESTED_LABEL(parent=label, child=child)
            yield from iter_change_lines(draft, key, child_label, before.get(key), after.get(key), depth + 1)
    elif depth < MAX_DEPTH and isinstance(before, list) and isinstance(after, list):
        yield from _iter_list_changes(draft, name, label, before, after, depth)
    else:
        yield _describe_change(draft, name, label, before, after)


def _describe_change(draft: WriteDraft, name: str, label: Message, before: Any, after: Any) -> Message:
    old, new = (format_field_value(draft, name, value) for value in skip_common_prefix(before, after))
    return messages.CHANGED_FIELD(label=label, before=old, after=new)


def _iter_list_changes(
    draft: WriteDraft, name: str, label: Message, before: list[Any], after: list[Any], depth: int
) -> Iterator[Message]:
    removed, added = list(before), []
    for item in after:
        index = next((index for index, old in enumerate(removed) if is_same_item(old, item)), None)
        if index is None:
            added.append(item)
        else:
            del removed[index]
    if not (removed or added):  # Only the order differs.
        yield _describe_change(draft, name, label, before, after)
    elif len(removed) == len(added) and all(isinstance(item, dict) for item in removed + added):
        for old, new in zip(removed, added, strict=True):
            item_name = format_text(get_label(old)) if get_label(old) else before.index(old) + 1
            item_label = messages.ITEM_LABEL(label=label, name=item_name)
            yield from iter_change_lines(draft, name, item_label, old, new, depth + 1)
    else:
        for template, items in ((messages.REMOVED_ITEM, removed), (messages.ADDED_ITEM, added)):
            yield from (template(label=label, value=format_field_value(draft, name, item)) for item in items)
