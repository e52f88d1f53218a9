"""Failures of the state file, the key file and the worker process."""

import asyncio
import os
import signal
import time

import psutil
import pytest

from common import health
from tests.faults.traffic import TrafficLog, create_simulated_users
from tests.support.fault_injection import (
    assert_idle,
    lock_state_file,
    parametrize_slow_test,
    simulate_full_disk,
)
from tests.support.options import IS_LONG_RUN


async def assert_exits_with_error(worker, expected_text):
    """Assert that `worker` exits with status 1, and that its last log line contains `expected_text`."""
    assert await asyncio.wait_for(worker.process.wait(), 60) == 1
    assert expected_text in worker.log.splitlines()[-1]


async def test_message_runs_after_a_full_disk_is_freed(system, owner, worker, platform):
    with simulate_full_disk(worker):
        owner.send_text("is there room?")
        await owner.bot.wait_for_status("retrying", "Free some disk space")
        assert not health.is_healthy(system.paths, platform)
        await assert_idle(worker)
        assert not system.provider.model_requests
    await owner.wait_for_text("You said: is there room?")
    await owner.bot.wait_until_connected()
    assert len(system.provider.model_requests) == 1


@parametrize_slow_test("slack")
async def test_message_runs_after_a_database_lock_is_released(system, owner, worker):
    with lock_state_file(system):
        owner.send_text("is it free?")
        await owner.bot.wait_for_status("retrying", "Another program holds it locked")
        await assert_idle(worker)
    await owner.wait_for_text("You said: is it free?")
    await owner.bot.wait_until_connected()
    assert len(system.provider.model_requests) == 1


async def test_corrupt_state_file_is_reported_and_restore_recovers(system, owner, worker, tmp_path):
    assert (await system.run_cli("backup", tmp_path / "backup"))[0] == 0
    system.database.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    page_size = system.database.fetch_value("PRAGMA page_size")
    root_page = system.database.fetch_value("SELECT rootpage FROM sqlite_master WHERE name = 'inbox'")
    # In a subprocess, because closing the file in this process would release its SQLite locks.
    dd_options = (
        "if=/dev/zero",
        f"of={system.paths.state_file}",
        f"bs={page_size}",
        f"seek={root_page - 1}",
        "count=1",
    )
    await (await asyncio.create_subprocess_exec("dd", *dd_options, "conv=notrunc", "status=none")).wait()
    system.set_setting("keep-days", 30)  # Invalidates the worker's page cache.

    owner.send_text("are you well?")
    await owner.bot.wait_for_status("retrying", "otw-chat restore")
    await assert_idle(worker)
    assert await worker.stop() == 0
    status, _, stderr = await system.run_cli("restore", tmp_path / "backup")
    assert status == 0, stderr
    system.set_switch(True)
    await worker.start()
    await owner.bot.wait_until_connected()
    await owner.send_and_wait("and now?")


async def test_worker_exits_on_a_newer_schema_missing_key_or_removed_state_file(system, owner, worker):
    key_file, state_file = system.paths.key_file, system.paths.state_file
    version = system.database.fetch_value("PRAGMA user_version")
    system.database.execute_sql(f"PRAGMA user_version = {version + 1}")
    data_version = system.database.fetch_value("PRAGMA data_version")
    await assert_exits_with_error(worker, "newer otw-chat")
    assert system.database.fetch_value("PRAGMA data_version") == data_version
    system.database.execute_sql(f"PRAGMA user_version = {version}")

    moved_key_file = key_file.rename(key_file.with_name("moved"))
    await worker.start()
    await assert_exits_with_error(worker, "Restore the key file")
    assert "Restore the key file" in (await system.run_cli("status"))[2]
    assert not key_file.exists()
    moved_key_file.rename(key_file)

    await worker.start()
    await owner.send_and_wait("all back?")
    state_file.unlink()
    await assert_exits_with_error(worker, "removed or replaced")


async def test_low_open_file_limit_is_raised(system, worker, platform):
    worker.command = ["sh", "-c", 'ulimit -S -n 24 && exec "$@"', "sh", *worker.command]
    users = await create_simulated_users(TrafficLog(system), platform, 10)
    await asyncio.gather(*(user.run_interaction("list") for user in users))


async def test_status_reports_a_hung_worker(system, owner, worker, platform):
    worker.process.send_signal(signal.SIGSTOP)
    if not IS_LONG_RUN:  # Simulate a worker that has been stopped for MAX_HEARTBEAT_AGE_SECONDS.
        await system.wait_until(lambda: psutil.Process(worker.process.pid).status() == psutil.STATUS_STOPPED)
        stale_at = time.time() - health.MAX_HEARTBEAT_AGE_SECONDS
        os.utime(system.paths.get_sidecar_path(f"{platform}.lock"), (stale_at, stale_at))
    await owner.bot.wait_for_status("stopped", "hangs")
    worker.process.send_signal(signal.SIGCONT)
    await owner.send_and_wait("awake?")
    await owner.bot.wait_until_connected()


@pytest.mark.skipif(not IS_LONG_RUN, reason="takes two minutes; set OTW_TEST_LONG=1")
@pytest.mark.timeout(300)
async def test_worker_suspended_for_two_minutes_exits(owner, worker):
    worker.process.send_signal(signal.SIGSTOP)
    await asyncio.sleep(121)
    assert await worker.stop(signal.SIGCONT) == -signal.SIGALRM
