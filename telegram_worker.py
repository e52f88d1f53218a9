"""The Telegram worker, which long-polls with python-telegram-bot's `Bot.get_updates`."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar, cast

import aiohttp
import telegram
from telegram.error import BadRequest, Conflict, Forbidden, InvalidToken, RetryAfter
from telegram.request import BaseRequest, RequestData

from common.adapter import (
    Attachment,
    BotConfigurationError,
    BotIdentity,
    Button,
    CommandMenu,
    DeliveryUnknownError,
    EventHandler,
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
from common.i18n.messages.platforms import ATTACHMENT_UNAVAILABLE
from common.net.http import HttpClient
from common.platforms import files
from common.platforms.telegram import parser
from common.platforms.telegram.spec import TELEGRAM
from common.tasks import BackgroundTasks

P = ParamSpec("P")
T = TypeVar("T")
JsonObject = dict[str, Any]

POLL_TIMEOUT_SECONDS = 30  # Polls alternate between the pooled connections, which keeps one open for a reply.
RESPONSE_TIMEOUT_SECONDS = 12  # For any call, in addition to a poll's own timeout.
CONNECT_TIMEOUT_SECONDS = 8

ALLOWED_UPDATES = ("message", "edited_message", "callback_query")
RAW_UPDATE_KEY = "otw_chat_raw_update"
MAX_CAPTION_UNITS = 1024  # UTF-16 code units.
MAX_DOWNLOAD_BYTES = 20 * 2**20
NO_PREVIEW_OPTIONS = telegram.LinkPreviewOptions(is_disabled=True)
CONNECT_ERRORS = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)

INVALID_TOKEN = (
    "Telegram refuses the bot token. Get it from @BotFather; set it with `binding set NAME --secret`."
)
WEBHOOK_CONFLICT = (
    "A webhook takes this bot's messages. Remove it (the Bot API's deleteWebhook), or use a new bot."
)
POLLER_CONFLICT = "Another program, perhaps the app, reads this bot's messages. Stop it, or use a new bot."

os.environ["PTB_TIMEDELTA"] = "1"  # Opts in to `timedelta` values. Otherwise a 429 prints a warning.


class AiohttpRequest(BaseRequest):
    """Sends the library's calls through `common.net`, which uses less CPU and memory than httpx."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._http = HttpClient()
        self._is_closed = False

    @property
    def read_timeout(self) -> float:
        return self._timeout_seconds

    async def initialize(self) -> None:
        """Do nothing, since connections open on first use."""

    async def shutdown(self) -> None:
        self._is_closed = True
        await self._http.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        *_: object,
        **__: object,
    ) -> tuple[int, bytes]:
        if self._is_closed:
            raise PlatformUnavailableError("The connection to Telegram is closed.")
        total_seconds = read_timeout if isinstance(read_timeout, int | float) else self._timeout_seconds
        timeout = aiohttp.ClientTimeout(total=total_seconds, connect=CONNECT_TIMEOUT_SECONDS)
        async with self._http.request(method, url, timeout=timeout, **_build_body(request_data)) as response:
            # An error page may quote the URL, which contains the token, so it is never read.
            if response.content_type != "application/json":
                if response.status == 413:
                    raise UndeliverableError("Telegram refused the call because it is too large.")
                error_type = (
                    PlatformUnavailableError
                    if 300 <= response.status < 500
                    else PlatformServerError
                    if response.status >= 500
                    else DeliveryUnknownError
                )
                raise error_type(
                    f"Something other than Telegram's API answered (HTTP {response.status}). "
                    "If this lasts, check OTW_CHAT_TELEGRAM_API and HTTPS_PROXY."
                )
            if response.status >= 500:
                raise PlatformServerError(f"Telegram failed with status {response.status}.")
            return response.status, await response.read()

    @staticmethod
    def parse_json_payload(payload: bytes) -> JsonObject:
        """Parse `payload`, and move each update's content to a key that the library leaves unparsed.

        The library logs invalid JSON. It also fails and logs a whole batch if it cannot parse one update,
        which any Telegram user could cause, and it lacks the newest kinds of content.
        """
        try:
            body: JsonObject = json.loads(payload.decode(errors="replace"))
        except ValueError:
            raise DeliveryUnknownError("Telegram gave no usable response (invalid JSON).") from None
        match body:
            case {"result": [{"update_id": _}, *_] as updates}:
                body["result"] = [
                    {"update_id": update["update_id"], RAW_UPDATE_KEY: update} for update in updates
                ]
        return body


class TelegramConnection:
    def __init__(
        self,
        credential: str,
        origin: str,
        menu: CommandMenu,
        timeout_seconds: float = RESPONSE_TIMEOUT_SECONDS,
    ) -> None:
        self._token, self._origin, self._menu = credential.strip(), origin, menu
        self._request = AiohttpRequest(timeout_seconds)
        self._background_tasks = BackgroundTasks()

    async def open(self) -> BotIdentity:
        if not TELEGRAM.is_valid_credential(self._token):
            raise BotConfigurationError(INVALID_TOKEN)
        self._bot = telegram.Bot(
            self._token,
            base_url=f"{self._origin}/bot",
            base_file_url=f"{self._origin}/file/bot",
            request=self._request,
            get_updates_request=self._request,
        )
        bot_user = await _call_api(self._bot.get_me)
        self._identity = BotIdentity(str(bot_user.id), bot_user.username or bot_user.first_name)
        return self._identity

    async def listen(self, handler: EventHandler) -> None:
        offset = 0
        updates = await self._poll_updates(offset, timeout_seconds=0)
        handler.on_connected()
        if self._menu:
            self._start_background_call(self._bot.set_my_commands, self._menu)
        while True:
            handler.on_heartbeat()
            for update in updates:
                self._dispatch_update(update.api_kwargs[RAW_UPDATE_KEY], handler)
                offset = update.update_id + 1
            updates = await self._poll_updates(offset, POLL_TIMEOUT_SECONDS)

    async def fetch_missed_messages(self, chat_id: str, after_id: int) -> Sequence[IncomingMessage]:
        return ()

    async def fetch_quote(self, chat_id: str, message_id: int) -> Quote | None:
        """Return None, since a reply carries its original and a bot cannot fetch a message."""
        return None

    async def fetch_language(self, user_id: str) -> str:
        """Return no tag, since each update carries it."""
        return ""

    async def set_menu(self, language: str, menu: CommandMenu) -> None:
        await _call_api(self._bot.set_my_commands, menu, language_code=language)

    async def download_attachment(self, attachment: Attachment, max_bytes: int) -> bytes:
        max_bytes = min(max_bytes, MAX_DOWNLOAD_BYTES)
        files.check_declared_size(attachment, max_bytes)
        try:
            file = await _call_api(self._bot.get_file, attachment.reference)
        except UndeliverableError as error:
            if "too big" in str(error):  # Telegram has no error code for this.
                raise files.build_size_error(max_bytes) from None
            raise UndeliverableError(ATTACHMENT_UNAVAILABLE()) from None
        # `file_path` is a URL with the token. The library's download methods have no size limit.
        url = file.file_path or ""
        if not url.startswith(self._bot.base_file_url):
            raise UndeliverableError(ATTACHMENT_UNAVAILABLE())
        return await files.FileTransfer(self._origin).download_file(url, attachment, max_bytes)

    async def send_file(
        self, chat_id: str, file: OutgoingFile, caption: OutgoingMessage, idempotency_key: str = ""
    ) -> None:
        is_caption_too_long = len(caption.text.encode("utf-16-le", "replace")) > 2 * MAX_CAPTION_UNITS
        options = parser.parse_chat_id(chat_id)
        options["read_timeout"] = files.TRANSFER_TIMEOUT_SECONDS
        if caption.text and not is_caption_too_long:
            options |= {"caption": caption.text, "caption_entities": caption.rich_content or None}
        upload = telegram.InputFile(file.data, file.name)
        if file.is_image:
            await _call_api(self._bot.send_photo, photo=upload, **options)
        else:
            await _call_api(self._bot.send_document, document=upload, **options)
        if is_caption_too_long:
            await self.send_message(chat_id, caption)

    async def send_message(
        self,
        chat_id: str,
        message: OutgoingMessage,
        buttons: Sequence[Button] = (),
        idempotency_key: str = "",
    ) -> int:
        options = parser.parse_chat_id(chat_id) | _build_content(message, buttons)
        return (await _call_api(self._bot.send_message, **options)).message_id

    async def edit_message(
        self, chat_id: str, message_id: int, message: OutgoingMessage, buttons: Sequence[Button] = ()
    ) -> None:
        chat_id, content = parser.parse_chat_id(chat_id)["chat_id"], _build_content(message, buttons)
        try:
            await _call_api(self._bot.edit_message_text, chat_id=chat_id, message_id=message_id, **content)
        except UndeliverableError as error:
            if "is not modified" not in str(error):  # Telegram has no error code for this.
                raise

    async def check_connection(self) -> None:
        await _call_api(self._bot.get_me)

    async def delete_message(self, chat_id: str, message_id: int) -> None:
        await _call_api(self._bot.delete_message, parser.parse_chat_id(chat_id)["chat_id"], message_id)

    async def send_typing(self, chat_id: str) -> None:
        await _call_api(self._bot.send_chat_action, action="typing", **parser.parse_chat_id(chat_id))

    async def close(self) -> None:
        await asyncio.gather(self._background_tasks.close(), self._request.shutdown())

    async def _poll_updates(self, offset: int, timeout_seconds: int) -> Sequence[telegram.Update]:
        """Return the updates from `offset` on, which acknowledges all earlier ones."""
        return await _call_api(
            self._bot.get_updates, offset, timeout=timeout_seconds, allowed_updates=ALLOWED_UPDATES
        )

    def _dispatch_update(self, update: JsonObject, handler: EventHandler) -> None:
        event = parser.parse_update(update, self._identity)
        if isinstance(event, IncomingMessage):
            handler.on_message(event)
        elif event and (text := handler.on_button_press(event)) is not None:
            self._start_background_call(self._bot.answer_callback_query, update["callback_query"]["id"], text)

    def _start_background_call(self, method: Callable[..., Awaitable[bool]], *arguments: Any) -> None:
        """Call `method` without waiting for it. Its failure is harmless, and is ignored."""
        self._background_tasks.start_task(_call_api(method, *arguments), expected_errors=(PlatformError,))


def _build_body(request_data: RequestData | None) -> JsonObject:
    """Return the request's `json` option, or its `data` option if it uploads a file."""
    if not (request_data and request_data.contains_files):
        return {"json": request_data.parameters if request_data else {}}
    form = aiohttp.FormData(request_data.json_parameters, quote_fields=False)
    for name, (filename, data, media_type) in request_data.multipart_data.items():
        form.add_field(name, data, filename=filename, content_type=media_type)
    return {"data": form}


def _build_content(message: OutgoingMessage, buttons: Sequence[Button]) -> dict[str, Any]:
    row = [telegram.InlineKeyboardButton(button.label, callback_data=button.data) for button in buttons]
    keyboard = telegram.InlineKeyboardMarkup([row]) if row else None
    entities = message.rich_content or None
    return {
        "text": message.text,
        "entities": entities,
        "link_preview_options": NO_PREVIEW_OPTIONS,
        "reply_markup": keyboard,
    }


async def _call_api(method: Callable[P, Awaitable[T]], *arguments: P.args, **options: P.kwargs) -> T:
    try:
        return await method(*arguments, **options)
    except Exception as error:
        platform_error = _translate_error(error)
    # Raised outside the `except` block, so that `__context__` holds no error that quotes the token.
    raise platform_error from None


def _translate_error(error: Exception) -> PlatformError:
    cause = error.__cause__ or error  # The library wraps whatever `do_request` raises.
    match error:
        case _ if isinstance(cause, PlatformError):
            return cause
        case InvalidToken():
            return BotConfigurationError(INVALID_TOKEN)
        case RetryAfter():
            return RateLimitError(cast(timedelta, error.retry_after).total_seconds())
        case Conflict():
            is_webhook = "webhook" in error.message.lower()
            return PlatformUnavailableError(WEBHOOK_CONFLICT if is_webhook else POLLER_CONFLICT)
        case BadRequest() | Forbidden():
            error_type = InvalidMarkupError if "entit" in error.message.lower() else UndeliverableError
            return error_type(f"Telegram refused the call: {error.message}.")
        case _ if isinstance(cause, CONNECT_ERRORS):
            return PlatformUnavailableError(
                f"Telegram cannot be reached ({type(cause).__name__}). Check the network and HTTPS_PROXY."
            )
    return DeliveryUnknownError(f"Telegram gave no usable response ({type(cause).__name__}).")


ADAPTER = PlatformAdapter("telegram", TelegramConnection)

if __name__ == "__main__":
    from common.worker.main import run_worker

    run_worker(ADAPTER)
