"""Failed requests. An error's class tells whether the request may have run, and its code why it failed."""

import os
import socket

import aiohttp

from common.errors import UserFacingError
from common.i18n import Message
from common.i18n.messages import mcp as messages
from common.net.http import is_cleartext_refusal

EXAMPLE_URL = "http://127.0.0.1:5454/api/mcp"
APP_NETWORK_URL = "http://core:8080/api/mcp"  # The app's address on its own Docker network.

URL_ERROR_CODES = (
    messages.CLEARTEXT_REFUSED,
    messages.MALFORMED_TOKEN_OR_URL,
    messages.RESPONSE_NOT_MCP,
    messages.RESULT_MISSING,
    messages.URL_IS_OTHER_ROUTE,
    messages.URL_IS_WEB_PAGE,
    messages.URL_NOT_FOUND,
    messages.URL_REDIRECTS,
)


class McpError(UserFacingError):
    """A request to the app failed. A write did not run, unless this is an `OutcomeUnknownError`."""


class TokenRejectedError(McpError):
    """The token is revoked or expired. The app alerts its owner when one is used, so never poll with it."""


class DemoModeError(McpError):
    """The app is a public demo, which no chat may reach."""


class OutcomeUnknownError(McpError):
    """A write was sent and its response was lost."""


class NoResponseError(McpError):
    """The request was sent but got no valid response, so it may have run."""


class ConnectionLostError(NoResponseError):
    """The connection or the session was lost. A new one is likely to work."""


class SessionExpiredError(McpError):
    """The server rejected the parameters negotiated in the handshake, and ran nothing."""


def is_url_error(error: McpError) -> bool:
    """Return whether the fix for `error` is to change the token's URL."""
    return error.code in URL_ERROR_CODES


def build_unreachable_error(address: str, error: Exception, *, is_in_container: bool) -> McpError:
    """Translate `error`, raised while connecting to `address` and so before anything was sent."""
    os_error = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else None
    if isinstance(error, aiohttp.ClientSSLError):
        return McpError(messages.TLS_FAILED(address=address))
    if is_cleartext_refusal(error):
        return McpError(messages.CLEARTEXT_REFUSED(address=address))
    if isinstance(os_error, PermissionError):
        return McpError(messages.CONNECTION_NOT_PERMITTED(address=address, reason=os_error.strerror))
    reason = _describe_os_error(os_error)
    if is_in_container:
        return McpError(
            messages.UNREACHABLE_FROM_CONTAINER(
                address=address, reason=reason, app_network_url=APP_NETWORK_URL
            )
        )
    return McpError(messages.UNREACHABLE(address=address, reason=reason))


def build_timeout_error(timeout_seconds: float) -> NoResponseError:
    return NoResponseError(messages.TIMEOUT(timeout_seconds=timeout_seconds))


def build_size_error(max_bytes: int) -> NoResponseError:
    return NoResponseError(messages.RESPONSE_TOO_LARGE(max_mebibytes=max_bytes >> 20))


def parse_error_response(status: int, body: str, *, has_session: bool) -> McpError:
    """Classify an HTTP error response. Errors that share a `status` differ only by a keyword in `body`."""
    lowercase_body = body.lower()
    match status:
        case 401 if "expired" in lowercase_body:
            return TokenRejectedError(messages.TOKEN_EXPIRED())
        case 401 if "signed in" in lowercase_body:
            return McpError(messages.URL_IS_OTHER_ROUTE(example_url=EXAMPLE_URL))
        case 401:
            return TokenRejectedError(messages.TOKEN_UNKNOWN())
        case 403 if "demo_disabled" in lowercase_body:
            return DemoModeError(messages.DEMO_MODE())
        case 403 if "disabled" in lowercase_body:
            return McpError(messages.MCP_DISABLED())
        case 403:
            return McpError(messages.FORBIDDEN())
        case 429 if "auth" in lowercase_body:
            return McpError(messages.AUTH_LOCKOUT())
        case 429:
            return McpError(messages.RATE_LIMITED())
        case 404 if has_session:
            # A proxy can respond with 404 after it has delivered the request.
            return ConnectionLostError(messages.SESSION_LOST())
        case 404 | 405:
            return McpError(messages.URL_NOT_FOUND(status=status, example_url=EXAMPLE_URL))
        case 408:
            return NoResponseError(messages.SERVER_TIMEOUT())
        case 413:
            return McpError(messages.REQUEST_TOO_LARGE())
        case 502 | 503 | 504:
            return NoResponseError(messages.APP_RESTARTING(status=status))
    if status >= 500:
        return NoResponseError(messages.SERVER_ERROR(status=status))
    if status < 400:
        return McpError(messages.URL_REDIRECTS(status=status))
    return SessionExpiredError(messages.REQUEST_REJECTED(status=status))


def _describe_os_error(os_error: OSError | None) -> Message | str:
    if isinstance(os_error, socket.gaierror):
        return messages.REASON_UNKNOWN_HOST()
    if os_error and os_error.errno:
        return os.strerror(os_error.errno).lower()
    return messages.REASON_NO_CONNECTION()
