"""What the sender is told when the provider, the platform or the state file fails during a chat."""

import pytest

from tests.fakes.provider.server import ScriptedReply
from tests.fakes.provider.types import ApiError
from tests.support.fault_injection import simulate_full_disk
from tests.support.scripted_model import make_tool_reply, make_write_call


@pytest.mark.parametrize("platform", ["telegram"])
async def test_provider_error_after_a_write_does_not_advise_a_retry(system, owner):
    calls = [make_tool_reply(make_write_call(body={"name": name})) for name in ("Sent", "Refused")]
    system.provider.enqueue_replies(*calls, ScriptedReply("I logged", error=ApiError(500)))
    owner.send_text("add both")
    for label in ("Approve", "Refuse"):
        owner.press_button(await owner.wait_for_approval_prompt(), label)
    notice = await owner.wait_for_text("The provider main failed")
    assert "Try again" not in notice.text
    assert "Do not send your message again" in notice.text
    await owner.bot.wait_for_status("connected", "failing or overloaded")


async def test_reply_to_lock_is_retried_after_a_server_error(owner):
    fault = owner.bot.platform.inject_fault("send", "502")
    await owner.send_and_wait("!lock", "Locked.")
    assert fault.reached.is_set()


@pytest.mark.parametrize("platform", ["telegram"])
async def test_press_that_cannot_be_stored_is_reported_and_can_be_repeated(system, owner, worker):
    owner.send_text("add Margin")
    prompt = await owner.wait_for_approval_prompt()
    await owner.send_and_wait("no", "Result:")
    with simulate_full_disk(worker):
        owner.press_button(prompt, "Ask again")
        await system.wait_until(lambda: "could not save" in str(owner.bot.platform.get_requests("press")))
    owner.press_button(prompt, "Ask again")
    assert "Margin" in (await owner.wait_for_approval_prompt()).text
