"""The ids of paired senders' recent messages, so that a redelivered message is not run again."""

import time

from common.adapter import IncomingMessage
from common.state.database import Database


def record_message(database: Database, sender_id: int, message: IncomingMessage) -> bool:
    """Store `message`, and return False if it is a redelivery or an edit that left the text unchanged."""
    text = f"{message.text or ''}\0{message.forwarded_text}".encode(errors="replace").decode()
    digest = database.keyring.compute_digest(database.key_id, text)
    sql = "INSERT OR IGNORE INTO inbox (sender_id, message_id, at, digest) VALUES (?, ?, ?, ?)"
    if database.execute_sql(sql, sender_id, message.id, time.time(), digest).rowcount:
        return True
    if not message.is_edited:
        return False
    sql = "SELECT digest FROM inbox WHERE sender_id = ? AND message_id = ?"
    stored_digest = database.fetch_value(sql, sender_id, message.id)
    if stored_digest and database.keyring.is_matching_digest(stored_digest, text):
        return False
    sql = "UPDATE inbox SET digest = ? WHERE sender_id = ? AND message_id = ?"
    database.execute_sql(sql, digest, sender_id, message.id)
    return True


def get_received_at(database: Database, sender_id: int, message_id: int) -> float | None:
    """Return when the first version of the message was recorded."""
    sql = "SELECT at FROM inbox WHERE sender_id = ? AND message_id = ?"
    received_at: float | None = database.fetch_value(sql, sender_id, message_id)
    return received_at


def clear_binding_inbox(database: Database, binding_id: int) -> None:
    sql = "DELETE FROM inbox WHERE sender_id IN (SELECT id FROM senders WHERE binding_id = ?)"
    database.execute_sql(sql, binding_id)
