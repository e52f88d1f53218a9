"""Reads chosen fields of a list from the app, in time ranges if the whole list exceeds its result cap.

Every function returns all rows or raises `ToolCallError`.
"""

import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from common.errors import ToolCallError
from common.mcp import ToolResult, parse_result_text
from common.query.limits import MAX_FETCHED_CHARS, MAX_ROWS
from common.query.tables import Row
from common.resources import ReadFunction, ResourceProfile, load_profiles

MAX_READS = 200  # For one query or report.
MAX_ERROR_CHARS = 300
PARTITION_BYTES = 400_000  # The app's cap is 512 KiB.
TIME_RESOLUTION = timedelta(microseconds=1)  # That of the app's database.

Part = TypeVar("Part")


class TruncatedResultError(ToolCallError):
    """The app's response exceeds its result cap."""


class TimeRange(NamedTuple):
    """A range of the journal's P&L times. Both bounds are inclusive, and None is unbounded."""

    since: datetime | None = None
    until: datetime | None = None

    def apply_to_path(self, path: str) -> str:
        bounds = {
            name: time.astimezone(UTC).isoformat().replace("+00:00", "Z")
            for name, time in zip(load_profiles()["trades"].partition_filters, self, strict=True)
            if time
        }
        return f"{path}?{urlencode(bounds, safe=':')}" if bounds else path

    def split_at(self, boundaries: Sequence[datetime]) -> list["TimeRange"]:
        """Return ranges that cover this one exactly once. Each of `boundaries` starts one."""
        ends = [*(boundary - TIME_RESOLUTION for boundary in boundaries), self.until]
        return [TimeRange(*bounds) for bounds in zip([self.since, *boundaries], ends, strict=True)]


ALL_TIME = TimeRange()


class AppReader:
    """The reads of one query or report."""

    def __init__(self, read: ReadFunction) -> None:
        self._read = read
        self._read_count = self._char_count = 0
        self._daily_counts: dict[datetime, int] | None = None

    async def read(self, arguments: dict[str, Any]) -> ToolResult:
        self._read_count += 1
        if self._read_count > MAX_READS or self._char_count > MAX_FETCHED_CHARS:
            raise ToolCallError(
                f"No result: the rows need more than {MAX_READS} reads or {MAX_FETCHED_CHARS // 2**20} MiB. "
                "Use fewer columns, and name them instead of `*`."
            )
        result = await self._read(arguments)
        self._char_count += len(result.text)
        return result

    async def fetch_json(self, path: str, pick: Sequence[str] = ()) -> Any:
        result = await self.read({"path": path, **({"pick": list(pick)} if pick else {})})
        parsed = parse_result_text(result.text)
        if parsed.is_truncated:
            raise TruncatedResultError(
                f"No result: the app truncated its response to {path}. Narrow it with the endpoint's filters."
            )
        if result.is_error or not parsed.has_json:
            raise ToolCallError(f"No result: reading {path} failed. {result.text[:MAX_ERROR_CHARS]}")
        if parsed.ignored_parameters:
            raise ToolCallError(
                f"No result: the app ignored {', '.join(parsed.ignored_parameters)} in {path}."
            )
        return parsed.value

    async def fetch_fields(
        self, profile: ResourceProfile, fields: Iterable[str], time_range: TimeRange = ALL_TIME
    ) -> list[Row]:
        """Return `fields` of the rows of `profile`, in the app's order."""
        names = sorted(fields) or ["id"]
        if not profile.partition_filters:
            return await self._fetch_picked_rows(profile, names, profile.list_path)

        async def fetch_part(part_range: TimeRange) -> list[Row]:
            return await self._fetch_picked_rows(profile, names, part_range.apply_to_path(profile.list_path))

        row_bytes = sum(_estimate_bytes(name, profile.columns.get(name)) for name in names)
        parts = await self.fetch_partitions(fetch_part, time_range, row_bytes)
        return [row for part in reversed(parts) for row in part]  # The app lists the newest first.

    async def fetch_partitions(
        self, fetch_part: Callable[[TimeRange], Awaitable[Part]], time_range: TimeRange, row_bytes: int
    ) -> list[Part]:
        """Call `fetch_part` for `time_range`, or for parts of it, oldest first, that each fit the cap."""
        try:
            return [await fetch_part(time_range)]
        except TruncatedResultError:
            boundaries = await self._choose_boundaries(time_range, row_bytes)
        return [
            part
            for part_range in time_range.split_at(boundaries)
            for part in await self.fetch_partitions(fetch_part, part_range, row_bytes)
        ]

    async def _fetch_picked_rows(
        self, profile: ResourceProfile, names: Sequence[str], path: str
    ) -> list[Row]:
        pick = [f"{profile.list_key}.{name}" for name in names]
        picked = await self.fetch_json(path, pick)
        # `pick` matches nothing in an empty list, and also in a response of another shape.
        if picked == {} and profile.extract_rows(await self.fetch_json(path)) == []:
            return []
        missing_fields = {
            name: None
            for name, key in zip(names, pick, strict=True)
            if name in profile.optional_columns and isinstance(picked, dict) and key not in picked
        }
        keys = {name: key for name, key in zip(names, pick, strict=True) if name not in missing_fields}
        rows = [
            dict(zip(keys, values, strict=True), **missing_fields)
            for values in zip_columns(picked, list(keys.values()), path)
        ]
        if len(rows) == profile.row_limit:
            raise ToolCallError(
                f"No result: {path} returns at most {len(rows)} rows, so some may be missing."
            )
        return rows

    async def _choose_boundaries(self, time_range: TimeRange, row_bytes: int) -> list[datetime]:
        """Split `time_range` between UTC days, into parts with similar numbers of trades, or within a day."""
        since, until = time_range
        counts = {
            day: count
            for day, count in (await self._fetch_daily_counts()).items()
            if (not since or since < day + timedelta(days=1)) and (not until or day <= until)
        }
        if len(counts) > 1:
            row_count = sum(counts.values())
            part_size = row_count / max(math.ceil(row_count * row_bytes / PARTITION_BYTES), 2)
            boundaries, part_row_count = [], 0
            for day, count in counts.items():
                if part_row_count and part_row_count + count / 2 > part_size:
                    boundaries.append(day)
                    part_row_count = 0
                part_row_count += count
            return boundaries or [max(counts)]
        for day in counts:
            start, end = max(since or day, day), day + timedelta(days=1) - TIME_RESOLUTION
            end = min(until or end, end)
            if end - start >= timedelta(seconds=1):
                return [start + (end - start) / 2]
        raise ToolCallError(
            "No result: too many trades have the same time for the app to return them. Use fewer columns."
        )

    async def _fetch_daily_counts(self) -> dict[datetime, int]:
        if self._daily_counts is None:
            path, pick = load_profiles()["daily_pnl"].list_path, ("days.date", "days.trades")
            days = zip_columns(await self.fetch_json(path, pick), pick, path)
            self._daily_counts = {
                datetime.fromisoformat(day).replace(tzinfo=UTC): count for day, count in sorted(days)
            }
        if (row_count := sum(self._daily_counts.values())) > MAX_ROWS:
            raise ToolCallError(
                f"No result: the journal has {row_count} trades, and the limit is {MAX_ROWS}."
            )
        return self._daily_counts


def zip_columns(picked: Any, pick: Sequence[str], path: str) -> list[tuple[Any, ...]]:
    """Convert the parallel arrays that `pick` returns to rows."""
    columns = [picked.get(key) if isinstance(picked, dict) else None for key in pick]
    for key, column in zip(pick, columns, strict=True):
        # The app skips a row that lacks the field, which would shift the values of later rows.
        if not isinstance(column, list) or len(column) != len(columns[0] or ()):
            raise ToolCallError(f"No result: the response to {path} does not have {key} for every row.")
    return list(zip(*filter(None, columns), strict=True))


def _estimate_bytes(name: str, column_type: str | None) -> int:
    if name == "id" or name.endswith("_id"):
        return 39
    return {"timestamp": 30, "json": 40, "boolean": 6}.get(column_type or "", 10)
