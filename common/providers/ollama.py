"""Detects a request that exceeds Ollama's context. Ollama drops messages to fit, and answers with 200."""

import asyncio
import re

from common.i18n.messages import providers as messages
from common.net.json_values import JsonObject, MalformedJsonError, dump_compact_json, get_field, get_quantity
from common.providers.completion import CompletionBuilder
from common.providers.errors import FailureReason, RawProviderError
from common.providers.limits import MIN_CONTEXT_TOKENS
from common.providers.transport import ProviderTransport
from common.providers.types import CompletionRequest, ModelEndpoint
from common.providers.urls import get_authority

DEFAULT_PORT = 11434
SMALLEST_CONTEXT_TOKENS = 2048
STATUS_TIMEOUT_SECONDS = 5
TOKEN_PATTERN = re.compile(r"[A-Za-z]{1,8}|[!-/:-@\[-`{-~]{1,2}|\S")


def estimate_tokens(request: CompletionRequest) -> int:
    """Estimate the input tokens of `request`, erring on the high side."""
    texts = [request.system_prompt, *(message["text"] for message in request.messages)]
    texts += [tool.description + dump_compact_json(tool.schema) for tool in request.tools]
    for message in request.messages:
        if message["role"] == "assistant":
            texts += [call["name"] + dump_compact_json(call["arguments"]) for call in message["calls"]]
    return sum(len(TOKEN_PATTERN.findall(text)) + 4 for text in texts)


class ContextGuard:
    """Checks one response. It does nothing unless the server is Ollama."""

    def __init__(
        self,
        transport: ProviderTransport,
        endpoint: ModelEndpoint,
        request: CompletionRequest,
        builder: CompletionBuilder,
        *,
        is_probe: bool,
    ) -> None:
        self._transport, self._endpoint, self._request, self._builder = transport, endpoint, request, builder
        self._is_probe = is_probe

    async def inspect_first_event(self, event: JsonObject) -> None:
        """Compare the request with the context size, which Ollama knows once the model is loaded."""
        has_default_port = get_authority(self._endpoint.url).endswith(f":{DEFAULT_PORT}")
        if not has_default_port and event.get("system_fingerprint") != "fp_ollama":
            return
        required_tokens = MIN_CONTEXT_TOKENS if self._is_probe else estimate_tokens(self._request)
        if required_tokens <= SMALLEST_CONTEXT_TOKENS:
            return
        context_tokens = await self._fetch_context_tokens()
        if 0 < context_tokens < required_tokens:
            cause = messages.CAUSE_CONTEXT_SIZE(token_count=context_tokens)
            raise RawProviderError(FailureReason.CONTEXT_TOO_SMALL, cause)
        self._builder.is_text_withheld = not context_tokens and not self._is_probe

    def check_usage(self) -> None:
        """With an unknown context size, a low count of input tokens is the only sign of truncation."""
        builder = self._builder
        if builder.is_text_withheld and 0 < builder.input_token_count < estimate_tokens(self._request) // 2:
            raise RawProviderError(FailureReason.CONTEXT_TOO_SMALL)

    async def _fetch_context_tokens(self) -> int:
        """Return the context size of the loaded model, or 0 if the server does not tell."""
        endpoint = self._endpoint
        url = f"{endpoint.url.removesuffix('/v1')}/api/ps"
        headers = {"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        try:
            async with asyncio.timeout(STATUS_TIMEOUT_SECONDS):
                status = await self._transport.fetch_json("GET", url, headers)
            for model in get_field(status, "models", list):
                if get_field(model, "name", str) in (endpoint.model, f"{endpoint.model}:latest"):
                    return int(get_quantity(model, "context_length") or 0)
        except (RawProviderError, MalformedJsonError, TimeoutError):
            pass
        return 0
