"""Timeouts and a wrong clock. libfaketime moves the worker's clock."""

import asyncio
import math

from tests.support.fault_injection import FakeClock, assert_idle, parametrize_slow_test

YEAR_SECONDS = 366 * 86_400


def is_answer(payload):
    return "You said" in str(payload)


async def test_half_open_connection_is_replaced(system, platform):
    clock = FakeClock(system, affects_timers=True)
    owner = await system.create_owner(platform)
    server = owner.bot.platform
    await owner.bot.wait_until_connected()
    server.drop_connections(owner.bot.account, is_silent=True)
    server.requests.clear()
    owner.send_text("into the void")
    await clock.advance_until(lambda: server.get_requests("open") or server.get_requests("listen"), 20)
    await owner.wait_for_text("You said: into the void")
    await owner.send_and_wait("and now?")
    assert owner.count_messages("into the void") == 1


async def test_hung_app_provider_and_send_requests_time_out(system, platform):
    clock = FakeClock(system, affects_timers=True)
    owner = await system.create_owner(platform)

    async def expire_request(fault, seconds, expected_text):
        await system.wait_until(fault.reached.is_set)
        clock.advance(seconds)
        await owner.wait_for_text(expected_text)
        await owner.wait_until_idle()

    owner.send_text("hello")
    faults = [
        owner.bot.platform.inject_fault(operation, "hold", predicate=is_answer)
        for operation in ("send", "edit")
    ]
    await system.wait_until(lambda: any(fault.reached.is_set() for fault in faults))
    for fault in faults:
        fault.count = 0
    clock.advance(31)
    await owner.wait_for_text("You said: hello")
    await owner.wait_until_idle()

    owner.send_text("list")
    await expire_request(system.app.inject_fault("tools/list", "hold"), 11, "did not answer within")
    await owner.bot.wait_for_status("connected", "did not answer within")

    owner.send_text("add Once")
    await owner.wait_for_approval_prompt()
    owner.send_text("yes")
    await expire_request(system.app.inject_fault("otw_write", "hold-answer"), 126, "may or may not have run")

    owner.send_text("think")
    await expire_request(system.provider.inject_fault("complete", "hold"), 301, "took too long")
    await owner.send_and_wait("and now?")
    assert len(system.app.writes) == 1


@parametrize_slow_test("discord")
async def test_long_delivery_failure_is_reported_in_status_and_to_the_sender(system, platform):
    clock = FakeClock(system, affects_timers=True)
    owner = await system.create_owner(platform)
    server = owner.bot.platform

    faults = [
        server.inject_fault(operation, "429", retry_after_seconds=100, predicate=is_answer)
        for operation in ("send", "edit")
    ]
    owner.send_text("one")
    await system.wait_until(lambda: any(fault.reached.is_set() for fault in faults))
    server.clear_faults()
    await clock.advance_until(lambda: "held up" in owner.bot.status.reason)
    assert not owner.count_messages("You said: one")
    await clock.advance_until(lambda: owner.count_messages("You said: one"), 50)
    await owner.wait_until_idle()

    for operation in ("send", "edit"):
        server.inject_fault(operation, "502", count=math.inf)
    owner.send_text("two")
    await system.wait_until(owner.count_outbox_entries)
    owner.send_text("three")
    for _ in range(20):  # A ten-minute outage.
        clock.advance(30)
        await asyncio.sleep(0.05)
    server.clear_faults()
    await clock.advance_until(lambda: owner.count_messages("You said: three"), 10)
    await clock.advance_until(lambda: not owner.count_outbox_entries(), 10)
    assert owner.texts[1:] == [f"You said: {word}" for word in ("one", "two", "three")]


async def test_clock_jump_is_reported_and_deletes_nothing(system, platform, worker):
    clock = FakeClock(system)
    expired_row_id = system.database.insert_row("audit", at=0, kind="setting", action="due to be pruned")
    owner = await system.create_owner(platform)
    bot = owner.bot
    owner.send_text("add Across the jump")
    prompt = await owner.wait_for_approval_prompt()
    clock.advance(2 * YEAR_SECONDS)
    owner.press_button(prompt, "Approve")
    await owner.wait_for_text("Result:")
    await owner.wait_until_idle()
    await owner.send_and_wait("too early", "the host's clock is wrong")
    await bot.wait_for_status("connected", "clock")
    await assert_idle(worker)
    await system.wait_until(
        lambda: not system.database.fetch_one("SELECT 1 FROM audit WHERE id = ?", expired_row_id)
    )

    clock.advance(-4 * YEAR_SECONDS)
    await owner.send_and_wait("in the past")
    clock.advance(2 * YEAR_SECONDS)
    await owner.send_and_wait("back again")
    assert "Across the jump" in str(system.provider.model_requests[-1].messages)
    assert len(system.list_audit_rows("write")) == len(system.app.writes) == 1
    assert bot.status.reason == ""


@parametrize_slow_test("telegram")
async def test_startup_with_a_future_date_deletes_nothing(system, platform, worker):
    clock = FakeClock(system)
    owner = await system.create_owner(platform)
    await owner.send_and_wait("list", "Result:")
    await worker.stop()
    expired_row_id = system.database.insert_row("audit", at=0, kind="setting", action="due to be pruned")
    clock.advance(2 * YEAR_SECONDS)
    await worker.start()
    await owner.send_and_wait("too early", "the host's clock is wrong")
    await system.wait_until(
        lambda: not system.database.fetch_one("SELECT 1 FROM audit WHERE id = ?", expired_row_id)
    )
    assert (
        len(system.list_audit_rows("read")) == system.database.fetch_value("SELECT count(*) FROM turns") == 1
    )
