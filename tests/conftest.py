import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.harness import PLATFORMS, SystemHarness
from tests.support.options import IS_LONG_RUN

SHARED_SETTINGS = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **SHARED_SETTINGS)
settings.register_profile("long", derandomize=False, max_examples=5000, **SHARED_SETTINGS)
settings.load_profile("long" if IS_LONG_RUN else "quick")
# A shell's background job ignores SIGINT, and the processes that the Ctrl-C tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=PLATFORMS)
def platform(request):
    return request.param


@pytest.fixture
async def system(tmp_path, platform):
    async with SystemHarness(tmp_path, [platform]) as system:
        system.can_fork_workers = True
        yield system


@pytest.fixture
async def owner(system, platform):
    """Return a user who is paired with a connected bot, whose token has full access to the todos."""
    return await system.create_owner(platform)


@pytest.fixture
def worker(system, platform):
    return system.workers[platform]
