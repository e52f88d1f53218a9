"""Compares field values by meaning, because the app returns them in its own spelling."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

Row = dict[str, Any]
SERVER_MANAGED_FIELDS = ("id", "created_at", "updated_at")
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_WHOLE_MINUTE = re.compile(r"\d\d:\d\d:00(\.0+)?")


def is_same_value(first: Any, second: Any) -> bool:
    """Ignore a time's zone, an id's spelling, outer spaces, 10 against 10.0, and null against ""."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_same_item, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(is_same_value(first[key], second[key]) for key in first)
    return bool(_normalise(first) == _normalise(second)) and isinstance(first, bool) == isinstance(
        second, bool
    )


def is_same_item(first: Any, second: Any) -> bool:
    """Compare list items, whose omitted fields the app fills with empty defaults."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return is_same_value(first, second)
    return all(
        is_same_value(first[key], second[key]) if key in first and key in second else not value
        for key, value in (first | second).items()
    )


def select_changed_fields(row: Row, body: Row) -> Row:
    return {
        name: value for name, value in body.items() if name not in row or not is_same_value(row[name], value)
    }


def list_different_fields(first: Row, second: Row, names: Iterable[str]) -> list[str]:
    return [name for name in names if not is_same_value(first.get(name), second.get(name))]


def normalise_id(row_id: str) -> str:
    return row_id.replace("-", "").lower() if UUID_PATTERN.fullmatch(row_id) else row_id


def parse_timestamp(value: Any) -> datetime | None:
    """Parse an ISO 8601 date and time, with or without an offset. Return None for any other value."""
    if not (isinstance(value, str) and _TIMESTAMP.fullmatch(value)):
        return None
    try:
        timestamp = datetime.fromisoformat(value)
    except ValueError:
        return None
    return timestamp if 1 < timestamp.year < 9999 else None  # The first and last year overflow in a zone.


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_empty(value: Any) -> bool:
    """Return whether `value` is null or has no content. 0 and false are values."""
    return value in (None, "", [], {})


def _normalise(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if _WHOLE_MINUTE.fullmatch(value):
        return value[:5]
    return parse_timestamp(value) or normalise_id(value.strip()) or None
