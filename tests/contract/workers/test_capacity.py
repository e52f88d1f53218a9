"""A worker process with the maximum number of bots stays within the container's limits in compose.yaml."""

import asyncio
from contextlib import suppress

import psutil
import yaml

from tests.support.certificates import create_certificate, enable_tls
from tests.support.harness import ROOT, SystemHarness

BOT_COUNT = 100
MAX_PIDS = 128
MAX_RESOLVER_THREADS = 32  # asyncio's default executor. A loopback address starts none.
OTHER_CONTAINER_PIDS = 2  # The init process and the health check.


async def test_hundred_bots_over_tls_fit_container_limits(tmp_path, platform):
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"][platform]
    system, certificate = SystemHarness(tmp_path, [platform]), create_certificate(tmp_path)
    enable_tls(certificate, *system.servers)
    system.extra_environment["SSL_CERT_FILE"] = str(certificate)
    async with system:
        bots = [system.add_binding(platform) for _ in range(BOT_COUNT)]
        await system.workers[platform].start()
        process = psutil.Process(system.workers[platform].process.pid)
        samples = []

        async def sample_usage():
            with suppress(psutil.NoSuchProcess):  # The other waits then fail, with the worker's log.
                while True:
                    samples.append((process.memory_info().rss / 2**20, process.num_threads()))
                    await asyncio.sleep(0.05)

        async with asyncio.TaskGroup() as tasks:
            sampler = tasks.create_task(sample_usage())
            await system.wait_until(lambda: all(bot.account.listener_count for bot in bots))
            users = await asyncio.gather(*(bot.create_paired_user() for bot in bots))
            await asyncio.gather(*(user.send_and_wait("list", "Result:") for user in users))
            sampler.cancel()
        peak_memory_mib, peak_thread_count = map(max, zip(*samples, strict=True))
        assert peak_memory_mib < int(service["mem_limit"].removesuffix("m"))
        pid_count = peak_thread_count + MAX_RESOLVER_THREADS + OTHER_CONTAINER_PIDS
        assert pid_count <= service["pids_limit"]
        assert pid_count <= MAX_PIDS or platform == "discord"  # discord.py has a thread for each bot.
