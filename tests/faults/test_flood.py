"""Unpaired users flood a bot. With OTW_TEST_LONG=1, 10,000 of them send 100,000 DMs on each platform."""

import time
from random import Random
from statistics import median

import psutil
import pytest

from common.state.pairing import MAX_TOTAL_ATTEMPTS
from tests.support.options import IS_LONG_RUN

USER_COUNT, BURST_COUNT = (10_000, 200) if IS_LONG_RUN else (500, 4)
BURST_SIZE = 500  # Sent at once, followed by the owner's message.


@pytest.mark.timeout(3600 if IS_LONG_RUN else 300)
async def test_flood_gets_no_reaction_and_uses_bounded_storage(system, owner, worker):
    bot, random, process = owner.bot, Random(1), psutil.Process(worker.process.pid)
    unpaired_users = [bot.create_unpaired_user() for _ in range(USER_COUNT)]
    wrong_code = f"{(int(bot.issue_pairing_code()) + 1) % 10**6:06}"
    texts = wrong_code, "yes", "/lock", "add a todo", "long " * 380
    await owner.send_and_wait("before")
    initial_page_count = system.database.fetch_value("PRAGMA page_count")
    initial_rss = process.memory_info().rss
    system.app.requests.clear()

    latencies, started_at = [], time.monotonic()
    for burst in range(BURST_COUNT):
        for index in range(burst * BURST_SIZE, (burst + 1) * BURST_SIZE):
            unpaired_users[index % USER_COUNT].send_text(random.choice(texts))
        sent_at = time.perf_counter()
        latencies.append((await owner.send_and_wait(f"still there {burst}?")).versions[-1][0] - sent_at)
    duration_seconds = time.monotonic() - started_at

    def count_denials():
        return sum(row["count"] for row in system.list_audit_rows("refusal") if row["action"] == "not paired")

    await system.wait_until(lambda: count_denials() >= BURST_COUNT * BURST_SIZE)
    assert not [user for user in unpaired_users if user.reactions]
    assert len(system.provider.model_requests) == BURST_COUNT + 1
    assert len(system.app.get_requests("tools/list")) == BURST_COUNT
    assert bot.status.pairing.state == "cancelled"
    assert len(system.list_audit_rows("refusal")) <= 4
    assert len(system.list_audit_rows("pairing")) <= MAX_TOTAL_ATTEMPTS + 3
    added_page_count = system.database.fetch_value("PRAGMA page_count") - initial_page_count
    growth_bytes = added_page_count * system.database.fetch_value("PRAGMA page_size")
    assert growth_bytes < 2**16 + BURST_COUNT * 500  # Includes the owner's turns.
    wal_bytes = system.paths.state_file.with_name("state.db-wal").stat().st_size
    assert wal_bytes < 8 * 2**20
    assert len(worker.log) < 2000
    rss_growth_bytes = process.memory_info().rss - initial_rss
    print(
        f"\n{worker.platform}: {BURST_COUNT * BURST_SIZE} DMs in {duration_seconds:.0f} s."
        f" The owner waited {median(latencies):.2f} s, at most {max(latencies):.2f} s."
        f" The state grew by {growth_bytes / 1024:.0f} KiB, its log is"
        f" {wal_bytes / 2**20:.1f} MiB, and memory grew by {rss_growth_bytes / 2**20:.1f} MiB."
    )
