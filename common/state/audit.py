"""The `audit` table. The values of the enums are stored, and are part of the `--json` output."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from common.state.database import Database

DENIAL_WINDOW_SECONDS = 3600
MAX_ROW_ID = 2**63 - 1


class AuditKind(StrEnum):
    PAIRING = "pairing"
    SETTING = "setting"
    REFUSAL = "refusal"
    READ = "read"
    WRITE = "write"


class Decision(StrEnum):
    """Why a tool call was or was not allowed."""

    UNANSWERED = "unanswered"
    APPROVED = "approved"
    REFUSED = "refused"
    TIMED_OUT = "timed out"
    BLOCKED = "blocked"
    READ_ONLY = "read-only"
    FOR_PROMPT = "for a question"  # A read of the row that an approval prompt displays.


class Outcome(StrEnum):
    NOT_SENT = "not sent"
    UNKNOWN = "unknown"  # From just before a write is sent until its response arrives.
    OK = "ok"
    FAILED = "failed"
    CODE_CANCELLED = "code cancelled"  # A wrong pairing code used up the last attempt.


@dataclass(frozen=True, slots=True)
class Actor:
    """Who caused an event, or which binding it concerns."""

    binding_name: str | None = None
    platform: str | None = None
    user_id: str | None = None


HOST_ACTOR = Actor()


@dataclass(frozen=True, slots=True)
class AuditEvent:
    """A row for display. Its values are not converted to enums, so that any stored row can be listed."""

    id: int
    timestamp: float
    kind: str
    actor: Actor
    action: str
    detail: str | None
    decision: str | None
    outcome: str | None
    count: int


def record_event(
    database: Database,
    kind: AuditKind,
    action: str,
    actor: Actor = HOST_ACTOR,
    *,
    detail: str | None = None,
    decision: Decision | None = None,
    outcome: Outcome | None = None,
    count: int = 1,
) -> int:
    """Insert an event and return its id."""
    return database.insert_row(
        "audit",
        at=time.time(),
        kind=kind,
        binding=actor.binding_name,
        platform=actor.platform,
        sender=actor.user_id,
        action=action,
        detail=detail,
        decision=decision,
        outcome=outcome,
        count=count,
    )


def set_decision(database: Database, event_id: int, decision: Decision) -> None:
    database.update_row("audit", event_id, decision=decision)


def set_outcome(database: Database, event_id: int, outcome: Outcome) -> None:
    database.update_row("audit", event_id, outcome=outcome)


def count_denials(database: Database, actor: Actor, reason: str, count: int) -> None:
    """Add `count` to one row per hour, binding, paired sender and reason.

    Denials share a row so that unpaired users cannot fill the file.
    """
    event_id = database.fetch_value(
        "SELECT id FROM (SELECT id, action, sender, at FROM audit WHERE binding = ? AND kind = 'refusal'"
        " ORDER BY id DESC LIMIT 20) WHERE action = ? AND sender IS ? AND at > ?",
        actor.binding_name,
        reason,
        actor.user_id,
        time.time() - DENIAL_WINDOW_SECONDS,
    )
    if event_id:
        database.execute_sql("UPDATE audit SET count = count + ? WHERE id = ?", count, event_id)
    else:
        record_event(database, AuditKind.REFUSAL, reason, actor, count=count)


def list_events(
    database: Database,
    *,
    binding_name: str | None = None,
    kind: AuditKind | None = None,
    user_id: str | None = None,
    before_id: int | None = None,
    limit: int,
) -> list[AuditEvent]:
    """Return at most `limit` events that match all given filters, newest first."""
    upper_bound = MAX_ROW_ID if before_id is None else min(max(before_id, 1), MAX_ROW_ID)
    # One sender accounts for nearly every row, so intersecting two indexes beats reading the rows of one.
    filter_groups = [{"binding": binding_name, "kind": kind}, {"sender": user_id}]
    queries = [_build_id_query(group, upper_bound) for group in filter_groups if any(group.values())]
    queries = queries or [_build_id_query({}, upper_bound)]
    id_query = " INTERSECT ".join(sql for sql, _ in queries)
    rows = database.fetch_all(
        "SELECT id, at, kind, binding, platform, sender, action, detail, decision, outcome, count"
        f" FROM audit WHERE id IN ({id_query} ORDER BY id DESC LIMIT ?) ORDER BY id DESC",
        *(value for _, values in queries for value in values),
        limit,
    )
    return [
        AuditEvent(event_id, timestamp, stored_kind, Actor(binding, platform, sender), *remaining_values)
        for event_id, timestamp, stored_kind, binding, platform, sender, *remaining_values in rows
    ]


def _build_id_query(filters: Mapping[str, str | None], upper_bound: int) -> tuple[str, list[object]]:
    active_filters = {column: value for column, value in filters.items() if value}
    conditions = "".join(f" AND {column} = ?" for column in active_filters)
    return f"SELECT id FROM audit WHERE id < ?{conditions}", [upper_bound, *active_filters.values()]
