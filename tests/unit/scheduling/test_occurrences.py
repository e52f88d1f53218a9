"""A simulated year of schedules, with random kills and outages, against an independent calendar."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from common.scheduling import occurrences
from common.scheduling.times import iter_occurrences
from common.state import schedules, settings
from common.state.database import Database
from common.state.paths import StatePaths
from common.state.schedules import RunOutcome, Schedule

ZONES = ("Europe/Rome", "America/New_York", "Australia/Lord_Howe")  # The last one shifts by half an hour.
START = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
END = datetime(2028, 1, 1, tzinfo=UTC).timestamp()
SENDER_ID = 1


class SimulatedKillError(Exception):
    pass


@pytest.fixture
def database(tmp_path):
    with Database(StatePaths(tmp_path / "state.db", tmp_path / "key")) as database:
        database.execute_sql("PRAGMA foreign_keys = OFF")  # No sender is needed.
        database.execute_sql("PRAGMA synchronous = OFF")
        yield database


def add_schedule(database, cron, zone, now):
    next_run_at = next(iter_occurrences(cron, ZoneInfo(zone), now))
    schedule = Schedule(
        sender_id=SENDER_ID, cron=cron, prompt="x", report=None, zone=zone, next_run_at=next_run_at
    )
    return schedules.add_schedule(database, schedule)


def list_expected_times(hour, minute, weekday_count, zone):
    """Return one instant for each day: the first that the wall clock shows the time, or just skips it."""
    times = []
    for day in range(-1, 367):
        wall_time = datetime(2027, 1, 1, hour, minute) + timedelta(days=day)  # noqa: DTZ001
        if wall_time.weekday() < weekday_count:
            while (time := wall_time.replace(tzinfo=ZoneInfo(zone))).astimezone(UTC).astimezone(
                time.tzinfo
            ) != time:
                wall_time += timedelta(minutes=1)
            times.append(time.timestamp())
    return [time for time in times if START < time <= END]


def test_year_of_schedules_runs_or_reports_each_occurrence_once(database):
    random, expected_times = Random(0), {}
    wall_times = [(1, 30), (1, 45), (2, 0), (2, 15), (2, 30), (8, 0), (23, 59)]  # Five are in a clock change.
    for index in range(20):
        (hour, minute), zone, weekday_count = wall_times[index % 7], ZONES[index % 3], 7 if index % 4 else 5
        schedule_id = add_schedule(database, f"{minute} {hour} * * 1-{weekday_count}", zone, START)
        expected_times[schedule_id] = list_expected_times(hour, minute, weekday_count, zone)

    now, claims = START, []  # Each claim is a schedule's id, its due time, when it was made, and its kind.
    while now < END:
        next_due_at = min(schedule.next_run_at for schedule in schedules.list_schedules(database, SENDER_ID))
        outage_seconds = random.choice((600, 5000, 200_000)) if random.random() < 0.03 else 0
        now = min(max(now, next_due_at) + random.random() + outage_seconds, END)
        while True:
            with suppress(SimulatedKillError):
                with database.begin_transaction():
                    occurrence = occurrences.claim_occurrence(database, SENDER_ID, now)
                    if random.random() < 0.05:
                        raise SimulatedKillError  # Before the commit.
                if not occurrence:
                    break
                claims.append((occurrence.schedule.id, occurrence.due_at, now, occurrence.is_skipped))
                if (
                    not occurrence.is_skipped and random.random() > 0.05
                ):  # Otherwise it is killed while it runs.
                    occurrences.record_outcome(database, occurrence.schedule, RunOutcome.DELIVERED)

    assert max(Counter((schedule_id, due_at) for schedule_id, due_at, _, _ in claims).values()) == 1
    assert {is_skipped for *_, is_skipped in claims} == {False, True}
    for schedule_id, times in expected_times.items():
        own_claims = [claim[1:] for claim in claims if claim[0] == schedule_id]
        previous_at = START
        for due_at, claimed_at, is_skipped in own_claims:
            missed_times = [time for time in times if previous_at < time <= claimed_at]
            assert due_at in missed_times
            assert is_skipped == (claimed_at - missed_times[-1] > occurrences.MAX_LATENESS_SECONDS)
            previous_at = claimed_at
        assert previous_at >= times[-1]


def test_start_inside_a_repeated_hour_gives_no_past_instant():
    zone = ZoneInfo("Europe/Rome")
    second_pass = datetime(2027, 10, 31, 2, 10, fold=1, tzinfo=zone).timestamp()
    assert (
        next(iter_occurrences("30 2 * * *", zone, second_pass))
        == datetime(2027, 11, 1, 2, 30, tzinfo=zone).timestamp()
    )


def test_missed_occurrences_collapse_into_the_latest(database):
    add_schedule(database, "*/15 * * * *", "UTC", START)
    assert occurrences.claim_occurrence(database, SENDER_ID, START + 86_500)[1:] == (START + 86_400, False)
    assert occurrences.claim_occurrence(database, SENDER_ID, START + 86_500) is None


def test_occurrence_from_before_a_restore_is_skipped(database):
    add_schedule(database, "0 8 * * *", "UTC", START)
    database.execute_sql("UPDATE instance SET restored_at = ?", START + 8.2 * 3600)
    assert occurrences.claim_occurrence(database, SENDER_ID, START + 8.3 * 3600).is_skipped


def test_schedule_follows_a_change_of_the_owners_zone(database):
    database.insert_row("bindings", name="b", platform="slack", token_id=1)
    database.insert_row("senders", binding_id=1, user="u", name="u", paired_at=0)
    add_schedule(database, "0 8 * * *", "UTC", START)
    settings.set_value(database, "timezone", "America/New_York")
    occurrences.apply_owner_zone(database, "slack", START)
    assert schedules.list_schedules(database, SENDER_ID)[0].next_run_at == START + 13 * 3600
