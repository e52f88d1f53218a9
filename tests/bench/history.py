"""Long chats and a large state file, against the headline targets"""

from functools import partial

from tests.bench import seed_data
from tests.bench.harness import BenchmarkTarget, open_harness, sample_interleaved
from tests.bench.results import Measurement
from tests.bench.single_binding import MAX_RESTART_RATIO, compare_exchanges, compare_memory

CHAT_MESSAGE_COUNTS = (10, 10_000)


async def run_section(config):
    measurements = []
    async with open_harness(*config.platforms) as system:
        targets = {platform: await system.start_targets(platform) for platform in config.platforms}
        for platform, (baseline, product) in targets.items():
            measurements += await _measure_chats(system, platform, baseline, product, config)
            await product.worker.stop()  # The long write below would block it.
        seed_data.add_million_audit_rows(system)
        for platform, (baseline, product) in targets.items():
            measurements += await _measure_large_state_file(platform, baseline, product, config)
    return measurements


async def _measure_chats(system, platform, baseline, product, config):
    async def measure_exchange(target, sender_id):
        result = await target.measure_exchange()
        # Deleting the new turn keeps the chat's length constant.
        system.database.execute_sql(
            "DELETE FROM turns WHERE id = (SELECT max(id) FROM turns WHERE sender_id = ?)", sender_id
        )
        return result | {"request": system.provider.model_requests[-1].size_bytes}

    samplers = []
    for message_count in CHAT_MESSAGE_COUNTS:
        target = BenchmarkTarget(product.worker, system.insert_sender(product.user.bot))
        sender_id = seed_data.add_chat_history(system, target.user, message_count)
        samplers.append(partial(measure_exchange, target, sender_id))
    baseline_result, *results = await sample_interleaved(
        config.get_sample_count(24), baseline.measure_exchange, *samplers
    )
    measurements = []
    for message_count, result in zip(CHAT_MESSAGE_COUNTS, results, strict=True):
        scenario = f"A chat of {message_count:,}"
        measurements += compare_exchanges(scenario, platform, baseline_result, result)
        measurements.append(Measurement(f"{scenario}: request", platform, result["request"], "B"))
    return measurements


async def _measure_large_state_file(platform, baseline, product, config):
    restarts = await sample_interleaved(
        config.get_sample_count(3), baseline.measure_restart, product.measure_restart
    )
    baseline_seconds, product_seconds = (result["restart"] for result in restarts)
    exchanges = await sample_interleaved(
        config.get_sample_count(24), baseline.measure_exchange, product.measure_exchange
    )
    scenario = "A million audit rows"
    return [
        *compare_exchanges(scenario, platform, *exchanges),
        Measurement(
            f"{scenario}: restart", platform, product_seconds, "ms", baseline_seconds, MAX_RESTART_RATIO
        ),
        compare_memory(f"{scenario}: PSS", platform, baseline, product),
    ]
