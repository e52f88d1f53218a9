"""SIGKILL at random times during mixed traffic. With OTW_TEST_LONG=1, 1,002 kills over three platforms."""

import asyncio
import math
from random import Random

import pytest

from tests.faults.traffic import (
    INTERACTION_TIMEOUT_SECONDS,
    TrafficLog,
    choose_interaction,
    create_simulated_users,
)
from tests.support.fault_injection import reset_session_budgets
from tests.support.options import IS_LONG_RUN

KILL_COUNT = 334 if IS_LONG_RUN else 4
USER_COUNT = 3
MAX_REQUESTS = 70  # Per worker process. About the first 20 connect it and report the last kill.
OUTAGE_KILL_INTERVAL = 4  # The first of every four workers can deliver nothing to one chat.


@pytest.mark.timeout(3600 if IS_LONG_RUN else 300)
async def test_random_kills_lose_and_duplicate_nothing(system, worker, platform):
    traffic, random, kills_finished = TrafficLog(system), Random(platform), asyncio.Event()
    users = await create_simulated_users(traffic, platform, USER_COUNT, poll_interval_seconds=0.005)
    backlog_user, platform_server = users[0], system.platforms[platform]
    for server in system.servers:
        server.latency_seconds = 0.004  # Lets a kill occur between an effect and its response.

    async def run_interactions(user, random):
        while not kills_finished.is_set():
            if user is backlog_user:
                await user.run_without_waiting_for_delivery()
            else:
                await user.run_interaction(*choose_interaction(random))

    async def wait_for_requests(count):
        """Count requests, not time: on a slow machine a timed kill would always precede the first turn."""
        for server in system.servers:
            server.requests.clear()
        del system.provider.model_requests[:-10]  # Bounds the memory and the final search for secrets.
        async with asyncio.timeout(INTERACTION_TIMEOUT_SECONDS):
            while sum(len(server.requests) for server in system.servers) < count:
                await asyncio.sleep(0.002)

    async with asyncio.TaskGroup() as tasks:
        for user in users:
            tasks.create_task(run_interactions(user, Random(random.random())))
        for kill_index in range(KILL_COUNT):
            for operation in () if kill_index % OUTAGE_KILL_INTERVAL else ("send", "edit"):
                platform_server.inject_fault(
                    operation, "502", count=math.inf, predicate=backlog_user.is_own_request
                )
            await wait_for_requests(random.randrange(MAX_REQUESTS))
            await asyncio.sleep(random.uniform(0, 0.01))
            assert await worker.kill() == -9, worker.log[-2000:]
            traffic.send_unpaired_message(random.choice(users).chat_user.bot)
            platform_server.clear_faults()
            reset_session_budgets(system)
            await worker.start()
        kills_finished.set()

    for user in users:
        await user.chat_user.wait_until_idle()
        assert "Finished" in await user.run_interaction("add")
        await user.chat_user.wait_until_idle()
        assert user.finished_tags
        user.assert_answers_delivered()
    totals = traffic.check_invariants() | {"finished answers": sum(len(user.finished_tags) for user in users)}
    print(f"\n{platform}: {KILL_COUNT} kills, {totals}")
