"""Schedules, 20 for each sender

The time until the last answer starts at the first model request, since a worker polls for due schedules.
One sender's schedules start a second apart, so only one of them is made due.
"""

import time

from common.state import schedules
from tests.bench import seed_data
from tests.bench.harness import measure_idle_cpu, open_harness, sample_interleaved
from tests.bench.results import Measurement, list_cost_measurements
from tests.bench.single_binding import MAX_IDLE_CPU_SECONDS

SCHEDULES_PER_SENDER = 20
SCHEDULE_COUNTS = (20, 2000)


async def run_section(config):
    measurements = []
    for platform in config.platforms:
        async with open_harness(platform) as system:
            system.set_setting("timezone", "UTC")
            product, users = await system.start_product(platform), []
            for schedule_count in SCHEDULE_COUNTS:
                while len(users) * SCHEDULES_PER_SENDER < schedule_count:
                    users.append(await _add_sender_with_schedules(system, product))
                scenario = f"{schedule_count:,} schedules"
                [exchange] = await sample_interleaved(config.get_sample_count(16), product.measure_exchange)
                [idle_seconds] = await measure_idle_cpu([product], 1 if config.is_quick else 3)
                measurements += [
                    *list_cost_measurements(f"{scenario}, a message", platform, exchange),
                    Measurement(
                        f"{scenario}: CPU in 20 idle seconds",
                        platform,
                        idle_seconds,
                        "ms",
                        max_value=MAX_IDLE_CPU_SECONDS,
                    ),
                    *list_cost_measurements(
                        f"{scenario}, one due for each sender",
                        platform,
                        await _measure_runs(system, product, users),
                    ),
                ]
            measurements.append(Measurement("The worker's peak RSS", platform, product.peak_rss_bytes, "MiB"))
    return measurements


async def _add_sender_with_schedules(system, product):
    user, database = system.insert_sender(product.user.bot), system.database
    await user.send_and_wait("hello")  # This stores the chat's id.
    sender_id = database.fetch_value("SELECT id FROM senders WHERE user = ?", user.id)
    with database.begin_transaction():
        for _ in range(SCHEDULES_PER_SENDER):
            seed_data.add_schedule(database, sender_id)
    return user


async def _measure_runs(system, product, users):
    database, requests = system.database, system.provider.model_requests
    requests.clear()
    cpu_seconds = product.cpu_seconds
    sql = (
        "UPDATE schedules SET next_run_at = ? WHERE id IN (SELECT min(id) FROM schedules GROUP BY sender_id)"
    )
    database.execute_sql(sql, time.time())
    await system.wait_until(lambda: len(requests) == len(users))
    for user in users:
        await user.wait_until_idle()
    sql = "SELECT count(*) FROM schedules WHERE last_outcome = ?"
    assert database.fetch_value(sql, schedules.RunOutcome.DELIVERED) == len(users)
    answered_at = max(user.messages[-1].versions[-1][0] for user in users)
    return {"answer": answered_at - requests[0].received_at, "cpu": product.cpu_seconds - cpu_seconds}
