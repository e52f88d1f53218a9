import asyncio
import re
import time
import traceback
from email.utils import formatdate

import pytest
from aiohttp import web

from common.i18n import ENGLISH
from common.providers import ContextOverflowError, FailureReason, ModelEndpoint, ProviderError, TokenUsage
from common.providers.errors import RawProviderError
from tests.fakes.provider.server import ApiError, ScriptedReply
from tests.fakes.server import FakeServer

KEEP_ALIVES = [
    b": OPENROUTER PROCESSING\n\n",
    b":\n\n",
    b"data: : keepalive\n\n",
    b'data: {"type":"ping"}\n\n',
]


def make_error_body(message, **fields):
    return {"error": {"message": message, **fields}}


async def get_error_text(awaitable):
    with pytest.raises(ProviderError, match=r"^The provider main ") as error_info:
        await awaitable
    return str(error_info.value)


@pytest.fixture(params=["request_completion", "check_endpoint", "list_models"])
def run_failing_call(request, client):
    """Return a function that calls one of the client's methods and returns the text of its error."""
    return lambda: get_error_text(getattr(client, request.param)())


@pytest.mark.parametrize("api_key", ["sk-wrong-3Hd8Kp1Yt6", "", "two\nlines", "clé"])
async def test_invalid_key_is_reported(client, run_failing_call, api_key):
    client.update_endpoint(api_key=api_key)
    assert (await run_failing_call()).endswith(
        "refused the key. Set a valid one with `otw-chat provider set main --secret`."
    )


async def test_check_detects_invalid_key_when_model_list_is_public(client, provider):
    provider.quirks = {"llama.cpp"}
    client.update_endpoint(api_key="wrong")
    assert await client.list_models() == ["large", "small"]
    assert "refused the key" in await get_error_text(client.check_endpoint())


async def test_unknown_model_is_reported(client):
    client.update_endpoint(model="absent")
    for awaitable in (client.request_completion(), client.check_endpoint()):
        assert "has no model absent" in await get_error_text(awaitable)


async def test_unreachable_host_is_reported(provider, run_failing_call):
    await provider.stop()
    assert f"cannot be reached at 127.0.0.1:{provider.port} (Connection refused)" in await run_failing_call()


async def test_https_url_of_http_server_is_reported(client, provider, run_failing_call):
    client.update_endpoint(url=provider.url.replace("http:", "https:"))
    assert "does not speak https" in await run_failing_call()


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1/v1", "http://127.0.0.1:99999/v1", "http://[/v1"])
async def test_invalid_url_is_reported(client, run_failing_call, url):
    client.update_endpoint(url=url)
    assert "the URL is not valid" in await run_failing_call()


@pytest.mark.parametrize(
    ("status", "text", "content_type"),
    [
        (200, "<html>Welcome</html>", "text/html"),
        (200, '{"ok": true}', "application/json"),
        (200, "7", "application/json"),
        (404, "404 page not found", "text/plain"),
        (404, '{"message": "Route GET:/v1/models not found"}', "application/json"),
        (405, "<html>No</html>", "text/html"),
    ],
)
async def test_url_that_is_not_a_model_api_is_reported(client, run_failing_call, status, text, content_type):
    async def serve_page(_):
        return web.Response(status=status, text=text, content_type=content_type)

    server = FakeServer()
    server.application.router.add_route("*", "/{path:.*}", serve_page)
    async with server:
        client.update_endpoint(url=server.origin)
        assert "does not answer like a model API" in await run_failing_call()


async def test_redirect_is_not_followed(client, provider, run_failing_call):
    async def serve_redirect(request):
        raise web.HTTPTemporaryRedirect(provider.url + request.path)

    server = FakeServer()
    server.application.router.add_route("*", "/{path:.*}", serve_redirect)
    async with server:
        client.update_endpoint(url=server.origin)
        assert "redirects elsewhere" in await run_failing_call()
    assert provider.requests == []


async def test_timeout_is_not_retried(client, provider, run_failing_call):
    client.set_timeouts(first_token_seconds=0.05, list_models_seconds=0.05)
    provider.inject_fault("complete", "hold")
    provider.inject_fault("models", "hold")
    assert "took too long" in await run_failing_call()


@pytest.mark.parametrize("keep_alive", KEEP_ALIVES)
async def test_keep_alives_do_not_extend_the_deadline(client, provider, keep_alive):
    client.set_timeouts(first_token_seconds=0.05)
    provider.enqueue_replies(ScriptedReply(raw_chunks=[keep_alive] * 100_000, delay_seconds=0.005))
    assert "took too long" in await get_error_text(client.request_completion())


@pytest.mark.parametrize("timeout_name", ["next_token_seconds", "total_seconds"])
async def test_stalled_or_slow_stream_times_out(client, provider, timeout_name):
    client.set_timeouts(**{timeout_name: 0.05})
    provider.enqueue_replies(
        ScriptedReply(
            "x" * 1000, chunk_chars=1, delay_seconds=0.02 if timeout_name == "total_seconds" else 600
        )
    )
    assert "took too long" in await get_error_text(client.request_completion())


async def test_next_token_timeout_does_not_apply_to_first_token(client, provider):
    client.set_timeouts(next_token_seconds=0.01)
    resume_event = asyncio.Event()
    asyncio.get_running_loop().call_later(0.1, resume_event.set)
    provider.enqueue_replies(ScriptedReply("Hi", resume_event=resume_event, pause_after_deltas=0))
    assert (await client.request_completion()).message["text"] == "Hi"


@pytest.mark.parametrize("fault_kind", ["429", "408", "500", "502", "529", "drop"])
async def test_transient_fault_is_retried(client, provider, fault_kind):
    provider.inject_fault("complete", fault_kind, count=2, retry_after_seconds=0)
    assert (await client.request_completion()).message["text"]


@pytest.mark.parametrize(
    ("fault_kind", "expected_text"), [("429", "limiting the rate"), ("503", "failing or overloaded")]
)
async def test_retries_are_bounded(client, provider, fault_kind, expected_text):
    provider.inject_fault("complete", fault_kind, count=10, retry_after_seconds=0)
    assert expected_text in await get_error_text(client.request_completion())
    assert len(provider.requests) == 3


async def test_retry_after_is_honoured(client, provider):
    provider.inject_fault("complete", "429", retry_after_seconds=0.1)
    await client.request_completion()
    assert provider.requests[1].timestamp >= provider.requests[0].timestamp + 0.1


@pytest.mark.parametrize("is_date", [False, True])
async def test_long_retry_after_is_reported(client, provider, is_date):
    provider.enqueue_replies(
        ApiError(429, retry_after=formatdate(time.time() + 3600, usegmt=True) if is_date else 3600)
    )
    assert "Try again in 60 minutes" in await get_error_text(client.request_completion())
    assert len(provider.requests) == 1


@pytest.mark.parametrize("header", ["nan", "-5", "soon"])
async def test_invalid_retry_after_is_ignored(client, provider, header):
    provider.enqueue_replies(ApiError(429, retry_after=header))
    assert (await client.request_completion()).message["text"]


@pytest.mark.parametrize(
    ("failure_options", "expected_text"),
    [({"truncate_after_deltas": 2}, "broke off"), ({"error": ApiError(529, "Overloaded")}, "overloaded")],
)
async def test_failed_stream_is_retried_only_before_text_is_emitted(
    client, provider, failure_options, expected_text
):
    provider.enqueue_replies(
        ScriptedReply(calls=[("otw_read", {})], **failure_options),
        ScriptedReply("Hello", chunk_chars=1, **failure_options),
    )
    with pytest.raises(ProviderError, match=expected_text):
        await client.request_completion()
    assert len(provider.model_requests) == 2
    assert client.usage_reports[-1].tokens > 0


async def test_connection_loss_during_stream_is_an_error(client, provider):
    provider.enqueue_replies(ScriptedReply("Hello", chunk_chars=1, resume_event=asyncio.Event()))
    completion_task = asyncio.create_task(client.request_completion())
    while not client.text_chunks:
        await asyncio.sleep(0.001)
    await provider.stop()
    assert "broke off" in await get_error_text(completion_task)


async def test_failed_attempts_count_in_the_usage(client, provider):
    provider.enqueue_replies(
        ScriptedReply(reasoning="Hm" * 100, truncate_after_deltas=1), ScriptedReply("Hi", cost=0.5)
    )
    await client.request_completion()
    failed_usage, successful_usage = client.usage_reports
    assert failed_usage.tokens > 0
    assert successful_usage == TokenUsage(110, 0.5)


async def test_output_exceeding_limits_is_rejected(client, provider):
    provider.enqueue_replies(
        ScriptedReply("x" * 1_000_001, chunk_chars=100_000),
        ScriptedReply(calls=[("otw_read", {})] * 101),
        ScriptedReply(raw_chunks=[b"data: " + b"x" * 5 * 2**20]),
    )
    for _ in range(3):
        assert "more than one answer may hold" in await get_error_text(client.request_completion())


async def test_overflow_after_emitted_text_is_not_retryable(client, provider):
    provider.enqueue_replies(ScriptedReply("Hello", error=ApiError(500, "Context size has been exceeded.")))
    with pytest.raises(ProviderError, match="stopped its answer early") as error_info:
        await client.request_completion()
    assert not isinstance(error_info.value, ContextOverflowError)


@pytest.mark.parametrize("quirk", ["", "llama.cpp"])
async def test_oversized_request_raises_context_overflow(client, provider, quirk):
    provider.context_tokens, provider.quirks = 1000, {quirk}
    with pytest.raises(ContextOverflowError):
        await client.request_completion("word " * 1000)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (
            400,
            make_error_body(
                "Your input exceeds the context window of this model.", code="context_length_exceeded"
            ),
        ),
        (400, make_error_body("input length and `max_tokens` exceed context limit: 198000 + 16000 > 200000")),
        (400, make_error_body("request (60039 tokens) exceeds the available context size (2048 tokens)")),
        (500, make_error_body("Context size has been exceeded.", type="server_error")),
        (
            400,
            [make_error_body("The input token count (1200000) exceeds the maximum number of tokens allowed")],
        ),
        (
            400,
            {
                "object": "error",
                "message": "Prompt too large for model with 32768 maximum context length",
            },
        ),
        (
            400,
            {"error": "This model's maximum prompt length is 131072 but the request contains 200000 tokens."},
        ),
        (400, make_error_body("Please reduce the length of the messages or completion.")),
        (400, make_error_body("Invalid request: Your request exceeded model token limit: 131072")),
        (
            400,
            make_error_body("Provider returned error", metadata={"raw": "prompt is too long: 210000 tokens"}),
        ),
        (413, make_error_body("Request too large on tokens per minute", code="rate_limit_exceeded")),
    ],
)
async def test_vendor_overflow_errors_are_recognised(client, provider, status, body):
    provider.enqueue_replies(ApiError(status, body=body))
    with pytest.raises(ContextOverflowError):
        await client.request_completion()


@pytest.mark.parametrize(
    ("status", "body", "expected_text"),
    [
        (400, [make_error_body("API key not valid. Please pass a valid API key.")], "refused the key"),
        (400, {"error": "Incorrect API key provided: xa***yz."}, "refused the key"),
        (
            429,
            make_error_body("You exceeded your current quota", code="insufficient_quota"),
            "no credit left",
        ),
        (400, make_error_body("Your credit balance is too low to access the API."), "no credit left"),
        (
            429,
            make_error_body("Stopped", details={"error_code": "enforced_spend_limit_reached"}),
            "no credit left",
        ),
        (404, [make_error_body("models/small is not found for API version v1main")], "has no model"),
        (402, make_error_body("This request requires more credits, or fewer max_tokens."), "no credit left"),
        (
            429,
            [make_error_body("You exceeded your current quota, please check your billing")],
            "limiting the rate",
        ),
        (429, make_error_body("Rate limit reached: reduce the length of the prompt"), "limiting the rate"),
        (404, make_error_body('model "small" not found, try pulling it first'), "has no model"),
        (400, make_error_body("small is not a valid model ID"), "has no model"),
        (400, make_error_body("small does not support tools"), "cannot use tools"),
        (404, make_error_body("No endpoints found that support tool use."), "cannot use tools"),
        (403, make_error_body("Country not supported"), "denied access (HTTP 403: Country not supported)"),
        (
            400,
            make_error_body("Odd\n\u202ething {x}" + "!" * 9000),
            "refused the request (HTTP 400: Odd thing {x}!!",
        ),
    ],
)
async def test_vendor_errors_are_classified(client, provider, status, body, expected_text):
    provider.responder = lambda _: ApiError(status, body=body)
    error_text = await get_error_text(client.request_completion())
    assert expected_text in error_text
    assert len(error_text) < 400
    assert len(provider.requests) == (3 if "rate" in expected_text else 1)


@pytest.mark.parametrize("is_inside_stream", [False, True])
async def test_echoed_key_is_redacted(client, provider, is_inside_stream):
    api_key = provider.api_key
    echoing_error = ApiError(
        400, f"Odd header 'Bearer {api_key}', starting {api_key[:14]}... and ending in {api_key[-4:]}"
    )
    provider.enqueue_replies(ScriptedReply(error=echoing_error) if is_inside_stream else echoing_error)
    with pytest.raises(ProviderError, match="Odd header") as error_info:
        await client.request_completion()
    traceback_text = "".join(traceback.format_exception(error_info.value))
    assert not any(
        api_key[start : start + 4] in traceback_text for start in range(len("sk-mock"), len(api_key) - 3)
    )


@pytest.mark.parametrize("is_inside_stream", [False, True])
async def test_error_has_its_reason_and_http_status(client, provider, is_inside_stream):
    api_error = ApiError(402, body=make_error_body("No", code=402))
    provider.enqueue_replies(ScriptedReply(error=api_error) if is_inside_stream else api_error)
    with pytest.raises(ProviderError) as error_info:
        await client.request_completion()
    assert error_info.value.reason is FailureReason.NO_CREDIT
    assert error_info.value.http_status == (0 if is_inside_stream else 402)
    assert not error_info.value.is_cleartext_refusal


@pytest.mark.parametrize("reason", FailureReason)
def test_error_uses_the_platform_prefix_and_does_not_parse_provider_text(reason):
    endpoint = ModelEndpoint("main", "openai", "http://127.0.0.1/v1", "", "small")
    error = RawProviderError(reason, "Use `{name}`").to_provider_error(endpoint)
    segments = list(error.message.iter_segments(ENGLISH, "!"))
    assert error.reason is reason
    assert not re.search(r" /(model|provider|new)\b", "".join(segment.text for segment in segments))
    assert all(
        segment.text.startswith(("otw-chat ", "OLLAMA_")) for segment in segments if segment.style != "plain"
    )
