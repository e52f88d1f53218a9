"""The ids of the journal's categories and strategies, which let the model log a trade without a read."""

import asyncio
import time

from common.mcp import Catalog, McpClient, parse_result_text
from common.net.json_values import JsonObject, dump_compact_json
from common.resources.loader import list_profiles
from common.resources.types import ResourceProfile

MAX_AGE_SECONDS = 60  # How long a change that was made in the browser can go unnoticed.
MAX_ROWS = 15
MAX_NAME_CHARS = 40


class PromptIdCache:
    """One token's section, which is read again after a write through `client`, or once it is too old."""

    def __init__(self, client: McpClient, catalog: Catalog) -> None:
        self._client, self._catalog = client, catalog
        self._cache_key: object = None
        self._expires_at = 0.0
        self._section = ""

    async def fetch_section(self) -> str:
        profiles = [profile for profile in list_profiles(self._catalog) if profile.has_ids_in_prompt]
        cache_key = self._client.write_count, [profile.name for profile in profiles]
        if cache_key != self._cache_key or time.monotonic() >= self._expires_at:
            lines = await asyncio.gather(*map(self._fetch_line, profiles))
            self._section = "\n".join(filter(None, lines))
            self._cache_key, self._expires_at = cache_key, time.monotonic() + MAX_AGE_SECONDS
        return self._section

    async def _fetch_line(self, profile: ResourceProfile) -> str:
        arguments = {"path": profile.list_path, "pick": [profile.list_key]}
        result = await self._client.call_lookup_tool("otw_read", arguments)
        if result.is_error or (rows := profile.extract_rows(parse_result_text(result.text).value)) is None:
            return ""
        entries = [_format_row(profile, row) for row in rows[:MAX_ROWS]] or ["none"]
        if len(rows) > MAX_ROWS:
            entries.append(f"{len(rows) - MAX_ROWS} more in the table {profile.name}")
        return f"The journal's {profile.plural_name}: {', '.join(entries)}."


def _format_row(profile: ResourceProfile, row: JsonObject) -> str:
    name = dump_compact_json(profile.format_label(row)[:MAX_NAME_CHARS])
    return f"{name} {row.get('id')}{' (default)' if row.get('is_default') else ''}"
