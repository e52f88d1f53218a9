"""Calls a model: selects the wire format, retries, and caches each model's quirks."""

import asyncio
import re
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from importlib import import_module
from typing import Protocol, cast

from common.conversation import ToolDefinition, UserMessage
from common.net.http import HttpClient
from common.net.json_values import JsonObject, MalformedJsonError
from common.providers.attachments import RequestBody, is_attachment_rejection, load_attachments
from common.providers.completion import CompletionBuilder
from common.providers.errors import TRANSIENT_REASONS, FailureReason, RawProviderError
from common.providers.limits import MAX_QUIRK_CACHE_ENTRIES, MIN_OUTPUT_TOKENS, ProviderTimeouts
from common.providers.model_list import fetch_models
from common.providers.ollama import ContextGuard
from common.providers.transport import ProviderTransport
from common.providers.types import Completion, CompletionRequest, ModelEndpoint, ModelInfo, Quirk, TokenUsage
from common.providers.urls import prefers_responses

# It has a tool, because some models accept a request only without one.
PROBE_REQUEST = CompletionRequest(
    system_prompt="",
    tools=[
        ToolDefinition("get_time", "Returns the time.", {"properties": {"zone": {"type": "string"}}}, True)
    ],
    messages=[UserMessage(role="user", text="Say OK.")],
)
# The failures that an error which reveals a quirk can be classified as.
QUIRK_REASONS = {
    FailureReason.REQUEST_REJECTED,
    FailureReason.CONTEXT_OVERFLOW,
    FailureReason.TOOLS_UNSUPPORTED,
    FailureReason.UNKNOWN_MODEL,
    FailureReason.NOT_AN_API,
}
# Azure also hosts other vendors' models, which speak only Chat Completions.
NO_RESPONSES_PATTERN = re.compile(
    r"operation is unsupported|model (is )?not supported|supported (with|by|in) (the )?responses"
)
AFFORDABLE_TOKENS_PATTERN = re.compile(r"can only afford (\d{1,9})")  # OpenRouter


class WireFormat(Protocol):
    """The module that implements one API."""

    COMPLETION_PATH: str
    QUIRK_PATTERNS: Mapping[Quirk, str]  # The error text that reveals each. The first new match is tried.
    TRANSIENT_QUIRKS: Set[Quirk]  # These apply to one request, and are not cached.
    StreamParser: type[CompletionBuilder]

    def build_headers(self, api_key: str) -> dict[str, str]: ...

    def build_body(
        self, endpoint: ModelEndpoint, request: CompletionRequest, quirks: Set[Quirk]
    ) -> JsonObject: ...


def _load_wire_format(endpoint: ModelEndpoint, quirks: Set[Quirk] = frozenset()) -> WireFormat:
    name = "responses" if Quirk.REQUIRES_RESPONSES in quirks else endpoint.kind
    return cast(WireFormat, import_module(f"common.providers.{name}"))


class ModelClient:
    """One instance serves a process. Every public method raises `ProviderError` on failure."""

    def __init__(self, http: HttpClient, timeouts: ProviderTimeouts | None = None) -> None:
        self.http = http
        self._timeouts = timeouts or ProviderTimeouts()
        self._quirks_by_origin: dict[str, Set[Quirk]] = {}  # The least recently used comes first.

    async def complete(
        self,
        endpoint: ModelEndpoint,
        request: CompletionRequest,
        on_text: Callable[[str], None],
        on_usage: Callable[[TokenUsage], None],
    ) -> Completion:
        """Stream one completion, passing the chunks of the message's text to `on_text` as they arrive.

        `on_usage` is called for each billed attempt, including one that failed or was cancelled.
        """
        completion = await self._request_completion(endpoint, request, on_text, on_usage, is_probe=False)
        assert completion
        return completion

    async def check_endpoint(self, endpoint: ModelEndpoint) -> None:
        """Request a completion and disconnect at its first token.

        Listing the models would validate neither the key nor the account's credit.
        """
        try:
            async with asyncio.timeout(max(self._timeouts.check_seconds, endpoint.timeout_seconds or 0)):
                await self._request_completion(
                    endpoint, PROBE_REQUEST, lambda _: None, lambda _: None, is_probe=True
                )
        except TimeoutError:
            raise RawProviderError(FailureReason.TIMEOUT).to_provider_error(endpoint) from None

    async def list_models(self, endpoint: ModelEndpoint) -> list[str]:
        return sorted(model.id for model in await self.describe_models(endpoint))

    async def describe_models(self, endpoint: ModelEndpoint) -> list[ModelInfo]:
        """Return the models that are not retired, newest first."""
        headers = _load_wire_format(endpoint).build_headers(endpoint.api_key)
        try:
            async with asyncio.timeout(self._timeouts.list_models_seconds):
                return await fetch_models(ProviderTransport(self.http, self._timeouts), endpoint, headers)
        except TimeoutError:
            raise RawProviderError(FailureReason.TIMEOUT).to_provider_error(endpoint) from None
        except MalformedJsonError:
            raise RawProviderError(FailureReason.NOT_AN_API).to_provider_error(endpoint) from None
        except RawProviderError as error:
            raise error.to_provider_error(endpoint) from None

    async def _request_completion(
        self,
        endpoint: ModelEndpoint,
        request: CompletionRequest,
        on_text: Callable[[str], None],
        on_usage: Callable[[TokenUsage], None],
        *,
        is_probe: bool,
    ) -> Completion | None:
        """Return the completion, or None for a probe, whose response is incomplete."""
        first_token_seconds = endpoint.timeout_seconds or self._timeouts.first_token_seconds
        transport = ProviderTransport(
            self.http, replace(self._timeouts, first_token_seconds=first_token_seconds)
        )
        request, attachments = load_attachments(request)
        quirks = self._get_quirks(endpoint)
        retry_delays = [] if is_probe else [*self._timeouts.retry_delays_seconds]
        while True:
            wire_format = _load_wire_format(endpoint, quirks)
            body = RequestBody(wire_format.build_body(endpoint, request, quirks), attachments)
            builder = wire_format.StreamParser(on_text, Quirk.OMITS_OPENING_TAG in quirks)
            guard = ContextGuard(transport, endpoint, request, builder, is_probe=is_probe)
            try:
                await transport.stream_completion(
                    endpoint.url + wire_format.COMPLETION_PATH,
                    wire_format.build_headers(endpoint.api_key),
                    body,
                    builder,
                    inspect_first_event=guard.inspect_first_event,
                    is_probe=is_probe,
                )
                guard.check_usage()
                completion = None if is_probe else builder.build_completion(endpoint.origin, request.tools)
                break
            except RawProviderError as error:
                # Emitted text cannot be withdrawn, so it rules out a retry, also by the caller.
                if builder.has_emitted_text:
                    if error.reason is FailureReason.CONTEXT_OVERFLOW:
                        error.reason = FailureReason.STOPPED_EARLY
                    raise error.to_provider_error(endpoint) from None
                if affordable_tokens := _get_affordable_tokens(error, request):
                    request = replace(request, max_output_tokens=affordable_tokens)
                elif not _try_learn_quirk(error, endpoint, request, quirks):
                    if attachments and is_attachment_rejection(error):
                        error.reason = FailureReason.ATTACHMENT_REJECTED
                    if not await self._try_backoff(error, retry_delays):
                        raise error.to_provider_error(endpoint) from None
            finally:
                if usage := builder.get_usage(len(body.json_bytes)):
                    on_usage(usage)
        quirks -= {Quirk.OMITS_OPENING_TAG, *wire_format.TRANSIENT_QUIRKS}
        if builder.reasoning_filter.is_opening_tag_missing:
            quirks.add(Quirk.OMITS_OPENING_TAG)
        self._cache_quirks(endpoint, quirks)
        return completion

    async def _try_backoff(self, error: RawProviderError, retry_delays: list[float]) -> bool:
        """Sleep for the next of `retry_delays` and remove it. Return False if `error` allows no retry."""
        can_retry = (
            error.reason in TRANSIENT_REASONS
            and bool(retry_delays)
            and error.retry_after_seconds <= self._timeouts.max_retry_after_seconds
        )
        if can_retry:
            await asyncio.sleep(max(retry_delays.pop(0), error.retry_after_seconds))
        return can_retry

    def _get_quirks(self, endpoint: ModelEndpoint) -> set[Quirk]:
        if endpoint.origin in self._quirks_by_origin:
            return set(self._quirks_by_origin[endpoint.origin])
        return (
            {Quirk.REQUIRES_RESPONSES}
            if endpoint.kind == "openai" and prefers_responses(endpoint.url)
            else set()
        )

    def _cache_quirks(self, endpoint: ModelEndpoint, quirks: Set[Quirk]) -> None:
        self._quirks_by_origin.pop(endpoint.origin, None)
        self._quirks_by_origin[endpoint.origin] = quirks
        if len(self._quirks_by_origin) > MAX_QUIRK_CACHE_ENTRIES:
            del self._quirks_by_origin[next(iter(self._quirks_by_origin))]


def _get_affordable_tokens(error: RawProviderError, request: CompletionRequest) -> int | None:
    """Return an output limit that the balance covers, if `error` names one and `request` has none yet."""
    match = AFFORDABLE_TOKENS_PATTERN.search(error.search_text)
    return (
        int(match[1])
        if match and not request.max_output_tokens and int(match[1]) >= MIN_OUTPUT_TOKENS
        else None
    )


def _try_learn_quirk(
    error: RawProviderError, endpoint: ModelEndpoint, request: CompletionRequest, quirks: set[Quirk]
) -> bool:
    """Update `quirks` from `error`. Return False if that would not change the request."""
    if error.reason not in QUIRK_REASONS:
        return False
    if Quirk.REQUIRES_RESPONSES in quirks and NO_RESPONSES_PATTERN.search(error.search_text):
        quirks.remove(Quirk.REQUIRES_RESPONSES)
        quirks.add(Quirk.REJECTS_RESPONSES)
        return True
    wire_format = _load_wire_format(endpoint, quirks)
    body = wire_format.build_body(endpoint, request, quirks)
    for quirk, pattern in wire_format.QUIRK_PATTERNS.items():
        if not re.search(pattern, error.search_text):
            continue
        if quirk is Quirk.REQUIRES_RESPONSES:
            is_effective = Quirk.REJECTS_RESPONSES not in quirks
        else:
            is_effective = wire_format.build_body(endpoint, request, quirks | {quirk}) != body
        if is_effective:
            quirks.add(quirk)
            return True
    return False
