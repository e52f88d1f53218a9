"""Sequential round trips, at 50 ms each

A count is the time that the latency adds, in round trips, to the nearest half: a DM's delivery to the bot is
half of one, and so is the reply's. Each target is the minimum that the protocol allows.
"""

import asyncio
from functools import partial

from tests.bench.harness import open_harness, sample_interleaved
from tests.bench.results import Measurement
from tests.bench.tool_scenarios import ToolScenarios

ROUND_TRIP_SECONDS = 0.05
# (label, scenario, key of its result, minimum round trips)
REMOTE_LATENCY_ROWS = (
    ("DM to typing indicator", "plain", "typing", 1),
    ("DM to model request", "plain", "model_request", 0.5),
    ("DM to first text", "plain", "answer", 2),
    ("DM to first text, after a read", "read", "answer", 3),
    ("DM to approval prompt", "add", "prompt", 2),
    ("Yes to write", "add", "write", 0.5),
    ("Approve button to write", "press", "write", 0.5),
    ("Yes to first text", "add", "answer", 2),
)
# The app validates the token before the model request, and a row is read again before it is changed.
APP_LATENCY_ROWS = (
    ("App: DM to first text", "plain", "answer", 1),
    ("App: DM to first text, after five reads", "five", "answer", 2),
    ("App: yes to a write that adds a row", "add", "write", 0.5),
    ("App: yes to a write that changes a row", "change", "write", 1.5),
)


async def run_section(config):
    measurements = []
    for platform in config.platforms:
        async with open_harness(platform) as system:
            measurements += await _measure_platform(system, platform, config.get_sample_count(2))
    return measurements


async def _measure_platform(system, platform, sample_count):
    baseline, product = await system.start_targets(platform)
    scenarios, model_latency_seconds = ToolScenarios(system), 0

    async def respond_with_latency(request):
        # The fake server's own latency would not delay the return path of a stream.
        if model_latency_seconds:
            await asyncio.sleep(model_latency_seconds)
        return scenarios.respond_to_request(request)

    async def take_sample(target, scenario, remote_seconds=0, app_seconds=0):
        nonlocal model_latency_seconds
        model_latency_seconds = target.server.latency_seconds = remote_seconds
        system.app.latency_seconds = app_seconds
        result = await scenarios.measure_scenario(scenario, target)
        await asyncio.sleep(remote_seconds)  # Until the last response has arrived.
        return result

    async def count_round_trips(target, scenario, **latency):
        """Return the round trips and the times with `latency`, from minimums, since load only adds time."""
        samplers = partial(take_sample, target, scenario), partial(take_sample, target, scenario, **latency)
        undelayed, delayed = await sample_interleaved(sample_count, *samplers, aggregate=min)
        counts = {key: round(2 * (delayed[key] - undelayed[key]) / ROUND_TRIP_SECONDS) / 2 for key in delayed}
        return counts, delayed

    system.provider.responder = respond_with_latency
    baseline_counts, baseline_times = await count_round_trips(
        baseline, "plain", remote_seconds=ROUND_TRIP_SECONDS
    )
    measurements, request_index = [], len(system.provider.model_requests)
    for rows, parameter in ((REMOTE_LATENCY_ROWS, "remote_seconds"), (APP_LATENCY_ROWS, "app_seconds")):
        results = {}
        for label, scenario, key, minimum in rows:
            if scenario not in results:
                results[scenario] = await count_round_trips(
                    product, scenario, **{parameter: ROUND_TRIP_SECONDS}
                )
            counts, times = results[scenario]
            has_baseline = rows is REMOTE_LATENCY_ROWS and scenario == "plain"
            baseline_count = baseline_counts[key] if has_baseline else None
            measurements.append(
                Measurement(label, platform, counts[key], "", baseline_count, max_value=minimum)
            )
            if has_baseline and key == "answer":
                measurements.append(
                    Measurement(f"{label}, as time", platform, times[key], "ms", baseline_times[key])
                )
    connection_count = len({request.peer for request in system.provider.model_requests[request_index:]})
    return [
        *measurements,
        Measurement("Connections to the provider, in total", platform, connection_count, "", max_value=1),
    ]
