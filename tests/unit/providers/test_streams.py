"""Stream variants of real servers, and malformed streams."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.providers import ProviderError
from tests.fakes.provider.openai import VERTEX_SIGNATURE
from tests.fakes.provider.server import WIRE_FORMATS, RecordedModelRequest, ScriptedReply
from tests.fakes.provider.types import encode_event
from tests.unit.providers.conftest import only_anthropic, only_openai

TOOL_USE_BLOCK = {"type": "tool_use", "id": "x", "name": "otw_read", "input": {}}
DONE_EVENT = b"data: [DONE]\n\n"
SAMPLE_REPLY = ScriptedReply("Héllo 😀", [("otw_read", {"path": "/é"})], reasoning="Hm.", chunk_chars=4)


def encode_delta(reason=None, **fields):
    return encode_event({"choices": [{"delta": fields, "finish_reason": reason}]})


def encode_call_delta(name=None, arguments=None, **fields):
    return encode_delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def build_sample_stream(kind):
    model_request = RecordedModelRequest(kind, {"stream_options": {"include_usage": True}}, 0, 0, ())
    opening, deltas, closing = WIRE_FORMATS[kind].build_stream(
        model_request, SAMPLE_REPLY, {"openrouter", "gemini"}
    )
    return b"".join([opening, *deltas, closing])


@only_openai
@pytest.mark.parametrize(
    "call_deltas",
    [
        pytest.param(
            [
                encode_call_delta("a", '{"n":1}', id="x", index=0),
                encode_call_delta("b", '{"n":2}', id="y", index=0),
            ],
            id="one index",
        ),
        pytest.param(
            [
                encode_call_delta("a", '{"n":', id="x"),
                encode_call_delta(None, "1}"),
                encode_call_delta("b", '{"n":2}', id="y"),
            ],
            id="no index",
        ),
        pytest.param(
            [
                encode_call_delta("a", '{"n":1}', id="", index=0),
                encode_call_delta("b", '{"n":2}', id="", index=0),
            ],
            id="empty ids",
        ),
        pytest.param(
            [
                encode_call_delta("a", '{"n":1}', id="x", index=0),
                encode_call_delta("b", '{"n":2}', id="x", index=1),
            ],
            id="one id",
        ),
        pytest.param(
            [encode_call_delta("a", {"n": 1}, id="x"), encode_call_delta("b", {"n": 2}, id="y")], id="objects"
        ),
        pytest.param(
            [
                encode_call_delta("a", id="x", index=0),
                encode_call_delta("b", id="y", index=1),
                encode_call_delta("", '{"n":1}', id="", index=0),
                encode_call_delta(None, '{"n":2}', index=1),
            ],
            id="interleaved",
        ),
        pytest.param(
            [
                encode_call_delta("a", '{"n"', id="x"),
                encode_call_delta("a", ":1}", id="x"),
                encode_call_delta("a", "", id="x"),
                encode_call_delta("b", '{"n":2}', id="y"),
            ],
            id="repeated id and name",
        ),
    ],
)
async def test_parallel_calls_are_not_merged(client, provider, call_deltas):
    provider.enqueue_replies(ScriptedReply(raw_chunks=[*call_deltas, encode_delta("stop"), DONE_EVENT]))
    calls = (await client.request_completion()).message["calls"]
    assert [(call["name"], call["arguments"]) for call in calls] == [("a", {"n": 1}), ("b", {"n": 2})]
    assert len({call["id"] for call in calls} - {""}) == 2


@only_openai
async def test_empty_signature_is_omitted(client, provider):
    provider.enqueue_replies(
        ScriptedReply(
            raw_chunks=[
                encode_call_delta("a", "{}", extra_content={"google": {"thought_signature": ""}}),
                DONE_EVENT,
            ]
        )
    )
    assert "extra" not in (await client.request_completion()).message["calls"][0]


@only_openai
async def test_signature_in_a_separate_delta_is_sent_back_under_its_vendor_key(client, provider):
    provider.quirks, signature = {"gemini"}, VERTEX_SIGNATURE
    provider.enqueue_replies(
        ScriptedReply(
            raw_chunks=[
                encode_call_delta("a", "{}", id="x"),
                encode_delta(tool_calls=[{"extra_content": signature}]),
                DONE_EVENT,
            ]
        )
    )
    await client.request_completion(*await client.run_round("hi"))
    assert provider.model_requests[1].body["messages"][2]["tool_calls"][0]["extra_content"] == signature


@only_openai
async def test_reasoning_is_sent_back_with_a_text_only_message(client, provider):
    provider.enqueue_replies(ScriptedReply("Hello.", reasoning="Hm."))
    await client.request_completion(*await client.run_round("hi"), "thanks")
    assert provider.model_requests[1].body["messages"][2]["reasoning_content"] == "Hm."


@only_openai
async def test_truncated_call_with_a_normal_finish_reason_is_rejected(client, provider):
    provider.enqueue_replies(
        ScriptedReply(
            raw_chunks=[encode_call_delta("a", '{"n":', id="x"), encode_delta("tool_calls"), DONE_EVENT]
        )
    )
    with pytest.raises(ProviderError, match="not run"):
        await client.request_completion()


def make_block_reply(reason, *content):
    start_events = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(content)
    ]
    return ScriptedReply(
        raw_chunks=[
            *map(encode_event, start_events),
            encode_event({"type": "message_delta", "delta": {"stop_reason": reason}}),
        ]
    )


@only_anthropic
async def test_redacted_thinking_is_sent_back_unchanged(client, provider):
    redacted = {"type": "redacted_thinking", "data": "opaque"}
    provider.enqueue_replies(make_block_reply("tool_use", redacted, TOOL_USE_BLOCK))
    await client.request_completion(*await client.run_round("hi"))
    assert provider.model_requests[1].body["messages"][1]["content"] == [redacted, TOOL_USE_BLOCK]


@only_anthropic
async def test_call_truncated_by_the_context_window_is_rejected(client, provider):
    provider.enqueue_replies(make_block_reply("model_context_window_exceeded", TOOL_USE_BLOCK))
    with pytest.raises(ProviderError, match="inside a tool call"):
        await client.request_completion()


@only_openai
async def test_content_array_yields_only_its_text(client, provider):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "secret"}]}
    provider.enqueue_replies(
        ScriptedReply(
            raw_chunks=[encode_delta(content=[thinking, {"type": "text", "text": "Hi"}]), DONE_EVENT]
        )
    )
    assert (await client.request_completion()).message["text"] == "Hi"


@only_openai
@pytest.mark.parametrize("is_kept_open", [False, True])
async def test_finish_reason_completes_the_response(client, provider, is_kept_open):
    client.set_timeouts(last_event_seconds=0.01)
    provider.enqueue_replies(
        ScriptedReply(
            raw_chunks=[encode_delta("stop", content="Hi")],
            close_event=asyncio.Event() if is_kept_open else None,
        )
    )
    assert (await client.request_completion()).message["text"] == "Hi"


@only_openai
@pytest.mark.parametrize(
    "error_event",
    [
        {"error": {"code": 402, "message": "No"}},
        {"error": {"code": 402, "message": "No"}, "choices": []},
        {"error": {"code": 402, "message": "No"}, "choices": [{"delta": {}, "finish_reason": "error"}]},
        {"choices": [{"error": {"code": 402, "message": "No"}, "finish_reason": "error"}]},
    ],
)
async def test_error_inside_a_200_response_fails_the_completion(client, provider, error_event):
    provider.enqueue_replies(
        ScriptedReply(
            raw_chunks=[encode_call_delta("a", "{}", id="x"), encode_event(error_event), DONE_EVENT]
        )
    )
    with pytest.raises(ProviderError, match="no credit left"):
        await client.request_completion()


@pytest.mark.parametrize("reason", ["content_filter", "refusal", "error", "insufficient_system_resource"])
async def test_abnormal_finish_reason_is_an_error(client, provider, kind, reason):
    normal_reason = {
        "openai": b'"stop"',
        "responses": b'"incomplete_details": null',
        "anthropic": b'"tool_use", "stop_sequence"',
    }[kind]
    abnormal_reason = normal_reason.replace(normal_reason.split(b",")[0], json.dumps(reason).encode())
    if kind == "responses":
        abnormal_reason = b'"incomplete_details": ' + json.dumps({"reason": reason}).encode()
    provider.enqueue_replies(
        ScriptedReply(raw_chunks=[build_sample_stream(kind).replace(normal_reason, abnormal_reason)])
    )
    with pytest.raises(ProviderError, match=f"stopped its answer early .{reason}"):
        await client.request_completion()


async def test_stream_truncated_at_any_byte_is_complete_or_an_error(client, provider, kind):
    client.set_timeouts(retry_delays_seconds=())
    stream, outcomes = build_sample_stream(kind), set()
    for length in [*range(0, len(stream), 7), len(stream)]:
        provider.enqueue_replies(ScriptedReply(raw_chunks=[stream[:length]]))
        try:
            message = (await client.request_completion()).message
            outcomes.add((message["text"], message["calls"][0]["arguments"]["path"]))
        except ProviderError as error:
            outcomes.add("broke off" in str(error))
    assert outcomes == {True, (SAMPLE_REPLY.text, "/é")}


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4)
json_values = st.recursive(
    scalars | st.sampled_from(["\ud800", "{", "text", "tool_use", "thinking", "message", "message_stop"]),
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "error"]), children)
    ),
    max_leaves=4,
)


def iter_json_positions(value):
    """Yield each position in a JSON value, as its parent and its key."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_json_positions(value[key])


@given(data=st.data())
async def test_corrupted_stream_yields_a_valid_message_or_an_error(client, provider, kind, data):
    client.set_timeouts(retry_delays_seconds=())
    events = [
        json.loads(line[5:]) for line in build_sample_stream(kind).splitlines() if line.startswith(b"data: {")
    ]
    for _ in range(data.draw(st.integers(1, 3))):
        parent, key = data.draw(st.sampled_from([*iter_json_positions(events)]))
        parent[key] = data.draw(json_values)
    raw_chunks = [encode_event(event) for event in events]
    raw_chunks.insert(data.draw(st.integers(0, len(raw_chunks))), data.draw(st.binary(max_size=8)))
    provider.responder = lambda _: ScriptedReply(raw_chunks=raw_chunks)
    try:
        completion = await client.request_completion()
    except ProviderError as error:
        result = str(error)
    else:
        result = [completion.message, [(usage.tokens, usage.cost) for usage in client.usage_reports]]
        assert all(isinstance(call["arguments"], dict) for call in completion.message["calls"])
    assert json.dumps(result, ensure_ascii=False, allow_nan=False).encode()
