"""Caches a binding's MCP client between messages, and discovers the tools that its token offers."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from common.conversation import ToolDefinition
from common.i18n import Message
from common.mcp import Catalog, McpClient, McpError, TokenRejectedError
from common.mcp.tool_descriptions import shorten_descriptions
from common.net.http import HttpClient
from common.resources.prompt import build_app_section
from common.resources.prompt_ids import PromptIdCache
from common.state.bindings import Binding
from common.state.database import Database
from common.tasks import gather_pair

# After ten invalid bearers in a minute the app rejects valid ones too, so a binding stays well below that.
MAX_REJECTIONS_PER_MINUTE = 3
MAX_INSTRUCTIONS_CHARS = 4000


@dataclass(frozen=True, slots=True)
class DiscoveredTools:
    client: McpClient
    catalog: Catalog
    tools: list[ToolDefinition]
    app_description: str


class _Discovery(NamedTuple):
    client: McpClient
    requested_at: float
    result: DiscoveredTools | McpError


class _Rejection(NamedTuple):
    timestamp: float
    message: Message


class McpClientCache:
    def __init__(self, database: Database, http: HttpClient) -> None:
        self.computation_lock = asyncio.Lock()
        self._database, self._http = database, http
        self._url_and_bearer = ("", "")
        self._discovery_lock = asyncio.Lock()
        self._rejected_client: McpClient | None = None
        self._latest: _Discovery | None = None
        self._rejections: deque[_Rejection] = deque(maxlen=MAX_REJECTIONS_PER_MINUTE)

    def get_client(self, binding: Binding) -> McpClient:
        """Return the same client for as long as the token and its URL are unchanged."""
        url_and_bearer = binding.app_url, self._database.load_secret(binding.token_secret, binding.token_file)
        if url_and_bearer != self._url_and_bearer:
            self._url_and_bearer, self._client = url_and_bearer, McpClient(self._http, *url_and_bearer)
            self._catalog = Catalog(self._client)
            self._id_cache = PromptIdCache(self._client, self._catalog)
            self._rejections.clear()
        return self._client

    def is_token_rejected(self, binding: Binding) -> bool:
        """Return whether the app rejected the token's latest use. Such a token must not be polled."""
        return self.get_client(binding) is self._rejected_client

    @asynccontextmanager
    async def use_client(self, binding: Binding) -> AsyncIterator[McpClient]:
        """Yield the client, and record whether the app rejects its token during the block."""
        client = self.get_client(binding)
        try:
            yield client
        except TokenRejectedError:
            self._rejected_client = client
            raise
        self._rejected_client = None

    async def discover_tools(self, binding: Binding) -> DiscoveredTools:
        """Ask the app whether it still accepts the token, and what the token can access now.

        Concurrent callers share one response, but never one that was requested before they called.
        """
        client, called_at = self.get_client(binding), time.monotonic()
        catalog, id_cache = self._catalog, self._id_cache
        async with self._discovery_lock:
            if not self._latest or self._latest.client is not client or self._latest.requested_at < called_at:
                requested_at = time.monotonic()
                try:
                    async with self.use_client(binding):
                        tools = await self._request_tools(client, catalog, id_cache)
                    self._latest = _Discovery(client, requested_at, tools)
                except McpError as error:
                    self._latest = _Discovery(client, requested_at, error)
            if isinstance(result := self._latest.result, McpError):
                raise result
            return result

    async def _request_tools(
        self, client: McpClient, catalog: Catalog, id_cache: PromptIdCache
    ) -> DiscoveredTools:
        rejections = self._rejections
        if len(rejections) == MAX_REJECTIONS_PER_MINUTE and time.monotonic() - rejections[0].timestamp < 60:
            raise TokenRejectedError(rejections[-1].message)
        try:
            tools = await catalog.discover_tools()
            if not catalog.is_app:
                return DiscoveredTools(client, catalog, tools, client.instructions[:MAX_INSTRUCTIONS_CHARS])
            # These replace the app's own instructions, which tell the model to call the catalog first.
            sections = await gather_pair(build_app_section(catalog), id_cache.fetch_section())
        except TokenRejectedError as error:
            rejections.append(_Rejection(time.monotonic(), error.message))
            raise
        description = "\n\n".join(filter(None, sections))
        return DiscoveredTools(client, catalog, list(map(shorten_descriptions, tools)), description)
