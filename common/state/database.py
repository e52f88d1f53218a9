"""The connection to the state file. Transactions are short, and nothing is awaited inside one.

The sqlite-utils table API (`Database.get_table`) inspects the schema on every call, so only the admin
operations use it. Code that runs for each message passes SQL to `execute_sql` and the methods built on it.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlite_utils
from sqlite_utils.db import Table

from common import secrets
from common.errors import UserFacingError
from common.i18n import Message
from common.i18n.messages import state as messages
from common.state import schema
from common.state.erasure import ErasureStep, run_erasure
from common.state.keyring import Keyring
from common.state.paths import StatePaths, open_private_file

BUSY_TIMEOUT_SECONDS = 5
# Waiting blocks the whole process, so the full timeout applies only once to a lock that persists.
REPEATED_BUSY_TIMEOUT_SECONDS = 0.05
_ERROR_TEMPLATES = {
    sqlite3.SQLITE_BUSY: messages.STATE_FILE_LOCKED,
    sqlite3.SQLITE_FULL: messages.STATE_DISK_FULL,
    sqlite3.SQLITE_IOERR: messages.STATE_IO_ERROR,
    sqlite3.SQLITE_READONLY: messages.STATE_FILE_READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: messages.STATE_FILE_INACCESSIBLE,
    sqlite3.SQLITE_CORRUPT: messages.STATE_FILE_CORRUPT,
    sqlite3.SQLITE_NOTADB: messages.STATE_FILE_NOT_SQLITE,
}


class Database:
    def __init__(self, paths: StatePaths) -> None:
        """Open the state file. Create it and its key on first use, and migrate an older file."""
        self.paths = paths
        self.keyring = Keyring(paths.key_file)
        self._busy_timeout_seconds: float = BUSY_TIMEOUT_SECONDS
        self._is_erasure_requested = False
        path = paths.state_file
        with paths.hold_setup_lock():
            # Closing a descriptor drops the process's SQLite locks, so an existing file is never opened here.
            if not path.exists():
                open_private_file(path).close()
            elif path.is_file() and not path.stat().st_size:  # Created with `touch`.
                path.chmod(0o600)
            self.connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
            self.connection.row_factory = sqlite3.Row
            self.sqlite = sqlite_utils.Database(
                self.connection, execute_plugins=False, recursive_triggers=False
            )
            try:
                self._initialise_file()
            except BaseException:
                self.close()
                raise

    def _initialise_file(self) -> None:
        if self.check_schema_version() and self.key_id:
            self.keyring.require_key(self.key_id)
        self.sqlite.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
            "PRAGMA journal_size_limit = 8000000; PRAGMA cache_size = -1000;"
        )
        schema.apply_migrations(self.sqlite, self.paths.state_file)
        self.sqlite.execute("PRAGMA foreign_keys = ON")
        if not self.key_id:
            has_key_file = self.paths.key_file.exists()
            key_id = self.keyring.get_newest_key_id() if has_key_file else self.keyring.add_key()
            with self.begin_transaction(durable=True):
                self.set_key_id(key_id)

    def close(self) -> None:
        self.sqlite.close()

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def check_schema_version(self) -> int:
        """Return the schema version, or raise if a newer release has migrated the file."""
        return schema.read_schema_version(self.connection, self.paths.state_file)

    def get_data_version(self) -> int:
        """Return a number that changes whenever another connection commits."""
        return int(self.fetch_value("PRAGMA data_version"))

    @contextmanager
    def begin_transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Begin a write transaction, or join the open one.

        Every commit survives a kill, and a `durable` one also a power failure. sqlite-utils' `atomic` is not
        used: it defers the write lock, and SQLite does not wait for that lock after a read.
        """
        if self.connection.in_transaction:
            yield
            return
        if durable:
            self.sqlite.execute("PRAGMA synchronous = FULL")
        try:
            with self.connection:
                self.execute_sql("BEGIN IMMEDIATE")
                self._set_busy_timeout(BUSY_TIMEOUT_SECONDS)
                yield
        finally:
            if durable:
                self.sqlite.execute("PRAGMA synchronous = NORMAL")
        if self._is_erasure_requested:
            self.erase_deleted_text()

    def request_erasure(self, step: ErasureStep = ErasureStep.REWRITE_SENDER_TABLES) -> None:
        """Erase the text that the open transaction deletes from the disk, once that transaction commits."""
        with self.begin_transaction():
            self.execute_sql("UPDATE instance SET erasure_step = max(erasure_step, ?)", step)
            self._is_erasure_requested = True

    def erase_deleted_text(self) -> None:
        """Run any requested erasure. One that fails stays requested, and each worker's poll retries it."""
        self._is_erasure_requested = False
        with suppress(sqlite3.Error, OSError):
            if self.has_pending_erasure():
                run_erasure(self.paths.state_file)

    def has_pending_erasure(self) -> bool:
        return bool(self.fetch_value("SELECT erasure_step FROM instance"))

    @contextmanager
    def begin_snapshot(self) -> Iterator[None]:
        """Make all reads in the block see the same state, without taking the write lock."""
        with self.sqlite.atomic():
            yield

    def get_table(self, name: str) -> Table:
        """Return the sqlite-utils table `name`. Write to it only inside `begin_transaction`."""
        return self.sqlite.table(name)

    def execute_sql(self, sql: str, *values: object) -> sqlite3.Cursor:
        try:
            return self.sqlite.execute(sql, values)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                self._set_busy_timeout(REPEATED_BUSY_TIMEOUT_SECONDS)
            raise

    def _set_busy_timeout(self, timeout_seconds: float) -> None:
        if timeout_seconds != self._busy_timeout_seconds:
            self._busy_timeout_seconds = timeout_seconds
            self.sqlite.execute(f"PRAGMA busy_timeout = {timeout_seconds * 1000:.0f}")

    def insert_row(self, table: str, **columns: object) -> int:
        placeholders = ", ".join("?" * len(columns))
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders})"
        return self.execute_sql(sql, *columns.values()).lastrowid or 0

    def update_row(self, table: str, row_id: int, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.execute_sql(f"UPDATE {table} SET {assignments} WHERE id = ?", *columns.values(), row_id)

    def fetch_all(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return self.execute_sql(sql, *values).fetchall()

    def fetch_one(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.fetch_all(sql, *values)), None)

    def fetch_value(self, sql: str, *values: object) -> Any:
        row = self.fetch_one(sql, *values)
        return row[0] if row else None

    @property
    def key_id(self) -> bytes:
        """The id of the key that encrypts new secrets."""
        key_id: bytes = self.fetch_value("SELECT key_id FROM instance")
        return key_id

    def set_key_id(self, key_id: bytes) -> None:
        self.execute_sql("UPDATE instance SET key_id = ?", key_id)

    def encrypt_secret(self, secret: str) -> bytes:
        """Encrypt `secret`. Call this in the transaction that stores the result, to exclude a rotation."""
        return self.keyring.encrypt_secret(self.key_id, secret)

    def load_secret(self, encrypted: bytes | None, file: str | None) -> str:
        """Return the secret in `file`, or else `encrypted` decrypted, or else "". It works after `close`."""
        if file:
            return secrets.read_secret_file(file)
        return secrets.register_secret(self.keyring.decrypt_secret(encrypted)) if encrypted else ""


@contextmanager
def open_database(paths: StatePaths | None = None) -> Iterator[Database]:
    """Open the state file, and convert any SQLite error in the block to a `UserFacingError`."""
    paths = paths or StatePaths.from_environment()
    try:
        with Database(paths) as database:
            yield database
    except sqlite3.Error as error:
        raise UserFacingError(explain_sqlite_error(error, paths)) from None


def connect_read_only(path: Path) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True))


def is_file_intact(path: Path) -> bool:
    """Run SQLite's quick check on `path`. It has its own connection, so any thread may call it."""
    with connect_read_only(path) as connection:
        return connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]


def get_primary_error_code(error: sqlite3.Error) -> int:
    """Return SQLite's result code without its extended part, or 0 if the error arose in Python."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def explain_sqlite_error(error: sqlite3.Error, paths: StatePaths) -> Message:
    template = _ERROR_TEMPLATES.get(get_primary_error_code(error), messages.STATE_FILE_ERROR)
    return template(path=paths.state_file, error=str(error))
