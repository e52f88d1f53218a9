"""Prompt caching, fallback and rejected history. These are platform-independent, so they run on Telegram."""

import json
import operator
import re
import statistics
from itertools import pairwise, takewhile

import pytest

from common.admin.operations import bindings, providers
from common.state import entities, usage
from tests.fakes.provider.server import ApiError, FakeProvider, ScriptedReply
from tests.support.scripted_model import make_read_call, make_tool_reply

CACHE_MARKER = re.compile(r', "cache_control": \{.*?\}')


@pytest.fixture
def platform():
    return "telegram"


@pytest.fixture
async def fallback(system):
    async with FakeProvider() as fallback:
        providers.add_provider(
            system.database, "spare", fallback.api_key, kind="anthropic", url=fallback.url, model="large"
        )
        entities.update_entity(system.database, "provider", 1, {"fallback_id": 2})
        yield fallback
    assert fallback.violations == []


def count_common_prefix(first, second):
    return sum(1 for _ in takewhile(bool, map(operator.eq, first, second)))


def serialise_prompt(body):
    """Return the request in the order that a model reads it. A cache marker is not a part of the prompt."""
    return CACHE_MARKER.sub(
        "", json.dumps([body.get(key) for key in ("tools", "system", "messages", "input")])
    )


@pytest.mark.parametrize("kind", ["openai", "responses", "anthropic"])
async def test_requests_extend_each_other_over_100_messages(system, owner, kind):
    entities.update_entity(
        system.database, "provider", 1, {"kind": "openai" if kind == "responses" else kind}
    )
    system.provider.quirks = {"responses only"} if kind == "responses" else set()
    for index in range(3):
        system.app.add_todo(f"Review position {index}")
    for index in range(100):
        if index % 3 == 0:
            system.provider.enqueue_replies(make_tool_reply(make_read_call()))
        answer = f"Answer {index:03}. {'The position is still open. ' * 8}"
        system.provider.enqueue_replies(ScriptedReply(answer, reasoning="Let me check."))
        owner.send_text(f"Question {index} about my open positions", age_seconds=-180 * index)
        await owner.wait_for_text(f"Answer {index:03}")
    requests = system.provider.model_requests
    assert {request.kind for request in requests} == {kind}
    assert len({request.times[-1] for request in requests}) == 100
    prompts = [serialise_prompt(request.body) for request in requests]
    shares = [count_common_prefix(*pair) / len(pair[1]) for pair in pairwise(prompts)]
    assert statistics.median(shares) >= 0.9
    assert sum(share < 0.85 for share in shares) <= 10
    assert max(request.size_bytes for request in requests) < 32_000
    assert min(len(request.times) for request in requests[20:]) >= 6


async def test_cached_tokens_are_shown_and_count_a_tenth(system, owner):
    system.set_setting("daily-tokens", 1500)
    system.provider.responder = lambda _: ScriptedReply("Done", usage=(5000, 100), cached_tokens=4500)
    await owner.send_and_wait("one", "Done")
    assert "1,050 of 1,500" in (await owner.send_and_wait("/usage", "5,100 tokens (4,500 cached)")).text
    await owner.send_and_wait("two", "Done")
    await owner.send_and_wait("three", "budget")
    await owner.send_and_wait("/new", "deleted")
    assert usage.get_chat_usage(system.database, 1) == usage.Usage()


async def test_fallback_repeats_the_request_but_not_the_tool_call(system, owner, fallback):
    no_credit = ApiError(402, "No")
    system.provider.enqueue_replies(make_tool_reply(make_read_call()), no_credit, no_credit)
    fallback.enqueue_replies(make_tool_reply(make_read_call(pick=["todos"])), "From the spare")
    await owner.send_and_wait("list", "From the spare")
    assert sum("no credit left, so I am asking spare (large)" in text for text in owner.texts) == 1
    assert [message["role"] for message in fallback.model_requests[0].messages] == [
        "user",
        "assistant",
        "tool",
    ]
    assert len(system.list_audit_rows("read")) == 2
    await owner.send_and_wait("back on the first")

    await owner.send_and_wait("/model small", "now uses")
    system.provider.enqueue_replies(ApiError(429, retry_after=3600))
    await owner.send_and_wait("limited", "Hello from the model")

    entities.update_entity(system.database, "provider", 2, {"fallback_id": 1})
    system.provider.enqueue_replies(no_credit)
    fallback.enqueue_replies(no_credit)
    await owner.send_and_wait("one hop", "spare has no credit left")


async def test_fallback_is_not_used_after_text_or_a_bad_key_or_for_a_chosen_provider(system, owner, fallback):
    system.provider.enqueue_replies(ScriptedReply("Half", error=ApiError(529, "Overloaded")), ApiError(401))
    await owner.send_and_wait("one", "overloaded")
    await owner.send_and_wait("two", "refused the key")
    await owner.send_and_wait("/provider 1", "now uses")
    await owner.send_and_wait("/model small", "now uses")
    system.provider.enqueue_replies(ApiError(402, "No"))
    await owner.send_and_wait("three", "no credit left")
    assert fallback.requests == []


async def test_default_provider_and_advice_follow_the_settings(system, owner, fallback):
    system.set_setting("default-provider", "SPARE")
    await owner.send_and_wait("hi", "Hello from the model")
    bindings.update_binding(system.database, "bot1", model="large")
    fallback.models = ["small"]
    await owner.send_and_wait("hi", "otw-chat binding set bot1 --model ID")


def reject_text(provider, flagged_text):
    def respond(model_request):
        if flagged_text in str(model_request.messages):
            return ApiError(400, "The prompt was flagged.", "content_filter")
        return f"Accepted {model_request.messages[-1]['text']}"

    provider.responder = respond


async def test_rejected_history_is_left_out_and_the_sender_is_told(system, owner):
    provider = system.provider
    system.app.add_todo("flagged result")
    reject_text(provider, "flagged")
    await owner.send_and_wait("my broker is Alpha", "Accepted")
    await owner.send_and_wait("a flagged message", "refused the request")
    provider.enqueue_replies(make_tool_reply(make_read_call()))
    await owner.send_and_wait("list", "refused the request")
    await owner.send_and_wait("one", "left out the data behind my previous answer")
    request_count = len(provider.requests)
    await owner.send_and_wait("two", "Accepted two")
    assert len(provider.requests) == request_count + 1
    assert provider.model_requests[-1].messages[0]["text"] == "my broker is Alpha"

    reject_text(provider, "two")
    await owner.send_and_wait("three", "refused the request")
    assert len(provider.requests) == request_count + 2
    await owner.send_and_wait("three", "left out your previous message")
    reject_text(provider, "Alpha")
    await owner.send_and_wait("four", "refused the request")
    await owner.send_and_wait("four", "left out everything before this message")
    await owner.send_and_wait("five", "Accepted five")
    assert [message["text"] for message in provider.model_requests[-1].messages] == [
        "four",
        "Accepted four",
        "five",
    ]


async def test_small_ollama_context_is_named(system, owner):
    system.provider.quirks, system.provider.context_tokens = {"ollama"}, 2048
    await owner.send_and_wait("1 " * 2000, "OLLAMA_CONTEXT_LENGTH")
    assert not any("You said" in text for text in owner.texts)


async def test_empty_answer_after_a_write_does_not_advise_repeating_it(system, owner):
    system.provider.enqueue_replies(
        make_tool_reply(("otw_write", {"method": "POST", "path": "/api/todos", "body": {"name": "a"}})), ""
    )
    owner.send_text("add it")
    await owner.wait_for_approval_prompt()
    owner.send_text("yes")
    await system.wait_until(lambda: len(system.provider.model_requests) == 2)
    await owner.send_and_wait("/whoami", owner.id)
    assert not any("no answer" in text for text in owner.texts)
