"""The `notes` table: what a sender has asked the agent to remember."""

import re
from dataclasses import dataclass

from common.state.database import Database


@dataclass(frozen=True, slots=True)
class Note:
    slug: str
    content: str
    has_untrusted_content: bool


def normalise_slug(text: object) -> str:
    return re.sub(r"[\s_-]+", "-", str(text).strip(" `\"'").casefold())


def list_notes(database: Database, sender_id: int) -> list[Note]:
    sql = "SELECT slug, content, has_untrusted_content FROM notes WHERE sender_id = ? ORDER BY slug"
    return [Note(*row) for row in database.fetch_all(sql, sender_id)]


def store_note(database: Database, sender_id: int, note: Note) -> None:
    sql = "INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?)"
    database.execute_sql(sql, sender_id, note.slug, note.content, note.has_untrusted_content)


def delete_note(database: Database, sender_id: int, slug: str) -> bool:
    """Return whether the note existed."""
    sql = "DELETE FROM notes WHERE sender_id = ? AND slug = ?"
    with database.begin_transaction():
        if was_deleted := bool(database.execute_sql(sql, sender_id, slug).rowcount):
            database.request_erasure()
    return was_deleted
