"""The `bindings` table: each binding's configuration, and the status that its worker reports."""

import time
from dataclasses import dataclass
from enum import StrEnum
from typing import TypedDict

from common import secrets
from common.adapter import BotConfigurationError, BotIdentity
from common.state import inbox, jobs, outbox, senders
from common.state.database import Database

MAX_SESSION_BURST = 20


class ConnectionState(StrEnum):
    """The stored values of `bindings.link`."""

    IDLE = "idle"
    CONNECTING = "connecting"
    CONNECTED = "connected"
    RETRYING = "retrying"
    STOPPED = "stopped"
    DEMO = "demo"


@dataclass(frozen=True, slots=True)
class Binding:
    """A binding joined with its token and the global switch: what the gate and a worker need."""

    id: int
    name: str
    platform: str
    secret: bytes | None
    secret_file: str | None
    persona_id: int
    on_since: float | None
    enabled_since: float | None
    token_name: str
    app_url: str
    token_secret: bytes | None
    token_file: str | None
    is_token_external: bool
    token_expires_at: float | None


@dataclass(frozen=True, slots=True)
class StoredBinding:
    id: int
    name: str
    platform: str
    secret: bytes | None
    secret_file: str | None
    token_id: int
    persona_id: int
    provider_id: int | None
    model: str | None
    enabled_since: float | None
    bot_id: str | None
    bot_name: str | None
    connection_state: ConnectionState
    connection_reason: str
    last_error: str  # Why the last message got no answer.


class BindingColumns(TypedDict, total=False):
    platform: str
    token_id: int
    persona_id: int
    enabled_since: float | None


_SELECT_BINDINGS = """
    SELECT b.id, b.name, b.platform, b.secret, b.secret_file, b.persona_id, i.on_since, b.enabled_since,
           t.name, t.url, t.secret, t.secret_file, t.external, t.expires_at
    FROM bindings b JOIN tokens t ON t.id = b.token_id JOIN instance i
"""


def get_binding(database: Database, binding_id: int) -> Binding | None:
    row = database.fetch_one(f"{_SELECT_BINDINGS} WHERE b.id = ?", binding_id)
    return Binding(*row) if row else None


def list_platform_bindings(database: Database, platform: str) -> list[Binding]:
    rows = database.fetch_all(f"{_SELECT_BINDINGS} WHERE b.platform = ? ORDER BY b.id", platform)
    return [Binding(*row) for row in rows]


def list_bindings(database: Database) -> list[StoredBinding]:
    return [
        StoredBinding(
            id=row["id"],
            name=row["name"],
            platform=row["platform"],
            secret=row["secret"],
            secret_file=row["secret_file"],
            token_id=row["token_id"],
            persona_id=row["persona_id"],
            provider_id=row["provider_id"],
            model=row["model"],
            enabled_since=row["enabled_since"],
            bot_id=row["bot_id"],
            bot_name=row["bot_name"],
            connection_state=ConnectionState(row["link"]),
            connection_reason=row["link_reason"],
            last_error=row["trouble"],
        )
        for row in database.get_table("bindings").rows_where(order_by="id")
    ]


def list_platforms_in_use(database: Database) -> list[str]:
    return [
        platform for (platform,) in database.fetch_all("SELECT DISTINCT platform FROM bindings ORDER BY 1")
    ]


def has_pending_jobs(database: Database, binding_id: int) -> bool:
    sql = "SELECT 1 FROM jobs JOIN senders ON senders.id = sender_id WHERE binding_id = ? LIMIT 1"
    return bool(database.fetch_value(sql, binding_id))


def set_connection_state(
    database: Database, binding_id: int, state: ConnectionState, reason: str = ""
) -> None:
    database.update_row("bindings", binding_id, link=state, link_reason=secrets.redact_secrets(reason))


def clear_stopped_state(database: Database, binding_id: int) -> None:
    """Change the connection state from `STOPPED` to `IDLE`, and leave any other state as it is."""
    sql = "UPDATE bindings SET link = ?, link_reason = '' WHERE id = ? AND link = ?"
    database.execute_sql(sql, ConnectionState.IDLE, binding_id, ConnectionState.STOPPED)


def clear_worker_reports(database: Database) -> None:
    """Reset the connection state and the last error of every binding."""
    database.execute_sql("UPDATE bindings SET link = ?, link_reason = '', trouble = ''", ConnectionState.IDLE)


def set_last_error(database: Database, binding_id: int, error_message: str) -> None:
    sql = "UPDATE bindings SET trouble = ?1 WHERE id = ?2 AND trouble != ?1"
    database.execute_sql(sql, error_message and secrets.redact_secrets(error_message), binding_id)


def claim_bot(database: Database, binding: Binding, bot: BotIdentity) -> None:
    """Store `bot` as the binding's bot, or raise `BotConfigurationError` if another binding has it."""
    with database.begin_transaction():
        current_owner = database.fetch_one(
            "SELECT id, name FROM bindings WHERE platform = ? AND bot_id = ?", binding.platform, bot.id
        )
        if current_owner and current_owner["id"] != binding.id:
            raise BotConfigurationError(
                f"This bot already serves the binding {current_owner['name']}. Make another bot for this one."
            )
        if not current_owner and database.fetch_value("SELECT bot_id FROM bindings WHERE id = ?", binding.id):
            # Chat and message ids belong to the previous bot. Pairings and conversations stay.
            jobs.delete_binding_jobs(database, binding.id)
            outbox.delete_binding_entries(database, binding.id)
            inbox.clear_binding_inbox(database, binding.id)
            senders.clear_chat_ids(database, binding.id)
        database.update_row("bindings", binding.id, bot_id=bot.id, bot_name=bot.name)


def acquire_session(database: Database, binding_id: int, interval_seconds: float) -> float:
    """Take one session from a token bucket and return 0, or return the seconds until one is available.

    The bucket holds `MAX_SESSION_BURST` sessions, and gains one every `interval_seconds`.
    """
    now = time.time()
    with database.begin_transaction():
        sql = "SELECT session_clock FROM bindings WHERE id = ?"
        stored_time: float = database.fetch_value(sql, binding_id) or 0
        empty_at = min(max(stored_time, now - MAX_SESSION_BURST * interval_seconds), now)
        wait_seconds = max(empty_at + interval_seconds - now, 0)
        if not wait_seconds:
            empty_at += interval_seconds
        database.update_row("bindings", binding_id, session_clock=empty_at)
    return wait_seconds
