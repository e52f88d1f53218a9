"""The Discord worker, on `discord.Client`.

`common` owns the retry policy and the session budget. The library's retries are therefore disabled, and each
`listen` starts exactly one session, which it resumes for as long as Discord allows.
"""

import asyncio
import io
import json
import logging
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import discord
from yarl import URL

from common.adapter import (
    Attachment,
    BotConfigurationError,
    BotIdentity,
    Button,
    ButtonPress,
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
from common.net.http import KEEP_ALIVE_SECONDS, get_proxy_url
from common.platforms import files
from common.platforms.content import MessageContent, format_poll, join_lines, strip_leading_mention
from common.platforms.discord import parser
from common.platforms.discord.spec import DISCORD, FILE_DOMAINS
from common.tasks import BackgroundTasks

logging.getLogger("discord").setLevel(logging.ERROR)  # Lower levels log message text and voice warnings.

REQUEST_TIMEOUT_SECONDS = 20
CONNECT_TIMEOUT_SECONDS = 10
CLOSE_TIMEOUT_SECONDS = 0.5
STALL_TIMEOUT_SECONDS = 60  # One unacknowledged heartbeat: Discord's interval is about 41 s.
RESUME_INTERVAL_SECONDS = 1
RESERVED_SESSION_COUNT = 50  # Discord resets the token of a bot that starts more than 1,000 sessions a day.
HISTORY_PAGE_SIZE, MAX_HISTORY_PAGES = 100, 10
INVALID_SESSION_OPCODE, HEARTBEAT_ACK_OPCODE = 9, 11
USER_AGENT = f"DiscordBot (otw-chat, {discord.__version__})"
# Pins and calls are system messages, although their author is the user.
USER_MESSAGE_TYPES = (discord.MessageType.default, discord.MessageType.reply)
BLOCKED_ERROR_CODES, INVALID_CONTENT_ERROR_CODES = (50007, 50278), (50006, 50035)
TRANSIENT_ERROR_CODES = (40003, 40004, 40333)  # Too many new DMs, sending paused, and blocked by Cloudflare.

INVALID_TOKEN = (
    "Discord refused the bot token. Reset it on the Developer Portal's Bot page, and set the new one."
)
SESSION_ENDED = "Discord ended the session."
CONNECTION_CLOSED = "The connection to Discord was closed."
NOT_DISCORD = "The response is not from Discord's API. Check OTW_CHAT_DISCORD_API and the proxy."
FATAL_CLOSE_CODES = {
    4004: INVALID_TOKEN,
    **dict.fromkeys(
        (4010, 4011), "Discord requires sharding for this bot. Create a new bot for otw-chat alone."
    ),
    **dict.fromkeys((4012, 4013), "Discord no longer accepts this version of its API. Upgrade otw-chat."),
    4014: "Discord refused the Direct Messages intent. Check the Developer Portal's Bot page.",
}


async def check_response(
    _session: object,
    _context: object,
    trace: aiohttp.TraceRequestEndParams | aiohttp.TraceRequestRedirectParams,
) -> None:
    """Raise a `PlatformError` unless the response is a success from Discord's API.

    This trace callback runs first, so aiohttp follows no redirect and discord.py retries no request.
    """
    response = trace.response
    status, is_json = response.status, response.headers.get("Content-Type") == "application/json"
    if status == 200 and not is_json and response.content_length != 0:
        raise DeliveryUnknownError(NOT_DISCORD)
    if status < 300:
        return
    async with response:
        body = await response.json() if response.content_type == "application/json" else {}
    if status == 429:
        delay_seconds = float(body.get("retry_after") or response.headers.get("Retry-After", 5))
        # A response without JSON is from Cloudflare, which blocks every call.
        raise RateLimitError(delay_seconds, is_global=bool(body.get("global", not body)))
    if status >= 500:
        raise PlatformServerError(f"Discord failed with status {status}.")
    if status == 401:
        raise BotConfigurationError(INVALID_TOKEN)
    if not (error_code := int(body.get("code", 0))):
        raise PlatformUnavailableError(f"{NOT_DISCORD} The status was {status}.")
    if error_code in TRANSIENT_ERROR_CODES:
        raise PlatformUnavailableError(f"Discord refused the call for now, with error code {error_code}.")
    if error_code in BLOCKED_ERROR_CODES:
        raise UndeliverableError("This person blocks the bot, or shares no server with it that allows DMs.")
    error_class = InvalidMarkupError if error_code in INVALID_CONTENT_ERROR_CODES else UndeliverableError
    raise error_class(f"Discord refused the call with error code {error_code}.")


@asynccontextmanager
async def translate_errors(timeout_seconds: float = REQUEST_TIMEOUT_SECONDS) -> AsyncIterator[None]:
    """Limit a REST call to `timeout_seconds`, and raise its failure as a `PlatformError`.

    A library error can hold the request's headers, so only its class name is reported.
    """
    try:
        async with asyncio.timeout(timeout_seconds):
            yield
    except discord.RateLimited as error:
        raise RateLimitError(error.retry_after) from None
    except (
        aiohttp.ClientConnectorError,
        aiohttp.ConnectionTimeoutError,
        aiohttp.ClientHttpProxyError,
        RuntimeError,  # The HTTP session is closed.
    ) as error:
        raise PlatformUnavailableError(f"Discord cannot be reached ({type(error).__name__}).") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise DeliveryUnknownError(f"Discord's response was lost ({type(error).__name__}).") from None


def check_gateway_url(url: URL, origin: str) -> None:
    """Reject a gateway `url` without TLS, unless `origin` is an http:// one on the same host."""
    origin_url = URL(origin)
    if url.scheme != "wss" and (origin_url.scheme, origin_url.host) != ("http", url.host):
        raise BotConfigurationError(
            "The gateway's URL would expose the token. Configure the relay to return a wss:// URL."
        )


def read_content(body: discord.Message | discord.MessageSnapshot) -> MessageContent:
    content = MessageContent(has_unreadable_content=bool(body.stickers))
    content.add_text(body.content)
    if isinstance(body, discord.Message) and body.poll:
        content.add_text(format_poll(body.poll.question, (answer.text for answer in body.poll.answers)))
    for embed in body.embeds:
        if not is_link_preview(embed, body.content):
            parser.add_embed(content, embed.to_dict())
    for component in body.components:
        parser.add_component(content, component.to_dict())
    for file in body.attachments:
        content.add_file(
            file.url,
            name=file.filename,
            media_type=file.content_type or "",
            size_bytes=file.size,
            is_voice=file.is_voice_message(),
        )
    return content


def read_contents(message: discord.Message) -> list[MessageContent]:
    """Return the content of `message`, then that of each message that it forwards."""
    return [read_content(message), *map(read_content, message.message_snapshots)]


def is_link_preview(embed: discord.Embed, text: str) -> bool:
    """Return whether Discord generated `embed` for a link in `text`."""
    return bool(embed.url) and (embed.type != "rich" or str(embed.url) in text) and "://" in text


def has_external_content(message: discord.Message) -> bool:
    """Return whether `message` is a forward, or has an embed, which a person cannot write."""
    is_forward = message.reference and message.reference.type is discord.MessageReferenceType.forward
    has_embed = not all(is_link_preview(embed, message.content) for embed in message.embeds)
    return bool(is_forward or message.message_snapshots or has_embed)


def convert_quote(original: discord.Message) -> Quote:
    text = join_lines(content.format_as_quote() for content in read_contents(original))
    return Quote(text, is_from_chat=not has_external_content(original))


def convert_message(message: discord.Message, bot_id: int, *, is_group_dm: bool = False) -> IncomingMessage:
    author, is_forwarded = message.author, has_external_content(message)
    contents = read_contents(message)
    own_text, forwarded_text = contents[0].text, join_lines(content.text for content in contents[1:])
    if is_forwarded:  # Only `content` is the sender's.
        embedded_text = own_text.removeprefix(message.content).lstrip("\n")
        own_text, forwarded_text = message.content, join_lines([embedded_text, forwarded_text])
    reference = message.reference if message.type is discord.MessageType.reply else None
    original = reference and reference.resolved
    quote = convert_quote(original) if isinstance(original, discord.Message) else Quote("", False)
    attachments = tuple(attachment for content in contents for attachment in content.attachments)
    is_empty = not (own_text or forwarded_text or attachments)
    return IncomingMessage(
        id=message.id,
        chat_id=str(message.channel.id),
        user_id=str(author.id),
        user_name=author.name,
        text=strip_leading_mention(own_text, f"<@!?{bot_id}>") or None,
        sent_at=(message.edited_at or message.created_at).timestamp(),
        is_direct=message.channel.type is discord.ChannelType.private and not is_group_dm,
        is_human=message.type in USER_MESSAGE_TYPES and not (author.bot or author.system),
        is_edited=message.edited_at is not None,
        is_forwarded=is_forwarded,
        reply_to_id=reference.message_id if reference else None,
        forwarded_text=forwarded_text,
        quoted_text=quote.text,
        is_quote_from_chat=quote.is_from_chat,
        attachments=attachments,
        has_unreadable_content=is_empty or any(content.has_unreadable_content for content in contents),
    )


def build_view(buttons: Sequence[Button]) -> discord.ui.View:
    """Return a stopped view, which the library renders but never stores. Presses go to `on_interaction`."""
    view = discord.ui.View(timeout=None)
    for button in buttons:
        style = discord.ButtonStyle.primary if button.is_primary else discord.ButtonStyle.secondary
        view.add_item(discord.ui.Button(style=style, label=button.label, custom_id=button.data))
    view.stop()
    return view


class DiscordConnector(aiohttp.TCPConnector):
    """Times out before the request does, so that an unreachable host is not an unknown delivery."""

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)

    async def connect(self, *arguments: Any, **options: Any) -> Any:
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            return await super().connect(*arguments, **options)


class RelayConnector(DiscordConnector):
    """Sends requests to the origin in OTW_CHAT_DISCORD_API, and is used only when that variable is set.

    discord.py has no option for the origin, so this class alone depends on undocumented API.
    """

    def __init__(self, origin: str) -> None:
        super().__init__()
        self._origin = origin
        self.gateway_url = URL()  # From the relay's `/gateway/bot`. It replaces the library's default.

    async def connect(self, *arguments: Any, **options: Any) -> Any:
        request: aiohttp.ClientRequest = arguments[0]
        url = request.url
        if "Upgrade" not in request.headers:
            url = URL(self._origin + url.raw_path_qs)
        elif url.host == discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY.host:
            url = self.gateway_url.with_query(url.query)
        request.url, request.headers["Host"] = url, url.host_port_subcomponent or ""
        proxy_url = get_proxy_url(str(url))
        request.update_proxy(URL(proxy_url) if proxy_url else None, None, None)
        return await super().connect(*arguments, **options)


class DiscordClient(discord.Client):
    """Passes the events of one gateway session to an `EventHandler`, and caches none of them.

    The library starts a task for each event, in the order of arrival. No event method awaits, which keeps
    that order.
    """

    def __init__(
        self, origin: str, connector: DiscordConnector, proxy_url: str | None, stall_timeout_seconds: float
    ) -> None:
        self.trace_config = aiohttp.TraceConfig()
        self.trace_config.on_request_start.append(self._before_request)
        self.trace_config.on_request_redirect.append(check_response)
        self.trace_config.on_request_end.append(check_response)
        super().__init__(
            intents=discord.Intents(dm_messages=True),
            max_messages=None,
            allowed_mentions=discord.AllowedMentions.none(),
            connector=connector,
            proxy=proxy_url,
            http_trace=self.trace_config,
            max_ratelimit_timeout=30,
            heartbeat_timeout=stall_timeout_seconds,
            guild_ready_timeout=0,
            enable_debug_events=True,  # For `on_socket_raw_receive`.
        )
        self._origin = origin
        self._event_handler: EventHandler | None = None  # None once the session has failed.
        self._errors: asyncio.Queue[BaseException] = asyncio.Queue()
        self._background_tasks = BackgroundTasks()
        self._gateway_task: asyncio.Task[None] | None = None
        self._handshake_timer: asyncio.TimerHandle | None = None
        self._is_established = False  # The latest socket has received READY or RESUMED.
        self._next_resume_at = 0.0
        self._group_message_ids: set[int] = set()  # Each stays only until its `on_message`.

    @property
    def user_id(self) -> int:
        assert self.user is not None
        return self.user.id

    async def run_session(self, handler: EventHandler) -> None:
        """Pass events to `handler`, and raise the first error of the gateway or of `handler`."""
        self._event_handler = handler
        self._gateway_task = self._background_tasks.start_task(self._run_gateway())
        try:
            raise await self._errors.get()
        finally:
            await self._stop_gateway()

    async def close(self) -> None:
        """Do nothing: `connect` calls this on a gateway error, which would abort the REST calls in flight."""

    async def shut_down(self) -> None:
        """End the session and its heartbeat thread, and cancel the background calls."""
        await self._stop_gateway()
        await self._background_tasks.close()
        if not self.is_closed():
            with suppress(TimeoutError):  # A stalled peer never completes the closing handshake.
                await asyncio.wait_for(super().close(), CLOSE_TIMEOUT_SECONDS)

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        """Refuse a second IDENTIFY, because `common` charges the session budget once for each connection."""
        if not initial:
            raise PlatformUnavailableError(SESSION_ENDED)

    async def on_connect(self) -> None:
        self._is_established = True
        if self._event_handler:
            self._event_handler.on_connected()

    on_resumed = on_connect

    async def on_socket_raw_receive(self, text: str) -> None:
        """Report liveness, and read the two facts that the library's other events omit."""
        self._cancel_handshake_timer()
        frame = json.loads(text)
        if frame["op"] == INVALID_SESSION_OPCODE and not frame["d"]:
            # Failing in `before_identify_hook` would be later, and would orphan a new heartbeat thread.
            self._fail_session(PlatformUnavailableError(SESSION_ENDED))
        elif frame.get("t") == "MESSAGE_CREATE":
            if frame["d"].get("channel_type") == discord.ChannelType.group.value:
                self._group_message_ids.add(int(frame["d"]["id"]))
        elif frame["op"] == HEARTBEAT_ACK_OPCODE and self._event_handler:
            self._event_handler.on_heartbeat()

    async def on_message(self, message: discord.Message) -> None:
        is_group_dm = message.id in self._group_message_ids
        self._group_message_ids.discard(message.id)
        if self._event_handler and message.author != self.user:
            self._event_handler.on_message(convert_message(message, self.user_id, is_group_dm=is_group_dm))

    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        message = event.message
        is_group_dm = event.data.get("channel_type") == discord.ChannelType.group.value
        # A link preview or a pin also updates a message, but sets no edit time.
        if self._event_handler and message.edited_at and message.author != self.user:
            self._event_handler.on_message(convert_message(message, self.user_id, is_group_dm=is_group_dm))

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if not self._event_handler or interaction.type is not discord.InteractionType.component:
            return
        component_data: Any = interaction.data
        press = ButtonPress(
            chat_id=str(interaction.channel_id),
            user_id=str(interaction.user.id),
            data=component_data["custom_id"],
            is_direct=isinstance(interaction.channel, discord.DMChannel),
            order_id=interaction.id,
            language=str(interaction.locale),
        )
        if (text := self._event_handler.on_button_press(press)) is not None:
            # The press has already taken effect and Discord accepts no late response, so there is no retry.
            self._background_tasks.start_task(self._respond_to_press(interaction, text), (PlatformError,))

    async def on_error(self, event_method: str, /, *arguments: Any, **options: Any) -> None:
        """Fail the session, so that the next connection catches up on the message that was not recorded."""
        if error := sys.exception():
            self._fail_session(error)

    async def _respond_to_press(self, interaction: discord.Interaction, text: str) -> None:
        async with translate_errors():
            if text:
                await interaction.response.send_message(text, ephemeral=True, suppress_embeds=True)
            else:
                await interaction.response.defer()

    async def _run_gateway(self) -> None:
        try:
            await self.connect(reconnect=False)
        except discord.ConnectionClosed as error:
            if reason := FATAL_CLOSE_CODES.get(error.code):
                self._fail_session(BotConfigurationError(f"{reason} The close code was {error.code}."))
        # The library raises AttributeError when its first socket closes before HELLO.
        except (aiohttp.ClientError, OSError, ValueError, AttributeError, DeliveryUnknownError) as error:
            self._fail_handshake(type(error).__name__)
        except Exception as error:
            self._fail_session(error)
        self._fail_session(PlatformUnavailableError(CONNECTION_CLOSED))

    async def _before_request(
        self, _session: object, _context: object, trace: aiohttp.TraceRequestStartParams
    ) -> None:
        """Check, pace and time each gateway handshake. The library resumes at once and without a limit."""
        if "Upgrade" not in trace.headers:
            return
        check_gateway_url(trace.url, self._origin)
        if self._handshake_timer:  # Only the first handshake is not a resume.
            await asyncio.sleep(self._next_resume_at - time.monotonic())
            if not (self._is_established and self._event_handler):
                raise PlatformUnavailableError(SESSION_ENDED)
            self._is_established, self._next_resume_at = False, time.monotonic() + RESUME_INTERVAL_SECONDS
        self._handshake_timer = asyncio.get_running_loop().call_later(
            REQUEST_TIMEOUT_SECONDS, self._fail_handshake, TimeoutError.__name__
        )

    def _cancel_handshake_timer(self) -> None:
        if self._handshake_timer:
            self._handshake_timer.cancel()

    def _fail_handshake(self, error_name: str) -> None:
        self._fail_session(PlatformUnavailableError(f"Discord's gateway cannot be reached ({error_name})."))

    def _fail_session(self, error: BaseException) -> None:
        """Stop passing on events at once, since a later message would move the cursor past a lost one."""
        if self._event_handler:
            self._event_handler = None
            self._errors.put_nowait(error)

    async def _stop_gateway(self) -> None:
        self._fail_session(PlatformUnavailableError(CONNECTION_CLOSED))
        # `connect` uses `asyncio.wait_for`, which can swallow a cancellation on Python 3.11.
        while self._gateway_task and self._gateway_task.cancel():
            await asyncio.wait([self._gateway_task], timeout=0.1)
        self._cancel_handshake_timer()


class DiscordConnection:
    def __init__(
        self,
        credential: str,
        origin: str,
        _menu: CommandMenu,
        *,
        stall_timeout_seconds: float = STALL_TIMEOUT_SECONDS,
    ) -> None:
        self._credential, self._origin, self._proxy_url = credential, origin, get_proxy_url(origin)
        self._connector = DiscordConnector() if origin == DISCORD.origin else RelayConnector(origin)
        self._client = DiscordClient(origin, self._connector, self._proxy_url, stall_timeout_seconds)

    async def open(self) -> BotIdentity:
        if not DISCORD.is_valid_credential(self._credential):
            raise BotConfigurationError(INVALID_TOKEN)
        async with translate_errors():
            await self._client.login(self._credential)
        user = self._client.user
        assert user is not None
        return BotIdentity(str(user.id), user.name)

    async def listen(self, handler: EventHandler) -> None:
        gateway = await self._fetch_gateway_info()
        if (limit := gateway["session_start_limit"])["remaining"] <= RESERVED_SESSION_COUNT:
            reason = "Discord's sessions for today are nearly used up. Does another program use this bot?"
            raise RateLimitError(limit["reset_after"] / 1000, reason)
        if isinstance(self._connector, RelayConnector):
            self._connector.gateway_url = URL(gateway["url"])
            check_gateway_url(self._connector.gateway_url, self._origin)
        await self._client.run_session(handler)

    async def fetch_missed_messages(self, chat_id: str, after_id: int) -> Sequence[IncomingMessage]:
        channel, after = self._get_channel(chat_id), discord.Object(after_id)
        async with translate_errors():
            messages = [message async for message in channel.history(limit=HISTORY_PAGE_SIZE, after=after)]
        if len(messages) == HISTORY_PAGE_SIZE:  # The backlog may exceed the limit, so restart at the newest.
            limit = HISTORY_PAGE_SIZE * MAX_HISTORY_PAGES
            async with translate_errors(REQUEST_TIMEOUT_SECONDS * MAX_HISTORY_PAGES):
                history = channel.history(limit=limit, after=after, oldest_first=False)
                messages = [message async for message in history][::-1]
        bot_id = self._client.user_id
        return [convert_message(message, bot_id) for message in messages if message.author.id != bot_id]

    async def fetch_quote(self, chat_id: str, message_id: int) -> Quote | None:
        with suppress(UndeliverableError):  # The message was deleted.
            async with translate_errors():
                return convert_quote(await self._get_channel(chat_id).fetch_message(message_id))
        return None

    async def fetch_language(self, user_id: str) -> str:
        """Return no tag, since Discord reveals it only with a button press."""
        return ""

    async def set_menu(self, language: str, menu: CommandMenu) -> None:
        """Do nothing, since the bot registers no slash commands."""

    async def download_attachment(self, attachment: Attachment, max_bytes: int) -> bytes:
        transfer = files.FileTransfer(self._origin, FILE_DOMAINS)  # The URL is signed, and needs no token.
        return await transfer.download_file(attachment.reference, attachment, max_bytes)

    async def send_file(
        self, chat_id: str, file: OutgoingFile, caption: OutgoingMessage, idempotency_key: str = ""
    ) -> None:
        options: dict[str, Any] = {"nonce": idempotency_key} if idempotency_key else {}
        upload = discord.File(io.BytesIO(file.data), file.name)
        async with translate_errors(files.TRANSFER_TIMEOUT_SECONDS):
            await self._get_channel(chat_id).send(caption.text, file=upload, suppress_embeds=True, **options)

    async def send_message(
        self,
        chat_id: str,
        message: OutgoingMessage,
        buttons: Sequence[Button] = (),
        idempotency_key: str = "",
    ) -> int:
        options: dict[str, Any] = {"view": build_view(buttons)} if buttons else {}
        if idempotency_key:
            options["nonce"] = idempotency_key
        async with translate_errors():
            return (await self._get_channel(chat_id).send(message.text, suppress_embeds=True, **options)).id

    async def edit_message(
        self, chat_id: str, message_id: int, message: OutgoingMessage, buttons: Sequence[Button] = ()
    ) -> None:
        # Unlike `Message.edit`, this keeps the flag that suppresses link previews.
        async with translate_errors():
            await self._get_message(chat_id, message_id).edit(
                content=message.text, view=build_view(buttons) if buttons else None
            )

    async def check_connection(self) -> None:
        await self._fetch_gateway_info()

    async def delete_message(self, chat_id: str, message_id: int) -> None:
        async with translate_errors():
            await self._get_message(chat_id, message_id).delete()

    async def send_typing(self, chat_id: str) -> None:
        async with translate_errors():
            await self._get_channel(chat_id).typing()

    async def close(self) -> None:
        try:
            await self._client.shut_down()
        finally:
            await self._connector.close()

    def _get_channel(self, chat_id: str) -> discord.PartialMessageable:
        return self._client.get_partial_messageable(int(chat_id), type=discord.ChannelType.private)

    def _get_message(self, chat_id: str, message_id: int) -> discord.PartialMessage:
        return self._get_channel(chat_id).get_partial_message(message_id)

    async def _fetch_gateway_info(self) -> Any:
        """Fetch the gateway's URL and the remaining sessions, which `discord.Client` does not expose."""
        headers = {"Authorization": f"Bot {self._credential}", "User-Agent": USER_AGENT}
        async with (
            translate_errors(),
            aiohttp.ClientSession(
                connector=self._connector, connector_owner=False, trace_configs=[self._client.trace_config]
            ) as session,
            session.get(
                f"{DISCORD.origin}/api/v10/gateway/bot", headers=headers, proxy=self._proxy_url
            ) as response,
        ):
            return await response.json()


ADAPTER = PlatformAdapter(DISCORD.name, DiscordConnection)

if __name__ == "__main__":
    from common.worker.main import run_worker

    run_worker(ADAPTER)
