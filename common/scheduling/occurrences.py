"""Advances schedules. An occurrence is recorded before it runs, so it never runs twice."""

from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from common.scheduling.times import get_owner_zone, iter_occurrences
from common.state import schedules, settings
from common.state.database import Database
from common.state.schedules import RunOutcome, Schedule

MAX_LATENESS_SECONDS = 3600
MAX_FAILURES = 5


class Occurrence(NamedTuple):
    schedule: Schedule
    due_at: float
    is_skipped: bool


def claim_occurrence(database: Database, sender_id: int, now: float) -> Occurrence | None:
    """Record the sender's earliest due occurrence. Call it in the transaction that stores what follows.

    All missed occurrences of a schedule collapse into the latest, which is skipped if it is too old.
    """
    if not (schedule := schedules.find_due_schedule(database, sender_id, now)):
        return None
    due_at = schedule.next_run_at or now
    # The state that a restore replaced may have run anything before it.
    earliest_at = max(now - MAX_LATENESS_SECONDS, min(settings.get_restored_at(database), now))
    if schedule.cron:
        later_times = iter_occurrences(schedule.cron, ZoneInfo(schedule.zone), max(due_at, earliest_at))
        due_at = max(takewhile(lambda time: time <= now, later_times), default=due_at)
    is_skipped = due_at < earliest_at
    outcome = RunOutcome.SKIPPED if is_skipped else RunOutcome.INTERRUPTED
    schedule = replace(
        schedule, next_run_at=_find_next_time(schedule, now), last_run_at=due_at, last_outcome=outcome
    )
    schedules.update_schedule(database, schedule)
    if is_skipped:
        _delete_if_finished(database, schedule)
    return Occurrence(schedule, due_at, is_skipped)


def record_outcome(database: Database, schedule: Schedule, outcome: RunOutcome) -> bool:
    """Store the end of a run, and return whether too many failures have paused the schedule."""
    is_failure = outcome in (RunOutcome.FAILED, RunOutcome.INTERRUPTED)
    failure_count = schedule.failure_count + 1 if is_failure else 0
    schedule = replace(schedule, last_outcome=outcome, failure_count=failure_count)
    must_pause = failure_count >= MAX_FAILURES
    schedules.update_schedule(
        database, replace(schedule, is_paused=True, next_run_at=None) if must_pause else schedule
    )
    _delete_if_finished(database, schedule)
    return must_pause


def set_paused(database: Database, schedule: Schedule, is_paused: bool, now: float) -> None:
    """Pause a repeating schedule, or resume it at its next occurrence after `now`."""
    next_run_at = None if is_paused else _find_next_time(schedule, now)
    schedules.update_schedule(
        database, replace(schedule, is_paused=is_paused, next_run_at=next_run_at, failure_count=0)
    )


def apply_owner_zone(database: Database, platform: str, now: float) -> None:
    """Move the platform's schedules to the owner's zone, if that has changed."""
    zone = get_owner_zone(database) if schedules.has_schedules(database) else None
    if not (zone and schedules.list_schedules_outside_zone(database, platform, zone.key)):
        return  # Without the write lock.
    with database.begin_transaction():
        for stored_schedule in schedules.list_schedules_outside_zone(database, platform, zone.key):
            schedule = replace(stored_schedule, zone=zone.key)
            if schedule.cron and schedule.next_run_at and schedule.next_run_at > now:
                schedule = replace(schedule, next_run_at=_find_next_time(schedule, now))
            schedules.update_schedule(database, schedule)


def _find_next_time(schedule: Schedule, now: float) -> float | None:
    if not schedule.cron:
        return None
    after = max(now, schedule.last_run_at or 0)  # The clock may have been set back.
    return next(iter_occurrences(schedule.cron, ZoneInfo(schedule.zone), after), None)


def _delete_if_finished(database: Database, schedule: Schedule) -> None:
    if not schedule.cron:
        schedules.delete_schedule(database, schedule, should_erase=False)
