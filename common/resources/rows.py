"""Reads a profiled resource's rows, including those that have no GET of their own."""

from collections.abc import Awaitable, Callable
from typing import Any

from common.errors import ToolCallError
from common.mcp import ToolResult, parse_result_text
from common.net.json_values import JsonObject
from common.resources.loader import load_profiles
from common.resources.types import Cascade, ResourceProfile

ReadFunction = Callable[[JsonObject], Awaitable[ToolResult]]  # It takes the arguments of `otw_read`.
MAX_ERROR_CHARS = 200


class RowReadError(ToolCallError):
    """A read failed, or its result is incomplete."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"GET {path} could not be read in full: {reason[:MAX_ERROR_CHARS]}")


async def fetch_row(profile: ResourceProfile, row_id: str, read: ReadFunction) -> JsonObject | None:
    """Return the row, or None if it does not exist."""
    if not profile.has_row_get:
        rows = await fetch_rows(profile, read)
        return next((row for row in rows if _normalise_id(row.get("id")) == _normalise_id(row_id)), None)
    path = profile.format_row_path(row_id)
    result = await read({"path": path})
    if result.is_error and result.text.startswith("HTTP 404"):
        return None
    # A parent's response also lists its children, which the app may omit without affecting the row.
    if result.is_error or (row := profile.extract_row(parse_result_text(result.text).value)) is None:
        raise RowReadError(path, result.text)
    return row


async def fetch_rows(profile: ResourceProfile, read: ReadFunction, parent_id: str = "") -> list[JsonObject]:
    """Return all rows. With a `list_parent`, those of `parent_id`, or else of every parent."""
    if profile.list_parent and not parent_id:
        parent_rows = await fetch_rows(load_profiles()[profile.list_parent], read)
        return [row for parent in parent_rows for row in await fetch_rows(profile, read, parent["id"])]
    path = profile.format_list_path(parent_id)
    result = await read({"path": path})
    if result.is_error or (rows := profile.extract_rows(parse_result_text(result.text).value)) is None:
        raise RowReadError(path, result.text)
    return rows


async def count_dependents(
    profile: ResourceProfile, row_id: str, read: ReadFunction
) -> list[tuple[Cascade, int]]:
    """Count the rows that a DELETE of `row_id` also deletes or unlinks. Counts of 0 are left out."""
    counts = [(cascade, await _count_rows(cascade, row_id, read)) for cascade in profile.cascades]
    return [(cascade, row_count) for cascade, row_count in counts if row_count]


async def _count_rows(cascade: Cascade, row_id: str, read: ReadFunction) -> int:
    path, id_key = cascade.path.format(id=row_id), f"{cascade.key}.id"
    result = await read({"path": path, "pick": [id_key]})
    parsed = parse_result_text(result.text)
    if result.is_error or not isinstance(parsed.value, dict):
        raise RowReadError(path, result.text)
    # `pick` returns no key for an empty list, and a marker with the length for an oversized one.
    return parsed.omitted_counts.get(id_key) or len(parsed.value.get(id_key, ()))


def _normalise_id(row_id: Any) -> str:
    return str(row_id).replace("-", "").lower()
