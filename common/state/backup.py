"""Copying and replacing the state file. A kill at any time leaves the old state or the new."""

import itertools
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from common.errors import UserFacingError
from common.state import bindings, jobs, outbox, pairing, rotation, schedules, schema, subscriptions
from common.state.database import BUSY_TIMEOUT_SECONDS, Database, connect_read_only, get_primary_error_code
from common.state.keyring import Keyring
from common.state.paths import StatePaths, write_atomically

_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DISK_ERROR_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def list_state_files(paths: StatePaths) -> list[Path]:
    """Return the state file, the key file and SQLite's auxiliary files, whether or not they exist."""
    return [*paths, *(_append_suffix(paths.state_file, suffix) for suffix in ("-wal", "-shm", "-journal"))]


def is_backup_file(path: Path) -> bool:
    """Return whether the SQLite header has our application id, and not the WAL mode of a live state file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return header[68:] == schema.APPLICATION_ID.to_bytes(4) and header[18] == 1


def copy_verified_backup(source_path: Path, target_path: Path, keyring: Keyring) -> None:
    """Copy a backup after checking its schema version, its integrity, and that `keyring` has its key."""
    invalid_backup_error = UserFacingError(
        f"{source_path} is damaged, unreadable or not an otw-chat backup. Name another backup."
    )
    try:
        with connect_read_only(source_path) as source:
            schema_version = schema.read_schema_version(source, source_path)
            if not schema_version or source.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
                raise invalid_backup_error
            keyring.require_key(source.execute("SELECT key_id FROM instance").fetchone()[0])
            schema.copy_database(source, target_path)
    except sqlite3.Error as error:
        if get_primary_error_code(error) in _DISK_ERROR_CODES:
            raise
        raise invalid_backup_error from None


def reset_restored_state(database: Database) -> None:
    """Turn the switch off, and delete what was in progress at the time of the backup.

    The secrets move to the newest key, so that a key rotation since the backup stays in effect.
    """
    with database.begin_transaction():
        rotation.reencrypt_secrets(database, database.keyring.get_newest_key_id())
        database.execute_sql("UPDATE instance SET on_since = NULL, restored_at = ?", time.time())
        jobs.delete_all_jobs(database)
        outbox.delete_all_entries(database)
        schedules.delete_abandoned_schedules(database)
        subscriptions.skip_past_notifications(database)
        database.get_table("inbox").delete_where()
        pairing.delete_all_codes(database)
        bindings.clear_worker_reports(database)


def replace_state_file(paths: StatePaths, source_path: Path) -> Path | None:
    """Replace the state file with `source_path`, and return the path of a copy of the old one, if any."""
    state_file = paths.state_file
    candidate_paths = (paths.get_sidecar_path(f"replaced-{number}") for number in itertools.count(1))
    archive_path = next(path for path in candidate_paths if not path.exists())
    if state_file.exists() and _try_overwrite(state_file, source_path, archive_path):
        return archive_path
    for suffix in ("", "-wal"):
        if _append_suffix(state_file, suffix).exists():
            with write_atomically(_append_suffix(archive_path, suffix)) as temporary_path:
                shutil.copyfile(_append_suffix(state_file, suffix), temporary_path)
    for suffix in ("-wal", "-shm"):  # SQLite would replay the old log into the new file.
        _append_suffix(state_file, suffix).unlink(missing_ok=True)
    with closing(sqlite3.connect(source_path)) as source:
        schema.copy_database(source, state_file)
    return archive_path if archive_path.exists() else None


def _try_overwrite(state_file: Path, source_path: Path, archive_path: Path) -> bool:
    """Overwrite `state_file` in one transaction, or return False if it is too corrupt for that.

    Unlike replacing the file, this is safe while a console has it open.
    """
    try:
        with (
            closing(sqlite3.connect(state_file, timeout=BUSY_TIMEOUT_SECONDS)) as target,
            closing(sqlite3.connect(source_path)) as source,
        ):
            target.executescript("BEGIN IMMEDIATE; ROLLBACK")  # `backup` would wait for a lock indefinitely.
            if not schema.has_application_id(target):
                schema.read_schema_version(target, state_file)  # Rejects another program's file.
            schema.copy_database(target, archive_path)
            source.backup(target)
    except sqlite3.Error as error:
        if get_primary_error_code(error) not in _CORRUPTION_CODES:
            raise
        return False
    return True


def _append_suffix(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
