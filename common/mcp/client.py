"""The MCP client: handshake, tool list and tool calls. A write is sent at most once."""

import asyncio
import itertools
import json
from dataclasses import dataclass
from typing import Any, TypeVar

from common.conversation import ToolDefinition
from common.i18n.messages import mcp as messages
from common.mcp.errors import (
    ConnectionLostError,
    McpError,
    NoResponseError,
    OutcomeUnknownError,
    SessionExpiredError,
    build_size_error,
    build_timeout_error,
)
from common.mcp.headers import HeaderMapping, build_call_headers, parse_header_mapping
from common.mcp.results import parse_tool_result
from common.mcp.transport import MAX_RESPONSE_BYTES, SESSION_HEADER, McpTransport
from common.mcp.types import JsonRpcResponse, ToolResult
from common.net.http import HttpClient
from common.net.json_values import JsonObject, MalformedJsonError, get_field
from common.tasks import gather_pair

LOOKUP_TIMEOUT_SECONDS = 10
CALL_TIMEOUT_SECONDS = 125  # The app's own request timeout is 120 seconds.
MAX_TOOL_PAGES = 100
MAX_INSTRUCTIONS_CHARS = 8000

VERSION_HEADER = "MCP-Protocol-Version"
HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
STATELESS_VERSION = "2026-07-28"
CLIENT_INFO = {"name": "otw-chat", "version": "1"}
INITIALIZE_PARAMS = {"protocolVersion": HANDSHAKE_VERSIONS[0], "capabilities": {}, "clientInfo": CLIENT_INFO}
INITIALIZED_NOTIFICATION = {"method": "notifications/initialized"}
STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
}

T = TypeVar("T")


@dataclass(slots=True)
class McpSession:
    """The parameters negotiated in a handshake."""

    headers: dict[str, str]
    is_notification_pending: bool = False  # `INITIALIZED_NOTIFICATION` has not been sent yet.

    @property
    def is_stateless(self) -> bool:
        return self.headers.get(VERSION_HEADER) == STATELESS_VERSION


class McpClient:
    """The client for one token. Reuse it between messages, since it caches the handshake."""

    def __init__(
        self,
        http: HttpClient,
        url: str,
        bearer: str,
        *,
        lookup_timeout_seconds: float = LOOKUP_TIMEOUT_SECONDS,
        call_timeout_seconds: float = CALL_TIMEOUT_SECONDS,
    ) -> None:
        self.server_name = ""
        self.instructions = ""
        self.write_count = 0  # The calls that were not repeatable, and so may have changed data.
        self._transport = McpTransport(http, url, bearer)
        self._lookup_timeout_seconds = lookup_timeout_seconds
        self._call_timeout_seconds = call_timeout_seconds
        self._request_ids = itertools.count(1)
        self._session: McpSession | None = None
        self._handshake_lock = asyncio.Lock()
        self._header_mappings: dict[str, HeaderMapping] = {}  # By tool name.

    async def connect(self) -> McpSession:
        """Return the cached session. On first use and after an error, perform one handshake first."""
        if self._session:
            return self._session
        try:
            async with asyncio.timeout(self._lookup_timeout_seconds), self._handshake_lock:
                self._session = self._session or await self._perform_handshake()
                return self._session
        except TimeoutError:
            raise build_timeout_error(self._lookup_timeout_seconds) from None

    async def list_tools(self) -> list[ToolDefinition]:
        """Fetch the tool list. It is never cached, so this also verifies that the token is still valid."""
        session = await self.connect()
        if not session.is_notification_pending:
            return await self._fetch_tools()
        session.is_notification_pending = False
        tools, _ = await gather_pair(self._fetch_tools(), self._notify_initialized(session))
        return tools

    async def call_tool(self, name: str, arguments: JsonObject, *, is_repeatable: bool) -> ToolResult:
        """Call the tool `name`, retrying once after a lost connection only if `is_repeatable`.

        Raise `OutcomeUnknownError` if a call that is not repeatable failed but may have run.
        """
        params = {"name": name, "arguments": arguments}
        timeout_seconds = self._call_timeout_seconds
        if is_repeatable:
            return parse_tool_result(await self._send_with_retry("tools/call", params, timeout_seconds))
        session = await self.connect()
        try:
            return parse_tool_result(await self._send_request(session, "tools/call", params, timeout_seconds))
        except NoResponseError as error:
            raise OutcomeUnknownError(messages.OUTCOME_UNKNOWN(cause=error.message)) from None
        finally:
            self.write_count += 1

    async def call_lookup_tool(self, name: str, arguments: JsonObject) -> ToolResult:
        """Make a repeatable call with the short timeout of the tool list."""
        params = {"name": name, "arguments": arguments}
        return parse_tool_result(
            await self._send_with_retry("tools/call", params, self._lookup_timeout_seconds)
        )

    async def _perform_handshake(self) -> McpSession:
        try:
            response = await self._send_initialize()
        except ConnectionLostError:
            response = await self._send_initialize()
        except SessionExpiredError:  # The stateless revision has no `initialize`.
            response = JsonRpcResponse({})
        if (version := response.result.get("protocolVersion")) not in HANDSHAKE_VERSIONS:
            session = McpSession({VERSION_HEADER: STATELESS_VERSION})
            response = await self._send_request(session, "server/discover", {}, self._lookup_timeout_seconds)
            if STATELESS_VERSION not in _get_field_or_empty(response.result, "supportedVersions", list):
                raise McpError(messages.UNSUPPORTED_PROTOCOL())
        elif response.session_id:
            session = McpSession({VERSION_HEADER: str(version), SESSION_HEADER: response.session_id})
            await self._notify_initialized(session)
        else:
            # A server without sessions cannot be waiting for the notification, so it is deferred.
            session = McpSession({VERSION_HEADER: str(version)}, is_notification_pending=True)
        self.server_name = _get_field_or_empty(response.result.get("serverInfo"), "name", str)
        self.instructions = _get_field_or_empty(response.result, "instructions", str)[:MAX_INSTRUCTIONS_CHARS]
        return session

    async def _send_initialize(self) -> JsonRpcResponse:
        return await self._send_request(
            McpSession({}), "initialize", INITIALIZE_PARAMS, self._lookup_timeout_seconds
        )

    async def _notify_initialized(self, session: McpSession) -> None:
        await self._transport.send_message(
            INITIALIZED_NOTIFICATION, session.headers, self._lookup_timeout_seconds
        )

    async def _fetch_tools(self) -> list[ToolDefinition]:
        try:
            async with asyncio.timeout(self._lookup_timeout_seconds):
                entries = await self._fetch_tool_entries()
        except TimeoutError:
            raise build_timeout_error(self._lookup_timeout_seconds) from None
        tools = {tool.name: tool for entry in entries if (tool := _parse_tool(entry)).name}
        if not (await self.connect()).is_stateless:
            return list(tools.values())
        self._header_mappings = {
            name: mapping
            for name, tool in tools.items()
            if (mapping := parse_header_mapping(tool.schema)) is not None
        }
        return [tools[name] for name in self._header_mappings]

    async def _fetch_tool_entries(self) -> list[Any]:
        """Concatenate the pages of `tools/list`, which share one size limit."""
        entries: list[Any] = []
        params: JsonObject = {}
        visited_cursors = set()
        total_bytes = 0
        for _ in range(MAX_TOOL_PAGES):
            page = (await self._send_with_retry("tools/list", params, self._lookup_timeout_seconds)).result
            entries += page["tools"]
            cursor = page.get("nextCursor")
            if not isinstance(cursor, str) or cursor in visited_cursors:
                break
            total_bytes += len(json.dumps(page))
            if total_bytes > MAX_RESPONSE_BYTES:
                raise build_size_error(MAX_RESPONSE_BYTES)
            visited_cursors.add(cursor)
            params = {"cursor": cursor}
        return entries

    async def _send_with_retry(
        self, method: str, params: JsonObject, timeout_seconds: float
    ) -> JsonRpcResponse:
        """Send a repeatable request, and once more after a new handshake if the session was lost."""
        session = await self.connect()
        try:
            return await self._send_request(session, method, params, timeout_seconds)
        except (ConnectionLostError, SessionExpiredError):
            return await self._send_request(await self.connect(), method, params, timeout_seconds)

    async def _send_request(
        self, session: McpSession, method: str, params: JsonObject, timeout_seconds: float
    ) -> JsonRpcResponse:
        """Send one request. Any error discards `session`, which forces a new handshake."""
        headers = session.headers
        if session.is_stateless:
            params = {**params, "_meta": STATELESS_META}
            headers = {**headers, "Mcp-Method": method}
            if method == "tools/call":
                name = params["name"]
                headers |= build_call_headers(name, params["arguments"], self._header_mappings.get(name, {}))
        request = {"id": next(self._request_ids), "method": method, "params": params}
        try:
            response = await self._transport.send_message(request, headers, timeout_seconds)
            if method == "tools/list" and not isinstance(response.result.get("tools"), list):
                raise SessionExpiredError(messages.TOOL_LIST_MISSING())
            return response
        except McpError:
            if self._session is session:
                self._session = None
            raise


def _parse_tool(entry: object) -> ToolDefinition:
    return ToolDefinition(
        name=_get_field_or_empty(entry, "name", str),
        description=_get_field_or_empty(entry, "description", str),
        schema=_get_field_or_empty(entry, "inputSchema", dict),
        is_read_only=_get_field_or_empty(entry, "annotations", dict).get("readOnlyHint") is True,
    )


def _get_field_or_empty(parent: object, key: str, field_type: type[T]) -> T:
    """Treat a malformed field as missing, so that one invalid tool does not fail the whole list."""
    try:
        return get_field(parent, key, field_type)
    except MalformedJsonError:
        return field_type()
