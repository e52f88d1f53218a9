"""The `subscriptions` table: which of the app's notifications a sender awaits, and which are not new."""

import json
import math
import time
from dataclasses import astuple, dataclass, field

from common.state.database import Database


@dataclass(frozen=True, slots=True)
class AwaitedReminder:
    since: float  # Its notifications up to this time are not awaited.
    next_fire_at: float | None  # None while it is inactive.


@dataclass(slots=True, kw_only=True)
class Subscription:
    forwarding_since: float | None = None  # Every later notification is awaited.
    reminders: dict[str, AwaitedReminder] = field(default_factory=dict)  # By id.
    seen_until: float = 0  # No notification up to this time is new.
    seen_times: dict[str, float] = field(default_factory=dict)  # Of the later ones that are not new, by id.
    next_poll_at: float = math.inf

    @property
    def is_forwarding(self) -> bool:
        return self.forwarding_since is not None


def load_subscription(database: Database, sender_id: int) -> Subscription:
    """Return the stored subscription, or one that awaits nothing."""
    if not (row := database.fetch_one("SELECT * FROM subscriptions WHERE sender_id = ?", sender_id)):
        return Subscription()
    return Subscription(
        forwarding_since=row["forwarding_since"],
        reminders={key: AwaitedReminder(*times) for key, times in json.loads(row["reminders"]).items()},
        seen_until=row["seen_until"],
        seen_times=json.loads(row["seen_times"]),
        next_poll_at=row["next_poll_at"],
    )


def store_subscription(database: Database, sender_id: int, subscription: Subscription) -> None:
    if not (subscription.is_forwarding or subscription.reminders):
        database.execute_sql("DELETE FROM subscriptions WHERE sender_id = ?", sender_id)
        return
    database.execute_sql(
        "INSERT OR REPLACE INTO subscriptions SELECT id, ?, ?, ?, ?, ? FROM senders WHERE id = ?",
        subscription.forwarding_since,
        json.dumps({key: astuple(reminder) for key, reminder in subscription.reminders.items()}),
        subscription.seen_until,
        json.dumps(subscription.seen_times),
        subscription.next_poll_at,
        sender_id,
    )


def set_next_poll_time(database: Database, sender_id: int, next_poll_at: float) -> None:
    sql = "UPDATE subscriptions SET next_poll_at = ? WHERE sender_id = ?"
    database.execute_sql(sql, next_poll_at, sender_id)


def skip_past_notifications(database: Database) -> None:
    """Treat everything up to now as seen. A restored file lacks the record of what was delivered since."""
    database.execute_sql("UPDATE subscriptions SET seen_until = max(seen_until, ?)", time.time())
