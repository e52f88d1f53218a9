"""Deletion of expired rows."""

import math
import time

from common.state import attachments, settings
from common.state.database import Database
from common.state.erasure import ErasureStep

DAY_SECONDS = 86_400
DEDUPLICATION_DAYS = 2  # Telegram redelivers a message for one day, the longest of all platforms.
MAX_BATCH_ROWS = 500
_TABLES_WITHOUT_TEXT = ("inbox", "pairing_codes")


class RetentionClock:
    """The system time, limited to what can be verified, because a host's clock can be years ahead.

    The limit advances with the worker's uptime, and with each turn, since the platform's timestamp of the
    turn's message agreed with the system time.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._offset_seconds = -math.inf

    def get_time(self) -> float:
        verified_time: float = self._database.fetch_value(
            "SELECT max(aged_to, coalesce((SELECT max(at) FROM turns), 0)) FROM instance"
        )
        monotonic_time = time.monotonic()
        self._offset_seconds = max(self._offset_seconds, verified_time - monotonic_time)
        return min(time.time(), monotonic_time + self._offset_seconds)


def prune_batch(database: Database, now: float) -> bool:
    """Delete up to `MAX_BATCH_ROWS` expired rows from each table, and return whether more may remain."""
    keep_since = now - DAY_SECONDS * settings.get_integer(database, "keep-days")
    deduplication_seconds = DAY_SECONDS * DEDUPLICATION_DAYS
    cutoffs = (
        ("audit", "at", keep_since),
        ("turns", "at", keep_since),
        ("inbox", "at", now - deduplication_seconds),
        ("jobs", "created_at", keep_since - deduplication_seconds),
        ("outbox", "created_at", keep_since - deduplication_seconds),
        ("pairing_codes", "expires_at", now),
    )
    with database.begin_transaction():
        database.execute_sql("UPDATE instance SET aged_to = ?", now)
        deleted_counts = [
            database.execute_sql(
                f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE {column} < ? LIMIT ?)",
                cutoff,
                MAX_BATCH_ROWS,
            ).rowcount
            for table, column, cutoff in cutoffs
        ]
        attachments.delete_expired_attachments(database)
        has_more = MAX_BATCH_ROWS in deleted_counts
        if any(
            count
            for (table, *_), count in zip(cutoffs, deleted_counts, strict=True)
            if table not in _TABLES_WITHOUT_TEXT
        ):
            database.execute_sql("UPDATE instance SET pruned_at = ?", now)
            database.request_erasure(ErasureStep.CLEAR_COPIES)
        if not has_more:
            _request_daily_rewrite(database, now)
    return has_more


def _request_daily_rewrite(database: Database, now: float) -> None:
    """Rewrite the tables if text was pruned, at most once a day: the time is proportional to their size."""
    sql = "UPDATE instance SET rewritten_at = ?1 WHERE pruned_at > rewritten_at AND rewritten_at <= ?2"
    if database.execute_sql(sql, now, now - DAY_SECONDS).rowcount:
        database.request_erasure(ErasureStep.REWRITE_ALL_TABLES)
