"""Three workers and the CLI share one state file, with faults. With OTW_TEST_LONG=1, 100,000 messages."""

import asyncio
import signal
import sys
import time
from collections import Counter
from itertools import cycle
from random import Random

import psutil
import pytest

from tests.faults.traffic import TrafficLog, choose_interaction, create_simulated_users
from tests.support.fault_injection import reset_session_budgets
from tests.support.harness import PLATFORMS, SystemHarness
from tests.support.options import IS_LONG_RUN

BINDING_COUNTS = (34, 33, 33) if IS_LONG_RUN else (3, 3, 3)
ROUND_COUNT, MESSAGES_PER_ROUND = (10, 10_000) if IS_LONG_RUN else (3, 90)
WARMUP_ROUND_COUNT = 2
FAULT_INTERVAL_SECONDS = 2 if IS_LONG_RUN else 0.15
RETRY_AFTER_SECONDS = 1 if IS_LONG_RUN else 0.2
COMMANDS = (
    ("status", "--json"),
    ("config", "set", "confirm-seconds", "280"),
    ("pair", "bot1"),
    ("audit", "--json"),
    ("token", "set", "bot2", "--external"),
    ("usage",),
)


def inject_random_fault(traffic, random):
    system = traffic.system
    bot = random.choice(system.bots)
    fault_kind = random.choice(("429", "502", "drop", "lose"))
    random.choice(
        (
            lambda: bot.platform.inject_fault("send", fault_kind, retry_after_seconds=RETRY_AFTER_SECONDS),
            lambda: bot.platform.inject_fault("edit", fault_kind, retry_after_seconds=RETRY_AFTER_SECONDS),
            lambda: bot.platform.drop_connections(bot.account),
            lambda: system.provider.inject_fault("complete", random.choice(("503", "drop"))),
            lambda: system.app.inject_fault(
                random.choice(("tools/list", "otw_read", "otw_write")), fault_kind
            ),
            lambda: traffic.send_unpaired_message(bot),
        )
    )()


def clear_recorded_data(system):
    """Bound the memory of the fake servers and the size of the todo list."""
    for server in system.servers:
        server.requests.clear()
        for transcript in getattr(server, "transcripts", {}).values():
            del transcript[:-20]
    system.provider.model_requests.clear()
    del system.app.todos[3:]


async def measure_resources(worker):
    count_file = worker.system.directory / f"{worker.platform}.tasks"
    count_file.write_text("")
    worker.process.send_signal(signal.SIGUSR1)
    task_count = int(await worker.system.wait_until(count_file.read_text))
    process = psutil.Process(worker.process.pid)
    return {
        "MiB": round(process.memory_info().rss / 2**20, 1),
        "tasks": task_count,
        "threads": process.num_threads(),
        "descriptors": process.num_fds(),
    }


async def run_round(traffic, users, random, counts):
    system = traffic.system
    interactions = iter([choose_interaction(random) for _ in range(MESSAGES_PER_ROUND)])
    round_finished = asyncio.Event()

    async def run_interactions(user):
        for interaction in interactions:
            await user.run_interaction(*interaction, allow_warnings=True)

    async def inject_faults():
        while not round_finished.is_set():
            inject_random_fault(traffic, random)
            counts["faults"] += 1
            clear_recorded_data(system)
            await asyncio.sleep(FAULT_INTERVAL_SECONDS)

    async def run_commands():
        for command in cycle(COMMANDS):
            status, _, stderr = await system.run_cli(*command)
            assert status == 0, stderr
            counts["commands"] += 1
            if round_finished.is_set():
                return
            await asyncio.sleep(FAULT_INTERVAL_SECONDS)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(inject_faults())
        tasks.create_task(run_commands())
        await asyncio.wait([tasks.create_task(run_interactions(user)) for user in users])
        round_finished.set()
    for server in system.servers:
        server.clear_faults()
    reset_session_budgets(system)
    for user in users:
        await system.wait_until(lambda account=user.chat_user.bot.account: account.listener_count)
        await user.chat_user.wait_until_idle()


@pytest.mark.timeout(4 * 3600 if IS_LONG_RUN else 300)
async def test_no_message_is_lost_and_no_resource_leaks_under_load(tmp_path):
    async with SystemHarness(tmp_path) as system:
        traffic, random, counts, samples = TrafficLog(system), Random(1), Counter(), []
        for name, worker in system.workers.items():
            arguments = "tests.faults.task_counter", f"{name}_worker", tmp_path / f"{name}.tasks"
            worker.command = [sys.executable, "-m", *arguments]
        users = []
        for name, count in zip(PLATFORMS, BINDING_COUNTS, strict=True):
            users += await create_simulated_users(
                traffic, name, count, poll_interval_seconds=0.1 if IS_LONG_RUN else 0.01
            )
        started_at = time.monotonic()
        for round_number in range(1, ROUND_COUNT + 1):
            await run_round(traffic, users, random, counts)
            samples.append({name: await measure_resources(worker) for name, worker in system.workers.items()})
            elapsed_seconds = time.monotonic() - started_at
            print(f"\n{round_number * MESSAGES_PER_ROUND} messages, {elapsed_seconds:.0f} s: {samples[-1]}")
        state_mib = round(system.paths.state_file.stat().st_size / 2**20, 1)
        print(traffic.check_invariants() | counts | {"MiB of state": state_mib})

        assert traffic.outcome_counts["answered"] >= ROUND_COUNT * MESSAGES_PER_ROUND - counts["faults"]
        for (name, worker), count in zip(system.workers.items(), BINDING_COUNTS, strict=True):
            assert "state file" not in worker.log
            baseline, final = samples[WARMUP_ROUND_COUNT - 1][name], samples[-1][name]
            assert final["MiB"] < baseline["MiB"] * 1.1 + 2
            # The number of keep-alive connections varies, but a leak would grow with the message count.
            for resource in ("tasks", "threads", "descriptors"):
                assert final[resource] <= baseline[resource] + 2 * count + 8, resource
