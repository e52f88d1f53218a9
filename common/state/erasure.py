"""Removes the remains of deleted rows from the disk.

`secure_delete` zeroes a deleted row, but three kinds of copy survive it:

1. A row that SQLite moved to another page leaves bytes in the unused space of its old page.
2. The write-ahead log holds earlier versions of each page.
3. `state.db.vN`, the copy from before a migration, holds the row itself.

A transaction that deletes text calls `Database.request_erasure`. The request is stored, so it survives a kill
or a reader that blocks the checkpoint. Any table that refers to `senders` or `audit` by a foreign key,
directly or not, is covered without being named here.
"""

import sqlite3
from contextlib import closing
from enum import IntEnum
from glob import escape
from pathlib import Path

# A checkpoint holds the write lock while it waits for readers, and a backup may read for seconds.
BUSY_TIMEOUT_SECONDS = 0.1


class ErasureStep(IntEnum):
    """The values of `instance.erasure_step`. Each step includes the lower ones."""

    NONE = 0
    CLEAR_COPIES = 1  # The log and the pre-migration copies.
    REWRITE_SENDER_TABLES = 2
    REWRITE_ALL_TABLES = 3  # The audit trail too, which is by far the largest.


def run_erasure(state_file: Path) -> None:
    """Run the requested steps. What a lock or a reader prevents stays requested."""
    with _connect(state_file) as connection:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            step = connection.execute("SELECT erasure_step FROM instance").fetchone()[0]
            if step >= ErasureStep.REWRITE_SENDER_TABLES:
                tables = ["senders", *_list_dependent_tables(connection)]
                _rewrite_tables(connection, tables + ["audit"] * (step == ErasureStep.REWRITE_ALL_TABLES))
                connection.execute("UPDATE instance SET erasure_step = ?", [ErasureStep.CLEAR_COPIES])
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            return
        for copy_path in state_file.parent.glob(f"{escape(state_file.name)}.v*"):
            if copy_path.suffix.removeprefix(".v").isdecimal():
                _erase_from_copy(copy_path, state_file)
        connection.execute(
            "UPDATE instance SET erasure_step = ? WHERE erasure_step = ?",
            [ErasureStep.NONE, ErasureStep.CLEAR_COPIES],
        )


def _connect(path: Path) -> "closing[sqlite3.Connection]":
    """Connect with foreign keys off, so that a rewrite cascades nowhere."""
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode=rw", uri=True, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None
    )
    connection.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = OFF")
    return closing(connection)


def _list_dependent_tables(connection: sqlite3.Connection) -> list[str]:
    rows = connection.execute(
        """
        WITH RECURSIVE dependent (name) AS (
            VALUES ('senders'), ('audit')
            UNION
            SELECT child.name FROM dependent, main.sqlite_master child,
                pragma_foreign_key_list(child.name, 'main') reference
            WHERE child.type = 'table' AND reference."table" = dependent.name
        )
        SELECT name FROM dependent WHERE name NOT IN ('senders', 'audit')
        """
    )
    return [name for (name,) in rows]


def _rewrite_tables(connection: sqlite3.Connection, tables: list[str]) -> None:
    """Move the rows to zeroed pages. Unlike VACUUM, this needs no temporary file and skips other tables."""
    for table in tables:
        connection.execute(f'CREATE TABLE main.erasure_buffer AS SELECT * FROM main."{table}"')
        connection.execute(f'DELETE FROM main."{table}"')
        connection.execute(f'INSERT INTO main."{table}" SELECT * FROM main.erasure_buffer')
        connection.execute("DROP TABLE main.erasure_buffer")


def _erase_from_copy(copy_path: Path, state_file: Path) -> None:
    """Delete the rows that `state_file` no longer has. The copy stays restorable by the older release."""
    try:
        with _connect(copy_path) as connection:
            connection.execute("ATTACH ? AS live", [f"{state_file.as_uri()}?mode=ro"])
            with connection:
                connection.execute("BEGIN")
                tables = ["senders", "audit", *_list_dependent_tables(connection)]
                _rewrite_tables(
                    connection, [table for table in tables if _delete_missing_rows(connection, table)]
                )
    except sqlite3.DatabaseError as error:
        # A retry cannot repair corruption. The copy is kept, because the corrupt file may be `state_file`.
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise


def _delete_missing_rows(connection: sqlite3.Connection, table: str) -> int:
    """Delete each row that has no equal in the attached live database, and return their number."""
    copy_columns, live_columns = (
        {name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?, ?)", [table, schema])}
        for schema in ("main", "live")
    )
    # A sender's or an audit row's other columns change in normal use.
    compared_columns = {"senders": {"id", "user"}, "audit": {"id", "at"}}.get(table, copy_columns)
    if not compared_columns <= live_columns:  # A migration has moved the content.
        return connection.execute(f'DELETE FROM main."{table}"').rowcount
    condition = " AND ".join(f'kept."{column}" IS old."{column}"' for column in compared_columns)
    return connection.execute(
        f'DELETE FROM main."{table}" AS old WHERE NOT EXISTS'
        f' (SELECT 1 FROM live."{table}" kept WHERE {condition})'
    ).rowcount
