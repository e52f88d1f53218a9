"""The `schedules` table."""

from dataclasses import dataclass, fields
from enum import StrEnum

from common.state.database import Database


class RunOutcome(StrEnum):
    INTERRUPTED = "interrupted"  # From the start of a run until it stores another outcome.
    DELIVERED = "delivered"
    SILENT = "nothing to report"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    id: int = 0
    sender_id: int
    cron: str | None
    prompt: str | None
    report: str | None
    zone: str
    next_run_at: float | None
    is_paused: bool = False
    has_untrusted_content: bool = False  # Whether `prompt` was written after untrusted content.
    failure_count: int = 0
    last_run_at: float | None = None
    last_outcome: str | None = None
    last_answer: str = ""
    is_last_answer_untrusted: bool = False


_COLUMNS = [field.name for field in fields(Schedule) if field.name != "id"]


def add_schedule(database: Database, schedule: Schedule) -> int:
    return database.insert_row("schedules", **{name: getattr(schedule, name) for name in _COLUMNS})


def update_schedule(database: Database, schedule: Schedule) -> None:
    database.update_row("schedules", schedule.id, **{name: getattr(schedule, name) for name in _COLUMNS})


def list_schedules(database: Database, sender_id: int) -> list[Schedule]:
    rows = database.fetch_all("SELECT * FROM schedules WHERE sender_id = ? ORDER BY id", sender_id)
    return [Schedule(**row) for row in rows]


def find_schedule(database: Database, sender_id: int, schedule_id: int) -> Schedule | None:
    row = database.fetch_one("SELECT * FROM schedules WHERE id = ? AND sender_id = ?", schedule_id, sender_id)
    return Schedule(**row) if row else None


def find_due_schedule(database: Database, sender_id: int, now: float) -> Schedule | None:
    """Return the sender's schedule that has been due the longest."""
    sql = "SELECT * FROM schedules WHERE sender_id = ? AND next_run_at <= ? ORDER BY next_run_at, id LIMIT 1"
    row = database.fetch_one(sql, sender_id, now)
    return Schedule(**row) if row else None


def has_schedules(database: Database) -> bool:
    return bool(database.fetch_value("SELECT 1 FROM schedules LIMIT 1"))


def list_schedules_outside_zone(database: Database, platform: str, zone: str) -> list[Schedule]:
    rows = database.fetch_all(
        "SELECT schedules.* FROM schedules CROSS JOIN senders ON senders.id = sender_id"
        " JOIN bindings ON bindings.id = binding_id WHERE zone != ? AND platform = ?",
        zone,
        platform,
    )
    return [Schedule(**row) for row in rows]


def delete_abandoned_schedules(database: Database) -> None:
    """Delete each single-run schedule whose job ended with no outcome, as after /stop or a restore."""
    sql = (
        "DELETE FROM schedules WHERE next_run_at IS NULL AND cron IS NULL AND NOT EXISTS"
        " (SELECT 1 FROM jobs WHERE jobs.sender_id = schedules.sender_id AND trigger = 'schedule')"
    )
    database.execute_sql(sql)


def delete_schedule(database: Database, schedule: Schedule, should_erase: bool = True) -> None:
    with database.begin_transaction():
        database.execute_sql("DELETE FROM schedules WHERE id = ?", schedule.id)
        if should_erase:
            database.request_erasure()


def list_due_senders(database: Database, now: float) -> list[tuple[int, str]]:
    """Return the binding id and the user id of each sender with a due schedule or notification poll."""
    rows = database.fetch_all(
        "SELECT binding_id, user FROM senders WHERE id IN (SELECT sender_id FROM schedules"
        " WHERE next_run_at <= ?1 UNION ALL SELECT sender_id FROM subscriptions WHERE next_poll_at <= ?1)",
        now,
    )
    return [(binding_id, user_id) for binding_id, user_id in rows]
