"""The choice of wire format, and what each vendor needs in a request."""

import asyncio
import json

import pytest

from common.providers import FailureReason, ModelInfo, ModelSource, ProviderError, RequestRejectedError, urls
from tests.fakes.provider.server import ApiError, ScriptedReply
from tests.unit.providers.conftest import only_anthropic, only_openai, only_responses

TOOL_CALL_REPLY = ScriptedReply("Looking.", [("otw_read", {"path": "/a"})], reasoning="Hm.")


@only_openai
async def test_error_that_asks_for_responses_switches_that_model_once(client, provider):
    provider.enqueue_replies(TOOL_CALL_REPLY)
    history = await client.run_round("hi")
    provider.quirks = {"responses only"}
    await client.check_endpoint()
    await client.request_completion(*history)
    assert [request.kind for request in provider.model_requests] == ["openai", "responses", "responses"]
    assert len(provider.requests) == 4


@only_openai
async def test_model_without_responses_support_does_not_alternate_forever(client, provider):
    provider.quirks = {"responses only"}
    provider.responder = lambda _: ApiError(400, "The requested operation is unsupported.")
    with pytest.raises(RequestRejectedError):
        await client.request_completion()
    assert len(provider.requests) == 3


async def test_check_fails_for_a_model_without_tools(client, provider):
    provider.quirks = {"no tools"}
    with pytest.raises(ProviderError, match="cannot use tools"):
        await client.check_endpoint()


async def test_check_accepts_a_response_that_starts_with_a_tool_call(client, provider):
    provider.enqueue_replies(ScriptedReply(calls=[("get_time", {"zone": "UTC"})], chunk_chars=2))
    await client.check_endpoint()


@only_responses
async def test_reasoning_and_phase_are_replayed_and_stale_reasoning_is_dropped(client, provider):
    provider.enqueue_replies(TOOL_CALL_REPLY)
    history = json.loads(json.dumps(await client.run_round("hi")))
    await client.request_completion(*history)
    system, _, reasoning, message, *_ = provider.model_requests[-1].body["input"]
    assert "prompt_cache_breakpoint" in system["content"][0]
    assert (reasoning["type"], message["phase"]) == ("reasoning", "commentary")
    provider.quirks = {"stale thinking"}
    await client.request_completion(*history)
    assert provider.model_requests[-1].body["input"][2] == message


@only_openai
async def test_claude_gets_cache_markers_and_only_current_signatures(client, provider):
    provider.models, provider.quirks = ["anthropic/claude"], {"openrouter"}
    client.update_endpoint(model="anthropic/claude")
    provider.enqueue_replies(TOOL_CALL_REPLY)
    history = await client.run_round("hi")
    await client.request_completion(*history)
    messages = provider.model_requests[-1].body["messages"]
    assert ["cache_control" in str(message) for message in messages] == [True, False, False, True]
    assert "reasoning_details" in messages[2]
    provider.quirks = {"stale thinking"}
    await client.request_completion(*history, "thanks")
    assert len(provider.requests) == 3
    provider.quirks.add("no cache")
    await client.request_completion(*history)
    assert len(provider.requests) == 6


@only_openai
async def test_small_balance_limits_the_output(client, provider):
    provider.quirks = {"openrouter"}
    error = ApiError(402, "You requested up to 64000 tokens, but can only afford 2500.")
    provider.enqueue_replies(error, "Hi", error, error)
    await client.request_completion()
    assert provider.model_requests[-1].body["max_tokens"] == 2500
    with pytest.raises(ProviderError, match="no credit left"):
        await client.request_completion()


async def test_upstream_cause_is_reported(client, provider):
    metadata = {"raw": json.dumps({"error": {"message": "Region is blocked"}})}
    provider.enqueue_replies(
        ApiError(400, body={"error": {"message": "Provider returned error", "metadata": metadata}})
    )
    with pytest.raises(ProviderError, match="HTTP 400: Region is blocked"):
        await client.request_completion()


async def test_reasoning_may_pause_but_not_use_the_whole_output(client, provider):
    client.set_timeouts(next_token_seconds=0.01)
    resume_event = asyncio.Event()
    asyncio.get_running_loop().call_later(0.1, resume_event.set)
    provider.enqueue_replies(
        ScriptedReply(reasoning="Hm.", resume_event=resume_event, is_at_output_limit=True)
    )
    with pytest.raises(ProviderError, match="still reasoning"):
        await client.request_completion()


async def test_provider_timeout_replaces_the_default(client, provider):
    client.update_endpoint(timeout_seconds=0.05)
    provider.inject_fault("complete", "hold")
    with pytest.raises(ProviderError, match="took too long"):
        await client.request_completion()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (ModelSource(), "`otw-chat provider set main --model ID`"),
        (ModelSource("persona", "coach"), "`otw-chat persona set coach --model ID`"),
        (ModelSource("binding", "bot"), "`otw-chat binding set bot --model ID`"),
        (ModelSource("chat"), "chosen in this chat"),
    ],
)
async def test_advice_names_the_setting_in_effect(client, source, expected):
    client.update_endpoint(model="absent", model_source=source)
    with pytest.raises(ProviderError, match=expected):
        await client.check_endpoint()


@only_openai
@pytest.mark.parametrize("quirks", [{"ollama"}, {"ollama", "proxied"}])
async def test_request_that_ollama_truncated_is_never_answered(client, provider, quirks):
    provider.quirks, provider.context_tokens = quirks, 4096
    provider.responder = lambda _: ScriptedReply("Hi", usage=(4000, 1))
    with pytest.raises(ProviderError, match="OLLAMA_CONTEXT_LENGTH=16384"):
        await client.request_completion("word " * 9000)
    assert client.text_chunks == []
    assert (await client.request_completion("word " * 3900)).message["text"] == "Hi"


@only_openai
async def test_check_names_the_size_of_a_small_ollama_context(client, provider):
    provider.quirks, provider.context_tokens = {"ollama"}, 4096
    with pytest.raises(ProviderError, match=r"\(4,096 tokens\)"):
        await client.check_endpoint()
    provider.context_tokens = 16_384
    await client.check_endpoint()
    provider.enqueue_replies(ApiError(500, "no user query found in messages"))
    with pytest.raises(ProviderError) as error_info:
        await client.request_completion()
    assert error_info.value.reason is FailureReason.CONTEXT_TOO_SMALL


@only_openai
@pytest.mark.parametrize("chunk_chars", [0, 1, 5])
@pytest.mark.parametrize(
    "call_text",
    [
        '<tool_call>\n{"name": "otw_read", "arguments": {"path": "/a", "head": 2}}\n</tool_call>\n',
        r'<tool_call>{"name": "otw_read", "arguments": "{\"path\": \"/a\", \"head\": 2}"}',
        '[TOOL_CALLS][{"name": "otw_read", "arguments": {"path": "/a", "head": 2}}]',
        '[TOOL_CALLS]otw_read[ARGS]{"path": "/a", "head": 2}',
        "<tool_call><function=otw_read><parameter=path>\n/a\n</parameter><parameter=head>2</parameter>"
        "</function></tool_call>",
    ],
)
async def test_tool_call_in_text_is_a_call(client, provider, call_text, chunk_chars):
    provider.enqueue_replies(ScriptedReply(f"Looking.{call_text}", chunk_chars=chunk_chars))
    message = (await client.request_completion()).message
    calls = [(call["name"], call["arguments"]) for call in message["calls"]]
    assert (message["text"], calls) == ("Looking.", [("otw_read", {"path": "/a", "head": 2})])


@only_openai
@pytest.mark.parametrize("chunk_chars", [0, 1])
async def test_quoted_tool_call_is_text_and_an_invalid_one_is_never_shown(client, provider, chunk_chars):
    text = 'Use `<tool_call>`:\n```\n<tool_call>{"name": "otw_read"}</tool_call>\n``` <tool'
    provider.enqueue_replies(
        *(ScriptedReply(reply, chunk_chars=chunk_chars) for reply in (text, '<tool_call>{"na'))
    )
    assert (await client.request_completion()).message["text"] == text
    with pytest.raises(ProviderError, match="not a valid JSON object"):
        await client.request_completion()
    assert client.text_chunks == []


@only_openai
async def test_models_are_described_newest_first(client, provider):
    provider.model_fields = {
        "large": {"created": 1_700_000_000, "shutdown_date": "2027-01-14"},
        "small": {"created": 1_790_000_000, "context_length": 8192, "shutdown_date": 7},
    }
    assert await client.model_client.describe_models(client.endpoint) == [
        ModelInfo("small", 1_790_000_000, context_tokens=8192),
        ModelInfo("large", 1_700_000_000, "2027-01-14", is_deprecated=True),
    ]


@only_anthropic
async def test_retired_models_are_not_listed(client, provider):
    provider.model_fields = {"large": {"lifecycle": "retired"}, "small": {"lifecycle": "deprecated"}}
    assert await client.model_client.describe_models(client.endpoint) == [
        ModelInfo("small", 1_735_689_600, is_deprecated=True)
    ]


@pytest.mark.parametrize(
    ("origin", "path", "expected_path", "expects_responses"),
    [
        ("https://api.openai.com", "/v1/responses", "/v1", True),
        ("https://eu.api.openai.com", "", "/v1", True),
        ("https://api.openai.com.example", "/v1", "/v1", False),
        ("https://mine.openai.azure.com", "/", "/openai/v1", True),
        ("https://mine.openai.azure.com", "/openai/deployments/a/chat/completions", "/openai/v1", True),
        ("http://127.0.0.1:8000", "/api/audio/transcriptions", "/api", False),
    ],
)
def test_base_url_and_initial_format(origin, path, expected_path, expects_responses):
    assert urls.normalise_base_url(origin, path) == origin + expected_path
    assert urls.prefers_responses(origin + expected_path) == expects_responses
