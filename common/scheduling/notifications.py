"""Selects the notifications that a sender awaits, each once, and decides when to poll again."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from common.state import subscriptions
from common.state.database import Database
from common.state.subscriptions import AwaitedReminder, Subscription

Row = Mapping[str, Any]
MODULE = "remindme"
POLL_INTERVAL_SECONDS = 60
REMINDER_REFRESH_SECONDS = 3600  # A reminder may be moved to an earlier time in the app.
FIRE_DELAY_SECONDS = 2
OVERLAP_SECONDS = 600  # A row can become visible later than one with a newer time.


def watch_reminder(database: Database, sender_id: int, reminder: Row, now: float) -> None:
    """Await a reminder that the sender has just created or changed. `reminder` may have only an id."""
    subscription, reminder_id = subscriptions.load_subscription(database, sender_id), str(reminder["id"])
    previous = subscription.reminders.get(reminder_id)
    since = previous.since if previous else _parse_time(reminder.get("created_at")) or now
    if not (subscription.is_forwarding or subscription.reminders):
        subscription.seen_until = since
    subscription.reminders[reminder_id] = AwaitedReminder(
        since, _parse_time(reminder.get("next_fire_at")) or now
    )
    subscription.next_poll_at = min(subscription.next_poll_at, get_next_poll_time(subscription, now))
    subscriptions.store_subscription(database, sender_id, subscription)


def list_unseen_notifications(subscription: Subscription, rows: Sequence[Row]) -> list[Row]:
    return [
        row
        for row in rows
        if _get_creation_time(row) > subscription.seen_until and row["id"] not in subscription.seen_times
    ]


def take_new_notifications(subscription: Subscription, rows: Sequence[Row]) -> list[Row]:
    """Mark `rows` as seen, and return those that are new and awaited: reminders first, then oldest first."""
    new_rows = [
        row for row in list_unseen_notifications(subscription, rows) if _is_awaited(subscription, row)
    ]
    times = subscription.seen_times | {row["id"]: _get_creation_time(row) for row in rows}
    subscription.seen_until = max(subscription.seen_until, max(times.values(), default=0) - OVERLAP_SECONDS)
    subscription.seen_times = {key: time for key, time in times.items() if time > subscription.seen_until}
    return sorted(new_rows, key=lambda row: (not row.get("reminder_id"), _get_creation_time(row)))


def start_forwarding(subscription: Subscription, existing_rows: Sequence[Row]) -> None:
    """Await every notification after `existing_rows`, which are the app's newest.

    Of those and any older ones, only an awaited reminder's is still delivered.
    """
    subscription.forwarding_since = max(map(_get_creation_time, existing_rows), default=0)
    if not subscription.reminders:
        subscription.seen_until = subscription.forwarding_since


def refresh_reminders(
    subscription: Subscription, polled_reminders: Mapping[str, AwaitedReminder], rows: Sequence[Row]
) -> None:
    """Update the times of `polled_reminders` from the app's `rows`, and drop any deleted or finished one."""
    rows_by_id = {row["id"]: row for row in rows}
    for reminder_id, reminder in polled_reminders.items():
        if subscription.reminders.get(reminder_id) != reminder:
            continue  # The sender changed it after `rows` were read.
        row = rows_by_id.get(reminder_id, {})
        if row.get("active") is False:
            subscription.reminders[reminder_id] = replace(reminder, next_fire_at=None)
        elif next_fire_at := _parse_time(row.get("next_fire_at")):
            subscription.reminders[reminder_id] = replace(reminder, next_fire_at=next_fire_at)
        else:
            del subscription.reminders[reminder_id]


def get_next_poll_time(subscription: Subscription, now: float) -> float:
    """Return the time of the next regular poll, unless that would postpone the poll after a reminder."""
    regular_at = now + (POLL_INTERVAL_SECONDS if subscription.is_forwarding else REMINDER_REFRESH_SECONDS)
    fire_times = (item.next_fire_at for item in subscription.reminders.values() if item.next_fire_at)
    reminder_at = min(fire_times, default=math.inf) + FIRE_DELAY_SECONDS
    if reminder_at < regular_at + POLL_INTERVAL_SECONDS:
        return max(reminder_at, now + POLL_INTERVAL_SECONDS)
    return regular_at


def _is_awaited(subscription: Subscription, row: Row) -> bool:
    reminder = subscription.reminders.get(row.get("reminder_id", ""))
    start_times = (subscription.forwarding_since, reminder.since if reminder else None)
    return any(since is not None and _get_creation_time(row) > since for since in start_times)


def _get_creation_time(row: Row) -> float:
    return _parse_time(row.get("created_at")) or 0


def _parse_time(value: object) -> float | None:
    try:
        return datetime.fromisoformat(str(value)).timestamp()
    except ValueError:
        return None
