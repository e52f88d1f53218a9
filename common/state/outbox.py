"""The `outbox` table: a chat's output from when it is final until the platform has accepted it."""

import json
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from common.adapter import Button, OutgoingFile, OutgoingMessage
from common.state.database import Database


class OutboxAction(StrEnum):
    SEND = "send"
    EDIT = "edit"
    DELETE = "delete"


def create_idempotency_key() -> str:
    return secrets.token_hex(12)


@dataclass(slots=True, kw_only=True, eq=False)
class OutboxEntry:
    action: OutboxAction
    message: OutgoingMessage = field(default_factory=lambda: OutgoingMessage(""))
    chat_id: str = ""
    message_id: int | None = None  # The target. For a send, the draft that it replaces.
    buttons: Sequence[Button] = ()
    file: OutgoingFile | None = None
    idempotency_key: str = field(default_factory=create_idempotency_key)
    draft_key: str = ""  # Not stored. The key of a draft's unconfirmed send of the same message.
    timeout_count: int = 0


def store_entries(database: Database, sender_id: int, entries: Iterable[OutboxEntry]) -> None:
    """Insert `entries`, or update the stored ones, unless the sender was removed."""
    for entry in entries:
        content = {
            "chat_id": entry.chat_id,
            "text": entry.message.text,
            "rich_content": entry.message.rich_content,
            "buttons": [(button.label, button.data, button.is_primary) for button in entry.buttons],
            "file": entry.file and (entry.file.name, entry.file.media_type),
        }
        database.execute_sql(
            "INSERT INTO outbox"
            " (sender_id, idempotency_key, created_at, action, message_id, timeout_count, content, file)"
            " SELECT id, ?, ?, ?, ?, ?, ?, ? FROM senders WHERE id = ?"
            " ON CONFLICT (idempotency_key) DO UPDATE"
            " SET message_id = excluded.message_id, timeout_count = excluded.timeout_count",
            entry.idempotency_key,
            time.time(),
            entry.action,
            entry.message_id,
            entry.timeout_count,
            json.dumps(content),
            entry.file and entry.file.data,
            sender_id,
        )


def list_entries(database: Database, sender_id: int) -> list[OutboxEntry]:
    entries = []
    for row in database.fetch_all("SELECT * FROM outbox WHERE sender_id = ? ORDER BY id", sender_id):
        content = json.loads(row["content"])
        entry = OutboxEntry(
            action=OutboxAction(row["action"]),
            message=OutgoingMessage(content["text"], content["rich_content"]),
            chat_id=content["chat_id"],
            message_id=row["message_id"],
            buttons=[Button(*button) for button in content["buttons"]],
            file=content["file"] and OutgoingFile(content["file"][0], content["file"][1], row["file"]),
            idempotency_key=row["idempotency_key"],
            timeout_count=row["timeout_count"],
        )
        entries.append(entry)
    return entries


def delete_entry(database: Database, entry: OutboxEntry) -> None:
    database.execute_sql("DELETE FROM outbox WHERE idempotency_key = ?", entry.idempotency_key)


def hold_entries(database: Database, sender_id: int) -> None:
    """Record that the gate has just closed on the sender's entries."""
    sql = "UPDATE outbox SET held_since = ? WHERE sender_id = ? AND held_since IS NULL"
    database.execute_sql(sql, time.time(), sender_id)


def release_entries(database: Database, sender_id: int, opened_at: float, max_hold_seconds: float) -> bool:
    """Delete the messages that were held too long before `opened_at`, and return whether there were any.

    If no worker saw the gate close, an entry counts as held since it was stored.
    """
    sql = (
        "DELETE FROM outbox WHERE sender_id = ? AND action = 'send' AND coalesce(held_since, created_at) < ?"
    )
    dropped_count = database.execute_sql(sql, sender_id, opened_at - max_hold_seconds).rowcount
    sql = "UPDATE outbox SET held_since = NULL, created_at = ? WHERE sender_id = ? AND held_since NOT NULL"
    database.execute_sql(sql, opened_at, sender_id)
    return bool(dropped_count)


def delete_binding_entries(database: Database, binding_id: int) -> None:
    sql = "DELETE FROM outbox WHERE sender_id IN (SELECT id FROM senders WHERE binding_id = ?)"
    database.execute_sql(sql, binding_id)


def delete_all_entries(database: Database) -> None:
    database.execute_sql("DELETE FROM outbox")
