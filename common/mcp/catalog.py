"""One token's view of the app's catalog: its levels, the modules' pages and the endpoints' schemas."""

import asyncio
from collections.abc import Iterable

from common.conversation import ToolDefinition
from common.mcp.catalog_parser import CatalogModule, find_route, parse_index, parse_levels, split_path
from common.mcp.client import McpClient
from common.mcp.endpoints import Endpoint, parse_endpoint
from common.net.json_values import JsonObject
from common.tasks import gather_pair

APP_SERVER_NAME = "opentraderworld"
CATALOG_TOOL = "otw_catalog"
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


async def fetch_levels(client: McpClient) -> dict[str, str]:
    """Return the token's level for each module. The result is empty for an MCP server without a catalog."""
    return parse_levels(await _fetch_catalog_text(client))


class Catalog:
    """Pages are cached until the index changes.

    Schemas are cached only until the next discovery: an upgrade can add a field and leave the index
    unchanged, and an update that omitted that field would reset it.
    """

    def __init__(self, client: McpClient) -> None:
        self.modules: dict[str, CatalogModule] = {}
        self._client = client
        self._catalog_tool: ToolDefinition | None = None
        self._page_lock = asyncio.Lock()
        self._index_text = ""
        self._pages: dict[str, str] = {}
        self._endpoints: dict[str, Endpoint] = {}

    @property
    def is_app(self) -> bool:
        """Whether the server is OpenTraderWorld, also behind a proxy with another name."""
        return self._catalog_tool is not None

    @property
    def levels(self) -> dict[str, str]:
        return {name: module.level for name, module in self.modules.items()}

    @property
    def reports_ignored_parameters(self) -> bool:
        """Whether a result warns of an unused query parameter, as all releases with endpoint lookup do."""
        return bool(self._catalog_tool and "endpoint" in self._catalog_tool.schema.get("properties", ()))

    async def discover_tools(self) -> list[ToolDefinition]:
        """Return the token's tools and update its levels, usually in one round trip."""
        await self._client.connect()  # An invalid token fails here, and counts once towards the lockout.
        index_text = None
        if self.is_app or self._client.server_name == APP_SERVER_NAME:
            tools, index_text = await gather_pair(
                self._client.list_tools(), _fetch_catalog_text(self._client)
            )
        else:
            tools = await self._client.list_tools()
        self._catalog_tool = next((t for t in tools if t.name == CATALOG_TOOL and t.is_read_only), None)
        if not self.is_app:
            index_text = ""
        elif index_text is None:
            index_text = await _fetch_catalog_text(self._client)
        if index_text != self._index_text:
            self._index_text, self.modules, self._pages = index_text, parse_index(index_text), {}
        self._endpoints = {}
        return tools

    async def fetch_pages(self, module_names: Iterable[str]) -> dict[str, str]:
        """Return the text of each module's page, fetching the missing ones in one round trip."""
        names = list(dict.fromkeys(module_names))
        async with self._page_lock:
            pages = self._pages  # A discovery may replace the cache meanwhile.
            missing_names = [name for name in names if not pages.get(name)]
            results = await asyncio.gather(
                *(_fetch_catalog_text(self._client, name) for name in missing_names), return_exceptions=True
            )
            for name, result in zip(missing_names, results, strict=True):
                if isinstance(result, BaseException):
                    raise result
                pages[name] = result
        return {name: pages[name] for name in names}

    async def find_module(self, path: str) -> str | None:
        """Return the module that the token reads and that has an endpoint at `path` or above it."""
        segments = split_path(path)
        for prefix_path in dict.fromkeys((path, "/api/" + "/".join(segments[:2]), f"/api/{segments[0]}")):
            if location := await self._find_route(METHODS, prefix_path):
                return location[0]
        return segments[0] if segments[0] in self.modules else None

    async def fetch_endpoint(self, method: str, path: str) -> Endpoint | None:
        """Return the endpoint that serves `path`, or None if the token's catalog has none."""
        if not (location := await self._find_route((method,), path)):
            return None
        module_name, route, page_text = location
        if method == "GET":
            return parse_endpoint(page_text, route)
        if not (endpoint := self._endpoints.get(route)):
            # A release without endpoint lookup returns the page, which then has the schemas.
            text = await _fetch_catalog_text(self._client, module_name, endpoint=route, full=True)
            endpoint = parse_endpoint(text, route)
            if endpoint.schema is None:
                endpoint = parse_endpoint(page_text, route)
            self._endpoints[route] = endpoint
        return endpoint

    async def fetch_schema(self, method: str, path: str) -> JsonObject | None:
        endpoint = await self.fetch_endpoint(method, path)
        return endpoint.schema if endpoint else None

    async def _find_route(self, methods: tuple[str, ...], path: str) -> tuple[str, str, str] | None:
        """Return the module name, the route and the page text."""
        first_segment = split_path(path)[0]
        # Some paths, such as /api/feeds, are not named after their module.
        name_groups = (
            [[first_segment]] if first_segment in self.modules else [[*self._pages], [*self.modules]]
        )
        for module_names in name_groups:
            for module_name, page_text in (await self.fetch_pages(module_names)).items():
                if route := find_route(page_text, methods, path):
                    return module_name, route, page_text
        return None


async def _fetch_catalog_text(client: McpClient, module_name: str = "", **extra_arguments: object) -> str:
    """Return the page of `module_name`, or the index without one. A failed lookup returns ""."""
    arguments = {"module": module_name, **extra_arguments} if module_name else {}
    result = await client.call_lookup_tool(CATALOG_TOOL, arguments)
    return "" if result.is_error else result.text
