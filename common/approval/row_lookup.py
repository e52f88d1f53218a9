"""Locates the row that a write addresses, for an endpoint without a resource profile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from common.approval.request import READ_TOOL, ToolRequest
from common.approval.values import UUID_PATTERN, Row, is_same_value
from common.conversation import ModelMessage

KEY_FIELDS = ("id", "slug")
LABEL_FIELDS = ("name", "title", "ticker", "symbol", "label", "subject", "text")
MAX_SEARCH_DEPTH = 4
MAX_HISTORY_PATHS = 3


@dataclass(frozen=True, slots=True)
class RowLookup:
    """A GET path whose response may contain the row."""

    path: str
    row_id: str
    allows_missing_id: bool = False  # A sole object with no id matches too, such as a module's settings.
    is_partial_write: bool = False  # The write addresses a part of the row, such as /favorite.

    def find_row(self, response: Any) -> Row | None:
        matches = [row for row in _iter_objects(response) if self._has_row_id(row)]
        if not matches:
            return unwrap_sole_object(response) if self.allows_missing_id else None
        return self._find_named_row(response) or matches[0]

    def count_children(self, response: Any) -> dict[str, int]:
        """Return the length of each list that is returned beside the row, such as a routine's items."""
        if not self._find_named_row(response):
            return {}
        return {key: len(rows) for key, rows in response.items() if rows and isinstance(rows, list)}

    def _has_row_id(self, row: Any) -> bool:
        return isinstance(row, dict) and any(
            is_same_value(str(row[key]), self.row_id) for key in KEY_FIELDS if key in row
        )

    def _find_named_row(self, response: Any) -> Row | None:
        """Return the row under the path's noun in the singular. A summary beside it may repeat its id."""
        members = response.items() if isinstance(response, dict) else ()
        return next((row for key, row in members if self._has_row_id(row) and f"/{key}" in self.path), None)


def list_row_lookups(request: ToolRequest, history: Sequence[ModelMessage] = ()) -> list[RowLookup]:
    """List where to read the row: its path, its list, the owner of …/7/pin, then paths from `history`."""
    path = request.path.partition("?")[0]
    parent_path, _, row_id = path.rpartition("/")
    grandparent_path, _, owner_id = parent_path.rpartition("/")
    is_delete = request.method == "DELETE"
    lookups = [RowLookup(path, row_id, allows_missing_id=not is_delete), RowLookup(parent_path, row_id)]
    if UUID_PATTERN.fullmatch(row_id):
        history_paths = dict.fromkeys(_find_paths_with_id(path, row_id, history))
        other_paths = [other for other in history_paths if other not in (path, parent_path)]
        lookups += [RowLookup(other, row_id) for other in other_paths[:MAX_HISTORY_PATHS]]
    elif not is_delete:  # Deleting a part must not be displayed as deleting the whole row.
        lookups += [
            RowLookup(owner_path, owner_id, is_partial_write=True)
            for owner_path in (parent_path, grandparent_path)
        ]
    return [lookup for lookup in lookups if lookup.path.count("/") >= 2]


def get_label(row: Row) -> str:
    return next((value for name in LABEL_FIELDS if isinstance(value := row.get(name), str) and value), "")


def unwrap_sole_object(response: Any) -> Row | None:
    """Return the object in {"settings": {…}}, and None for {"items": […]}."""
    while (
        isinstance(response, dict)
        and len(response) == 1
        and _is_container(inner := next(iter(response.values())))
    ):
        response = inner
    return response if isinstance(response, dict) and response else None


def _find_paths_with_id(path: str, row_id: str, history: Sequence[ModelMessage]) -> Iterator[str]:
    """Yield the paths whose results contained `row_id`, newest first.

    Some rows can be read only under an owner that their own path omits.
    """
    module_path = "/".join(path.split("/")[:3])
    call_ids = {
        item["call_id"] for item in history if item["role"] == "tool" and row_id.lower() in item["text"]
    }
    for call in reversed([call for item in history if item["role"] == "assistant" for call in item["calls"]]):
        call_path = ToolRequest(call["name"], call["arguments"]).path
        is_same_module = f"{call_path.partition('?')[0]}/".startswith(f"{module_path}/")
        if call["id"] in call_ids and "#" not in call_path and is_same_module:
            yield call_path
            if call["name"] != READ_TOOL:  # A row created at …/7/items may be readable only at …/7.
                yield call_path.rpartition("/")[0]


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list)


def _iter_objects(value: Any) -> Iterator[Row]:
    """Yield the objects in `value`, outermost first."""
    level = [value]
    for _ in range(MAX_SEARCH_DEPTH):
        level = list(filter(_is_container, level))
        yield from (item for item in level if isinstance(item, dict))
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
