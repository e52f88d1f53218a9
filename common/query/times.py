"""Timestamps as SQL sees them: the owner's wall-clock time, with no offset.

A `zone` of None is that of the machine.
"""

import re
from datetime import datetime, tzinfo

TIMESTAMP_PATTERN = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?P<offset>Z|[+-]\d\d:\d\d)?"
)
_MONTH_CHARS = len("2026-12")
_TIMESTAMP_CHARS = len("2026-12-01 09:30:00")


def to_local_timestamp(text: str, zone: tzinfo | None) -> str:
    """Return an ISO 8601 timestamp as `YYYY-MM-DD HH:MM:SS` in `zone`, and any other text unchanged."""
    if not (match := TIMESTAMP_PATTERN.fullmatch(text)):
        return text
    try:
        time = datetime.fromisoformat(text)
        return (time.astimezone(zone) if match["offset"] else time).isoformat(" ")[:_TIMESTAMP_CHARS]
    except (ValueError, OverflowError):
        return text


def compare_timestamps(zone: tzinfo | None, left: str, right: str) -> int:
    """Compare at the precision of the shorter operand, so that `<= '2026-12-31'` includes that whole day."""
    left, right = (to_local_timestamp(text, zone) if "T" in text else text for text in (left, right))
    length = max(min(len(left), len(right)), _MONTH_CHARS)
    left, right = left[:length], right[:length]
    return (left > right) - (left < right)
