"""Gate checks that another check masks in a chat test, or that would take a minute to observe there."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.admin.operations import config, senders, tokens
from common.agent.tools.executor import MAX_CONCURRENT_READS
from common.gate.rules import RateLimiter
from tests.fakes.provider.server import ScriptedReply
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call


@given(st.lists(st.integers(0, 40), max_size=60), st.integers(1, 5))
def test_rate_limiter_accepts_below_the_limit_of_the_last_minute(intervals, limit):
    limiter, now, accepted_times = RateLimiter(), 0, []
    for interval in intervals:
        now += interval
        has_capacity = sum(now - earlier < 60 for earlier in accepted_times) < limit
        assert limiter.try_acquire(now, limit) == has_capacity
        accepted_times += [now] * has_capacity


REVOCATIONS = {
    "off": lambda database, owner: config.set_switch(database, False),
    "not external": lambda database, owner: tokens.update_token(database, owner.bot.name, is_external=False),
    "removed": lambda database, owner: senders.remove_sender(database, owner.bot.name, owner.id),
}


@pytest.mark.parametrize("platform", ["telegram"])
@pytest.mark.parametrize("revocation", REVOCATIONS)
async def test_gate_is_checked_between_approval_and_write(system, owner, worker, revocation):
    """Revoke access during the second row lookup, before the worker can detect it in any other way."""
    row = system.app.add_todo("Roll the hedge")
    system.provider.enqueue_replies(make_tool_reply(make_write_call("DELETE", f"/api/todos/{row['id']}")))
    owner.send_text("delete it")
    prompt = await owner.wait_for_approval_prompt()
    fault = system.app.inject_fault("otw_read", "hold-answer")
    owner.press_button(prompt, "Approve")
    await fault.reached.wait()
    REVOCATIONS[revocation](system.database, owner)
    fault.release.set()
    await asyncio.sleep(0.3)  # No event signals that a write will not be sent.
    assert await worker.stop() == 0
    assert system.app.get_requests("otw_write") == []


@pytest.mark.parametrize("platform", ["telegram"])
async def test_button_press_after_revocation_is_not_counted(system, owner):
    owner.send_text("add Check margin")
    prompt = await owner.wait_for_approval_prompt()
    tokens.update_token(system.database, owner.bot.name, is_external=False)
    owner.press_button(prompt, "Approve")
    await owner.wait_for_text("may no longer be used")
    await owner.wait_until_idle()
    assert [row["decision"] for row in system.list_audit_rows("write")] == ["unanswered"]


@pytest.mark.parametrize("platform", ["telegram"])
async def test_gate_is_checked_between_reads(system, owner):
    rows = [system.app.add_todo(f"Todo {index}") for index in range(MAX_CONCURRENT_READS + 1)]
    calls = [make_read_call(f"/api/todos/{row['id']}") for row in rows]
    system.provider.enqueue_replies(make_tool_reply(*calls))
    fault = system.app.inject_fault("otw_read", "hold-answer")
    owner.send_text("read them")
    await fault.reached.wait()
    REVOCATIONS["not external"](system.database, owner)
    fault.release.set()
    await owner.wait_for_text("--external")
    assert rows[-1]["id"] not in str(system.app.get_requests("otw_read"))


@pytest.mark.parametrize("platform", ["telegram"])
async def test_revocation_ends_a_run_that_waits_for_the_model(system, owner):
    system.provider.enqueue_replies(ScriptedReply("Late", resume_event=asyncio.Event(), pause_after_deltas=0))
    owner.send_text("work")
    await system.wait_until(lambda: system.provider.model_requests)
    REVOCATIONS["not external"](system.database, owner)
    await owner.wait_for_text("--external")
    assert not owner.count_messages("Late")
