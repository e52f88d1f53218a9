"""Heartbeat files, and the health check `python -m common.health PLATFORM`, which opens no port.

A worker that is hung, or cannot write the state file, cannot report that in the state file. It therefore
maintains three sidecar files, none of which needs free disk space:

- `.lock`: its modification time shows that the event loop runs.
- `.healthy`: it exists while every bot is connected.
- `.trouble`: it exists while the state file fails, and holds the error message if there is space for it.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from common.errors import UserFacingError
from common.invocation import rewrite_commands
from common.state.paths import StatePaths, open_private_file

HEARTBEAT_INTERVAL_SECONDS = 4.5
MAX_HEARTBEAT_AGE_SECONDS = 15
DISK_FULL_MESSAGE = "The worker cannot write in {directory}. Free some disk space."


def write_heartbeat(paths: StatePaths, platform: str, is_healthy: bool, error_message: str = "") -> None:
    with suppress(OSError, UserFacingError):  # The files then become stale, which fails the check too.
        os.utime(paths.get_worker_lock_path(platform))
        _set_marker(_get_healthy_path(paths, platform), is_healthy and not error_message)
        _set_marker(error_path := _get_error_path(paths, platform), bool(error_message))
        if error_message and error_message.encode() != error_path.read_bytes():
            error_path.write_bytes(error_message.encode())


def is_healthy(paths: StatePaths, platform: str) -> bool:
    return _is_recent(_get_healthy_path(paths, platform)) and paths.is_worker_running(platform)


def is_hung(paths: StatePaths, platform: str) -> bool:
    """Return whether the heartbeat is stale. The result is meaningful only for a running worker."""
    return not _is_recent(paths.get_worker_lock_path(platform))


def read_state_error(paths: StatePaths, platform: str) -> str:
    """Return why a running worker cannot use the state file, or "" if it can."""
    try:
        content = _get_error_path(paths, platform).read_bytes()
    except FileNotFoundError:
        return ""
    return content.decode(errors="replace") or DISK_FULL_MESSAGE.format(directory=paths.state_file.parent)


def _get_healthy_path(paths: StatePaths, platform: str) -> Path:
    return paths.get_sidecar_path(f"{platform}.healthy")


def _get_error_path(paths: StatePaths, platform: str) -> Path:
    return paths.get_sidecar_path(f"{platform}.trouble")


def _set_marker(path: Path, is_present: bool) -> None:
    if not is_present:
        path.unlink(missing_ok=True)
    elif path.exists():
        path.touch()
    else:
        open_private_file(path).close()


def _is_recent(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) < MAX_HEARTBEAT_AGE_SECONDS
    except FileNotFoundError:
        return False


if __name__ == "__main__" and not is_healthy(StatePaths.from_environment(), sys.argv[1]):
    sys.exit(
        rewrite_commands(f"The {sys.argv[1]} worker does not receive messages. `otw-chat status` says why.")
    )
