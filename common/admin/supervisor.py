"""Keeps one worker process running per platform, and restarts it with exponential backoff."""

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from common.admin.operations.bindings import list_platforms_in_use
from common.admin.processes import Process, WorkerProcessGroup, is_library_installed, open_process_group
from common.errors import UserFacingError
from common.platforms import get_platform
from common.state import settings
from common.state.database import Database
from common.state.paths import StatePaths

POLL_INTERVAL_SECONDS = 0.25
INITIAL_RESTART_DELAY_SECONDS = 1.0
MAX_RESTART_DELAY_SECONDS = 60.0  # A worker that ran for longer than this resets its delay.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True, kw_only=True)
class Reporter:
    """Where the supervisor's progress notes and warnings go."""

    print_note: Callable[[str], None]
    print_warning: Callable[[str], None]


class WorkerProcess:
    """The process of one platform, and its restart schedule."""

    def __init__(
        self, platform: str, *, paths: StatePaths, process_group: WorkerProcessGroup, reporter: Reporter
    ) -> None:
        self._platform = platform
        self._paths = paths
        self._process_group = process_group
        self._reporter = reporter
        self._process: Process | None = None
        self._restart_delay_seconds = INITIAL_RESTART_DELAY_SECONDS
        self._started_at = 0.0
        self._next_start_at = 0.0

    def ensure_running(self) -> None:
        """Schedule a restart if the process has exited, and start it if one is due."""
        now = time.monotonic()
        if self._process and (exit_status := self._process.poll()) is not None:
            self._process = None
            self._schedule_restart(exit_status, now)
        # Another process may hold the worker lock temporarily, as setup does during pairing.
        if (
            not self._process
            and now >= self._next_start_at
            and not self._paths.is_worker_running(self._platform)
        ):
            self._start_process(now)

    def _schedule_restart(self, exit_status: int, now: float) -> None:
        if now - self._started_at > MAX_RESTART_DELAY_SECONDS:
            self._restart_delay_seconds = INITIAL_RESTART_DELAY_SECONDS
        delay_seconds = self._restart_delay_seconds
        cause = f"by signal {-exit_status}" if exit_status < 0 else f"with status {exit_status}"
        self._reporter.print_warning(
            f"The {self._platform} worker ended {cause}. It starts again in {delay_seconds:.0f} s."
        )
        self._next_start_at = now + delay_seconds
        self._restart_delay_seconds = min(2 * delay_seconds, MAX_RESTART_DELAY_SECONDS)

    def _start_process(self, now: float) -> None:
        if not is_library_installed(self._platform):
            self._reporter.print_warning(_format_missing_library_error(self._platform))
            self._next_start_at = now + MAX_RESTART_DELAY_SECONDS
            return
        self._process, self._started_at = self._process_group.start_worker(self._platform), now
        self._reporter.print_note(f"Started the {self._platform} worker (process {self._process.pid}).")


def supervise_workers(database: Database, requested_platforms: Sequence[str], reporter: Reporter) -> None:
    """Run workers until SIGINT or SIGTERM. If `requested_platforms` is empty, follow the platforms in use."""
    _require_startable_platforms(database, requested_platforms)
    if not settings.is_switch_on(database):
        reporter.print_warning("The switch is off, so no bot connects. Turn it on with `otw-chat on`.")
    workers: dict[str, WorkerProcess] = {}
    with open_process_group() as process_group, suppress(KeyboardInterrupt):
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, _handle_stop_signal)
        while True:
            database.check_schema_version()  # Raises if a newer release has migrated the state file.
            platforms = requested_platforms or list_platforms_in_use(database)
            for platform in workers.keys() - platforms:
                del workers[platform]
                process_group.stop_workers(platform)
                reporter.print_note(f"Stopped the {platform} worker: it has no binding left.")
            for platform in platforms:
                if platform not in workers:
                    workers[platform] = WorkerProcess(
                        platform, paths=database.paths, process_group=process_group, reporter=reporter
                    )
                workers[platform].ensure_running()
            time.sleep(POLL_INTERVAL_SECONDS)


def _handle_stop_signal(*_: object) -> None:
    for signal_number in _STOP_SIGNALS:  # The terminal and a launcher such as uv may each send a signal.
        signal.signal(signal_number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _require_startable_platforms(database: Database, requested_platforms: Sequence[str]) -> None:
    platforms = requested_platforms or list_platforms_in_use(database)
    if not platforms:
        raise UserFacingError("No bot is set up yet. Run `otw-chat setup`.")
    if running_platforms := list(filter(database.paths.is_worker_running, platforms)):
        raise UserFacingError(
            f"A worker already runs on this state ({', '.join(running_platforms)}). "
            "Stop it first, or name only the other platforms: `otw-chat start PLATFORM`."
        )
    unavailable_platforms = [platform for platform in platforms if not is_library_installed(platform)]
    if unavailable_platforms and (requested_platforms or len(unavailable_platforms) == len(platforms)):
        raise UserFacingError(_format_missing_library_error(unavailable_platforms[0]))


def _format_missing_library_error(platform: str) -> str:
    return (
        f"{get_platform(platform).title} needs a library that is not installed. "
        f"Install otw-chat again with its extra: `otw-chat[{platform}]`, or `otw-chat[all]`."
    )
