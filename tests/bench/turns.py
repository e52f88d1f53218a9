"""Turns with tools, against the baseline's one plain answer"""

from functools import partial

from tests.bench.harness import open_harness, sample_interleaved
from tests.bench.results import Measurement
from tests.bench.single_binding import compare_memory
from tests.bench.tool_scenarios import ToolScenarios

READ_LABELS = {"read": "A read", "five": "Five reads in one round", "large": "A 512 KiB result"}
# Scenario -> key of its result -> label
ROW_LABELS = {
    "add": {
        "prompt": "A write: DM to approval prompt",
        "write": "A write: yes to the app",
        "answer": "A write: yes to answer",
        "cpu": "A write: CPU",
    },
    **{
        scenario: {"answer": f"{label}: whole answer", "cpu": f"{label}: CPU"}
        for scenario, label in READ_LABELS.items()
    },
}


async def run_section(config):
    measurements = []
    for platform in config.platforms:
        async with open_harness(platform) as system:
            measurements += await _measure_platform(system, platform, config.get_sample_count(15))
    return measurements


async def _measure_platform(system, platform, sample_count):
    baseline, product = await system.start_targets(platform)
    scenarios, measurements = ToolScenarios(system), []
    # Scenarios are not interleaved, because each leaves its tool results in the next request's history.
    for scenario, labels in ROW_LABELS.items():
        sampler = partial(scenarios.measure_scenario, scenario, product)
        await sampler()
        baseline_result, result = await sample_interleaved(sample_count, baseline.measure_exchange, sampler)
        for key, label in labels.items():
            baseline_value = baseline_result["cpu" if key == "cpu" else "answer"]
            measurements.append(Measurement(label, platform, result[key], "ms", baseline_value))
    return [*measurements, compare_memory("Memory after these, PSS", platform, baseline, product, None)]
