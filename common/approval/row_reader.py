"""Reads the rows that a write addresses or refers to."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from common import resources
from common.approval.plan import Action, PlannedWrite
from common.approval.request import READ_TOOL, ToolRequest
from common.approval.row_lookup import RowLookup
from common.approval.values import Row, normalise_id
from common.errors import ToolCallError
from common.mcp import ToolResult, parse_result_text
from common.net.json_values import JsonObject
from common.resources import ResourceProfile, RowReadError, load_profiles

ReadFunction = Callable[[ToolRequest], Awaitable[ToolResult]]


class RowReader:
    """Every method raises `RowReadError` if a read fails."""

    def __init__(self, read: ReadFunction) -> None:
        self._read = read
        self._cached_responses: dict[str, Any] = {}

    def clear_cache(self) -> None:
        self._cached_responses.clear()

    async def fetch_cached_response(self, path: str, pick: Sequence[str] = ()) -> Any:
        """Read `path` once for all the writes of a batch."""
        if path not in self._cached_responses:
            self._cached_responses[path] = await self.fetch_response(path, pick)
        return self._cached_responses[path]

    async def fetch_response(self, path: str, pick: Sequence[str] = ()) -> Any:
        """Return the JSON at `path`, or None for HTTP 404."""
        result = await self._call_read_tool({"path": path} | ({"pick": list(pick)} if pick else {}))
        if result.is_error and result.text.startswith("HTTP 404"):
            return None
        parsed = parse_result_text(result.text)
        if result.is_error or not parsed.has_json or parsed.is_truncated:
            raise RowReadError(path, result.text)
        return parsed.value

    async def fetch_row(self, profile: ResourceProfile, row_id: str) -> Row | None:
        return await resources.fetch_row(profile, row_id, self._call_read_tool)

    async def fetch_upserted_row(self, profile: ResourceProfile, parent_id: str, body: Row) -> Row | None:
        """Return the existing row that a POST of `body` would update."""
        if not profile.upsert_fields:
            return None
        rows = await resources.fetch_rows(profile, self._call_read_tool, parent_id)
        key = format_upsert_key(profile, parent_id, body)
        return next((row for row in rows if format_upsert_key(profile, parent_id, row) == key), None)

    async def count_dependents(self, profile: ResourceProfile, row_id: str) -> dict[str, int]:
        counts = await resources.count_dependents(profile, row_id, self._call_read_tool)
        return {cascade.name: row_count for cascade, row_count in counts}

    async def fetch_looked_up_row(self, lookup: RowLookup) -> tuple[Row | None, dict[str, int]]:
        response = await self.fetch_response(lookup.path)
        return lookup.find_row(response), lookup.count_children(response)

    async def fetch_planned_row(self, plan: PlannedWrite) -> tuple[Row | None, dict[str, int]]:
        """Return the current state of `plan.before` and `plan.dependents`."""
        is_delete = plan.action is Action.DELETE
        if plan.lookup:
            row, children = await self.fetch_looked_up_row(plan.lookup)
            return row, children if is_delete else {}
        profile = load_profiles()[plan.resource]
        if plan.action is Action.CREATE:
            return await self.fetch_upserted_row(profile, plan.parent_id, plan.body), {}
        row = await self.fetch_row(profile, plan.row_id)
        return row, await self.count_dependents(profile, plan.row_id) if row and is_delete else {}

    async def _call_read_tool(self, arguments: JsonObject) -> ToolResult:
        return await self._read(ToolRequest(READ_TOOL, arguments))


def format_row_key(collection: str, row_id: str) -> str:
    return f"{collection}/{normalise_id(row_id)}"


def format_upsert_key(profile: ResourceProfile, parent_id: str, row: Row) -> str:
    values = [str(row.get(name)).strip() for name in profile.upsert_fields]
    return "/".join([format_row_key(profile.name, parent_id), *values])


def apply_earlier_writes(row: Row, row_key: str, earlier: Sequence[PlannedWrite]) -> Row:
    """Return `row` as it will be after the unsent writes in `earlier`."""
    for plan in earlier:
        if plan.row_key == row_key and plan.action is Action.DELETE:
            raise ToolCallError(
                "Not run: an earlier write of this response deletes a row that this one needs."
            )
        if plan.row_key == row_key:
            row = row | {name: value for name, value in plan.body.items() if name in row}
    return row
