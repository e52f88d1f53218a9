"""A failure at every step of a read turn and of a batch of five writes.

The steps are the requests that a fault-free turn makes. Each step has its own chat, in which a fake server
holds that request just before or just after it takes effect. The failure then hits all the chats at once.
OTW_TEST_LONG=1 adds more failures.
"""

import asyncio
import signal
from collections import Counter
from dataclasses import replace

import pytest

from tests.fakes.server import Fault
from tests.faults.traffic import TrafficLog, create_simulated_users
from tests.support.fault_injection import lock_state_file, renew_credential, simulate_full_disk
from tests.support.options import IS_LONG_RUN

APP_OPERATIONS = {"tools/list", "otw_read", "otw_write"}
CHAT_OPERATIONS = {"send", "edit"}


async def record_steps(user, verb):
    """Run one turn, and return each of its requests as (server, operation, index within that operation)."""
    system, platform = user.system, user.chat_user.bot.platform
    operations_by_server = {
        system.app: APP_OPERATIONS,
        system.provider: {"complete"},
        platform: CHAT_OPERATIONS,
    }
    start_indexes = {server: len(server.requests) for server in operations_by_server}
    await user.run_interaction(verb)
    request_counts = Counter(
        (server, request.operation)
        for server, operations in operations_by_server.items()
        for request in server.requests[start_indexes[server] :]
        if request.operation in operations
    )
    return [(*step, skip_count) for step, count in request_counts.items() for skip_count in range(count)]


def hold_mid_stream(provider, skip_count):
    fault, respond = Fault("complete", "hold", skip_count=skip_count), provider.responder

    def respond_with_pause(request):
        fault.skip_count -= 1
        if fault.skip_count >= 0:
            return respond(request)
        provider.responder = respond
        fault.reached.set()
        return replace(respond(request), chunk_chars=5, resume_event=fault.release)

    provider.responder = respond_with_pause
    return fault


async def hold_every_step(traffic, platform, tasks):
    """Return the users, of whom the first two have an open prompt, and the faults that hold the others."""
    [probe_user] = await create_simulated_users(traffic, platform, 1)
    steps = [
        (verb, *step, kind)
        for verb in ("list", "batch")
        for step in await record_steps(probe_user, verb)
        for kind in ("hold", "hold-answer")
    ]
    assert {operation for _, _, operation, _, _ in steps} == {"complete", *APP_OPERATIONS, *CHAT_OPERATIONS}
    users, turns, faults = await create_simulated_users(traffic, platform, len(steps) + 2), [], []
    for user, answer in zip(users, ("yes", "Approve"), strict=False):
        user.answer_allowed.clear()
        turns.append(tasks.create_task(user.run_interaction("batch", answer, allow_warnings=True)))
        await traffic.system.wait_until(user.prompt_received.is_set)
    for user, (verb, server, operation, skip_count, kind) in zip(users[2:], steps, strict=True):
        is_chat_operation = operation in CHAT_OPERATIONS
        if (operation, kind) == ("complete", "hold-answer"):
            fault = hold_mid_stream(server, skip_count)
        else:
            fault = server.inject_fault(
                operation,
                kind,
                skip_count=skip_count,
                predicate=user.is_own_request if is_chat_operation else None,
            )
        turns.append(turn := tasks.create_task(user.run_interaction(verb, allow_warnings=True)))
        await traffic.system.wait_until(lambda fault=fault, turn=turn: fault.reached.is_set() or turn.done())
        # The number of updates depends on the duration of the turn.
        assert fault.reached.is_set() or (is_chat_operation and (skip_count or operation == "edit"))
        fault.count = 0
        faults.append(fault)
    return users, faults


async def restart_worker(system, worker, signal_number, release_all):
    assert await worker.stop(signal_number) == (0 if signal_number == signal.SIGTERM else -signal_number)
    release_all()
    await worker.start()


async def kill_worker(system, worker, release_all):
    await restart_worker(system, worker, signal.SIGKILL, release_all)


async def stop_worker(system, worker, release_all):
    await restart_worker(system, worker, signal.SIGTERM, release_all)


async def kill_worker_twice(system, worker, release_all):
    """Kill the worker again while it reports the first interruption."""
    await worker.kill()
    fault = system.platforms[worker.platform].inject_fault("send", "hold", count=1000)
    await worker.start()
    await system.wait_until(fault.reached.is_set)
    await worker.kill()
    fault.count = 0
    release_all()
    await worker.start()


async def fill_disk(system, worker, release_all):
    with simulate_full_disk(worker):
        release_all()
        await system.bots[0].wait_for_status("retrying", "disk")
        await asyncio.sleep(0.5)


async def lock_database(system, worker, release_all):
    with lock_state_file(system):
        release_all()
        await system.bots[0].wait_for_status("retrying", "locked")
        await asyncio.sleep(0.5)


async def rotate_credentials(system, worker, release_all):
    for bot in system.bots:
        bot.platform.revoke_credential(bot.account)
    release_all()
    for bot in system.bots:
        await bot.wait_for_status("stopped", "token")
    for bot in system.bots:
        renew_credential(bot)


FAILURES = kill_worker_twice, fill_disk, kill_worker, stop_worker, lock_database, rotate_credentials


@pytest.mark.timeout(300)
@pytest.mark.parametrize("inject_failure", FAILURES if IS_LONG_RUN else FAILURES[:2])
async def test_invariants_hold_after_a_failure_at_every_step(system, worker, platform, inject_failure):
    traffic = TrafficLog(system)
    async with asyncio.TaskGroup() as tasks:
        users, faults = await hold_every_step(traffic, platform, tasks)

        def release_all():
            for fault in faults:
                fault.release.set()
            for user in users:
                user.answer_allowed.set()

        await inject_failure(system, worker, release_all)
    for user in users:
        await user.chat_user.wait_until_idle()
    answered_count = traffic.outcome_counts["answered"]
    await asyncio.gather(*(user.run_interaction("add", "Approve") for user in users))
    assert traffic.outcome_counts["answered"] == answered_count + len(users)
    print(f"\n{platform}: {len(users)} steps, {traffic.check_invariants()}")
