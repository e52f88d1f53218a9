"""Containers, built from compose.yaml

The baseline of a size is the base image, and that of a restart is the same image running the baseline bot.
"""

import asyncio
import json
import time
from functools import partial

from tests.bench.harness import BenchmarkTarget, open_harness, sample_interleaved
from tests.bench.results import MIB, BenchmarkSkippedError, Measurement
from tests.e2e.deploy.scenarios import configure_bots
from tests.support.docker import images
from tests.support.docker.stack import ComposeStack, find_compose_command
from tests.support.harness import ROOT

MAX_BYTES_OVER_BASE = 60 * MIB


async def run_section(config):
    if not images.is_command_successful("docker", "info") or not find_compose_command():
        raise BenchmarkSkippedError("no Docker daemon responds, or Compose is missing.")
    if requirement := images.find_missing_requirement():
        raise BenchmarkSkippedError(f"building the base image requires {requirement}.")
    base_image, measurements = images.build_base_image(), []
    async with open_harness(*config.platforms) as system:
        origins = {
            name: value
            for name, value in system.environment.items()
            if name.endswith("_API") and "OTW_" in name
        }
        async with ComposeStack(base_image, origins) as stack:
            service_images, base_bytes = (
                await stack.list_images(),
                images.get_image_size_mib(base_image) * MIB,
            )
            for bot in await configure_bots(system, stack.run_admin):
                platform, image = bot.name, service_images[bot.name]
                image_bytes = images.get_image_size_mib(image) * MIB
                baseline_seconds, product_seconds = await _measure_restarts(
                    system, stack, bot, image, config.get_sample_count(3)
                )
                added_bytes, restart_label = (
                    image_bytes - base_bytes,
                    "`docker compose restart` to first answer",
                )
                measurements += [
                    Measurement("Image", platform, image_bytes, "MiB", base_bytes),
                    Measurement(
                        "Image, over its base", platform, added_bytes, "MiB", max_value=MAX_BYTES_OVER_BASE
                    ),
                    Measurement(restart_label, platform, product_seconds, "ms", baseline_seconds),
                ]
    return measurements


async def _measure_restarts(system, stack, bot, image, sample_count):
    """Return the seconds from `docker compose restart` to the first answer, for the baseline and `bot`."""
    platform = bot.name
    baseline_bot = system.create_unbound_bot(platform, f"baseline-{platform}")
    service = {
        "image": image,
        "network_mode": "host",
        "init": True,
        "command": ["python", "-c", (ROOT / f"tests/bench/baseline_{platform}.py").read_text()],
        "environment": bot.platform.environment | system.get_baseline_variables(baseline_bot),
    }
    override_path = system.directory / f"{baseline_bot.name}.json"
    override_path.write_text(json.dumps({"services": {baseline_bot.name: service}}))
    stack.compose_files.append(override_path)
    await stack.run_compose("up", "--detach", "--no-build", platform, baseline_bot.name)

    # A container's process cannot be inspected from here, so these targets use only the chat.
    baseline, product = (
        BenchmarkTarget(system.workers[platform], each.create_unpaired_user()) for each in (baseline_bot, bot)
    )
    for target in (baseline, product):
        await target.wait_until_listening()
    product.user.send_text(await stack.run_admin("pair", platform))
    await product.wait_for_text("You are paired", 0)

    async def measure_restart(target):
        started_at = time.perf_counter()

        async def wait_for_first_answer():
            await target.wait_until_disconnected()
            await target.wait_until_listening()
            target.user.send_text("hello")
            return await target.wait_for_text("You said: hello", started_at)

        answered_at, _ = await asyncio.gather(
            wait_for_first_answer(), stack.run_compose("restart", target.user.bot.name)
        )
        await target.wait_until_listening()
        return {"time": answered_at - started_at}

    results = await sample_interleaved(
        sample_count, partial(measure_restart, baseline), partial(measure_restart, product)
    )
    await stack.run_compose("stop", platform, baseline_bot.name)
    return [result["time"] for result in results]
