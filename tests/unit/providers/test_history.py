import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.conversation import ToolDefinition
from common.providers import CompletionRequest, ModelEndpoint, anthropic, openai, responses
from common.providers.history import NEW_MESSAGE_NOTE
from common.providers.limits import MAX_QUIRK_CACHE_ENTRIES
from common.providers.types import Quirk
from tests.fakes.provider.server import WIRE_FORMATS, RecordedModelRequest, ScriptedReply
from tests.unit.providers.conftest import only_anthropic, only_openai

TOOL_CALL_REPLY = ScriptedReply(
    calls=[("otw_read", {"path": "/a"}), ("otw_read", {"path": "/b"})], reasoning="Let me see.", chunk_chars=4
)
OTHER_MODEL_HISTORY = [
    "hi",
    {"role": "assistant", "text": "", "calls": [{"id": "functions.read:0", "name": "a.b", "arguments": {}}]},
    {"role": "tool", "call_id": "functions.read:0", "text": "", "failed": True},
]

texts = st.sampled_from(["", " ", "x", "y\n"])
call_ids = st.sampled_from(["", "a", "call00001", "functions.read:0", "x" * 50])
calls = st.fixed_dictionaries({"id": call_ids, "name": st.text(max_size=3), "arguments": st.just({})})
other_model_fields = {"origin": st.just("another model"), "extra": st.just({"foreign": 1})}
stored_messages = st.one_of(
    st.fixed_dictionaries({"role": st.just("user"), "text": texts}),
    st.fixed_dictionaries(
        {"role": st.just("assistant"), "text": texts, "calls": st.lists(calls, max_size=3)},
        optional=other_model_fields,
    ),
    st.fixed_dictionaries(
        {"role": st.just("tool"), "call_id": call_ids, "text": texts, "failed": st.booleans()}
    ),
)


@given(history=st.lists(stored_messages, max_size=12))
def test_any_history_is_accepted_and_left_unchanged(kind, history):
    original_json = json.dumps(history)
    wire_format = {"openai": openai, "responses": responses, "anthropic": anthropic}[kind]
    endpoint, request = ModelEndpoint("main", kind, "", "", "m"), CompletionRequest("", [], history)
    body = wire_format.build_body(endpoint, request, {Quirk.REJECTS_STREAM_OPTIONS})
    model_request = RecordedModelRequest(kind, body, 0, 0, ())
    WIRE_FORMATS[kind].parse_request(model_request, {"mistral"})
    for role in ("user", "assistant"):
        sent_text, stored_text = (
            "".join(message["text"] for message in messages if message["role"] == role)
            for messages in (model_request.messages, history)
        )
        assert sent_text.count("x") == stored_text.count("x")
    assert json.dumps(history) == original_json


async def test_interrupted_turn_is_normalised(client, provider):
    await client.request_completion(*OTHER_MODEL_HISTORY, "stop", "again")
    assert [(message["role"], message["text"]) for message in provider.model_requests[0].messages[2:]] == [
        ("tool", "(empty)"),
        ("assistant", NEW_MESSAGE_NOTE),
        ("user", "stop\n\nagain"),
    ]


@pytest.mark.parametrize("quirk", ["gemini", "deepseek", "openrouter", "kimi"])
async def test_history_is_valid_after_switching_kind_and_to_mistral(client, provider, kind, quirk):
    provider.quirks = {quirk}
    provider.enqueue_replies(TOOL_CALL_REPLY, TOOL_CALL_REPLY, TOOL_CALL_REPLY)
    history = await client.run_round(*await client.run_round("hi"))
    provider.quirks = {"mistral"}
    for other_kind in ("anthropic", "openai"):
        client.update_endpoint(kind=other_kind, model="large")
        history = await client.run_round(*history)
        assert provider.model_requests[-1].messages[4]["calls"] == TOOL_CALL_REPLY.calls
        assert "Let me see." not in json.dumps(provider.model_requests[2].body)


@only_openai
async def test_call_ids_are_preserved_for_the_same_model(client, provider):
    provider.quirks = {"kimi"}
    provider.enqueue_replies(TOOL_CALL_REPLY)
    await client.request_completion(*await client.run_round("hi"))
    assert provider.model_requests[1].body["messages"][-1]["tool_call_id"] == "functions.otw_read:1"


@only_openai
@pytest.mark.parametrize("quirk", ["gemini", "deepseek", "openrouter"])
async def test_reasoning_and_signatures_are_sent_back_to_the_same_model(client, provider, quirk):
    provider.quirks = {quirk}
    provider.enqueue_replies(TOOL_CALL_REPLY)
    await client.request_completion(*json.loads(json.dumps(await client.run_round("hi"))))
    assert len(provider.requests) == 2
    message = provider.model_requests[1].body["messages"][2]
    if quirk == "openrouter":
        assert [detail.get("text") for detail in message["reasoning_details"]] == ["Let me see.", None]
    else:
        assert message["reasoning_content"] == "Let me see."
    assert ["extra_content" in call for call in message["tool_calls"]] == [quirk == "gemini", False]


@pytest.mark.parametrize(
    ("kind", "quirk"),
    [
        *[("openai", quirk) for quirk in ("gemini", "deepseek", "mistral", "no null")],
        ("responses", "no cache"),
        *[("anthropic", quirk) for quirk in ("small output", "no cache")],
    ],
)
async def test_quirk_is_cached_per_model_after_one_rejection(client, provider, quirk):
    provider.quirks = {quirk}
    await client.request_completion(*OTHER_MODEL_HISTORY)
    await client.request_completion(*OTHER_MODEL_HISTORY)
    assert len(provider.requests) == 3
    client.update_endpoint(model="large")
    await client.request_completion(*OTHER_MODEL_HISTORY)
    assert len(provider.requests) == 5


@only_openai
@pytest.mark.parametrize("quirk", ["cerebras", "mistral"])
async def test_reasoning_is_omitted_for_a_model_that_rejects_it(client, provider, quirk):
    provider.quirks = {quirk}
    provider.enqueue_replies(TOOL_CALL_REPLY)
    await client.request_completion(*await client.run_round("hi"))
    assert "reasoning_content" not in provider.model_requests[1].body["messages"][2]


@only_openai
async def test_least_recently_used_quirks_are_evicted(client, provider):
    provider.quirks, provider.models = (
        {"mistral"},
        [str(index) for index in range(MAX_QUIRK_CACHE_ENTRIES + 1)],
    )
    for model in [*provider.models, "1", "0"]:
        previous_count = len(provider.requests)
        client.update_endpoint(model=model)
        await client.request_completion()
        assert len(provider.requests) - previous_count == (1 if model == "1" and previous_count > 2 else 2)


def get_block_types(model_request):
    return [block["type"] for block in model_request.body["messages"][1]["content"]]


@only_anthropic
async def test_thinking_is_sent_back_only_within_its_turn(client, provider):
    provider.enqueue_replies(TOOL_CALL_REPLY)
    history = await client.run_round(*await client.run_round("hi"))
    await client.request_completion(*history, "thanks")
    assert get_block_types(provider.model_requests[1]) == ["thinking", "tool_use", "tool_use"]
    assert get_block_types(provider.model_requests[2]) == ["tool_use", "tool_use"]


@only_anthropic
async def test_rejected_thinking_is_omitted_for_one_request(client, provider):
    provider.enqueue_replies(TOOL_CALL_REPLY)
    history = await client.run_round("hi")
    provider.quirks = {"stale thinking"}
    await client.request_completion(*history)
    provider.quirks = set()
    await client.request_completion(*history)
    assert [get_block_types(model_request)[0] for model_request in provider.model_requests[1:]] == [
        "tool_use",
        "thinking",
    ]


@only_anthropic
async def test_tools_system_prompt_and_history_have_cache_markers(client, provider):
    await client.request_completion(*OTHER_MODEL_HISTORY)
    body = provider.model_requests[0].body
    blocks = [*body["tools"], *body["system"], *(message["content"][-1] for message in body["messages"])]
    assert ["cache_control" in block for block in blocks] == [True, True, False, False, True]


async def get_sent_schema(client, provider, schema):
    await client.request_completion(tools=[ToolDefinition("t", "", schema, True)])
    tool = provider.model_requests[0].body["tools"][0]
    return tool.get("input_schema") or tool.get("parameters") or tool["function"]["parameters"]


STRING_SCHEMA, OBJECT_SCHEMA = {"type": "string"}, {"type": "object", "additionalProperties": True}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({}, {"properties": {}}),
        (
            {"properties": {"body": {"description": "d"}}},
            {"properties": {"body": OBJECT_SCHEMA | {"description": "d"}}},
        ),
        ({"properties": {"$ref": {"type": ["string", "null"]}}}, {"properties": {"$ref": STRING_SCHEMA}}),
        ({"properties": {"a": {"enum": ["x"]}}}, {"properties": {"a": STRING_SCHEMA | {"enum": ["x"]}}}),
        ({"properties": {"a": {"type": "array"}}}, {"properties": {"a": {"type": "array", "items": {}}}}),
        (
            {"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": STRING_SCHEMA}},
            {"properties": {"a": STRING_SCHEMA}},
        ),
        ({"properties": {"a": {"$ref": "#"}}}, {"properties": {"a": OBJECT_SCHEMA}}),
        (
            {
                "properties": {"own": STRING_SCHEMA},
                "oneOf": [
                    {"properties": {"a": STRING_SCHEMA, "b": STRING_SCHEMA}, "required": ["a", "b"]},
                    {"properties": {"a": OBJECT_SCHEMA}, "required": ["a"]},
                ],
            },
            {
                "properties": {
                    "own": STRING_SCHEMA,
                    "a": {"anyOf": [STRING_SCHEMA, OBJECT_SCHEMA]},
                    "b": STRING_SCHEMA,
                },
                "required": ["a"],
            },
        ),
    ],
)
async def test_schemas_are_normalised(client, provider, schema, expected):
    original_json = json.dumps(schema)
    assert await get_sent_schema(client, provider, schema) == {"type": "object"} | expected
    assert json.dumps(schema) == original_json


async def test_exponential_reference_expansion_is_bounded(client, provider):
    definitions = {
        str(level): {"properties": {name: {"$ref": f"#/$defs/{level + 1}"} for name in "abcdefgh"}}
        for level in range(30)
    }
    await get_sent_schema(client, provider, {"$ref": "#/$defs/0", "$defs": definitions})
    assert provider.model_requests[0].size_bytes < 100_000
