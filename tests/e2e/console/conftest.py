import aiohttp
import pytest

from common.admin.console.server import ConsoleServer
from tests.support.browser import CHROMIUM_PATH, ConsoleClient, launch_chromium
from tests.support.harness import SystemHarness
from tests.support.options import require_dependency


@pytest.fixture
async def system(tmp_path, monkeypatch):
    async with SystemHarness(tmp_path) as system:
        for name, value in system.environment.items():  # For a console that runs in this process.
            monkeypatch.setenv(name, value)
        yield system


@pytest.fixture
async def http():
    """Yield a client session without a cookie jar, so that each test controls the cookies that it sends."""
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        yield http


@pytest.fixture
async def console(system):
    async with ConsoleServer(system.paths, 0, idle_timeout_seconds=600) as console:
        yield console


@pytest.fixture
async def client(console, http):
    return await ConsoleClient.open_link(http, console.link)


@pytest.fixture
async def browser():
    require_dependency(CHROMIUM_PATH, "Chromium. On Debian: apt-get install chromium")
    async with launch_chromium() as browser:
        yield browser
