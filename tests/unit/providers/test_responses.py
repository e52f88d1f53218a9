import asyncio
import subprocess
import sys

import pytest

from common.conversation import ToolDefinition
from common.net.http import HttpClient
from common.providers import ProviderError, TokenUsage
from tests.fakes.provider.server import ScriptedReply

CALLS = [("otw_read", {"path": "/api/todos"}), ("otw_read", {"path": "/api/é", "pick": ["a", "{}"]})]


def get_calls(completion):
    return [(call["name"], call["arguments"]) for call in completion.message["calls"]]


async def wait_for_first_stream_eof(provider):
    await provider.wait_until(lambda: provider.model_requests[0].is_finished)
    # A request on another connection pool runs the event loop until the stream's EOF has been read.
    async with HttpClient() as other_http, other_http.request("GET", provider.origin):
        pass


async def test_text_is_emitted_before_the_stream_ends(client, provider):
    resume_event = asyncio.Event()
    provider.enqueue_replies(ScriptedReply("Hello there", chunk_chars=5, resume_event=resume_event))
    completion_task = asyncio.create_task(client.request_completion())
    while not client.text_chunks:
        await asyncio.sleep(0.001)
    assert client.text_chunks == ["Hello"]
    resume_event.set()
    completion = await completion_task
    assert (completion.message["text"], completion.is_truncated) == ("Hello there", False)


async def test_send_time_is_beside_the_message_and_not_in_the_system_prompt(client, provider):
    await client.request_completion({"role": "user", "text": "héllo", "time": "Tuesday 09:30"})
    (model_request,) = provider.model_requests
    assert (model_request.system_prompt, model_request.tool_names) == (
        "Be brief.",
        ["otw_read"],
    )
    assert model_request.messages == [{"role": "user", "text": "héllo", "calls": []}]
    assert model_request.times == ["Tuesday 09:30"]
    assert model_request.size_bytes < 650


@pytest.mark.parametrize("chunk_chars", [0, 1, 7])
@pytest.mark.parametrize(
    "quirk", ["", "gemini", "kimi", "mistral", "openrouter", "llama.cpp", "no streaming"]
)
async def test_tool_calls_and_results_round_trip(client, provider, quirk, chunk_chars):
    provider.quirks = {quirk}
    provider.enqueue_replies(
        ScriptedReply("Looking.", CALLS, reasoning="Hm.", chunk_chars=chunk_chars), "Done."
    )
    messages = await client.run_round("hi")
    assert (await client.request_completion(*messages)).message["text"] == "Done."
    assert provider.model_requests[-1].messages[1:] == [
        {"role": "assistant", "text": "Looking.", "calls": CALLS},
        *[{"role": "tool", "text": "[]", "calls": []}] * 2,
    ]


async def test_empty_arguments_are_an_empty_object(client, provider):
    provider.enqueue_replies(ScriptedReply(calls=[("otw_read", "")]))
    assert get_calls(await client.request_completion()) == [("otw_read", {})]


@pytest.mark.parametrize(
    "arguments",
    [
        '{"path": "/api/to',
        "{}{}",
        "[]",
        "null",
        '"{}"',
        '{"a": NaN}',
        '{"a": -Infinity}',
        '{"a": 1e999}',
        pytest.param('{"a":' * 65 + "1" + "}" * 65, id="deep"),
        pytest.param('{"a":' + "[" * 100_000, id="recursion limit"),
        pytest.param('{"a":' + "9" * 5000 + "}", id="huge number"),
    ],
)
async def test_invalid_arguments_fail_the_completion_and_usage_is_reported(client, provider, arguments):
    provider.enqueue_replies(ScriptedReply(calls=[CALLS[0], ("otw_read", arguments)]))
    with pytest.raises(ProviderError, match="not a valid JSON object"):
        await client.request_completion()
    assert client.usage_reports == [TokenUsage(110)]


async def test_nesting_up_to_the_limit_is_accepted(client, provider):
    provider.enqueue_replies(ScriptedReply(calls=[("otw_read", '{"a":' * 64 + "1" + "}" * 64)]))
    assert len(get_calls(await client.request_completion())) == 1


@pytest.mark.parametrize("arguments", ["", '{"path": "/api/to'])
async def test_call_truncated_by_the_output_limit_is_rejected(client, provider, arguments):
    provider.enqueue_replies(ScriptedReply(calls=[("otw_read", arguments)], is_at_output_limit=True))
    with pytest.raises(ProviderError, match="output limit inside a tool call"):
        await client.request_completion()


async def test_text_at_the_output_limit_is_marked_truncated(client, provider):
    provider.enqueue_replies(ScriptedReply("So far", is_at_output_limit=True))
    assert (await client.request_completion()).is_truncated


async def test_blank_response_is_an_empty_message(client, provider):
    provider.enqueue_replies(" \n")
    message = (await client.request_completion()).message
    assert (message["text"], message["calls"]) == ("", [])


async def test_surrogates_are_joined_across_deltas_or_replaced(client, provider):
    provider.enqueue_replies(
        ScriptedReply("\ud83d\ude00 \udc00 \ud83d", [("otw_read", r'{"\ud800": "\udfff"}')], chunk_chars=1)
    )
    completion = await client.request_completion("a lone \ud800 goes out")
    assert completion.message["text"] == "😀 \ufffd \ufffd"
    assert get_calls(completion) == [("otw_read", {"\ufffd": "\ufffd"})]


@pytest.mark.parametrize("chunk_chars", [0, 1, 3])
async def test_reasoning_is_never_emitted(client, provider, chunk_chars):
    provider.enqueue_replies(
        ScriptedReply("<think>secret</think>\n\nYes.", reasoning="also secret", chunk_chars=chunk_chars)
    )
    assert (await client.request_completion()).message["text"] == "Yes."


async def test_missing_opening_tag_quirk_is_cached_and_cleared(client, provider):
    reasoning_reply = ScriptedReply("secret</think>Yes.", chunk_chars=2)
    provider.enqueue_replies(
        reasoning_reply,
        reasoning_reply,
        ScriptedReply("Plain.", chunk_chars=2),
        ScriptedReply("Plain.", chunk_chars=2),
    )
    assert "think>" not in (await client.request_completion()).message["text"]
    assert (await client.request_completion()).message["text"] == "Yes."
    await client.request_completion()
    assert client.text_chunks == ["Plain."]
    await client.request_completion()
    assert client.text_chunks == ["Pl", "ai", "n."]


async def test_usage_counts_cached_tokens_and_cost(client, provider):
    provider.enqueue_replies(ScriptedReply("Hi", usage=(1000, 20), cached_tokens=600, cost=0.25))
    await client.request_completion()
    assert client.usage_reports == [TokenUsage(1020, 0.25, 600)]


async def test_usage_is_estimated_when_none_is_reported(client, provider):
    provider.enqueue_replies(ScriptedReply("word " * 800, usage=None))
    await client.request_completion()
    [usage] = client.usage_reports
    assert usage == TokenUsage((provider.model_requests[0].size_bytes + 4000) // 4)


async def test_tool_names_are_mapped_and_mapped_back(client, provider):
    names = ["a.b", "a_b", "a b", "x" * 100, "x" * 101, "日本", "1st"]
    tools = [ToolDefinition(name, "", {}, True) for name in names]
    provider.responder = lambda model_request: ScriptedReply(
        calls=[(name, {}) for name in [*model_request.tool_names, "made.up"]]
    )
    messages = await client.run_round("hi", tools=tools)
    assert [call["name"] for call in messages[1]["calls"]] == [*names, "made.up"]
    await client.request_completion(*messages, tools=tools)
    assert [name for name, _ in provider.model_requests[1].messages[1]["calls"]][
        :-1
    ] == provider.model_requests[0].tool_names


async def test_connection_is_reused(client, provider):
    for _ in range(3):
        await client.request_completion()
    assert len({model_request.peer for model_request in provider.model_requests}) == 1


async def test_late_eof_causes_no_delay_and_the_connection_is_reused(client, provider):
    client.set_timeouts(last_event_seconds=600)
    close_event = asyncio.Event()
    provider.enqueue_replies(ScriptedReply("Hi", close_event=close_event))
    await client.request_completion()
    close_event.set()
    await wait_for_first_stream_eof(provider)
    await client.request_completion()
    assert provider.model_requests[0].peer == provider.model_requests[1].peer


async def test_stream_without_eof_is_closed(client, provider):
    client.set_timeouts(last_event_seconds=0.01)
    provider.enqueue_replies(ScriptedReply("Hi", close_event=asyncio.Event()))
    await client.request_completion()
    await provider.wait_until(lambda: provider.model_requests[0].is_finished)


async def test_cancellation_closes_the_connection(client, provider):
    provider.enqueue_replies(ScriptedReply("Hello", chunk_chars=1, resume_event=asyncio.Event()))
    completion_task = asyncio.create_task(client.request_completion())
    await provider.wait_until(lambda: provider.model_requests and provider.model_requests[0].first_token_at)
    completion_task.cancel()
    await provider.wait_until(lambda: provider.model_requests[0].is_finished)


async def test_model_list_includes_every_page_and_is_sorted(client, provider):
    provider.models, provider.page_size = [f"m{number}" for number in range(400)], 150
    assert await client.list_models() == sorted(provider.models)


async def test_check_disconnects_at_the_first_token(client, provider):
    provider.enqueue_replies(ScriptedReply("OK, and more", chunk_chars=2, resume_event=asyncio.Event()))
    await client.check_endpoint()
    await provider.wait_until(lambda: provider.model_requests[0].is_finished)
    assert provider.model_requests[0].size_bytes < 500


async def test_api_key_is_optional(client, provider):
    provider.api_key = ""
    client.update_endpoint(api_key="")
    assert (await client.request_completion()).message["text"]


def test_aiohttp_and_wire_formats_are_imported_lazily():
    script = """
import sys
from common.providers import ModelEndpoint
assert "aiohttp" not in sys.modules
from common.providers import ModelClient
assert not {"common.providers.openai", "common.providers.anthropic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


async def test_delayed_release_does_not_close_a_reused_connection(client, provider):
    client.set_timeouts(last_event_seconds=1, retry_delays_seconds=())
    close_event, resume_event = asyncio.Event(), asyncio.Event()
    provider.enqueue_replies(
        ScriptedReply("Hi", close_event=close_event),
        ScriptedReply("Hello", chunk_chars=1, resume_event=resume_event),
    )
    await client.request_completion()
    asyncio.get_running_loop().call_later(1.1, resume_event.set)  # After the delayed release.
    close_event.set()
    await wait_for_first_stream_eof(provider)
    assert (await client.request_completion()).message["text"] == "Hello"
    assert provider.model_requests[0].peer == provider.model_requests[1].peer
