"""The client of the app's MCP endpoint. It also works with any other Streamable HTTP MCP server."""

from common.mcp.catalog import Catalog, fetch_levels
from common.mcp.catalog_parser import parse_levels
from common.mcp.client import McpClient
from common.mcp.demo_mode import is_demo_mode
from common.mcp.endpoints import Endpoint
from common.mcp.errors import DemoModeError, McpError, OutcomeUnknownError, TokenRejectedError
from common.mcp.result_text import ParsedResult, parse_result_text
from common.mcp.results import has_untrusted_content, truncate_result
from common.mcp.types import ToolResult

__all__ = [
    "Catalog",
    "DemoModeError",
    "Endpoint",
    "McpClient",
    "McpError",
    "OutcomeUnknownError",
    "ParsedResult",
    "TokenRejectedError",
    "ToolResult",
    "fetch_levels",
    "has_untrusted_content",
    "is_demo_mode",
    "parse_levels",
    "parse_result_text",
    "truncate_result",
]
