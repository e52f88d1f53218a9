"""Locks on the app's rows, which exclude the tasks of this worker and all other workers.

Each row maps to one byte of a lock file, so the kernel releases the locks of a worker that is killed.
"""

import asyncio
import fcntl
import hashlib
from collections.abc import Callable
from functools import cache, partial
from typing import BinaryIO

from common.state.paths import StatePaths, open_private_file

POLL_INTERVAL_SECONDS = 0.02
_held_offsets: set[int] = set()  # A POSIX lock does not exclude the process that holds it.


async def acquire_row_lock(paths: StatePaths, row_key: str) -> Callable[[], None]:
    """Wait for the lock on `row_key`, and return the function that releases it."""
    lock_file = _open_lock_file(paths)
    offset = int.from_bytes(hashlib.sha256(row_key.encode()).digest()[:4]) >> 1
    while not _try_lock(lock_file, offset):
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
    return partial(_unlock, lock_file, offset)


@cache
def _open_lock_file(paths: StatePaths) -> BinaryIO:
    """Keep the file open, because closing any descriptor of it releases all the process's locks."""
    return open_private_file(paths.get_sidecar_path("rows.lock"))


def _try_lock(lock_file: BinaryIO, offset: int) -> bool:
    if offset in _held_offsets:
        return False
    try:
        fcntl.lockf(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
    except (BlockingIOError, PermissionError):  # POSIX allows either.
        return False
    _held_offsets.add(offset)
    return True


def _unlock(lock_file: BinaryIO, offset: int) -> None:
    _held_offsets.remove(offset)
    fcntl.lockf(lock_file, fcntl.LOCK_UN, 1, offset)
