"""The images, PDFs and tables that senders attached. They are stored apart from the turns, and expire."""

import json
import time
from typing import NamedTuple

from common.state.database import Database

MAX_AGE_SECONDS = 24 * 3600
MAX_SENDER_BYTES = 40 * 2**20  # Past this, the sender's oldest attachments are deleted.


class StoredColumn(NamedTuple):
    name: str
    type: str
    error: str = ""  # Why no query may read it. Such a column comes last, and the rows have no value for it.


class StoredTable(NamedTuple):
    attachment_id: int
    name: str
    columns: list[StoredColumn]


def store_file(database: Database, sender_id: int, content: bytes) -> int:
    """Store `content`, and return its attachment id."""
    with database.begin_transaction():
        attachment_id = database.execute_sql(
            "INSERT INTO attachments (sender_id, created_at, content) VALUES (?, ?, zeroblob(?))",
            sender_id,
            time.time(),
            len(content),
        ).lastrowid
        assert attachment_id
        # SQLite would hold two more copies of a bound parameter.
        with database.connection.blobopen("attachments", "content", attachment_id) as blob:
            blob.write(content)
        _delete_oldest_over_limit(database, sender_id)
    return attachment_id


def store_table(database: Database, sender_id: int, columns: list[StoredColumn], rows_json: bytes) -> str:
    """Store a table, and return its name in SQL."""
    with database.begin_transaction():
        sql = "SELECT coalesce(max(table_number), 0) + 1 FROM attachments WHERE sender_id = ?"
        table_number = database.fetch_value(sql, sender_id)
        database.insert_row(
            "attachments",
            sender_id=sender_id,
            created_at=time.time(),
            table_number=table_number,
            table_columns=json.dumps(columns),
            content=rows_json,
        )
        _delete_oldest_over_limit(database, sender_id)
    return _format_table_name(table_number)


def load_content(database: Database, sender_id: int, attachment_id: int) -> bytes | None:
    """Return the attachment's content, or None if it has expired or was deleted."""
    sql = "SELECT 1 FROM attachments WHERE id = ? AND sender_id = ? AND created_at >= ?"
    with database.begin_snapshot():
        if not database.fetch_value(sql, attachment_id, sender_id, time.time() - MAX_AGE_SECONDS):
            return None
        with database.connection.blobopen("attachments", "content", attachment_id, readonly=True) as blob:
            return blob.read()


def list_tables(database: Database, sender_id: int) -> list[StoredTable]:
    rows = database.fetch_all(
        "SELECT id, table_number, table_columns FROM attachments"
        " WHERE sender_id = ? AND table_number NOT NULL AND created_at >= ? ORDER BY id",
        sender_id,
        time.time() - MAX_AGE_SECONDS,
    )
    return [
        StoredTable(
            attachment_id,
            _format_table_name(table_number),
            [StoredColumn(*column) for column in json.loads(columns)],
        )
        for attachment_id, table_number, columns in rows
    ]


def delete_sender_attachments(database: Database, sender_id: int) -> None:
    """Delete the rows. The caller requests the erasure."""
    database.execute_sql("DELETE FROM attachments WHERE sender_id = ?", sender_id)


def delete_expired_attachments(database: Database) -> None:
    """Delete and erase what is older than `MAX_AGE_SECONDS`."""
    with database.begin_transaction():
        sql = "DELETE FROM attachments WHERE created_at < ?"
        if database.execute_sql(sql, time.time() - MAX_AGE_SECONDS).rowcount:
            database.request_erasure()


def _delete_oldest_over_limit(database: Database, sender_id: int) -> None:
    sql = (
        "DELETE FROM attachments WHERE id IN (SELECT id FROM"
        " (SELECT id, sum(length(content)) OVER (ORDER BY id DESC) AS total_bytes"
        " FROM attachments WHERE sender_id = ?) WHERE total_bytes > ?)"
    )
    if database.execute_sql(sql, sender_id, MAX_SENDER_BYTES).rowcount:
        database.request_erasure()


def _format_table_name(table_number: int) -> str:
    return "upload" if table_number == 1 else f"upload_{table_number}"
