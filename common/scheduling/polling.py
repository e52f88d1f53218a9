"""Reads the app's notifications and reminders. Reading marks nothing in the app."""

from common.mcp import McpClient, parse_result_text
from common.resources import load_profiles
from common.scheduling.notifications import Row

MAX_NOTIFICATIONS = 500  # The app's own limit.
USUAL_NOTIFICATION_COUNT = 50


class UnreadableListError(Exception):
    """The app answered with an error, for example because the token has lost its level."""


async def fetch_notifications(client: McpClient, limit: int = USUAL_NOTIFICATION_COUNT) -> list[Row]:
    return await _fetch_rows(client, "notifications", f"?limit={limit}")


async def fetch_reminders(client: McpClient) -> list[Row]:
    return await _fetch_rows(client, "reminders")


async def _fetch_rows(client: McpClient, profile_name: str, query: str = "") -> list[Row]:
    profile = load_profiles()[profile_name]
    result = await client.call_lookup_tool("otw_read", {"path": profile.list_path + query})
    rows = None if result.is_error else profile.extract_rows(parse_result_text(result.text).value)
    if rows is None:
        raise UnreadableListError(profile.list_path)
    return list(rows)
