"""The outbox: every finished answer arrives, in order, and no streaming update delays it."""

import asyncio
import math
import re
from itertools import groupby

import pytest

from common.delivery.outbox import MAX_HOLD_SECONDS
from tests.fakes.provider.server import ScriptedReply
from tests.fakes.provider.types import ApiError
from tests.support.fault_injection import FakeClock, parametrize_slow_test
from tests.support.options import IS_LONG_RUN
from tests.support.scripted_model import make_write_call

OUTAGE_SECONDS = 600


def inject_outage(server, kind="502", **options):
    return [server.inject_fault(operation, kind, count=math.inf, **options) for operation in ("send", "edit")]


async def finish_undelivered(system, owner, text):
    """Send `text`, and wait until its job has ended with the answer still in the outbox."""
    request_count = len(system.provider.model_requests)
    owner.send_text(text)
    await system.wait_until(lambda: len(system.provider.model_requests) > request_count)
    await system.wait_until(lambda: not owner.count_jobs() and owner.count_outbox_entries())


async def test_finished_answers_survive_an_outage_and_a_kill_in_order(system, owner, worker):
    inject_outage(owner.bot.platform)
    for text in ("one", "two"):
        await finish_undelivered(system, owner, text)
    await worker.kill()
    owner.bot.platform.clear_faults()
    await worker.start()
    await owner.wait_until_idle()
    assert owner.texts[1:] == ["You said: one", "You said: two"]
    assert len(system.provider.model_requests) == 2


async def test_send_with_a_lost_response_is_repeated_once(system, owner, platform):
    system.provider.enqueue_replies("First part. " * 400 + "\n\nLast part.")  # Slack edits in only the first.
    owner.bot.platform.inject_fault(
        "send", "lose", count=math.inf, predicate=lambda body: "Last" in str(body)
    )
    await owner.send_and_wait("all of it", "may not have reached you")
    assert owner.count_messages("Last part") == (1 if platform == "discord" else 2)


async def test_lost_responses_during_an_outage_do_not_use_up_the_repeat(system, owner):
    server = owner.bot.platform
    check = server.inject_fault("gateway" if server.name == "discord" else "open", "drop", count=math.inf)
    inject_outage(server, "drop")
    await finish_undelivered(system, owner, "one")
    await system.wait_until(check.reached.is_set)
    await asyncio.sleep(0.5)
    server.clear_faults()
    await owner.wait_until_idle()
    assert owner.texts[1:] == ["You said: one"]


@pytest.mark.parametrize("held_seconds", [MAX_HOLD_SECONDS - 60, MAX_HOLD_SECONDS + 60])
async def test_closed_gate_holds_output_for_an_hour(system, owner, held_seconds):
    inject_outage(owner.bot.platform)
    await finish_undelivered(system, owner, "one")
    system.set_switch(False)
    await system.wait_until(lambda: system.database.fetch_value("SELECT held_since FROM outbox"))
    owner.bot.platform.clear_faults()
    system.database.execute_sql("UPDATE outbox SET held_since = held_since - ?", held_seconds)
    assert not owner.count_messages("You said")
    system.set_switch(True)
    await owner.wait_until_idle()
    await system.wait_until(lambda: owner.texts[1:])
    (text,) = owner.texts[1:]
    assert ("I dropped an answer" if held_seconds > MAX_HOLD_SECONDS else "You said: one") in text


@pytest.mark.parametrize("kind", ["429", "hold"])
async def test_stalled_streaming_edit_does_not_delay_the_final_text(system, owner, platform, kind):
    if (platform, kind) == ("telegram", "429"):
        pytest.skip("Telegram's rate limit covers the whole chat")
    text = "Start of it, " + "and more, " * 20 + "then the end."
    system.provider.enqueue_replies(ScriptedReply(text, chunk_chars=10, delay_seconds=0.1))
    fault = owner.bot.platform.inject_fault("edit", kind, retry_after_seconds=600)
    owner.send_text("go on")
    await owner.wait_for_text("then the end.")
    assert fault.reached.is_set()
    fault.release.set()
    await system.wait_until(lambda: owner.texts[1:] == [text])


async def test_kill_after_a_draft_was_replaced_does_not_delete_the_answer(system, owner, worker):
    server, resume_event, text = owner.bot.platform, asyncio.Event(), "Start of it, and then its end."
    system.provider.enqueue_replies(ScriptedReply(text, chunk_chars=14, resume_event=resume_event))
    owner.send_text("go on")
    await owner.wait_for_text("Start of")
    inject_outage(server)
    deletion = server.inject_fault("delete", "502", count=math.inf)
    resume_event.set()
    await system.wait_until(deletion.reached.is_set)
    await worker.kill()
    server.clear_faults()
    deletion = server.inject_fault("delete", "hold")
    await worker.start()
    await owner.wait_for_text("its end.")
    deletion.release.set()
    await owner.wait_until_idle()
    assert owner.texts[1:] == [text]


async def test_stop_during_a_streaming_edit_keeps_the_displayed_text(system, owner):
    system.provider.enqueue_replies(ScriptedReply("Start of it, " * 500, chunk_chars=14, delay_seconds=0.1))
    owner.send_text("go on")
    await owner.wait_for_text("Start of")
    fault = owner.bot.platform.inject_fault("edit", "hold")
    await system.wait_until(fault.reached.is_set)
    owner.send_text("!stop")
    await owner.wait_for_text("Stopped.")
    fault.release.set()
    await owner.wait_until_idle()
    assert [text[:8] for text in owner.texts[1:]] == ["Start of", "Stopped."]


async def test_stop_or_provider_error_leaves_no_placeholder_and_loses_no_text(system, owner):
    fault = system.provider.inject_fault("complete", "hold")
    owner.send_text("think")
    await system.wait_until(fault.reached.is_set)
    await owner.send_and_wait("!stop", "Stopped.")
    system.provider.enqueue_replies(ScriptedReply("    2 * 3 * 4\n", chunk_chars=2, error=ApiError(500)))
    await owner.send_and_wait("go on", "The provider main")
    await system.wait_until(lambda: len(owner.texts) == 4)
    assert owner.texts[1] == "Stopped."
    assert [(style, text.strip()) for style, text in owner.messages[2].styled_spans] == [("pre", "2 * 3 * 4")]


@pytest.mark.parametrize("platform", ["slack"])
async def test_bot_wide_edit_limit_delays_no_answer_or_prompt(system, owner):
    users = [owner, *[await owner.bot.create_paired_user() for _ in range(5)]]
    for user in users:
        await user.wait_until_idle()
    owner.bot.platform.calls_per_minute["chat.update"] = 3
    text = "Start of it, " + "and more, " * 20 + "then the end."
    reply = ScriptedReply(
        text, calls=[make_write_call(body={"name": "A"})], chunk_chars=10, delay_seconds=0.1
    )
    system.provider.enqueue_replies(*[reply] * len(users))
    for user in users:
        user.messages.clear()
        user.send_text("go on")
    for user in users:
        prompt = await user.wait_for_approval_prompt()
        await system.wait_until(lambda user=user, prompt=prompt: user.texts == [text, prompt.text])


@parametrize_slow_test("telegram")
@pytest.mark.parametrize("kind", ["502", "unreachable"])
async def test_finished_answers_survive_a_ten_minute_outage_in_order(system, platform, kind):
    clock = FakeClock(system, affects_timers=True)
    owner = await system.create_owner(platform)
    server = owner.bot.platform
    inject_outage(server)
    for text in ("one", "two", "three"):
        await finish_undelivered(system, owner, text)
    if kind == "unreachable":
        await server.stop()
    step_count = 40 if IS_LONG_RUN else 6
    for _ in range(step_count):
        clock.advance(OUTAGE_SECONDS / step_count)
        await asyncio.sleep(0.5)
    assert owner.texts[1:] in ([], ["…"])
    server.clear_faults()
    if kind == "unreachable":
        await server.start()
    await clock.advance_until(lambda: not owner.count_outbox_entries(), max_seconds=2 * OUTAGE_SECONDS)
    # A step of the clock can time out a send that is in flight, which is then repeated.
    texts = [text for text, _ in groupby(owner.texts[1:])]
    assert texts == ["You said: one", "You said: two", "You said: three"]


@pytest.mark.parametrize("platform", ["telegram"])
async def test_briefly_rejected_credential_is_retried(system, platform):
    clock = FakeClock(system, affects_timers=True)
    owner = await system.create_owner(platform)
    bot = owner.bot
    bot.platform.inject_fault("listen", "401")
    owner.send_text("ends the poll in flight")
    await bot.wait_for_status("stopped")
    await clock.advance_until(lambda: bot.status.state == "connected")
    await owner.wait_for_text("You said: ends the poll")


async def test_log_has_levels_zones_and_causes_but_no_message_text(system, owner, worker, platform):
    await system.app.stop()
    await owner.send_and_wait("my private words", "app")
    await worker.stop()
    lines = worker.log.splitlines()
    assert all(re.match(r"[\d-]{10}T[\d:]{8}[+-]\d{4} (INFO|WARNING) ", line) for line in lines), lines
    for expected in (
        r"otw-chat \d.* has started",
        "connected",
        "has paired",
        "WARNING .*failed.*app",
        "stopped",
    ):
        assert re.search(expected, worker.log)
    assert "private" not in worker.log


@pytest.mark.parametrize("platform", ["telegram"])
async def test_log_level_is_configurable_and_validated(system, worker, platform):
    system.extra_environment["OTW_CHAT_LOG_LEVEL"] = " Warning"
    await system.create_owner(platform)
    await worker.stop()
    assert worker.log == ""
    system.extra_environment["OTW_CHAT_LOG_LEVEL"] = "loud"
    await worker.start()
    assert await worker.process.wait() == 1
    assert "must be debug, info, warning or error" in worker.log
