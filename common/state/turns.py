"""A chat's history. One row holds a message and everything that answered it, so a turn is never split."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from common.conversation import ModelMessage
from common.state.database import Database

MAX_BOT_INITIATED_TURNS = 5


class Compaction(IntEnum):
    """How much of a stored turn the model receives. It only ever increases."""

    NONE = 0
    SHORT_RESULTS = 1
    TEXT_ONLY = 2
    OMITTED = 3


@dataclass(frozen=True, slots=True)
class StoredTurn:
    id: int
    compaction: Compaction
    messages: list[ModelMessage]


def store_turn(
    database: Database, sender_id: int, turn_id: int | None, messages: Sequence[ModelMessage]
) -> int:
    """Replace the turn `turn_id`, or add one if that does not exist, and return its id."""
    steps = json.dumps(messages)
    sql = "UPDATE turns SET steps = ? WHERE id = ? AND sender_id = ?"
    if turn_id and database.execute_sql(sql, steps, turn_id, sender_id).rowcount:
        return turn_id
    sql = "INSERT INTO turns (sender_id, at, steps) SELECT id, ?, ? FROM senders WHERE id = ?"
    return database.execute_sql(sql, time.time(), steps, sender_id).lastrowid or 0


def add_bot_initiated_turn(
    database: Database, sender_id: int, cause_text: str, time_text: str, message_text: str
) -> None:
    """Add a message that the bot started. Only the latest few are kept, so they displace no conversation."""
    messages: list[ModelMessage] = [
        {"role": "user", "text": cause_text, "time": time_text},
        {"role": "assistant", "text": message_text, "calls": []},
    ]
    database.update_row("turns", store_turn(database, sender_id, None, messages), is_bot_initiated=1)
    database.execute_sql(
        "DELETE FROM turns WHERE id IN (SELECT id FROM turns WHERE sender_id = ? AND is_bot_initiated"
        " ORDER BY id DESC LIMIT -1 OFFSET ?)",
        sender_id,
        MAX_BOT_INITIATED_TURNS,
    )


def delete_turn(database: Database, turn_id: int) -> None:
    database.execute_sql("DELETE FROM turns WHERE id = ?", turn_id)


def delete_sender_turns(database: Database, sender_id: int) -> None:
    database.execute_sql("DELETE FROM turns WHERE sender_id = ?", sender_id)


def list_context_turns(database: Database, sender_id: int, max_turns: int) -> list[StoredTurn]:
    """Return the latest `max_turns` turns that are not omitted, oldest first."""
    rows = database.fetch_all(
        "SELECT id, compaction, steps FROM turns WHERE sender_id = ? AND compaction < 3"
        " ORDER BY id DESC LIMIT ?",
        sender_id,
        max_turns,
    )
    return [
        StoredTurn(turn_id, Compaction(level), json.loads(steps)) for turn_id, level, steps in reversed(rows)
    ]


def store_compactions(database: Database, sender_id: int, context_turns: Sequence[StoredTurn]) -> None:
    """Store the compaction of each of `context_turns`, oldest first, and omit every earlier turn."""
    with database.begin_transaction():
        sql = "UPDATE turns SET compaction = 3 WHERE sender_id = ? AND compaction < 3 AND id < ?"
        database.execute_sql(sql, sender_id, context_turns[0].id)
        for turn in context_turns:
            sql = "UPDATE turns SET compaction = ?1 WHERE id = ?2 AND compaction < ?1"
            database.execute_sql(sql, int(turn.compaction), turn.id)
