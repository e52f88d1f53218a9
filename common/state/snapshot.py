"""Verified copies of the state file. Taking one needs no write access to the state, and no lock on it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from common.errors import UserFacingError
from common.state import schema
from common.state.database import connect_read_only, explain_sqlite_error, get_primary_error_code
from common.state.entities import KINDS_WITH_SECRET
from common.state.keyring import Keyring
from common.state.paths import StatePaths

# In WAL mode, a reader needs the `-shm` file, and is blocked by another program's exclusive lock.
_NO_READER_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
)
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class TargetWriteError(UserFacingError):
    """The copy could not be written. Another directory may work."""


@contextmanager
def open_snapshot(paths: StatePaths) -> Iterator[sqlite3.Connection]:
    """Yield a connection in a read transaction on the state, which is not migrated or otherwise changed."""
    with ExitStack() as resources:
        with suppress(UserFacingError):  # It serialises backups and restores, if the directory is writable.
            resources.enter_context(paths.hold_setup_lock())
        try:
            connection = _begin_reading(paths.state_file, resources)
            schema.read_schema_version(connection, paths.state_file)
            yield connection
        except sqlite3.Error as error:
            if get_primary_error_code(error) in _CORRUPTION_CODES:
                raise _build_corruption_error(paths) from None
            raise UserFacingError(explain_sqlite_error(error, paths)) from None


def has_configuration(snapshot: sqlite3.Connection) -> bool:
    return bool(snapshot.execute("SELECT 1 FROM tokens UNION ALL SELECT 1 FROM providers").fetchone())


def write_verified_copy(snapshot: sqlite3.Connection, paths: StatePaths, target_path: Path) -> None:
    """Replace `target_path` only with a copy that passes the checks of a restore."""
    try:
        schema.copy_database(snapshot, target_path, partial(_verify_copy, paths))
    except (sqlite3.OperationalError, OSError) as error:
        raise TargetWriteError(
            f"{target_path} cannot be written ({error}). Check the disk and its free space."
        ) from None


def _verify_copy(paths: StatePaths, copy: sqlite3.Connection) -> None:
    if copy.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise _build_corruption_error(paths)
    keyring = Keyring(paths.key_file)
    keyring.require_key(copy.execute("SELECT key_id FROM instance").fetchone()[0])
    for kind in KINDS_WITH_SECRET:
        for name, secret in copy.execute(
            f"SELECT name, secret FROM {kind}s WHERE secret NOT NULL"
        ).fetchall():
            try:
                keyring.decrypt_secret(secret)
            except UserFacingError as error:
                raise UserFacingError(f"No backup was written. The {kind} {name}: {error}") from None


def _build_corruption_error(paths: StatePaths) -> UserFacingError:
    return UserFacingError(
        f"{paths.state_file} is damaged, so no backup was written or replaced. "
        "Restore an earlier one with `otw-chat restore FILE`."
    )


def _begin_reading(state_file: Path, resources: ExitStack) -> sqlite3.Connection:
    connection = resources.enter_context(connect_read_only(state_file))
    try:
        connection.executescript("PRAGMA busy_timeout = 1000; BEGIN; SELECT count(*) FROM sqlite_master")
    except sqlite3.Error as error:
        if get_primary_error_code(error) not in _NO_READER_CODES:
            raise
        connection.close()
        directory = Path(resources.enter_context(TemporaryDirectory(prefix="otw-chat-")))
        return resources.enter_context(closing(sqlite3.connect(_copy_idle_files(state_file, directory))))
    return connection


def _copy_idle_files(state_file: Path, output_directory: Path) -> Path:
    """Copy the state file and its log byte for byte, which is consistent only if nothing writes meanwhile."""
    source_paths = (state_file, Path(f"{state_file}-wal"))

    def get_modification_times() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in source_paths if path.exists()}

    modification_times = get_modification_times()
    for path in modification_times:
        shutil.copyfile(path, output_directory / path.name)
    if get_modification_times() != modification_times:
        raise UserFacingError(
            f"Another program has locked {state_file} and writes to it. Close that program."
        )
    return output_directory / state_file.name
