import pytest

from tests.support.planning import PlannerDriver
from tests.unit.mcp.conftest import http, release, server

__all__ = ["http", "release", "server"]


@pytest.fixture
async def driver(http, server):
    return await PlannerDriver.connect(http, server)
