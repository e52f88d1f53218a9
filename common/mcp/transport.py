"""JSON-RPC over Streamable HTTP: one message and its response. This layer never retries."""

import asyncio
import json
from contextlib import nullcontext
from urllib.parse import urlsplit

import aiohttp

from common.i18n.messages import mcp as messages
from common.invocation import is_in_container
from common.mcp import errors
from common.mcp.errors import EXAMPLE_URL, ConnectionLostError, McpError, NoResponseError
from common.mcp.types import JsonRpcResponse
from common.net import sse
from common.net.http import HttpClient, ResponseTooLargeError, read_body
from common.net.json_values import MAX_JSON_DEPTH, JsonObject, JsonTooDeepError, parse_json_object

MAX_RESPONSE_BYTES = 4 * 2**20  # The app limits a result to 512 KiB, before JSON escaping.
LARGE_RESPONSE_BYTES = 2**20  # Larger bodies are read one at a time, which bounds memory.
CONNECT_TIMEOUT_SECONDS = 5
SESSION_HEADER = "Mcp-Session-Id"
METHOD_NOT_FOUND = -32601


class McpTransport:
    def __init__(self, http: HttpClient, url: str, bearer: str) -> None:
        self._http = http
        self._url = url
        self._base_headers = {
            "Authorization": f"Bearer {bearer}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        self._large_response_lock = asyncio.Lock()

    async def send_message(
        self, message: JsonObject, headers: dict[str, str], timeout_seconds: float
    ) -> JsonRpcResponse:
        """POST `message` and return its response, which is empty unless `message` is a request.

        Raise `NoResponseError` if the message may have taken effect, and otherwise another `McpError`.
        """
        try:
            body = json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":"), allow_nan=False)
        except (ValueError, RecursionError):
            raise McpError(messages.REQUEST_NOT_SERIALISABLE()) from None
        try:
            async with self._http.request(
                "POST",
                self._url,
                bypass_proxy=True,
                data=body.encode(),
                headers=self._base_headers | headers,
                timeout=aiohttp.ClientTimeout(total=timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS),
            ) as response:
                if response.status >= 300:
                    return await _read_error_response(
                        response, message, has_session=SESSION_HEADER in headers
                    )
                if "method" not in message or "id" not in message:
                    return JsonRpcResponse({})
                if response.content_type == "text/event-stream":
                    return await self._read_event_stream(response, message, headers, timeout_seconds)
                is_large = (response.content_length or 0) > LARGE_RESPONSE_BYTES
                async with self._large_response_lock if is_large else nullcontext():
                    return await _read_json_response(response, message)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            address = urlsplit(self._url).netloc
            raise errors.build_unreachable_error(address, error, is_in_container=is_in_container()) from None
        except TimeoutError:
            raise errors.build_timeout_error(timeout_seconds) from None
        except ResponseTooLargeError:
            raise errors.build_size_error(MAX_RESPONSE_BYTES) from None
        except JsonTooDeepError:
            raise NoResponseError(messages.RESPONSE_TOO_DEEP(max_depth=MAX_JSON_DEPTH)) from None
        except (ValueError, aiohttp.NonHttpUrlClientError):
            raise McpError(messages.MALFORMED_TOKEN_OR_URL(example_url=EXAMPLE_URL)) from None
        except (aiohttp.ClientError, OSError):
            raise ConnectionLostError(messages.CONNECTION_LOST()) from None

    async def _read_event_stream(
        self,
        response: aiohttp.ClientResponse,
        request: JsonObject,
        headers: dict[str, str],
        timeout_seconds: float,
    ) -> JsonRpcResponse:
        """Read events up to the response to `request`.

        The server's own requests get a response meanwhile, since it may be blocked on them.
        """
        async for event_data in sse.iter_events(response, MAX_RESPONSE_BYTES):
            message = parse_json_object(event_data, MAX_JSON_DEPTH)
            if rpc_response := _match_response(message, request, response):
                return rpc_response
            if "method" in message and "id" in message:
                try:
                    await self.send_message(_build_response(message), headers, timeout_seconds)
                except McpError:
                    # Whatever the error was, `request` is already running.
                    raise ConnectionLostError(messages.CONNECTION_LOST()) from None
        raise ConnectionLostError(messages.CONNECTION_LOST())


def _build_response(server_request: JsonObject) -> JsonObject:
    if server_request["method"] == "ping":
        return {"id": server_request["id"], "result": {}}
    return {"id": server_request["id"], "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}


async def _read_json_response(response: aiohttp.ClientResponse, request: JsonObject) -> JsonRpcResponse:
    if response.content_type == "text/html":
        raise NoResponseError(messages.URL_IS_WEB_PAGE(example_url=EXAMPLE_URL))
    body = await read_body(response, MAX_RESPONSE_BYTES)
    if rpc_response := _match_response(parse_json_object(body, MAX_JSON_DEPTH), request, response):
        return rpc_response
    raise NoResponseError(messages.RESPONSE_NOT_MCP(example_url=EXAMPLE_URL))


async def _read_error_response(
    response: aiohttp.ClientResponse, request: JsonObject, *, has_session: bool
) -> JsonRpcResponse:
    """Return the JSON-RPC error in the body, or raise the `McpError` for the HTTP status."""
    body = await read_body(response, MAX_RESPONSE_BYTES)
    # Without a session, these two statuses also carry ordinary JSON-RPC errors.
    if response.status in (400, 404) and not has_session:
        rpc_response = _match_response(parse_json_object(body, MAX_JSON_DEPTH), request, response)
        if rpc_response and rpc_response.error is not None:
            return rpc_response
    raise errors.parse_error_response(response.status, body.decode(errors="replace"), has_session=has_session)


def _match_response(
    message: JsonObject, request: JsonObject, response: aiohttp.ClientResponse
) -> JsonRpcResponse | None:
    """Return `message` as the response to `request`, or None if it is any other message."""
    match message:
        case {"result": dict(result), "id": request_id} if request_id == request.get("id"):
            return JsonRpcResponse(result, session_id=response.headers.get(SESSION_HEADER))
        # A server that could not parse the request responds with a null id.
        case {"error": dict(error)} if message.get("id") in (request.get("id"), None):
            return JsonRpcResponse({}, error)
    return None
