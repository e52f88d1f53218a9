"""The Slack worker, on Bolt's Socket Mode handler. A message's id is its `ts` in microseconds."""

import asyncio
import html
import logging
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from slack_bolt import BoltResponse
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.error import BoltUnhandledRequestError
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from common.adapter import (
    Attachment,
    AttachmentTooLargeError,
    BotConfigurationError,
    BotIdentity,
    Button,
    ButtonPress,
    CommandMenu,
    DeliveryUnknownError,
    EventHandler,
    FeatureUnavailableError,
    IncomingMessage,
    InvalidMarkupError,
    OutgoingFile,
    OutgoingMessage,
    PlatformAdapter,
    PlatformError,
    PlatformServerError,
    PlatformUnavailableError,
    Quote,
    RateLimitError,
    UndeliverableError,
)
from common.i18n.messages import platforms as platform_messages
from common.net.http import KEEP_ALIVE_SECONDS, get_proxy_url
from common.platforms import files
from common.platforms.slack import parser, spec
from common.platforms.slack.parser import format_ts, parse_ts
from common.tasks import BackgroundTasks, gather_pair, get_aligned_delay

JsonObject = dict[str, Any]

PING_INTERVAL_SECONDS = 20  # A socket that is silent for 1.5 intervals is closed.
SOCKET_CHECK_INTERVAL_SECONDS = 1
CONNECT_TIMEOUT_SECONDS = 10
REQUEST_TIMEOUT_SECONDS = 30
CLOSE_TIMEOUT_SECONDS = 0.25
HISTORY_PAGE_SIZE = 200
MAX_HISTORY_PAGES = 5
MAX_EARLIER_THREADS = 30  # The number of messages before a gap whose threads are checked for new replies.

LITERAL_OPTIONS: JsonObject = {  # No link previews, mentions or mrkdwn.
    "unfurl_links": False,
    "unfurl_media": False,
    "link_names": False,
    "parse": "none",
    "mrkdwn": False,
}
BOLT_VARIABLES = ("SLACK_BOT_TOKEN", "SLACK_CLIENT_ID", "SLACK_CLIENT_SECRET")
CONNECT_ERRORS = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
ERROR_TYPES: dict[str, type[PlatformError]] = {
    "invalid_blocks": InvalidMarkupError,
    "invalid_blocks_format": InvalidMarkupError,
    "msg_blocks_too_long": InvalidMarkupError,
    "service_unavailable": PlatformUnavailableError,
    "request_timeout": PlatformUnavailableError,
    "org_login_required": PlatformUnavailableError,
    "team_added_to_org": PlatformUnavailableError,
    "update_failed": PlatformUnavailableError,
    "internal_error": PlatformServerError,
    "fatal_error": PlatformServerError,
}
UPLOAD_ERROR_MESSAGES = {
    "missing_scope": platform_messages.SLACK_CANNOT_SEND_FILES,
    "file_uploads_disabled": platform_messages.SLACK_UPLOADS_DISABLED,
    "file_uploads_except_images_disabled": platform_messages.SLACK_UPLOADS_DISABLED,
    "file_type_not_allowed": platform_messages.SLACK_UPLOADS_DISABLED,
}
TOKEN_FIXES = {
    "xapp": spec.APP_TOKEN_FIX,
    "xoxb": (
        f"Under OAuth & Permissions, give the bot {' and '.join(spec.BOT_SCOPES)}, "
        "reinstall and copy its token."
    ),
}
CONNECTION_CLOSED = "The connection to Slack is closed."
CONNECTION_LOST = "The connection to Slack was lost."

# The SDK's socket client never raises: it logs an error, with the socket's secret URL, and retries forever.
# So each error record fails the connection instead of being written. The SDK's tasks inherit this variable.
_current_receiver: ContextVar["EventReceiver"] = ContextVar("current_receiver")


def _intercept_socket_error(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if receiver := _current_receiver.get(None):
        receiver.fail(_translate_error(error, "xapp") if error else PlatformUnavailableError(CONNECTION_LOST))
    return False


_socket_log = logging.getLogger("slack_worker.socket")
_socket_log.setLevel(logging.ERROR)
_socket_log.addFilter(_intercept_socket_error)


class SlackWebClient(AsyncWebClient):
    """Raises only `PlatformError`, also for the calls that the SDK's socket client makes."""

    async def api_call(self, api_method: str, **options: Any) -> AsyncSlackResponse:
        if not self.session or self.session.closed:  # The SDK would create a session that follows redirects.
            raise PlatformUnavailableError(CONNECTION_CLOSED)
        try:
            return await super().api_call(api_method, **options)
        except (SlackApiError, aiohttp.ClientError, OSError) as error:
            if isinstance(error, SlackApiError) and api_method.startswith("files."):
                match getattr(error.response, "data", None):
                    case {"error": str(code)} if code in UPLOAD_ERROR_MESSAGES:
                        raise FeatureUnavailableError(UPLOAD_ERROR_MESSAGES[code]()) from None
            raise _translate_error(error, "xapp" if api_method.startswith("apps.") else "xoxb") from None


class EventReceiver:
    """Passes the events of a Socket Mode connection to an `EventHandler`, until the first failure.

    Bolt runs each envelope in a task of its own. No listener awaits before it calls the handler, so the
    handler sees the events in the socket's order.
    """

    def __init__(
        self,
        handler: EventHandler,
        client: SlackWebClient,
        auth_response: AsyncSlackResponse,
        app_token: str,
        ping_interval_seconds: float,
    ) -> None:
        self._handler, self._client, self._bot_id = handler, client, auth_response["user_id"]
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[Exception] = self._loop.create_future()
        self._hello_deadline = 0.0  # Until this time, a closed socket is one that the SDK is replacing.
        self._background_tasks = BackgroundTasks()
        _current_receiver.set(self)
        self._socket_handler = AsyncSocketModeHandler(
            self._build_app(auth_response),
            app_token,
            logger=_socket_log,
            web_client=client,
            ping_interval=ping_interval_seconds,
        )

    async def receive_events(self, url: str) -> None:
        """Connect to `url`, and raise the first failure."""
        socket_client = self._socket_handler.client
        socket_client.wss_uri = url
        socket_client.proxy = get_proxy_url(url)  # The constructor ignores NO_PROXY.
        socket_client.default_auto_reconnect_enabled = False  # `common` reconnects, with a backoff.
        socket_client.on_message_listeners.append(self._on_frame)
        self._hello_deadline = self._loop.time() + CONNECT_TIMEOUT_SECONDS
        self._background_tasks.start_task(self._socket_handler.connect_async())  # type: ignore[no-untyped-call]
        # The SDK has no callback for a lost socket.
        while not self._failure.done():
            if await socket_client.is_connected():
                self._handler.on_heartbeat()
            elif self._loop.time() > self._hello_deadline:
                raise PlatformUnavailableError(CONNECTION_LOST)
            await asyncio.wait([self._failure], timeout=get_aligned_delay(SOCKET_CHECK_INTERVAL_SECONDS))
        raise self._failure.result()

    def fail(self, error: Exception) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    async def close(self) -> None:
        self.fail(PlatformUnavailableError(CONNECTION_CLOSED))
        await self._background_tasks.close()
        for _ in range(2):  # If the peer is silent, the first call times out and the second completes.
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                    await self._socket_handler.close_async()  # type: ignore[no-untyped-call]
                return

    def _build_app(self, auth_response: AsyncSlackResponse) -> AsyncApp:
        async def authorize_request() -> AuthorizeResult:
            # Bolt's default calls auth.test, and acknowledges and drops the event if that fails.
            return AuthorizeResult.from_auth_test_response(auth_test_response=auth_response)

        for variable in BOLT_VARIABLES:  # They would select another token, or OAuth mode.
            os.environ.pop(variable, None)
        app = AsyncApp(
            name="otw-chat",
            client=AsyncWebClient(base_url=self._client.base_url),  # Unused. `authorize` forbids a token.
            authorize=authorize_request,
            process_before_response=True,  # Acknowledge only after the listener has recorded the event.
            raise_error_for_unhandled_request=True,
            ignoring_self_events_enabled=False,
            attaching_conversation_kwargs_enabled=False,
        )
        app.use(self._reject_after_failure)
        app.event("message")(self._on_message)
        app.action(re.compile(""))(self._on_action)
        app.error(self._on_error)
        return app

    async def _reject_after_failure(self, next_: Callable[[], Awaitable[None]]) -> BoltResponse | None:
        """Leave the envelope unacknowledged. Recording it would move the cursor past a lost message."""
        if self._failure.done():
            return BoltResponse(status=503)
        await next_()
        return None

    async def _on_frame(self, frame: aiohttp.WSMessage) -> None:
        """Handle the frames that are not envelopes. This runs before Bolt sees any later frame."""
        if self._failure.done():
            return
        match frame.json() if frame.data else None:
            case {"type": "hello"}:
                self._hello_deadline = 0
                try:
                    self._handler.on_connected()
                except Exception as error:
                    self.fail(error)
            case {"type": "disconnect", "reason": "link_disabled"}:
                reason = "Socket Mode is off for this Slack app. Turn it on in the app's settings."
                self.fail(BotConfigurationError(reason))
            case {"type": "disconnect", "reason": "too_many_websockets"}:
                reason = "This Slack app has too many open sockets. Stop whatever else uses it."
                self.fail(PlatformUnavailableError(reason))
            case {"type": "disconnect"}:  # The SDK closes this socket, then opens another.
                self._hello_deadline = self._loop.time() + CONNECT_TIMEOUT_SECONDS

    async def _on_message(self, event: JsonObject) -> None:
        if message := parser.parse_event(event, self._bot_id):
            self._handler.on_message(message)

    async def _on_action(self, body: JsonObject, ack: AsyncAck) -> None:
        match body:
            case {"actions": [{"value": data}], "channel": {"id": chat_id}, "user": {"id": user_id}}:
                press = ButtonPress(
                    chat_id,
                    user_id,
                    data,
                    is_direct=chat_id.startswith("D"),
                    order_id=parse_ts(body["actions"][0]["action_ts"]),
                )
                if text := self._handler.on_button_press(press):
                    self._background_tasks.start_task(self._send_ephemeral(press, text), (PlatformError,))
        await ack()

    async def _on_error(self, error: Exception) -> BoltResponse | None:
        if isinstance(error, BoltUnhandledRequestError):
            return BoltResponse(status=200)  # Acknowledge it, or Slack would send it again.
        self.fail(error)
        return None

    async def _send_ephemeral(self, press: ButtonPress, text: str) -> None:
        await self._client.chat_postEphemeral(
            channel=press.chat_id, user=press.user_id, text=html.escape(text, quote=False), **LITERAL_OPTIONS
        )


class SlackConnection:
    def __init__(
        self,
        credential: str,
        origin: str,
        menu: CommandMenu,
        ping_interval_seconds: float = PING_INTERVAL_SECONDS,
    ) -> None:
        self._credential, self._ping_interval_seconds = credential, ping_interval_seconds
        self._receiver: EventReceiver | None = None
        self._file_transfer = files.FileTransfer(origin, spec.FILE_DOMAINS)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(keepalive_timeout=KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS),
            middlewares=[_require_json_response],
        )
        # The SDK's default retry handler can post a message twice.
        self._client = SlackWebClient(base_url=f"{origin}/api/", session=self._session, retry_handlers=[])
        self._client.proxy = get_proxy_url(origin)  # The constructor ignores NO_PROXY.

    async def open(self) -> BotIdentity:
        tokens = spec.parse_tokens(self._credential)
        self._app_token, self._client.token = tokens["xapp"], tokens["xoxb"]
        self._auth_response = await self._client.auth_test()
        if missing_scopes := spec.find_missing_scopes(self._auth_response.headers.get(spec.SCOPES_HEADER)):
            raise BotConfigurationError(
                f"The Slack bot lacks {' and '.join(missing_scopes)}. {TOKEN_FIXES['xoxb']}"
            )
        self._socket_url: str = (await self._client.apps_connections_open(app_token=self._app_token))["url"]
        return BotIdentity(self._auth_response["user_id"], self._auth_response["user"])

    async def listen(self, handler: EventHandler) -> None:
        self._receiver = EventReceiver(
            handler, self._client, self._auth_response, self._app_token, self._ping_interval_seconds
        )
        try:
            await self._receiver.receive_events(self._socket_url)
        finally:
            await self._receiver.close()

    async def fetch_missed_messages(self, chat_id: str, after_id: int) -> Sequence[IncomingMessage]:
        query = {"channel": chat_id, "oldest": format_ts(after_id)}
        # The history omits thread replies, and their parent may precede `after_id`.
        messages, earlier_page = await gather_pair(
            _fetch_pages(self._client.conversations_history, **query),
            self._client.conversations_history(
                channel=chat_id, latest=format_ts(after_id + 1), limit=MAX_EARLIER_THREADS
            ),
        )
        for parent in messages + earlier_page["messages"]:
            if parse_ts(parent.get("latest_reply", "0")) > after_id:
                with suppress(UndeliverableError):  # The thread was deleted in the meantime.
                    replies = await _fetch_pages(self._client.conversations_replies, ts=parent["ts"], **query)
                    messages += [reply for reply in replies if reply["ts"] != parent["ts"]]
        fields_by_id = {parse_ts(fields["ts"]): fields for fields in messages if "user" in fields}
        bot_id = self._auth_response["user_id"]
        return [parser.parse_message(fields, chat_id, bot_id) for _, fields in sorted(fields_by_id.items())]

    async def fetch_quote(self, chat_id: str, message_id: int) -> Quote | None:
        with suppress(UndeliverableError):  # The thread was deleted.
            page = await self._client.conversations_replies(
                channel=chat_id, ts=format_ts(message_id), limit=1
            )
            return parser.parse_quote(page["messages"][0]) if page["messages"] else None
        return None

    async def fetch_language(self, user_id: str) -> str:
        scopes_header = self._auth_response.headers.get(spec.SCOPES_HEADER, "")
        if not spec.find_missing_scopes(scopes_header, (spec.LANGUAGE_SCOPE,)):
            with suppress(BotConfigurationError):  # The scope is optional, and may have been removed.
                response = await self._client.users_info(user=user_id, include_locale=True)
                return str(response["user"].get("locale", ""))
        return ""

    async def set_menu(self, language: str, menu: CommandMenu) -> None:
        """Do nothing, since the bot registers no slash commands."""

    async def download_attachment(self, attachment: Attachment, max_bytes: int) -> bytes:
        headers = {"Authorization": f"Bearer {self._client.token}"}
        try:
            return await self._file_transfer.download_file(
                attachment.reference, attachment, max_bytes, headers
            )
        except UndeliverableError as error:
            # Slack does not name the cause. The scopes are read again, since a reinstall keeps the token.
            if not isinstance(error, AttachmentTooLargeError):
                scopes_header = (await self._client.auth_test()).headers.get(spec.SCOPES_HEADER)
                if spec.find_missing_scopes(scopes_header, ("files:read",)):
                    raise FeatureUnavailableError(platform_messages.SLACK_CANNOT_READ_FILES()) from None
            raise

    async def send_file(
        self, chat_id: str, file: OutgoingFile, caption: OutgoingMessage, idempotency_key: str = ""
    ) -> None:
        # The SDK's `files_upload_v2` would upload to any host, and would follow redirects.
        try:
            upload = await self._client.files_getUploadURLExternal(filename=file.name, length=len(file.data))
        except DeliveryUnknownError as error:  # Nothing is displayed before the last call.
            raise PlatformUnavailableError(error.message) from None
        await self._file_transfer.upload_file(upload["upload_url"], file.data)
        arguments = {"channel_id": chat_id, "files": [{"id": upload["file_id"], "title": file.name}]}
        if caption.text:
            arguments["blocks"] = [_disable_links(block) for block in _build_content(caption)["blocks"]]
        await self._client.api_call("files.completeUploadExternal", json=arguments)

    async def send_message(
        self,
        chat_id: str,
        message: OutgoingMessage,
        buttons: Sequence[Button] = (),
        idempotency_key: str = "",
    ) -> int:
        response = await self._client.chat_postMessage(channel=chat_id, **_build_content(message, buttons))
        return parse_ts(response["ts"])

    async def edit_message(
        self, chat_id: str, message_id: int, message: OutgoingMessage, buttons: Sequence[Button] = ()
    ) -> None:
        await self._client.chat_update(
            channel=chat_id, ts=format_ts(message_id), **_build_content(message, buttons)
        )

    async def check_connection(self) -> None:
        await self._client.auth_test()

    async def delete_message(self, chat_id: str, message_id: int) -> None:
        await self._client.chat_delete(channel=chat_id, ts=format_ts(message_id))

    async def send_typing(self, chat_id: str) -> None:
        """Do nothing, since Slack has no typing indicator for bots."""

    async def close(self) -> None:
        await self._session.close()
        if self._receiver:
            await self._receiver.close()


async def _fetch_pages(
    method: Callable[..., Awaitable[AsyncSlackResponse]], **query: Any
) -> list[JsonObject]:
    messages: list[JsonObject] = []
    cursor = None
    for _ in range(MAX_HISTORY_PAGES):
        page = await method(limit=HISTORY_PAGE_SIZE, cursor=cursor, **query)
        messages += page["messages"]
        if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
            break
    return messages


async def _require_json_response(request: ClientRequest, send_request: ClientHandlerType) -> ClientResponse:
    """Raise unless the response is JSON with status 200, so that no token follows a redirect."""
    response = await send_request(request)
    if response.status != 200 or response.content_type != "application/json":
        response.release()
        raise _translate_status(response.status, response.headers)
    return response


def _translate_status(status: int, headers: Mapping[str, str]) -> PlatformError:
    if status == 429:
        with suppress(ValueError):
            return RateLimitError(float(headers.get("Retry-After", "")))
    error_type = (
        PlatformUnavailableError
        if 300 <= status < 500
        else PlatformServerError
        if status >= 500
        else DeliveryUnknownError
    )
    return error_type(f"Slack's API failed (HTTP {status}).")


def _translate_error(error: BaseException, token_kind: spec.TokenKind) -> PlatformError:
    """Return the `PlatformError` for `error`, without its text, which can contain a token or a message."""
    match error:
        case PlatformError():
            return error
        case SlackApiError():
            match getattr(error.response, "data", None):
                case {"error": "ratelimited" | "rate_limited"}:
                    return _translate_status(429, error.response.headers)
                case {"error": str(code)} if spec.is_token_error(code):
                    return BotConfigurationError(
                        f"Slack refuses the {token_kind}- token ({code}). {TOKEN_FIXES[token_kind]}"
                    )
                case {"error": str(code)}:
                    return ERROR_TYPES.get(code, UndeliverableError)(f"Slack answered {code}.")
            return DeliveryUnknownError("Slack's response cannot be read.")
        case aiohttp.WSServerHandshakeError():
            return _translate_status(error.status, error.headers or {})
        case _ if isinstance(error, CONNECT_ERRORS):
            return PlatformUnavailableError(
                f"Slack cannot be reached ({type(error).__name__}). Check the network."
            )
    return DeliveryUnknownError(f"Slack's response was lost ({type(error).__name__}).")


def _build_content(message: OutgoingMessage, buttons: Sequence[Button] = ()) -> JsonObject:
    # Without a block, `text` would be parsed as mrkdwn, and buttons would hide it.
    element = {"type": "text", "text": html.unescape(message.text)}
    section = {"type": "rich_text_section", "elements": [element]}
    blocks = list(message.rich_content) or [{"type": "rich_text", "elements": [section]}]
    if buttons:
        blocks.append({"type": "actions", "elements": [_build_button(button) for button in buttons]})
    return {"text": message.text, "blocks": blocks, **LITERAL_OPTIONS}


def _disable_links(node: JsonObject) -> JsonObject:
    """Return `node` with its links as code, since an upload has no option that disables link previews."""
    if node["type"] == "link":
        return {"type": "text", "text": node["url"], "style": {"code": True}}
    return (
        node | {"elements": [_disable_links(child) for child in node["elements"]]}
        if "elements" in node
        else node
    )


def _build_button(button: Button) -> JsonObject:
    element = {"type": "button", "text": {"type": "plain_text", "text": button.label}, "value": button.data}
    return element | ({"style": "primary"} if button.is_primary else {})


ADAPTER = PlatformAdapter("slack", SlackConnection)

if __name__ == "__main__":
    from common.worker.main import run_worker

    run_worker(ADAPTER)
