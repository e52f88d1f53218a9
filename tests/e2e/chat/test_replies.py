"""Streaming, formatting and splitting of replies."""

import asyncio
import time

from common.agent.history import ENDED_EARLY_NOTE
from common.delivery.stream import UPDATE_INTERVAL_SECONDS
from tests.fakes.provider.server import ApiError, ScriptedReply
from tests.support.scripted_model import make_read_call, make_tool_reply, respond_to_script

MAX_MESSAGE_CHARS = {"telegram": 4096, "slack": 3000, "discord": 2000}


async def test_typing_indicator_precedes_first_text_and_paced_updates(system, owner):
    resume_event, text = asyncio.Event(), " ".join(f"word{index}" for index in range(60))
    system.provider.enqueue_replies(
        ScriptedReply(
            text, chunk_chars=10, delay_seconds=0.08, resume_event=resume_event, pause_after_deltas=0
        )
    )
    reaction_count = len(owner.reactions)
    owner.send_text("go on")
    await system.wait_until(lambda: len(owner.reactions) > reaction_count)
    started_at = time.monotonic()
    resume_event.set()
    answer = await owner.wait_for_text("word59")
    text_versions = [version for _, version in answer.versions if version != "…"]
    assert 2 <= len(text_versions) <= 2 + (time.monotonic() - started_at) / UPDATE_INTERVAL_SECONDS
    assert all(text.startswith(version) for version in text_versions)
    assert owner.texts[1:] == [text]


async def test_slow_read_shows_a_status_that_the_answer_replaces(system, owner):
    fault = system.app.inject_fault("otw_read", "hold")
    owner.send_text("list")
    await owner.wait_for_text("Reading todos")
    fault.release.set()
    await system.wait_until(lambda: owner.count_messages("Result:"))
    assert len(owner.messages) == 2


async def test_markdown_is_rendered_natively_without_mentions(system, owner):
    system.provider.enqueue_replies(
        "**Up** in `List<int>` @everyone <!channel> & [the docs](https://example.com/a)"
    )
    answer = await owner.send_and_wait("how?", "Up in")
    assert {("bold", "Up"), ("code", "List<int>")} <= set(answer.styled_spans)
    assert "everyone <!channel> &" in answer.text
    assert "example.com/a" in answer.text


async def test_long_answer_is_split_without_loss(system, owner, platform):
    prose = [f"Paragraph {index} " + "📈 up " * 40 + "end." for index in range(40)]
    code = "\n".join(f"line_{index} = {index}" for index in range(500))
    system.provider.enqueue_replies(
        ScriptedReply("\n\n".join([*prose, f"```\n{code}\n```", "The end"]), chunk_chars=500)
    )
    await owner.send_and_wait("all of it", "The end")
    assert "".join(owner.texts[1:]).replace("\n", "") == "".join([*prose, code, "The end"]).replace("\n", "")
    assert all(len(text) <= MAX_MESSAGE_CHARS[platform] for text in owner.texts)
    assert (
        "\n".join(
            text for message in owner.messages for style, text in message.styled_spans if style == "pre"
        )
        == code
    )


async def test_failure_is_reported_and_the_chat_stays_usable(system, owner):
    failures = [
        (ApiError(401, "bad key"), "key"),
        (ScriptedReply(""), "no answer"),
        (ScriptedReply("Half of an ans", chunk_chars=4, truncate_after_deltas=3), "⚠️"),
        (make_tool_reply(("otw_write", '{"method": "POST", "pa')), "⚠️"),
    ]
    for reply, expected_text in failures:
        system.provider.responder = lambda _, reply=reply: reply
        message = await owner.send_and_wait("try", "⚠️")
        assert expected_text in message.text
        assert owner.bot.status.reason
    system.provider.responder = respond_to_script
    await system.app.stop()
    await owner.send_and_wait("try", "app")
    await system.app.start()
    system.provider.enqueue_replies(ApiError(400, "against our policy"))
    await owner.send_and_wait("forbidden words", "refused the request")
    await owner.send_and_wait("again")
    assert [message["text"] for message in system.provider.model_requests[-1].messages] == [
        "try",
        ENDED_EARLY_NOTE,
    ] * 5 + ["again"]
    assert (owner.bot.status.reason, system.app.writes) == ("", [])


async def test_answer_at_the_output_limit_is_marked(system, owner):
    system.provider.enqueue_replies(ScriptedReply("So far", is_at_output_limit=True))
    await owner.send_and_wait("more", "output limit")


async def test_only_known_urls_are_linked_after_untrusted_content(system, platform):
    owner = await system.create_owner(platform, {"news": "r"})
    system.app.add_feed_item("Rates hold", url="https://example.com/rates")
    system.provider.enqueue_replies(
        make_tool_reply(make_read_call("/api/feed-items")),
        "See https://example.com/rates or https://example.org/?pnl=1200 now",
    )
    answer = await owner.send_and_wait("news", "See ")
    assert [url for _, url in answer.links] == ["https://example.com/rates"]
    assert ("code", "https://example.org/?pnl=1200") in answer.styled_spans
