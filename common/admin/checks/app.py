"""Checks of the app and of a token."""

import asyncio
import os
from collections.abc import Sequence
from urllib.parse import urljoin, urlsplit

import aiohttp

from common.admin.checks.execution import InvalidValueError, run_with_timeout
from common.errors import UserFacingError
from common.i18n.messages.mcp import APP_RESTARTING, DEMO_MODE
from common.invocation import is_in_container
from common.mcp import DemoModeError, McpClient, McpError, TokenRejectedError, errors, fetch_levels
from common.mcp.catalog import CATALOG_TOOL
from common.net.http import HttpClient, read_json_object

PROBE_TIMEOUT_SECONDS = 2
MAX_PROBE_RESPONSE_BYTES = 2**18
NO_MODULES_MESSAGE = "The token reaches no module. Give it some in the app, under Settings → MCP."

ModuleLevels = dict[str, str]  # A token's level ("r", "rw" or "rwd") on each module.


class InvalidTokenError(InvalidValueError):
    """The app rejected the token. Each attempt counts towards the app's lockout, so do not retry it."""


def list_candidate_urls(stored_urls: Sequence[str] = ()) -> list[str]:
    """Return OTW_CHAT_APP_URL and `stored_urls`, or the app's default URLs if there are none."""
    configured_urls = [url for url in (os.environ.get("OTW_CHAT_APP_URL", "").strip(), *stored_urls) if url]
    default_urls = [errors.EXAMPLE_URL, *([errors.APP_NETWORK_URL] if is_in_container() else [])]
    return list(dict.fromkeys(configured_urls)) or default_urls


async def find_app(http: HttpClient, urls: Sequence[str]) -> str:
    """Return the first of `urls` at which the app responds, or raise the error of the first URL."""

    async def probe_url(url: str) -> UserFacingError | None:
        try:
            is_app = await run_with_timeout(PROBE_TIMEOUT_SECONDS, "The app", check_app(http, url))
        except UserFacingError as error:
            return error
        return None if is_app else UserFacingError(format_wrong_server_message(url))

    probe_errors = await asyncio.gather(*map(probe_url, urls))
    if None in probe_errors:
        return urls[probe_errors.index(None)]
    raise next(filter(None, probe_errors))


def format_wrong_server_message(url: str) -> str:
    return f"The server at {url} is not OpenTraderWorld."


async def check_app(http: HttpClient, url: str) -> bool:
    """Return whether the server at `url` is OpenTraderWorld. No token is sent."""
    try:
        async with http.request("GET", urljoin(url, "/api/demo"), bypass_proxy=True) as response:
            demo_flag = (await read_json_object(response, MAX_PROBE_RESPONSE_BYTES)).get("demo")
    except (aiohttp.ClientError, OSError) as error:
        raise _classify_error(
            errors.build_unreachable_error(urlsplit(url).netloc, error, is_in_container=is_in_container())
        ) from None
    if demo_flag is True:
        raise DemoModeError(DEMO_MODE())
    if response.status in (502, 503, 504):
        raise McpError(APP_RESTARTING(status=response.status))
    return demo_flag is False


async def check_token(http: HttpClient, url: str, secret: str) -> ModuleLevels | None:
    """Return the token's levels, or None if the server has no catalog. An invalid token is sent only once."""
    client = McpClient(http, url, secret)
    try:
        read_only_tool_names = {tool.name for tool in await client.list_tools() if tool.is_read_only}
        return await fetch_levels(client) if CATALOG_TOOL in read_only_tool_names else None
    except McpError as error:
        raise _classify_error(error) from None


def _classify_error(error: McpError) -> UserFacingError:
    """Return an `InvalidValueError` if the token or its URL caused `error`, and otherwise `error`."""
    if isinstance(error, TokenRejectedError):
        return InvalidTokenError(error.message)
    return InvalidValueError(error.message) if errors.is_url_error(error) else error
