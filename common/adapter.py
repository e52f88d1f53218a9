"""The interface between a worker and `common`: incoming events, outgoing calls and platform errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from common.errors import UserFacingError
from common.i18n import LocalizedText

CommandMenu = Sequence[tuple[str, LocalizedText]]  # Each command's name and description.


class AttachmentKind(StrEnum):
    VOICE = "voice"
    PHOTO = "photo"
    FILE = "file"


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file that is not yet downloaded. The sender's client chose its name, type and size."""

    kind: AttachmentKind
    reference: str  # What the worker needs to download it. It is stored, so it holds no credential.
    name: str = ""
    media_type: str = ""
    size_bytes: int = 0  # 0 if unknown.


@dataclass(frozen=True, slots=True)
class IncomingMessage:
    """A message that a bot received. The worker reports its attributes, and the gate evaluates them."""

    id: int  # Increases in the platform's order within a chat, including the bot's own messages.
    chat_id: str  # Includes the topic, on a platform that has topics.
    user_id: str
    user_name: str
    text: str | None  # The sender's own words or caption, without a leading mention of the bot.
    sent_at: float  # By the platform's clock. For an edit, the time of the edit.
    is_direct: bool = True
    is_human: bool = True
    is_edited: bool = False
    is_forwarded: bool = False  # It carries someone else's content, readable or not.
    reply_to_id: int | None = None
    forwarded_text: str = ""
    quoted_text: str = ""  # The message or the passage that this one replies to.
    is_quote_from_chat: bool = False  # The sender or the bot wrote `quoted_text`, in this chat.
    attachments: tuple[Attachment, ...] = ()
    has_unreadable_content: bool = False  # Such as a sticker or a video.
    has_redacted_secret: bool = False  # Set by `common`, never by a worker.
    may_continue: bool = False  # A part of an album, or text so long that the client may have split it.
    language: str = ""  # The IETF tag of the sender's client, if the platform reports it.

    @property
    def is_plain_text(self) -> bool:
        """Whether `text` is new, and is all that the message adds to the chat."""
        has_other_content = self.is_forwarded or self.attachments or self.has_unreadable_content
        has_external_quote = self.quoted_text and not self.is_quote_from_chat
        return bool(self.text) and not (self.is_edited or has_other_content or has_external_quote)


@dataclass(frozen=True, slots=True)
class Quote:
    """The values of `IncomingMessage.quoted_text` and `is_quote_from_chat`."""

    text: str
    is_from_chat: bool


@dataclass(frozen=True, slots=True)
class ButtonPress:
    """A button press. A client can forge `data`."""

    chat_id: str
    user_id: str
    data: str
    is_direct: bool = True
    order_id: int = 0  # Comparable with message ids. 0 if the platform delivers all events in order.
    language: str = ""


@dataclass(frozen=True, slots=True)
class OutgoingFile:
    name: str
    media_type: str  # An image is displayed in the chat.
    data: bytes

    @property
    def is_image(self) -> bool:
        return self.media_type in ("image/png", "image/jpeg")


@dataclass(frozen=True, slots=True)
class OutgoingMessage:
    """One message in the platform's format and within its limits."""

    text: str
    rich_content: Sequence[dict[str, Any]] = ()  # Telegram's entities or Slack's blocks.


@dataclass(frozen=True, slots=True)
class Button:
    label: LocalizedText
    data: str
    is_primary: bool = False


@dataclass(frozen=True, slots=True)
class BotIdentity:
    id: str
    name: str


class PlatformError(UserFacingError):
    """A worker translates every library error into a subclass of this, and leaves retries to `common`."""


class BotConfigurationError(PlatformError):
    """The credential or the bot's configuration is invalid, so it is retried only slowly."""


class PlatformUnavailableError(PlatformError):
    """The call had no effect, and a retry may succeed."""


class DeliveryUnknownError(PlatformError):
    """The response was lost (a timeout, a disconnect or a 5xx), so the call may have taken effect."""


class PlatformServerError(DeliveryUnknownError):
    """The platform answered with a 5xx or an equivalent error code."""


class UndeliverableError(PlatformError):
    """The platform rejects the call permanently: the bot is blocked, or the message was deleted."""


class InvalidMarkupError(UndeliverableError):
    """The platform rejects the message's formatting."""


class FeatureUnavailableError(UndeliverableError):
    """The bot lacks an optional permission. The message tells the sender how to grant it."""


class AttachmentTooLargeError(UndeliverableError):
    """The attachment exceeds the caller's `max_bytes`, or what the platform lets a bot download."""


class RateLimitError(PlatformUnavailableError):
    """The platform accepts no further call for `retry_after_seconds`."""

    def __init__(self, retry_after_seconds: float, reason: str = "", is_global: bool = False) -> None:
        super().__init__(
            reason or f"The platform's rate limit requires a delay of {retry_after_seconds:.0f} s."
        )
        self.retry_after_seconds = retry_after_seconds
        self.is_global = is_global  # It applies to every call of the bot.


class EventHandler(Protocol):
    """Receives a connection's events. No method awaits, so a worker calls it before it acknowledges."""

    def on_connected(self) -> None:
        """Report a new or resumed session, which may have missed messages."""

    def on_heartbeat(self) -> None:
        """Report a completed poll or a pong. It is required at least once a minute."""

    def on_message(self, message: IncomingMessage) -> None:
        """Record `message`. If this raises, the message is not recorded and must not be acknowledged."""

    def on_button_press(self, press: ButtonPress) -> LocalizedText | None:
        """Return the text that answers `press` (possibly empty), or None if it must get no reaction."""


class PlatformConnection(Protocol):
    """One bot on one platform. After `open` or `listen` fails, it is closed and replaced."""

    async def open(self) -> BotIdentity:
        """Validate the credential, without receiving events."""

    async def listen(self, handler: EventHandler) -> None:
        """Pass events to `handler` until the task is cancelled or the connection fails."""

    async def fetch_missed_messages(self, chat_id: str, after_id: int) -> Sequence[IncomingMessage]:
        """Return the messages after `after_id`, oldest first, or none if the platform replays them itself."""

    async def fetch_quote(self, chat_id: str, message_id: int) -> Quote | None:
        """Return the message that a reply without `quoted_text` refers to, or None if it is unavailable."""

    async def fetch_language(self, user_id: str) -> str:
        """Return the user's IETF tag, or "" if it is unavailable or the platform's events carry it."""

    async def set_menu(self, language: str, menu: CommandMenu) -> None:
        """Publish the command menu for the clients in `language`, if the platform has a menu."""

    async def download_attachment(self, attachment: Attachment, max_bytes: int) -> bytes:
        """Return the file. The message of an `UndeliverableError` tells the sender what to do."""

    async def send_file(
        self, chat_id: str, file: OutgoingFile, caption: OutgoingMessage, idempotency_key: str = ""
    ) -> None:
        """Send `file` with `caption`, whose text may be empty. `idempotency_key` is as in `send_message`."""

    async def send_message(
        self,
        chat_id: str,
        message: OutgoingMessage,
        buttons: Sequence[Button] = (),
        idempotency_key: str = "",
    ) -> int:
        """Send `message` with link previews and mentions disabled, and return its id.

        Every attempt at one send has the same `idempotency_key`, for a platform that can deduplicate.
        """

    async def edit_message(
        self, chat_id: str, message_id: int, message: OutgoingMessage, buttons: Sequence[Button] = ()
    ) -> None:
        """Replace the content and the buttons. An edit that changes nothing is not an error."""

    async def check_connection(self) -> None:
        """Make one API call that has no effect, and raise if it fails."""

    async def delete_message(self, chat_id: str, message_id: int) -> None: ...

    async def send_typing(self, chat_id: str) -> None: ...

    async def close(self) -> None:
        """Release all resources within one second, in any connection state."""


@dataclass(frozen=True, slots=True)
class PlatformAdapter:
    """What a worker file contributes. `common.platforms` has the facts that need no platform library."""

    name: str
    create_connection: Callable[[str, str, CommandMenu], PlatformConnection]  # (credential, origin, menu)
