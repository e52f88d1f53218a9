import pytest

from common.mcp import McpClient
from common.net.http import HttpClient
from tests.fakes.app.server import NEWEST_RELEASE, FakeApp


@pytest.fixture
async def http():
    async with HttpClient() as http:
        yield http


@pytest.fixture
def release():
    return NEWEST_RELEASE


@pytest.fixture
async def server(release):
    async with FakeApp(release) as server:
        yield server
    assert server.violations == []


@pytest.fixture
def mcp_client(http, server, bearer):
    return McpClient(http, server.url, bearer)
