"""The listing and removal of senders' schedules."""

from dataclasses import dataclass

from common.admin.operations import dates, records
from common.errors import UserFacingError
from common.state import audit, schedules, senders, settings
from common.state.audit import AuditKind
from common.state.database import Database


@dataclass(frozen=True, slots=True)
class ScheduleInfo:
    id: int
    binding: str
    sender: str  # The platform's user id.
    cron: str | None  # None for a single run.
    prompt: str | None
    report: str | None
    paused: bool
    next_run_at: str | None
    last_run_at: str | None
    last_outcome: str | None


def list_schedules(database: Database, binding: str | None = None) -> list[ScheduleInfo]:
    """Return the schedules of `binding`, or of all bindings if it is None."""
    timezone = settings.get_timezone(database)
    binding_id = None if binding is None else records.find_binding(database, binding).id
    return [
        ScheduleInfo(
            id=item.id,
            binding=actor.binding_name or "",
            sender=actor.user_id or "",
            cron=item.cron,
            prompt=item.prompt,
            report=item.report,
            paused=bool(item.is_paused),
            next_run_at=dates.format_timestamp(item.next_run_at, timezone) if item.next_run_at else None,
            last_run_at=dates.format_timestamp(item.last_run_at, timezone) if item.last_run_at else None,
            last_outcome=item.last_outcome,
        )
        for sender_id, actor in senders.list_sender_actors(database, binding_id).items()
        for item in schedules.list_schedules(database, sender_id)
    ]


def remove_schedule(database: Database, schedule_id: str) -> int:
    """Delete the schedule, and return its id. A run in progress still finishes."""
    query = schedule_id.strip().removeprefix("#")
    with database.begin_transaction(durable=True):
        for sender_id, actor in senders.list_sender_actors(database).items():
            for schedule in schedules.list_schedules(database, sender_id):
                if str(schedule.id) == query:
                    schedules.delete_schedule(database, schedule)
                    audit.record_event(database, AuditKind.SETTING, f"schedule remove {schedule.id}", actor)
                    return schedule.id
    raise UserFacingError("No schedule has that id. `otw-chat schedule list` shows the ids.")
