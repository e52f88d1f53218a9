"""Attachments belong to one sender, and leave the disk when they expire."""

import time

import pytest

from common.state import attachments, retention

pytestmark = pytest.mark.parametrize("platform", ["telegram"])


async def test_attachment_is_private_bounded_and_erased_after_a_day(system, owner, monkeypatch):
    database = system.database
    sender_id = database.fetch_value("SELECT id FROM senders")
    monkeypatch.setattr(attachments, "MAX_SENDER_BYTES", 100)
    oldest_id, newest_id = (attachments.store_file(database, sender_id, b"statement" * 9) for _ in range(2))
    assert attachments.load_content(database, sender_id, oldest_id) is None
    assert attachments.load_content(database, sender_id, newest_id) == b"statement" * 9
    assert attachments.load_content(database, sender_id + 1, newest_id) is None

    database.execute_sql(
        "UPDATE attachments SET created_at = created_at - ?", attachments.MAX_AGE_SECONDS + 1
    )
    assert attachments.load_content(database, sender_id, newest_id) is None
    retention.prune_batch(database, time.time())
    await system.wait_until(lambda: not database.has_pending_erasure())
    assert not any(b"statement" in path.read_bytes() for path in system.paths.state_file.parent.iterdir())
