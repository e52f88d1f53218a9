"""Bursts, edits and pasted secrets, and the order of messages and presses during catch-up."""

import asyncio

import pytest

from common.agent.turn import SUPERSEDED_RESULT
from tests.fakes.provider.server import ScriptedReply
from tests.support.scripted_model import make_tool_reply, make_write_call


async def test_messages_before_the_first_text_restart_the_request_as_one_turn(system, owner):
    system.provider.enqueue_replies(
        ScriptedReply("Stale", resume_event=asyncio.Event(), pause_after_deltas=0)
    )
    system.provider.responder = lambda request: (
        make_tool_reply(make_write_call(body={"name": "20 TSLA"}))
        if request.messages[-1]["text"].endswith("20 not 30")
        else ScriptedReply("Stale", resume_event=asyncio.Event(), pause_after_deltas=0)
    )
    owner.send_text("Bought 30 TSLA at 405")
    await system.wait_until(lambda: system.provider.model_requests)
    owner.send_text("stop 398")
    owner.send_text("sorry, 20 not 30")
    assert "20 TSLA" in (await owner.wait_for_approval_prompt()).text
    sent_text = "\n\n".join(message["text"] for message in system.provider.model_requests[-1].messages)
    assert sent_text == "Bought 30 TSLA at 405\n\nstop 398\n\nsorry, 20 not 30"
    assert sum(bool(message.buttons) for message in owner.messages) == 1
    assert system.database.fetch_value("SELECT count(*) FROM turns") == 1


async def test_later_message_discards_unprompted_calls_and_a_command_never_joins(system, owner):
    resume_event = asyncio.Event()
    stale_call = make_write_call(body={"name": "Stale"})
    system.provider.enqueue_replies(
        ScriptedReply("Logging it now.", calls=[stale_call], chunk_chars=8, resume_event=resume_event)
    )
    owner.send_text("log it")
    await owner.wait_for_text("Logging")
    for text in ("wait, not yet", "/whoami", "afterwards"):
        owner.send_text(text)
    await system.wait_until(lambda: owner.count_jobs() == 4)
    resume_event.set()
    await owner.wait_for_text("You said: afterwards")
    await owner.wait_until_idle()
    assert [text[:13] for text in owner.texts[1:]] == [
        "Logging it no",
        "You said: wai",
        f"Your {owner.bot.platform.name.title()} id is"[:13],
        "You said: aft",
    ]
    texts = [message["text"] for message in system.provider.model_requests[1].messages]
    assert any(SUPERSEDED_RESULT in text for text in texts)
    assert not system.list_audit_rows("write")


async def test_pasted_secret_is_redacted_before_its_first_use(system, owner):
    owner.send_text(f"my token is {owner.bot.bearer} ok?")
    await owner.wait_for_text("I removed it")
    await owner.wait_for_text("You said: my token is [secret] ok?")  # The harness searches everything else.


@pytest.mark.parametrize("refusal", ["no", "/stop"])
@pytest.mark.parametrize("platform", ["slack", "discord"])  # Telegram replays its events in order.
async def test_press_during_catch_up_follows_a_missed_refusal(system, owner, refusal, platform):
    bot, server = owner.bot, owner.bot.platform
    owner.send_text("add Margin")
    prompt = await owner.wait_for_approval_prompt()
    catch_up = server.inject_fault("missed", "hold")
    server.drop_connections(bot.account)
    await system.wait_until(catch_up.reached.is_set)
    owner.send_text(refusal)
    owner.press_button(prompt, "Approve")
    await system.wait_until(lambda: owner.count_jobs() == 2)
    await asyncio.sleep(0.2)
    catch_up.release.set()
    await system.wait_until(lambda: "Nothing was sent" in prompt.text)
    await owner.wait_until_idle()
    assert system.app.writes == []


async def test_edit_of_the_latest_message_refuses_the_prompt_and_names_earlier_writes(system, owner):
    calls = [make_tool_reply(make_write_call(body={"name": name})) for name in ("Done", "At 2410")]
    system.provider.enqueue_replies(*calls)
    message_id = owner.send_text("Bought 10 AAPL at 2410")
    owner.press_button(await owner.wait_for_approval_prompt(), "Approve")
    await owner.wait_for_text("At 2410")
    await system.wait_until(lambda: system.database.fetch_value("SELECT count(*) FROM approval_prompts") == 2)
    owner.edit_text(message_id, "Bought 10 AAPL at 241.0")
    answer = await owner.wait_for_text("at 241.0")
    assert "Already written for it: POST /api/todos" in answer.text
    assert [todo["name"] for todo in system.app.todos] == ["Done"]


async def test_edited_older_message_or_command_gets_only_a_notice(system, owner):
    older_id = owner.send_text("first")
    await owner.wait_for_text("You said: first")
    latest_id = owner.send_text("second")
    await owner.wait_for_text("You said: second")
    owner.edit_text(latest_id, "second")  # A platform also reports an edit when it adds a preview.
    owner.edit_text(older_id, "first, corrected")
    await owner.wait_for_text("edit of an older message")
    owner.edit_text(latest_id, "/lock")
    await owner.wait_for_text("An edited command does not run")
    await owner.send_and_wait("third")
    assert len(system.provider.model_requests) == 3
