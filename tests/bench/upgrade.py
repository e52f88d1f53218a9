"""The upgrade of a version 1 state file, by the number of audit rows

The baseline is a synced copy of the file, since an upgrade keeps one.
"""

import shutil
import sqlite3
import time
from contextlib import closing

from common.state.paths import StatePaths
from common.state.schema import MIGRATION_SCRIPTS
from tests.bench import seed_data
from tests.bench.commands import CLI_COMMAND, time_file_copy, time_process
from tests.bench.harness import open_harness
from tests.bench.results import Measurement
from tests.unit.state.test_migration import FIXTURES

AUDIT_ROW_COUNTS = (1000, 1_000_000)


async def run_section(config):
    measurements = []
    async with open_harness(config.platforms[0]) as system:
        for row_count in AUDIT_ROW_COUNTS:
            source_path = _create_version_1_file(system.directory / "source.db", row_count)
            copy_seconds = time_file_copy(source_path, system.directory / "copy.db")
            for interface, time_upgrade in (("`status`", _time_command), ("a worker's start", _time_worker)):
                paths = _install_state_file(system, source_path)
                seconds = await time_upgrade(system)
                with closing(sqlite3.connect(paths.state_file)) as connection:
                    assert connection.execute("PRAGMA user_version").fetchone() == (len(MIGRATION_SCRIPTS),)
                    assert connection.execute("SELECT count(*) FROM audit").fetchone()[0] >= row_count
                shutil.rmtree(paths.state_file.parent)
                label = f"{row_count:,} audit rows: {interface}"
                measurements.append(Measurement(label, "time", seconds, "ms", copy_seconds))
    return measurements


def _create_version_1_file(path, row_count):
    shutil.copyfile(FIXTURES / "v1-state.db", path)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("UPDATE instance SET on_since = NULL")  # So that a worker connects to nothing.
        seed_data.add_audit_rows(connection, row_count, binding_count=1)
    return path


def _install_state_file(system, source_path):
    """Copy `source_path` and its key to a new directory, and point the child processes at them."""
    directory = system.directory / "upgrade"
    directory.mkdir()
    paths = StatePaths(directory / "state.db", directory / "key")
    time_file_copy(source_path, paths.state_file)
    shutil.copyfile(FIXTURES / "v1-key.txt", paths.key_file)
    system.extra_environment["OTW_CHAT_STATE"] = str(paths.state_file)
    system.extra_environment["OTW_CHAT_KEY_FILE"] = str(paths.key_file)
    return paths


async def _time_command(system):
    return await time_process(system, *CLI_COMMAND, "status")


async def _time_worker(system):
    [worker], started_at = system.workers.values(), time.perf_counter()
    worker.log_path.unlink(missing_ok=True)
    await worker.start()
    await system.wait_until(lambda: "has started" in worker.log, timeout=120)
    seconds = time.perf_counter() - started_at
    await worker.stop()
    return seconds
