"""The locations of the state file and the key file, their locks, and private file creation."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from common.errors import UserFacingError

MAX_LOCK_ATTEMPTS = 20
LOCK_RETRY_SECONDS = 0.05


class StatePaths(NamedTuple):
    state_file: Path
    key_file: Path

    @classmethod
    def from_environment(cls) -> "StatePaths":
        return cls(
            _resolve_path("OTW_CHAT_STATE", "XDG_DATA_HOME", "~/.local/share", "state.db"),
            _resolve_path("OTW_CHAT_KEY_FILE", "XDG_CONFIG_HOME", "~/.config", "key"),
        )

    def get_sidecar_path(self, suffix: str) -> Path:
        return self.state_file.with_name(f"{self.state_file.name}.{suffix}")

    def get_worker_lock_path(self, platform: str) -> Path:
        return self.get_sidecar_path(f"{platform}.lock")

    @contextmanager
    def hold_setup_lock(self) -> Iterator[None]:
        """Hold the lock that is required to create, migrate or restore the state file, or to add a key."""
        with open_private_file(self.get_sidecar_path("setup.lock")) as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def hold_worker_lock(self, platform: str) -> Iterator[None]:
        with open_private_file(self.get_worker_lock_path(platform)) as lock_file:
            # `is_worker_running` holds the lock briefly, and a killed worker releases it with a short delay.
            for _ in range(MAX_LOCK_ATTEMPTS):
                if _try_lock(lock_file, fcntl.LOCK_EX):
                    yield
                    return
                time.sleep(LOCK_RETRY_SECONDS)
        raise UserFacingError(
            f"Another {platform} worker already runs on {self.state_file}. "
            "Stop it first: two would share the messages."
        )

    def is_worker_running(self, platform: str) -> bool:
        with open_private_file(self.get_worker_lock_path(platform)) as lock_file:
            return not _try_lock(lock_file, fcntl.LOCK_SH)


def resolve_path(path: str | Path) -> Path:
    """Expand `~` and follow symbolic links. `Path`'s own methods raise RuntimeError for a loop or `~user`."""
    resolved_path = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
    try:
        resolved_path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise UserFacingError(
                f"{path} leads to a loop of symbolic links, so name another path."
            ) from None
    return resolved_path


def open_private_file(path: Path) -> BinaryIO:
    """Open `path` for appending. A missing file or directory is created with access for its owner only."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "ab")
    except OSError as error:
        raise UserFacingError(
            f"User {os.getuid()} cannot write in {path.parent} ({error.strerror}). "
            "Give that user the directory, or point OTW_CHAT_STATE and OTW_CHAT_KEY_FILE elsewhere."
        ) from None


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty private file that then replaces `path` atomically, even across a power failure."""
    temporary_path = path.with_name(f".{path.name}.new")
    temporary_path.unlink(missing_ok=True)
    try:
        with open_private_file(temporary_path) as file:
            yield temporary_path
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)


def _resolve_path(variable: str, xdg_variable: str, default_directory: str, file_name: str) -> Path:
    default_path = Path(os.environ.get(xdg_variable) or default_directory, "otw-chat", file_name)
    # Resolved, so that two paths to the same file share their locks.
    return resolve_path(os.environ.get(variable) or default_path)


def _try_lock(file: BinaryIO, operation: int) -> bool:
    try:
        fcntl.flock(file, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
