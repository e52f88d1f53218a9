from tests.unit.mcp.conftest import http, mcp_client, release, server

__all__ = ["http", "mcp_client", "release", "server"]
