"""One HTTP request to a provider, with its timeouts."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp

from common.i18n import Message
from common.i18n.messages import providers as messages
from common.net.http import HttpClient, ResponseTooLargeError, is_cleartext_refusal, read_body
from common.net.json_values import JsonObject, MalformedJsonError, parse_json
from common.net.sse import iter_events
from common.providers.attachments import RequestBody
from common.providers.completion import CompletionBuilder
from common.providers.errors import FailureReason, RawProviderError, parse_error_response
from common.providers.limits import MAX_DOCUMENT_BYTES, MAX_STREAM_BYTES, ProviderTimeouts

SECONDS_PER_DAY = 86_400
EventInspector = Callable[[JsonObject], Awaitable[None]]
_release_tasks: set[asyncio.Task[None]] = set()  # The event loop holds only weak references to tasks.


class ProviderTransport:
    """Sends each request once, and raises `RawProviderError` for every failure."""

    def __init__(self, http: HttpClient, timeouts: ProviderTimeouts) -> None:
        self._http = http
        self._timeouts = timeouts

    async def fetch_json(self, method: str, url: str, headers: dict[str, str], **options: Any) -> Any:
        """Fetch one JSON document. `options` go to `HttpClient.request`. The caller sets the deadline."""
        async with self._open_response(method, url, headers, **options) as response:
            return _parse_document(await read_body(response, MAX_DOCUMENT_BYTES), FailureReason.NOT_AN_API)

    async def stream_completion(
        self,
        url: str,
        headers: dict[str, str],
        body: RequestBody,
        builder: CompletionBuilder,
        *,
        inspect_first_event: EventInspector,
        is_probe: bool,
    ) -> None:
        """Feed the response to `builder` until it is complete. A probe disconnects at the first output."""
        headers = headers | {"Content-Type": "application/json", "Content-Length": str(body.size_bytes)}
        try:
            async with (
                asyncio.timeout(self._timeouts.first_token_seconds) as deadline,
                self._open_response(
                    "POST", url, headers, lambda: builder.has_last_event, data=body.get_content()
                ) as response,
            ):
                if response.content_type == "application/json":
                    document = await read_body(response, MAX_DOCUMENT_BYTES)
                    await _feed_event(document, builder, FailureReason.NOT_AN_API, inspect_first_event)
                else:
                    await self._read_events(
                        response, builder, deadline, inspect_first_event, is_probe=is_probe
                    )
                if not (builder.is_complete or (is_probe and builder.output_chars)):
                    is_stream = builder.output_chars or response.content_type == "text/event-stream"
                    raise RawProviderError(
                        FailureReason.CONNECTION_LOST if is_stream else FailureReason.NOT_AN_API
                    )
        except TimeoutError:
            if not builder.is_complete:
                raise RawProviderError(FailureReason.TIMEOUT) from None
        except RawProviderError as error:
            if not (builder.is_complete and error.reason is FailureReason.CONNECTION_LOST):
                raise

    async def _read_events(
        self,
        response: aiohttp.ClientResponse,
        builder: CompletionBuilder,
        deadline: asyncio.Timeout,
        inspect_event: EventInspector | None,
        *,
        is_probe: bool,
    ) -> None:
        loop, timeouts = asyncio.get_running_loop(), self._timeouts
        total_deadline = loop.time() + timeouts.total_seconds
        async with aclosing(iter_events(response, MAX_STREAM_BYTES, MAX_DOCUMENT_BYTES)) as events:
            async for event in events:
                previous_progress = (builder.output_chars, builder.is_complete)
                await _feed_event(event, builder, FailureReason.MALFORMED_RESPONSE, inspect_event)
                inspect_event = None
                if builder.has_last_event or (is_probe and builder.output_chars):
                    return
                has_progress = (builder.output_chars, builder.is_complete) != previous_progress
                if has_progress and not deadline.expired():
                    deadline.reschedule(min(loop.time() + self._get_event_timeout(builder), total_deadline))

    def _get_event_timeout(self, builder: CompletionBuilder) -> float:
        timeouts = self._timeouts
        if builder.is_complete:
            return timeouts.last_event_seconds
        if builder.has_started_answer:
            return timeouts.next_token_seconds
        # A model may send only keep-alives for minutes while it reasons.
        return max(timeouts.first_token_seconds, timeouts.reasoning_seconds)

    @asynccontextmanager
    async def _open_response(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        is_eof_expected: Callable[[], bool] = lambda: False,
        **options: Any,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yield a 2xx response. If `is_eof_expected()` on exit, its release is delayed until the EOF."""
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise RawProviderError(FailureReason.INVALID_KEY)
        timeout = aiohttp.ClientTimeout(connect=self._timeouts.connect_seconds)
        exit_stack = AsyncExitStack()
        try:
            # The exit of `async with` would close a connection that is one packet from being reusable.
            request = self._http.request(method, url, headers=headers, timeout=timeout, **options)
            response = await exit_stack.enter_async_context(request)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _classify_connection_error(error) from None
        try:
            if response.status >= 300:
                raise await _read_error_response(response)
            yield response
        except aiohttp.ClientError:
            raise RawProviderError(FailureReason.CONNECTION_LOST) from None
        except ResponseTooLargeError:
            raise RawProviderError(FailureReason.RESPONSE_TOO_LARGE) from None
        finally:
            if is_eof_expected() and not response.content.is_eof():
                task = asyncio.create_task(self._release_after_eof(response, exit_stack))
                _release_tasks.add(task)
                task.add_done_callback(_release_tasks.discard)
            else:
                await exit_stack.aclose()

    async def _release_after_eof(self, response: aiohttp.ClientResponse, exit_stack: AsyncExitStack) -> None:
        """Wait briefly for the EOF, at which aiohttp returns the connection to its pool."""
        async with exit_stack:
            with suppress(TimeoutError, aiohttp.ClientError):
                await asyncio.wait_for(response.content.wait_eof(), self._timeouts.last_event_seconds)


def _parse_document(document: str | bytes, malformed_reason: FailureReason) -> Any:
    try:
        return parse_json(document)
    except MalformedJsonError:
        raise RawProviderError(malformed_reason) from None


async def _feed_event(
    document: str | bytes,
    builder: CompletionBuilder,
    malformed_reason: FailureReason,
    inspect_event: EventInspector | None,
) -> None:
    if document == "[DONE]":
        builder.has_last_event = True
        return
    if not isinstance(event := _parse_document(document, malformed_reason), dict):
        raise RawProviderError(malformed_reason)
    if inspect_event:
        await inspect_event(event)
    try:
        builder.handle_event(event)
    except MalformedJsonError:
        raise RawProviderError(malformed_reason) from None


async def _read_error_response(response: aiohttp.ClientResponse) -> RawProviderError:
    if response.status < 400:
        return RawProviderError(FailureReason.REDIRECT)
    body = await read_body(response, MAX_DOCUMENT_BYTES)
    try:
        document = parse_json(body)
    except MalformedJsonError:
        document = "" if response.content_type == "text/html" else body.decode(errors="replace")
    error = parse_error_response(document, response.status)
    error.retry_after_seconds = _parse_retry_after(response.headers.get("Retry-After", ""))
    return error


def _parse_retry_after(header: str) -> float:
    try:
        delay_seconds = float(header)
    except ValueError:
        try:
            delay_seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0
    return min(delay_seconds, SECONDS_PER_DAY) if delay_seconds > 0 else 0


def _classify_connection_error(error: Exception) -> RawProviderError:
    """Classify `error` without quoting it, because its text may contain the URL or the headers."""
    cause: Message | str
    match error:
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
            cause = messages.CAUSE_PROXY()
        case aiohttp.ClientConnectorCertificateError():
            cause = messages.CAUSE_UNTRUSTED_CERTIFICATE()
        case aiohttp.ClientSSLError():
            cause = messages.CAUSE_NO_TLS()
        case aiohttp.ClientConnectorDNSError():
            cause = messages.CAUSE_UNKNOWN_HOST()
        case _ if is_cleartext_refusal(error):
            cause = messages.CAUSE_CLEARTEXT()
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno) if error.errno else ""
        case aiohttp.ConnectionTimeoutError():
            cause = messages.CAUSE_CONNECT_TIMEOUT()
        case ValueError() | aiohttp.NonHttpUrlClientError():
            cause = messages.CAUSE_INVALID_URL()
        case aiohttp.ClientResponseError():
            return RawProviderError(FailureReason.NOT_AN_API)
        case _:
            return RawProviderError(FailureReason.CONNECTION_LOST)
    return RawProviderError(FailureReason.UNREACHABLE, cause)
