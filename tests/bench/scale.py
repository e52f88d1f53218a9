"""Many bindings and many chats, against the baseline's one bot"""

import time
from functools import partial

from tests.bench.harness import BenchmarkTarget, measure_idle_cpu, open_harness, sample_interleaved
from tests.bench.results import MIB, Measurement
from tests.bench.single_binding import compare_exchanges, compare_memory

BINDING_COUNTS = (1, 10, 100)
CHAT_COUNT = 50


async def run_section(config):
    measurements = []
    for platform in config.platforms:
        for measure_scenario in (_measure_bindings, _measure_concurrent_chats):
            async with open_harness(platform) as system:
                measurements += await measure_scenario(system, platform, config)
    return measurements


async def _measure_bindings(system, platform, config):
    baseline, product = await system.start_targets(platform)
    measurements, pss_by_count = [], {}

    async def wait_until_all_listen():
        await product.wait_until(lambda: all(bot.account.listener_count for bot in system.bots))

    for binding_count in BINDING_COUNTS:
        with system.database.begin_transaction():
            users = [
                system.insert_sender(system.add_binding(platform, system.levels))
                for _ in range(binding_count - len(system.bots))
            ]
        await wait_until_all_listen()
        for user in users:  # A binding that has never answered uses less memory.
            await BenchmarkTarget(product.worker, user).measure_exchange()
        results = await sample_interleaved(
            config.get_sample_count(16), baseline.measure_exchange, product.measure_exchange
        )
        scenario = f"{binding_count} binding{'s' * (binding_count > 1)}"
        memory = compare_memory(f"{scenario}: PSS", platform, baseline, product, None)
        pss_by_count[binding_count] = memory.value
        measurements += [*compare_exchanges(scenario, platform, *results), memory]
        if binding_count > 1:
            extra_bytes = (memory.value - pss_by_count[1]) / (binding_count - 1)
            measurements.append(
                Measurement(
                    f"{scenario}: PSS for each extra one", platform, extra_bytes, "MiB", max_value=MIB
                )
            )
    [idle_cpu_seconds] = await measure_idle_cpu([product], 1 if config.is_quick else 2)
    await product.worker.stop()
    await product.wait_until(lambda: not any(bot.account.listener_count for bot in system.bots))
    started_at = time.perf_counter()
    await product.worker.start()
    await wait_until_all_listen()
    return [
        *measurements,
        Measurement(f"{scenario}: start until all listen", platform, time.perf_counter() - started_at, "ms"),
        Measurement(f"{scenario}: CPU in 20 idle seconds", platform, idle_cpu_seconds, "ms"),
    ]


async def _measure_concurrent_chats(system, platform, config):
    baseline, product = await system.start_targets(platform)

    async def measure_burst(target, users):
        cpu_seconds, started_at = target.cpu_seconds, time.perf_counter()
        for user in users:
            user.send_text("hello")
        answer_times = [
            await BenchmarkTarget(target.worker, user).wait_for_text("You said: hello", started_at)
            for user in users
        ]
        await target.wait_until_idle()
        return {"answer": max(answer_times) - started_at, "cpu": target.cpu_seconds - cpu_seconds}

    samplers = (
        partial(
            measure_burst, baseline, [baseline.user.bot.create_unpaired_user() for _ in range(CHAT_COUNT)]
        ),
        partial(measure_burst, product, [system.insert_sender(product.user.bot) for _ in range(CHAT_COUNT)]),
    )
    await sample_interleaved(1, *samplers)  # Opens the connections.
    results = await sample_interleaved(config.get_sample_count(5), *samplers)
    scenario = f"{CHAT_COUNT} concurrent chats"
    return [
        *compare_exchanges(scenario, platform, *results),
        compare_memory(f"{scenario}: PSS", platform, baseline, product),
    ]
