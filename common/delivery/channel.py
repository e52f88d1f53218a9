"""One chat's platform calls: each passes the gate, respects known rate limits, and may be retried."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from common import markup
from common.adapter import (
    Attachment,
    BotConfigurationError,
    Button,
    CommandMenu,
    InvalidMarkupError,
    OutgoingFile,
    OutgoingMessage,
    PlatformConnection,
    PlatformError,
    PlatformServerError,
    PlatformUnavailableError,
    Quote,
    RateLimitError,
)
from common.delivery.connection import ConnectionHolder
from common.delivery.rendering import MessagePart, to_elements
from common.i18n import Locale, LocalizedText, Message
from common.markup import TextElement
from common.platforms.types import Operation
from common.state.outbox import create_idempotency_key
from common.tasks import iter_backoff_delays

T = TypeVar("T")
MIN_RETRY_DELAY_SECONDS = 0.1
MIN_REPORTED_DELAY_SECONDS = 5  # A delay this long appears in `status`.


class OutboundChannel:
    """Each method makes one attempt, unless its name says otherwise. `Outbox` decides when to repeat one."""

    def __init__(
        self,
        holder: ConnectionHolder,
        chat_id: str,
        authorize: Callable[[], object],
        get_locale: Callable[[], Locale],
    ) -> None:
        """Create a channel that calls `authorize`, which raises to deny, before each platform call."""
        self.holder = holder
        self.chat_id = chat_id
        self._authorize, self._get_locale = authorize, get_locale

    @property
    def locale(self) -> Locale:
        return self._get_locale()

    def for_chat(self, chat_id: str) -> "OutboundChannel":
        """Return a channel to another topic of the same chat."""
        return OutboundChannel(self.holder, chat_id, self._authorize, self._get_locale)

    def localize(self, message: Message) -> LocalizedText:
        return message.localize(self.locale, self.holder.platform.command_prefix)

    def to_elements(self, *parts: MessagePart) -> list[TextElement]:
        return to_elements(parts, self.locale, self.holder.platform.command_prefix)

    def render_parts(self, *parts: MessagePart) -> list[OutgoingMessage]:
        return markup.render_literal(self.holder.renderer, *self.to_elements(*parts))

    async def send_message(
        self, message: OutgoingMessage, buttons: Sequence[Button], idempotency_key: str
    ) -> int:
        return await self._call_with_content(
            "send",
            lambda connection, content: connection.send_message(
                self.chat_id, content, buttons, idempotency_key
            ),
            message,
        )

    async def send_until_attempted(
        self, message: OutgoingMessage, buttons: Sequence[Button] = (), *, retries_server_errors: bool = False
    ) -> int:
        """Retry while `message` is certainly unsent. Only `retries_server_errors` can duplicate it."""
        delays, idempotency_key = iter_backoff_delays(), create_idempotency_key()
        while True:
            try:
                return await self.send_message(message, buttons, idempotency_key)
            except (PlatformUnavailableError, PlatformServerError) as error:
                if isinstance(error, PlatformServerError) and not retries_server_errors:
                    raise
                await self.wait_before_retry(error, next(delays))

    async def send_file(self, file: OutgoingFile, caption: OutgoingMessage, idempotency_key: str) -> None:
        await self._call(
            "upload",
            lambda connection: connection.send_file(self.chat_id, file, caption, idempotency_key),
        )

    async def download_attachment(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await self._call(
            "download", lambda connection: connection.download_attachment(attachment, max_bytes)
        )

    async def fetch_quote(self, message_id: int) -> Quote | None:
        """Return the text of an earlier message, or None if it cannot be fetched now."""
        with suppress(PlatformError):
            return await self._call(
                "fetch", lambda connection: connection.fetch_quote(self.chat_id, message_id)
            )
        return None

    async def fetch_language(self, user_id: str) -> str:
        """Return the user's language tag, or "" if it cannot be fetched now."""
        with suppress(PlatformError):
            return await self._call("language", lambda connection: connection.fetch_language(user_id))
        return ""

    async def set_menu(self, language: str, menu: CommandMenu) -> bool:
        """Return whether the platform accepted the menu."""
        with suppress(PlatformError):
            await self._call("language", lambda connection: connection.set_menu(language, menu))
            return True
        return False

    async def edit_message(
        self, message_id: int, message: OutgoingMessage, buttons: Sequence[Button] = ()
    ) -> None:
        await self._call_with_content(
            "edit",
            lambda connection, content: connection.edit_message(self.chat_id, message_id, content, buttons),
            message,
        )

    async def delete_message(self, message_id: int) -> None:
        await self._call("delete", lambda connection: connection.delete_message(self.chat_id, message_id))

    async def send_typing(self) -> None:
        with suppress(PlatformError):
            await self._call("typing", lambda connection: connection.send_typing(self.chat_id))

    async def is_platform_responding(self) -> bool:
        try:
            await self._call("check", lambda connection: connection.check_connection())
        except PlatformError:
            return False
        return True

    async def wait_before_retry(self, error: PlatformError, backoff_seconds: float) -> None:
        """Sleep for the delay that `error` asks for, or else for `backoff_seconds`."""
        delay_seconds = error.retry_after_seconds if isinstance(error, RateLimitError) else backoff_seconds
        if delay_seconds >= MIN_REPORTED_DELAY_SECONDS:
            self.holder.delay_reasons[error] = f"A reply is held up. {error}"
        try:
            await asyncio.sleep(max(delay_seconds, MIN_RETRY_DELAY_SECONDS))
        finally:
            self.holder.delay_reasons.pop(error, None)

    async def _call_with_content(
        self,
        operation: Operation,
        call: Callable[[PlatformConnection, OutgoingMessage], Awaitable[T]],
        message: OutgoingMessage,
    ) -> T:
        try:
            return await self._call(operation, lambda connection: call(connection, message))
        except InvalidMarkupError:
            unformatted = self.holder.renderer.strip_formatting(message)
            return await self._call(operation, lambda connection: call(connection, unformatted))

    async def _call(self, operation: Operation, call: Callable[[PlatformConnection], Awaitable[T]]) -> T:
        connection = await self.holder.wait_for_connection()
        self._authorize()
        self.holder.rate_limits.check_operation(operation, self.chat_id)
        try:
            return await call(connection)
        except BotConfigurationError as error:
            self.holder.report_failure(error)
            raise
        except RateLimitError as error:
            self.holder.rate_limits.record_error(operation, self.chat_id, error)
            raise
