"""Backup and restore: validation of the paths, locking, and the audit rows."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from common.admin.operations import senders
from common.errors import UserFacingError
from common.invocation import is_in_container
from common.platforms import PLATFORM_NAMES
from common.state import audit, backup, snapshot
from common.state.audit import AuditKind
from common.state.database import Database, explain_sqlite_error, open_database
from common.state.keyring import Keyring
from common.state.paths import StatePaths, resolve_path

_MOUNT_TABLE = Path("/proc/self/mountinfo")


@dataclass(frozen=True, slots=True)
class BackupResult:
    file: str
    bytes: int
    key_file: str


@dataclass(frozen=True, slots=True)
class RestoreResult:
    file: str
    kept: str | None  # The path of the copy of the replaced state file.
    senders: list[senders.SenderInfo]


def create_backup(paths: StatePaths, target: Path) -> BackupResult:
    """Copy the state to `target`. An existing file is replaced only if it is an earlier backup."""
    target = resolve_path(target)
    _validate_target(paths, target)
    with _open_snapshot(paths) as source:
        if target.exists() and not snapshot.has_configuration(source):
            raise UserFacingError(
                f"Nothing is set up in {paths.state_file}, so the backup {target} is not replaced. "
                "Check the user and OTW_CHAT_STATE."
            )
        snapshot.write_verified_copy(source, paths, target)
    return BackupResult(str(target), target.stat().st_size, str(paths.key_file))


def stream_backup(paths: StatePaths, stream: BinaryIO) -> None:
    """Write a verified copy of the state to `stream`.

    SQLite needs a regular file. It goes in the state directory if possible: a container's /tmp is small.
    """
    with ExitStack() as resources:
        with _open_snapshot(paths) as source:
            try:
                spool_file = _create_spool_file(source, paths, paths.state_file.parent)
            except (OSError, snapshot.TargetWriteError):
                spool_file = _create_spool_file(source, paths, None)
            resources.enter_context(spool_file)
        shutil.copyfileobj(spool_file, stream)
    stream.flush()


def record_backup(paths: StatePaths, destination: str) -> list[str]:
    """Write the audit row of a finished backup. Return a warning if the state cannot be written."""
    try:
        with open_database(paths) as database, database.begin_transaction(durable=True):
            audit.record_event(database, AuditKind.SETTING, "backup", detail=destination)
    except (UserFacingError, OSError) as error:
        return [f"The backup is complete, but is not in the audit trail. {error}"]
    return []


def restore_backup(paths: StatePaths, source: Path) -> RestoreResult:
    """Replace the state with `source`. It takes `paths`, because the state file may be corrupt or missing."""
    source = resolve_path(source)
    if not source.is_file():
        raise UserFacingError(f"There is no file at {source}. Name one that `otw-chat backup` made.")
    if paths.state_file.exists() and source.samefile(paths.state_file):
        raise UserFacingError(f"{source} is the state itself. Name a file that `otw-chat backup` made.")
    try:
        with _hold_all_locks(paths), _create_staging_path(paths) as staging_path:
            backup.copy_verified_backup(source, staging_path, Keyring(paths.key_file))
            # Opening the copy migrates a backup from an earlier release.
            with Database(StatePaths(staging_path, paths.key_file)) as database:
                with database.begin_transaction(durable=True):
                    backup.reset_restored_state(database)
                    audit.record_event(database, AuditKind.SETTING, "restore", detail=str(source))
                restored_senders = senders.list_senders(database)
            archive_path = backup.replace_state_file(paths, staging_path)
    except sqlite3.Error as error:
        raise UserFacingError(explain_sqlite_error(error, paths)) from None
    return RestoreResult(str(source), str(archive_path) if archive_path else None, restored_senders)


def _open_snapshot(paths: StatePaths) -> AbstractContextManager[sqlite3.Connection]:
    if not (paths.state_file.exists() and paths.state_file.stat().st_size):
        Database(paths).close()  # As every command does, create the state on first use.
    return snapshot.open_snapshot(paths)


def _create_spool_file(
    source: sqlite3.Connection, paths: StatePaths, parent_directory: Path | None
) -> BinaryIO:
    """Return an open copy of `source` that is already unlinked, so that a blocked pipe leaves no file."""
    with TemporaryDirectory(prefix="piped-", dir=parent_directory) as spool_directory:
        spool_path = Path(spool_directory, "backup")
        snapshot.write_verified_copy(source, paths, spool_path)
        return spool_path.open("rb")


def _validate_target(paths: StatePaths, target: Path) -> None:
    state_file = paths.state_file
    if target in backup.list_state_files(paths) or (
        target.exists() and state_file.exists() and target.samefile(state_file)
    ):
        raise UserFacingError(f"{target} is part of the state or its key. Name another file.")
    if target.is_dir():
        raise UserFacingError(f"{target} is a directory. Name a file, such as {target / 'otw-chat.backup'}.")
    if target.exists() and not backup.is_backup_file(target):
        raise UserFacingError(f"{target} exists and is not an otw-chat backup. Name another file.")
    if is_in_container() and is_ephemeral_path(target, state_file, _MOUNT_TABLE.read_text(errors="replace")):
        raise UserFacingError(
            f"{target} is inside the container, and would be deleted with it. "
            "Write the backup to the host: `docker compose run --rm -T admin backup - > FILE`."
        )
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise UserFacingError(
            f"{target.parent} is not a directory that this user can write in. Name another."
        )


def is_ephemeral_path(path: Path, state_file: Path, mount_table: str) -> bool:
    """Return whether `path` is on a container's own file system, unless `state_file` is on the same one.

    `mount_table` has the format of /proc/self/mountinfo. A bind mount's root field is not "/".
    """
    is_ephemeral_by_mount_point = {}
    for fields in map(str.split, mount_table.splitlines()):
        root, mount_point, file_system = (
            fields[3],
            fields[4].replace("\\040", " "),
            fields[fields.index("-") + 1],
        )
        is_ephemeral_by_mount_point[Path(mount_point)] = mount_point == "/" or (
            root == "/" and file_system in ("tmpfs", "ramfs")
        )
    target_mount, state_mount = (
        next((parent for parent in file.parents if parent in is_ephemeral_by_mount_point), None)
        for file in (path, state_file)
    )
    return (
        target_mount is not None and target_mount != state_mount and is_ephemeral_by_mount_point[target_mount]
    )


@contextmanager
def _hold_all_locks(paths: StatePaths) -> Iterator[None]:
    if running_platforms := [platform for platform in PLATFORM_NAMES if paths.is_worker_running(platform)]:
        raise UserFacingError(
            f"A worker runs on this state ({', '.join(running_platforms)}). "
            "Stop the workers (Ctrl-C, or `docker compose stop`), then restore."
        )
    with ExitStack() as locks:
        for platform in PLATFORM_NAMES:
            locks.enter_context(paths.hold_worker_lock(platform))
        locks.enter_context(paths.hold_setup_lock())
        yield


@contextmanager
def _create_staging_path(paths: StatePaths) -> Iterator[Path]:
    directory = paths.get_sidecar_path("restoring")
    shutil.rmtree(directory, ignore_errors=True)  # Left by a restore that was killed.
    try:
        yield directory / "state.db"
    finally:
        shutil.rmtree(directory, ignore_errors=True)
