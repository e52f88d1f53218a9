"""Makes a table of the response to any GET."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from common.errors import ToolCallError
from common.query.fetching import AppReader
from common.query.tables import Row, Table, build_static_table
from common.resources import match_path

MAX_SEARCH_DEPTH = 3
MAX_COLUMNS = 200


async def fetch_source_table(reader: AppReader, name: str, path: str, key: str) -> Table:
    """Return the rows at the dotted `key` of the response. An empty `key` selects its only list."""
    response = await reader.fetch_json(path)
    match = match_path(path)
    profile = match.profile if match and match.kind == "list" else None
    candidates = dict(_iter_row_lists(response))
    if not key and profile and profile.list_key in candidates:
        key = profile.list_key
    elif not key and len(candidates) == 1:
        (key,) = candidates
    if not candidates and not key and isinstance(response, dict):
        rows = [response]
    elif key in candidates:
        rows = candidates[key]
    else:
        keys = ", ".join(f"#{candidate}" for candidate in candidates) or "none"
        raise ToolCallError(f"No result: append the key of the rows to the path of `{name}`. It has: {keys}.")
    limits = parse_qs(urlsplit(path).query).get("limit") or [str(profile and profile.row_limit)]
    if str(len(rows)) in limits:
        raise ToolCallError(
            f"No result: {path} returned {len(rows)} rows, which is its limit, so some may be missing. "
            "Raise `limit`, or narrow it with the endpoint's filters."
        )
    if not rows:
        raise ToolCallError(f"No result: {path} returned no rows, so `{name}` has no columns.")
    note = (
        f"{name} may be incomplete: it has the {len(rows)} rows that {path} returned, and that endpoint "
        "may limit rows or ignore a filter. Say so with any total."
    )
    table = build_static_table(name, rows, [note])
    if len(table.columns) > MAX_COLUMNS:
        raise ToolCallError(
            f"No result: {path} has {len(table.columns)} fields, and the limit is {MAX_COLUMNS}."
        )
    return table


def parse_sources(sources: object, max_count: int) -> dict[str, tuple[str, str]]:
    """Validate the `sources` argument, and return the path and key of each table name."""
    if not isinstance(sources, dict) or len(sources) > max_count:
        raise ToolCallError(
            f"Not run: `sources` must be an object of at most {max_count} names and GET paths."
        )
    parsed_sources = {}
    for name, location in sources.items():
        if not re.fullmatch(r"[A-Za-z]\w{0,39}", name) or not str(location).startswith("/api/"):
            raise ToolCallError('Not run: each entry of `sources` must be like "my_table": "/api/…".')
        path, _, key = location.partition("#")
        parsed_sources[name.lower()] = path, key
    return parsed_sources


def _iter_row_lists(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, list[Row]]]:
    """Yield each list of objects, and each set of parallel arrays, with its dotted key."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        yield ".".join(keys), value
    elif isinstance(value, dict) and len(keys) < MAX_SEARCH_DEPTH:
        arrays = {
            name: items
            for name, items in value.items()
            if isinstance(items, list) and items and not isinstance(items[0], dict | list)
        }
        if len(arrays) > 1 and len(set(map(len, arrays.values()))) == 1:
            rows = [dict(zip(arrays, values, strict=True)) for values in zip(*arrays.values(), strict=True)]
            yield ".".join(keys), rows
        for name, item in value.items():
            yield from _iter_row_lists(item, (*keys, name))
