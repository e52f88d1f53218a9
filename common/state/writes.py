"""The `writes` table: each planned write, with the row before and after it. It extends an audit row."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from common.net.json_values import JsonObject
from common.state.audit import Actor, Decision, Outcome
from common.state.database import Database

SENT_OUTCOMES = (Outcome.OK, Outcome.UNKNOWN)  # The write has, or may have, taken effect.
_IS_UNDONE = (
    "EXISTS (SELECT 1 FROM writes inverse JOIN audit inverse_event ON inverse_event.id = inverse.audit_id"
    " WHERE inverse.undone_id = audit.id AND inverse_event.outcome IN ('ok', 'unknown'))"
)
_COLUMNS = (
    "audit.id, at, action, decision, outcome, state, updated_at, nonce, plan, verification, error, undone_id,"
    f" {_IS_UNDONE} AS is_undone"
)
_SELECT_SENDER_WRITES = f"SELECT {_COLUMNS} FROM writes JOIN audit ON audit.id = audit_id WHERE sender_id = ?"


class WriteState(StrEnum):
    """A write is `CLOSED` before it is sent, and a closed write is never prompted for again."""

    PENDING = "pending"  # Its job is to prompt for it or send it.
    OFFERED = "offered"  # An Ask again button can repeat it.
    CLOSED = "closed"


@dataclass(frozen=True, slots=True, kw_only=True)
class WriteRecord:
    """A write's audit row, with its row in `writes`. An audit row of schema version 1 has none."""

    id: int
    created_at: float
    title: str
    decision: Decision
    outcome: Outcome
    state: WriteState = WriteState.CLOSED
    updated_at: float = 0
    nonce: str | None = None
    plan: JsonObject | None = None
    verification: JsonObject | None = None
    error: str | None = None
    undone_id: int | None = None
    is_undone: bool = False


def add_write(
    database: Database, audit_id: int, sender_id: int, job_id: int, plan: JsonObject, undone_id: int | None
) -> None:
    """Store a pending write, unless the sender was removed."""
    database.execute_sql(
        "INSERT INTO writes (audit_id, sender_id, job_id, state, updated_at, plan, undone_id)"
        " SELECT ?, id, ?, 'pending', ?, ?, ? FROM senders WHERE id = ?",
        *(audit_id, job_id, time.time(), json.dumps(plan), undone_id, sender_id),
    )


def set_plan(database: Database, write_id: int, plan: JsonObject, audit_detail: str) -> None:
    _update_writes(database, [write_id], plan=json.dumps(plan))
    database.update_row("audit", write_id, detail=audit_detail)


def set_nonce(database: Database, write_ids: Iterable[int], nonce: str) -> None:
    _update_writes(database, write_ids, nonce=nonce)


def set_verification(database: Database, write_id: int, verification: JsonObject) -> None:
    _update_writes(database, [write_id], verification=json.dumps(verification))


def set_error(database: Database, write_id: int, error: str) -> None:
    _update_writes(database, [write_id], error=error)


def close_writes(database: Database, write_ids: Iterable[int]) -> None:
    _update_writes(database, write_ids, state=WriteState.CLOSED)


def offer_writes(database: Database, write_ids: Iterable[int], nonce: str) -> None:
    """Let the Ask again button of the prompt `nonce` repeat the writes."""
    _update_writes(database, write_ids, state=WriteState.OFFERED, nonce=nonce)


def withdraw_offer(database: Database, sender_id: int) -> None:
    sql = "UPDATE writes SET state = 'closed' WHERE sender_id = ? AND state = 'offered'"
    database.execute_sql(sql, sender_id)


def list_offered_writes(database: Database, sender_id: int, nonce: str, since: float) -> list[WriteRecord]:
    condition = "state = 'offered' AND nonce = ? AND updated_at > ?"
    return _list_sender_writes(database, sender_id, condition, nonce, since)


def list_job_writes(database: Database, sender_id: int, job_id: int) -> list[WriteRecord]:
    return _list_sender_writes(database, sender_id, "job_id = ?", job_id)


def list_sent_writes(database: Database, sender_id: int, nonce: str) -> list[WriteRecord]:
    """Return the writes of the prompt `nonce` that have, or may have, taken effect."""
    return _list_sender_writes(database, sender_id, "nonce = ? AND outcome IN ('ok', 'unknown')", nonce)


def list_writes_by_id(database: Database, sender_id: int, write_ids: Sequence[int]) -> list[WriteRecord]:
    condition = "audit_id IN (SELECT value FROM json_each(?))"
    return _list_sender_writes(database, sender_id, condition, json.dumps(write_ids))


def find_latest_nonce(database: Database, sender_id: int) -> str | None:
    """Return the prompt of the latest sent write that is neither an undo nor undone."""
    nonce: str | None = database.fetch_value(
        "SELECT nonce FROM writes JOIN audit ON audit.id = audit_id WHERE sender_id = ?"
        f" AND outcome IN ('ok', 'unknown') AND undone_id IS NULL AND NOT {_IS_UNDONE}"
        " ORDER BY audit_id DESC LIMIT 1",
        sender_id,
    )
    return nonce


def list_prompt_writes(database: Database, prompt_id: int) -> dict[int, WriteRecord]:
    """Return the prompt's writes in order, each under the number that the prompt displays."""
    rows = database.fetch_all(
        f"SELECT position, {_COLUMNS} FROM approval_calls JOIN audit ON audit.id = approval_calls.audit_id"
        " LEFT JOIN writes ON writes.audit_id = audit.id WHERE prompt_id = ? ORDER BY position",
        prompt_id,
    )
    return {row["position"] + 1: _parse_record(row) for row in rows}


def list_changes(database: Database, sender_id: int, actor: Actor, since: float) -> list[WriteRecord]:
    """Return the writes of `actor` in the audit trail that have, or may have, taken effect."""
    rows = database.fetch_all(
        f"SELECT {_COLUMNS} FROM audit LEFT JOIN writes ON audit_id = audit.id AND sender_id = ?"
        " WHERE binding = ? AND kind = 'write' AND platform = ? AND sender = ? AND at >= ?"
        " AND outcome IN ('ok', 'unknown') ORDER BY audit.id",
        *(sender_id, actor.binding_name, actor.platform, actor.user_id, since),
    )
    return list(map(_parse_record, rows))


def _list_sender_writes(
    database: Database, sender_id: int, condition: str, *values: object
) -> list[WriteRecord]:
    sql = f"{_SELECT_SENDER_WRITES} AND {condition} ORDER BY audit_id"
    return list(map(_parse_record, database.fetch_all(sql, sender_id, *values)))


def _update_writes(database: Database, write_ids: Iterable[int], **columns: object) -> None:
    assignments = "".join(f", {name} = ?" for name in columns)
    database.execute_sql(
        f"UPDATE writes SET updated_at = ?{assignments} WHERE audit_id IN (SELECT value FROM json_each(?))",
        *(time.time(), *columns.values(), json.dumps(list(write_ids))),
    )


def _parse_record(row: Any) -> WriteRecord:
    return WriteRecord(
        id=row["id"],
        created_at=row["at"],
        title=row["action"],
        decision=Decision(row["decision"]),
        outcome=Outcome(row["outcome"]),
        state=WriteState(row["state"] or WriteState.CLOSED),
        updated_at=row["updated_at"] or 0,
        nonce=row["nonce"],
        plan=row["plan"] and json.loads(row["plan"]),
        verification=row["verification"] and json.loads(row["verification"]),
        error=row["error"],
        undone_id=row["undone_id"],
        is_undone=bool(row["is_undone"]),
    )
