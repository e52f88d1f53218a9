"""Date parsing, and conversion between days and timestamps in the owner's time zone."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from common.errors import UserFacingError

VALID_YEARS = range(2000, 3000)
_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


def parse_date(raw_input: str, timezone: ZoneInfo | None) -> date | None:
    """Parse a date in any common format, and reject an ambiguous one. Return None for "never"."""
    text = raw_input.strip().strip("\"'")
    if text.lower() in ("", "never", "none"):
        return None
    candidates = sorted(day for day in _parse_candidates(text, timezone) if day.year in VALID_YEARS)
    if not candidates:
        raise UserFacingError("That is not a date. Write it like 2030-12-31, or `never`.")
    if len(candidates) > 1:
        first, second = candidates
        raise UserFacingError(f"That date may be {first:%d %B} or {second:%d %B}. Write {first} or {second}.")
    return candidates[0]


def get_day_end(day: date, timezone: ZoneInfo | None) -> float:
    """Return the timestamp of the midnight that ends `day`."""
    return datetime.combine(day + timedelta(days=1), time(), timezone).timestamp()


def get_last_day(expires_at: float, timezone: ZoneInfo | None) -> date:
    """Return the day of the last second before `expires_at`."""
    return datetime.fromtimestamp(expires_at - 1, timezone).date()


def format_timestamp(timestamp: float, timezone: ZoneInfo | None) -> str:
    """Format `timestamp` like 2030-12-31T09:30:00+01:00."""
    return datetime.fromtimestamp(timestamp, timezone).astimezone(timezone).isoformat(timespec="seconds")


def _parse_candidates(text: str, timezone: ZoneInfo | None) -> set[date]:
    with suppress(ValueError, OverflowError):
        parsed = datetime.fromisoformat(text)
        return {(parsed.astimezone(timezone) if parsed.tzinfo else parsed).date()}
    parts = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b|[-/.,]", " ", text.lower()).split()
    candidates = set()
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            candidates.add(datetime.strptime(" ".join(parts), date_format).date())  # noqa: DTZ007
    return candidates
