"""A write that otw-chat executes itself passes through the same approval as a write to the app."""

import pytest

from common.state import settings
from tests.support.scripted_model import make_tool_reply, make_write_call


@pytest.mark.parametrize("platform", ["telegram"])
async def test_local_write_has_its_own_prompt_and_survives_a_refusal_and_a_restart(system, worker, platform):
    worker.command[-1] = "tests.support.worker_with_local_write"
    owner = await system.create_owner(platform)
    system.provider.enqueue_replies(
        make_tool_reply(("keep_records", {"days": "seven"})),
        make_tool_reply(
            make_write_call(body={"name": "Margin"}), ("keep_records", {"days": 7, "final": True})
        ),
    )
    owner.send_text("Please do it.")
    owner.press_button(await owner.wait_for_approval_prompt(), "Approve")
    prompt = await owner.wait_for_approval_prompt()
    await owner.send_and_wait("no", "Result:")
    owner.press_button(prompt, "Ask again")
    await owner.wait_for_approval_prompt()
    await worker.kill()
    await worker.start()
    prompt = await owner.wait_for_approval_prompt()
    assert settings.get_integer(system.database, "keep-days") != 7

    owner.press_button(prompt, "Approve")
    await owner.wait_until_idle()
    assert settings.get_integer(system.database, "keep-days") == 7
    assert (prompt.text.splitlines()[-2:], prompt.buttons) == (
        ["Keep records for 7 days", "✅ Approved and done."],
        {},
    )
    decisions = [
        row["decision"] for row in system.list_audit_rows("write") if row["action"] == "keep_records"
    ]
    assert decisions == ["blocked", "refused", "unanswered", "approved"]
    await owner.send_and_wait("/undo", "cannot undo")
    await owner.send_and_wait("/changes", "Keep records for 7 days")
