"""Validates a schedule's timing, and computes its occurrences. Instants are compared as Unix times."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from common.errors import ToolCallError
from common.state import settings
from common.state.database import Database

MIN_INTERVAL_SECONDS = 15 * 60
MAX_CRON_CHARS = 200
CRON_FORM = "`cron` has five fields (minute hour day month weekday) in the user's zone, such as 0 8 * * 1-5."
AT_FORM = (
    "`at` is a future ISO 8601 time, such as 2030-01-31T08:00, in the user's zone unless it has an offset."
)


def get_owner_zone(database: Database) -> ZoneInfo | None:
    """Return the owner's zone with its daylight-saving rules, or None if the host's zone has no name."""
    if zone := settings.get_timezone(database):
        return zone
    from tzlocal import get_localzone

    with warnings.catch_warnings(action="ignore"), suppress(LookupError, ValueError, OSError):
        return ZoneInfo(get_localzone().key)
    return None


def iter_occurrences(cron: str, zone: ZoneInfo, after: float) -> Iterator[float]:
    from cronsim import CronSim

    for occurrence in CronSim(cron, datetime.fromtimestamp(after, zone)):
        # Started inside a repeated hour, cronsim can return an instant in the past.
        if (timestamp := occurrence.timestamp()) > after:
            yield (after := timestamp)


def parse_cron(text: object, now: float) -> str:
    """Return the normalised expression, or raise `ToolCallError` with the accepted form."""
    from cronsim import CronSimError

    cron = " ".join(str(text).split())
    if len(cron.split()) != 5 or len(cron) > MAX_CRON_CHARS:
        raise ToolCallError(f"Not run: {CRON_FORM}")
    try:
        # More than two days' worth at the highest allowed rate, in a zone with no clock changes.
        occurrences = list(islice(iter_occurrences(cron, ZoneInfo("UTC"), now), 200))
    except CronSimError as error:
        raise ToolCallError(f"Not run: {error}. {CRON_FORM}") from None
    if not occurrences:
        raise ToolCallError(f"Not run: that date never occurs. {CRON_FORM}")
    if any(later - earlier < MIN_INTERVAL_SECONDS for earlier, later in pairwise(occurrences)):
        raise ToolCallError("Not run: a schedule runs at most every 15 minutes, as in */15 * * * *.")
    return cron


def parse_single_time(text: object, zone: ZoneInfo, now: float) -> float:
    try:
        time = datetime.fromisoformat(str(text).strip())
        timestamp = (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC).timestamp()
        datetime.fromtimestamp(timestamp, zone)
    except (ValueError, OverflowError):
        raise ToolCallError(f"Not run: {AT_FORM}") from None
    if len(str(text).strip()) <= len("2030-01-31"):
        raise ToolCallError(f"Not run: the time of day is missing. {AT_FORM}")
    if timestamp <= now:
        raise ToolCallError(f"Not run: that time has passed. {AT_FORM}")
    return timestamp
