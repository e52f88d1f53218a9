"""Faults of a worker's host: a full disk, a locked state file and a wrong clock."""

import asyncio
import resource
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from common.admin.operations import bindings
from common.gate.rules import MAX_MESSAGE_AGE_SECONDS
from tests.support.harness import PLATFORMS
from tests.support.options import IS_LONG_RUN, require_dependency


def parametrize_slow_test(platform):
    """Run a slow test of platform-independent code on `platform`, or on all three with OTW_TEST_LONG=1."""
    return pytest.mark.parametrize("platform", PLATFORMS if IS_LONG_RUN else [platform])


@contextmanager
def simulate_full_disk(worker):
    """Make every file write of `worker` fail, including writes to its log."""
    require_dependency(hasattr(resource, "prlimit"), "Linux's prlimit")
    _, hard_limit = original_limits = resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (0, hard_limit))
    yield
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, original_limits)


@contextmanager
def lock_state_file(system):
    with closing(sqlite3.connect(system.paths.state_file, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def renew_credential(bot):
    bot.platform.rotate_credential(bot.account)
    bindings.update_binding(bot.system.database, bot.name, secret=bot.account.credential)


def reset_session_budgets(system):
    """Reset the daily session limits of Discord and of otw-chat, which a test can exhaust in minutes."""
    with system.database.begin_transaction():
        system.database.execute_sql("UPDATE bindings SET session_clock = 0")
    for bot in system.bots:
        if bot.platform.name == "discord":
            bot.account.remaining_sessions = 1000


async def assert_idle(worker, seconds=1):
    """Assert that `worker` is not in a busy loop, which would use much CPU or send hundreds of requests."""
    process = psutil.Process(worker.process.pid)

    def get_cpu_seconds():
        return sum(process.cpu_times()[:2])

    def count_requests():
        return sum(len(server.requests) for server in worker.system.servers)

    initial_cpu_seconds, initial_request_count = get_cpu_seconds(), count_requests()
    await asyncio.sleep(seconds)
    assert get_cpu_seconds() - initial_cpu_seconds < 0.3 * seconds
    assert count_requests() - initial_request_count < 20 * seconds


class FakeClock:
    """The clock, through libfaketime, of every process that `system` starts afterwards.

    By default only the wall clock moves. With `affects_timers` the monotonic clock does too, so
    timeouts expire.
    """

    def __init__(self, system, *, affects_timers=False):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        require_dependency(library, "libfaketime")
        self._system, self._offset_file, self._offset_seconds = system, system.directory / "clock", 0
        self.advance(0)
        system.extra_environment |= {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._offset_file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "0" if affects_timers else "1",
            "NO_FAKE_STAT": "1",
            "FAKE_UTIME": "1",  # Subtracts the offset from the timestamps that a process sets on a file.
        }

    def advance(self, seconds):
        self._offset_seconds += seconds
        temporary_file = self._offset_file.with_suffix(".new")
        temporary_file.write_text(f"{self._offset_seconds:+}\n")
        temporary_file.replace(self._offset_file)

    async def advance_until(self, condition, step_seconds=5, max_seconds=MAX_MESSAGE_AGE_SECONDS - 60):
        """Advance by `step_seconds` every 0.5 s until `condition()` is true, up to `max_seconds` in total.

        The default limit is below the offset at which a new message would be rejected as too old.
        """
        while not condition():
            if self._offset_seconds + step_seconds > max_seconds:
                await self._system.wait_until(condition)
                return
            self.advance(step_seconds)
            await asyncio.sleep(0.5)
