"""One binding and an instant model"""

from tests.bench.harness import measure_idle_cpu, open_harness, sample_interleaved
from tests.bench.results import Measurement
from tests.support.harness import DEFAULT_LEVELS

# Targets, as multiples of the baseline.
MAX_MEMORY_RATIO, MAX_RESTART_RATIO = 1.25, 1.3
MAX_TYPING_RATIO, MAX_ANSWER_RATIO, MAX_CPU_RATIO = 3, 3, 3
MAX_IDLE_CPU_SECONDS = 0.015
WARM_UP_MESSAGES = 24  # The samples then cover the history from near its smallest size to near its largest.


async def run_section(config):
    measurements, targets_by_platform = [], {}
    async with open_harness(*config.platforms) as system:
        for platform in config.platforms:
            targets = await system.start_baseline(platform), await system.start_product(platform)
            targets_by_platform[platform] = targets
            measurements += compare_results(platform, *await measure_targets(system, targets, config))
        products = [product for _, product in targets_by_platform.values()]
        idle_cpu = await measure_idle_cpu(products, config.idle_seconds)
    for platform, cpu_seconds in zip(config.platforms, idle_cpu, strict=True):
        measurements.append(
            Measurement("CPU in 20 idle seconds", platform, cpu_seconds, "ms", max_value=MAX_IDLE_CPU_SECONDS)
        )
    return measurements


async def measure_targets(system, targets, config, restart_count=7):
    """Return the results of each of `targets`, which must not have received a message yet."""
    request_sizes = []
    for target in targets:
        request_sizes.append({})
        for key, levels in (("todos_request", DEFAULT_LEVELS), ("full_access_request", system.levels)):
            if bearer := target.user.bot.bearer:
                system.app.set_levels(bearer, levels)
            request_index = len(system.provider.model_requests)
            await target.measure_exchange("hi", "You said")
            request_sizes[-1][key] = system.provider.model_requests[request_index].size_bytes
    restarts = await sample_interleaved(
        config.get_sample_count(restart_count), *(target.measure_restart for target in targets)
    )
    samplers = [target.measure_exchange for target in targets]
    await sample_interleaved(config.get_sample_count(WARM_UP_MESSAGES), *samplers)
    exchanges = await sample_interleaved(config.get_sample_count(60), *samplers)
    return [
        sizes | restart | exchange | target.memory._asdict()
        for target, sizes, restart, exchange in zip(targets, request_sizes, restarts, exchanges, strict=True)
    ]


def compare_results(column, baseline_result, result):
    def compare_key(label, key, unit, max_ratio=None, max_value=None):
        return Measurement(label, column, result[key], unit, baseline_result[key], max_ratio, max_value)

    return [
        compare_key("Idle memory, PSS", "pss", "MiB", MAX_MEMORY_RATIO),
        compare_key("Idle memory, RSS", "rss", "MiB"),
        compare_key("Restart to first answer", "restart", "ms", MAX_RESTART_RATIO),
        Measurement("Stop on SIGTERM", column, result["stop"], "ms", max_value=2),
        compare_key("Typing indicator", "typing", "ms", MAX_TYPING_RATIO),
        compare_key("Whole answer", "answer", "ms", MAX_ANSWER_RATIO),
        compare_key("CPU per message", "cpu", "ms", MAX_CPU_RATIO),
        compare_key('Request for "hi", todos token', "todos_request", "B", max_value=8000),
        compare_key('Request for "hi", full-access token', "full_access_request", "B"),
    ]


def compare_exchanges(scenario, platform, baseline_result, result):
    """Apply the headline targets for one message to `scenario`."""
    return [
        Measurement(f"{scenario}: {label}", platform, result[key], "ms", baseline_result[key], max_ratio)
        for label, key, max_ratio in (
            ("whole answer", "answer", MAX_ANSWER_RATIO),
            ("CPU", "cpu", MAX_CPU_RATIO),
        )
    ]


def compare_memory(label, platform, baseline, product, max_ratio=MAX_MEMORY_RATIO):
    """Compare the current PSS of the targets `product` and `baseline`."""
    return Measurement(label, platform, product.memory.pss, "MiB", baseline.memory.pss, max_ratio)
