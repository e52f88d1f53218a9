"""Numbered, forward-only migrations. To add one, put the next `NNN_name.sql` in `migrations/`.

The file's `user_version` is the number of migrations that it has had, and decides which are pending.
sqlite-utils applies those and logs them in `_sqlite_migrations`. A script runs inside a transaction, with
foreign keys off.
"""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import sqlite_utils

from common.errors import UserFacingError
from common.state.paths import write_atomically

APPLICATION_ID = 0x4F545743  # "OTWC"
MIGRATION_SCRIPTS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def has_application_id(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID)


def read_schema_version(
    connection: sqlite3.Connection, path: Path, scripts: Sequence[Path] = MIGRATION_SCRIPTS
) -> int:
    """Return the schema version, which is 0 for an empty file. Reject a foreign file and a newer one."""
    schema_version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if not has_application_id(connection) and (
        schema_version or connection.execute("SELECT 1 FROM sqlite_master").fetchone()
    ):
        raise UserFacingError(f"{path} is not an otw-chat state file. Check the path.")
    if schema_version > len(scripts):
        raise UserFacingError(
            f"{path} was written by a newer otw-chat: it has schema version {schema_version}, but this "
            f"release supports at most {len(scripts)}. The file was not modified. Upgrade otw-chat."
        )
    return schema_version


def apply_migrations(
    sqlite: sqlite_utils.Database, path: Path, scripts: Sequence[Path] = MIGRATION_SCRIPTS
) -> None:
    """Copy the file to `PATH.vN`, then apply the pending `scripts`. The caller must hold the setup lock."""
    schema_version = read_schema_version(sqlite.conn, path, scripts)
    if schema_version == len(scripts):
        return
    if schema_version:
        copy_database(sqlite.conn, path.with_name(f"{path.name}.v{schema_version}"))
    migrations = sqlite_utils.Migrations("otw-chat")
    for number, script in enumerate(scripts[schema_version:], schema_version + 1):
        _register_script(migrations, script, number)
    # `apply` creates its log table before its own transactions begin. Without this one, a kill could leave a
    # new file with that table and no application id, which would then be rejected as another program's.
    with sqlite.conn:
        sqlite.execute("BEGIN IMMEDIATE")
        migrations.apply(sqlite)


def copy_database(
    connection: sqlite3.Connection,
    target_path: Path,
    verify_copy: Callable[[sqlite3.Connection], None] | None = None,
) -> None:
    """Write a consistent, self-contained copy to `target_path`, while other connections keep writing.

    If `verify_copy` raises, an existing `target_path` is kept.
    """
    with write_atomically(target_path) as temporary_path, closing(sqlite3.connect(temporary_path)) as target:
        connection.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")
        if verify_copy:
            verify_copy(target)


def _register_script(migrations: sqlite_utils.Migrations, script: Path, number: int) -> None:
    @migrations(name=script.stem)
    def run_script(sqlite: sqlite_utils.Database) -> None:
        sqlite.executescript(script.read_text(encoding="utf-8"))
        sqlite.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        sqlite.execute(f"PRAGMA user_version = {number}")
