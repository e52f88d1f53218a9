"""Bulk inserts that give a state file the size of a long-running installation's."""

import json
import time
from datetime import timedelta

from common.state import schedules, settings

INSERT_AUDIT_ROWS = """
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ?3 - 1)
INSERT INTO audit (at, kind, binding, platform, sender, action, detail, decision, outcome)
SELECT ?1 - ?3 + i, iif(i % 7, 'read', 'write'), 'bot' || (1 + i % ?2), 'telegram',
    iif(i % 10, '1', '2'), 'GET /api/todos', '{"path": "/api/todos"}', 'read-only', 'ok' FROM n
"""


def add_audit_rows(connection, row_count, binding_count):
    """Insert `row_count` audit rows, divided evenly between the bindings."""
    connection.execute("PRAGMA cache_size = -200000")
    connection.execute(INSERT_AUDIT_ROWS, (time.time(), binding_count, row_count))
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def add_million_audit_rows(system):
    add_audit_rows(system.database.connection, 1_000_000, len(system.bots))


def add_chat_history(system, user, message_count):
    """Insert `message_count` messages, half of them from `user`, and return the sender's row id."""
    database, now = system.database, time.time()
    sender_id = database.fetch_value("SELECT id FROM senders WHERE user = ?", user.id)
    with database.begin_transaction():
        for turn_number in range(1, message_count // 2 + 1):
            messages = [
                {"role": "user", "text": f"How did trade {turn_number} go?"},
                {"role": "assistant", "text": "It closed at its target, after three days. " * 8, "calls": []},
            ]
            database.insert_row("turns", sender_id=sender_id, at=now, steps=json.dumps(messages))
            database.insert_row("inbox", sender_id=sender_id, message_id=-turn_number, at=now)
    return sender_id


def add_schedule(database, sender_id):
    """Insert a schedule that is due in a day, and return its id."""
    schedule = schedules.Schedule(
        sender_id=sender_id,
        cron="0 8 1 1 *",
        prompt="Brief me.",
        report=None,
        zone="UTC",
        next_run_at=time.time() + 86_400,
    )
    return schedules.add_schedule(database, schedule)


def populate_state(system, binding_count=100):
    """Insert `binding_count` bindings, each with a sender and a year of usage, and a million audit rows."""
    database, platforms = system.database, list(system.platforms)
    today = settings.get_local_time(database).date()
    with database.begin_transaction():
        for binding_id in range(1, binding_count + 1):
            system.insert_sender(system.add_binding(platforms[binding_id % len(platforms)], system.levels))
            for days_ago in range(365):
                day = str(today - timedelta(days=days_ago))
                database.insert_row("usage", binding_id=binding_id, day=day, tokens=1000)
    add_million_audit_rows(system)
