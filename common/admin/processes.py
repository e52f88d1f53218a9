"""Starts and stops worker processes, which never outlive the command that started them."""

import importlib
import importlib.util
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from common.platforms import get_platform

STOP_TIMEOUT_SECONDS = 8
# Workers join this shell's process group. The shell kills the group when its standard input closes, which
# also happens if the parent receives SIGKILL.
_GROUP_LEADER_COMMAND = ["/bin/sh", "-c", "read _; kill 0"]

Process = subprocess.Popen[bytes]


class WorkerProcessGroup:
    """The most recently started worker process of each platform."""

    def __init__(self, group_id: int) -> None:
        self._group_id = group_id
        self.processes: dict[str, Process] = {}

    def start_worker(self, platform: str, log_file: IO[bytes] | None = None) -> Process:
        # -P keeps a `common` package in the current directory from shadowing ours.
        command = [sys.executable, "-P", "-m", f"{platform}_worker"]
        self.processes[platform] = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file, process_group=self._group_id
        )
        return self.processes[platform]

    def stop_workers(self, *platforms: str) -> None:
        """Send SIGTERM to the workers of `platforms`, and SIGKILL after `STOP_TIMEOUT_SECONDS`."""
        processes = [self.processes.pop(platform) for platform in platforms if platform in self.processes]
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        for process in processes:
            process.terminate()
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
            process.kill()
            process.wait()


@contextmanager
def open_process_group() -> Iterator[WorkerProcessGroup]:
    """Yield an empty process group, and stop its workers on exit."""
    with subprocess.Popen(_GROUP_LEADER_COMMAND, stdin=subprocess.PIPE, process_group=0) as group_leader:
        process_group = WorkerProcessGroup(group_leader.pid)
        try:
            yield process_group
        finally:
            process_group.stop_workers(*process_group.processes)


def is_library_installed(platform: str) -> bool:
    importlib.invalidate_caches()
    return bool(importlib.util.find_spec(get_platform(platform).library_module))
