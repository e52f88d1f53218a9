"""The `senders` table: paired users. A sender has one chat, whose settings are in the same row."""

import time
from dataclasses import dataclass
from typing import Literal

from common.adapter import IncomingMessage
from common.state import attachments, turns, writes
from common.state.audit import Actor
from common.state.database import Database

MAX_USER_NAME_CHARS = 80


@dataclass(frozen=True, slots=True)
class Sender:
    id: int
    user_id: str
    chat_id: str | None
    first_message_id: int  # Earlier messages were sent before the pairing.
    cursor: int  # No message up to this id is missing.


@dataclass(frozen=True, slots=True)
class PairedUser:
    """A sender and its binding, for display."""

    user_id: str
    user_name: str
    binding_name: str
    platform: str
    paired_at: float


@dataclass(frozen=True, slots=True)
class ModelChoice:
    level: Literal["persona", "binding", "chat"]
    name: str  # Of the persona or the binding.
    provider_id: int | None
    model: str | None


_SELECT_SENDERS = "SELECT id, user, address, first_message, cursor FROM senders WHERE binding_id = ?"


def add_sender(database: Database, binding_id: int, message: IncomingMessage) -> int:
    """Pair the author of `message`, and return the new sender's id."""
    return database.insert_row(
        "senders",
        binding_id=binding_id,
        user=message.user_id,
        name="".join(filter(str.isprintable, message.user_name))[:MAX_USER_NAME_CHARS],
        paired_at=time.time(),
        address=message.chat_id,
        first_message=message.id,
        cursor=message.id,
    )


def delete_sender(database: Database, binding_id: int, user_id: str) -> None:
    with database.begin_transaction():
        database.get_table("senders").delete_where("user = ? AND binding_id = ?", [user_id, binding_id])
        database.request_erasure()


def find_sender(database: Database, binding_id: int, user_id: str) -> Sender | None:
    row = database.fetch_one(f"{_SELECT_SENDERS} AND user = ?", binding_id, user_id)
    return Sender(*row) if row else None


def list_binding_senders(database: Database, binding_id: int) -> list[Sender]:
    return [Sender(*row) for row in database.fetch_all(_SELECT_SENDERS, binding_id)]


def list_paired_users(database: Database, binding_id: int | None = None) -> list[PairedUser]:
    """Return the senders of one binding, or of all if `binding_id` is None, in the order of pairing."""
    rows = database.fetch_all(
        "SELECT user, s.name, b.name, platform, paired_at"
        " FROM senders s JOIN bindings b ON b.id = binding_id WHERE ?1 IS NULL OR b.id = ?1 ORDER BY s.id",
        binding_id,
    )
    return [PairedUser(*row) for row in rows]


def list_sender_actors(database: Database, binding_id: int | None = None) -> dict[int, Actor]:
    """Return the senders of one binding, or of all if `binding_id` is None, by sender id."""
    rows = database.fetch_all(
        "SELECT s.id, b.name, platform, user"
        " FROM senders s JOIN bindings b ON b.id = binding_id WHERE ?1 IS NULL OR b.id = ?1 ORDER BY s.id",
        binding_id,
    )
    return {sender_id: Actor(*fields) for sender_id, *fields in rows}


def is_paired(database: Database, sender_id: int) -> bool:
    return bool(database.fetch_value("SELECT 1 FROM senders WHERE id = ?", sender_id))


def set_chat_id(database: Database, sender_id: int, chat_id: str) -> None:
    database.update_row("senders", sender_id, address=chat_id)


def clear_chat_ids(database: Database, binding_id: int) -> None:
    """Reset the chat id and the message ids of every sender of the binding."""
    sql = "UPDATE senders SET address = NULL, first_message = 0, cursor = 0 WHERE binding_id = ?"
    database.execute_sql(sql, binding_id)


def advance_cursor(database: Database, sender_id: int, message_id: int) -> None:
    database.execute_sql(
        "UPDATE senders SET cursor = ?1 WHERE id = ?2 AND cursor < ?1", message_id, sender_id
    )


def has_untrusted_content(database: Database, sender_id: int) -> bool:
    """Return whether the agent has read mail, feeds or a forwarded message in this conversation."""
    return bool(database.fetch_value("SELECT read_outside FROM senders WHERE id = ?", sender_id))


def mark_untrusted_content(database: Database, sender_id: int) -> None:
    database.update_row("senders", sender_id, read_outside=1)


def reset_conversation(database: Database, sender_id: int) -> None:
    """Delete the chat's history, model choice, untrusted-content mark and usage."""
    with database.begin_transaction():
        turns.delete_sender_turns(database, sender_id)
        attachments.delete_sender_attachments(database, sender_id)
        writes.withdraw_offer(database, sender_id)
        database.request_erasure()
        database.update_row(
            "senders",
            sender_id,
            provider_id=None,
            model=None,
            is_provider_pinned=0,
            read_outside=0,
            tokens=0,
            cached_tokens=0,
            cost=None,
        )


def list_model_choices(database: Database, sender_id: int) -> list[ModelChoice]:
    """Return the choices of the persona, the binding and the chat, or none if the sender was removed."""
    row = database.fetch_one(
        "SELECT 'persona', p.name, p.provider_id, p.model, 'binding', b.name, b.provider_id, b.model,"
        " 'chat', '', s.provider_id, iif(s.provider_id, s.model, NULL)"
        " FROM senders s JOIN bindings b ON b.id = s.binding_id JOIN personas p ON p.id = b.persona_id"
        " WHERE s.id = ?",
        sender_id,
    )
    return [ModelChoice(*row[index : index + 4]) for index in (0, 4, 8)] if row else []


def set_model_choice(
    database: Database, sender_id: int, provider_name: str, model: str | None = None
) -> None:
    """Select `model` on the provider. With no `model`, the provider itself is the choice, which pins it."""
    database.execute_sql(
        "UPDATE senders SET provider_id = (SELECT id FROM providers WHERE name = ?1), model = ?2,"
        " is_provider_pinned = is_provider_pinned OR ?2 IS NULL WHERE id = ?3",
        provider_name,
        model,
        sender_id,
    )


def is_provider_pinned(database: Database, sender_id: int) -> bool:
    return bool(database.fetch_value("SELECT is_provider_pinned FROM senders WHERE id = ?", sender_id))


def was_request_rejected(database: Database, sender_id: int) -> bool:
    return bool(database.fetch_value("SELECT was_rejected FROM senders WHERE id = ?", sender_id))


def set_request_rejected(database: Database, sender_id: int, is_rejected: bool) -> None:
    database.execute_sql("UPDATE senders SET was_rejected = ? WHERE id = ?", is_rejected, sender_id)


def clear_model_choices(database: Database, provider_id: int) -> None:
    """Reset the model choice of every chat that selected the provider."""
    database.execute_sql(
        "UPDATE senders SET provider_id = NULL, model = NULL, is_provider_pinned = 0 WHERE provider_id = ?",
        provider_id,
    )
