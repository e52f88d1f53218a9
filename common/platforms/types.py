"""The types that each platform's `spec` and `onboarding` modules provide."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from common.i18n.templates import DEFAULT_COMMAND_PREFIX

if TYPE_CHECKING:
    from common.net.http import HttpClient

Operation = Literal["send", "edit", "delete", "typing", "upload", "download", "fetch", "check", "language"]


@dataclass(frozen=True, slots=True, kw_only=True)
class PlatformSpec:
    """The facts about a platform that need neither its library nor I/O."""

    name: str
    title: str
    origin: str  # Of the real API. OTW_CHAT_<NAME>_API overrides it.
    library_module: str  # The top-level module of the library that the worker imports.
    icon_path: str  # SVG path data for a 24 x 24 view box, which the console shows.
    css_color: str  # Of that icon.

    credential_pattern: str  # Matches a whole normalised credential.
    credential_description: str  # Completes the sentence "Give …".
    bot_id_pattern: str  # Matches the bot's or its app's id inside a credential.
    has_distinctive_credential: bool = True  # False if an API key could match `credential_pattern`.
    token_prefixes: tuple[str, ...] = ()  # One for each token, if a credential consists of several.
    vendor_prefixes: tuple[str, ...] = ()  # Of any token that the platform issues, usable here or not.

    typing_seconds: float | None  # How long a typing indicator lasts. If None, a placeholder message is sent.
    command_prefix: str = DEFAULT_COMMAND_PREFIX
    timestamp_resolution_seconds: float = 0  # The most by which `IncomingMessage.sent_at` is rounded down.
    session_interval_seconds: float = 0  # The minimum between session starts, enforced across restarts.
    deduplicates_sends: bool = False  # A repeated send with the same idempotency key returns the first.
    # A rate limit applies to one operation in one chat, except as the next two fields say.
    has_chat_wide_rate_limit: bool = False  # It covers all operations in the chat.
    bot_wide_operations: tuple[Operation, ...] = ()  # It covers the operation in all chats.
    stream_updates_per_minute: float = 1200  # For all of a bot's chats together.
    paste_filename: str | None = None  # The client sends a long paste as a file of this name.
    pairing_link_template: str = ""  # Has the placeholders `bot_name` and `code`.

    def is_valid_credential(self, credential: str) -> bool:
        """Return whether `credential` has this platform's format. Only the platform can verify it."""
        return bool(re.fullmatch(self.credential_pattern, normalise_credential(credential), re.ASCII))

    def build_pairing_link(self, bot_name: str | None, code: str) -> str | None:
        """Return a link that sends `code` to the bot, or None without such links or without `bot_name`."""
        if not (self.pairing_link_template and bot_name):
            return None
        return self.pairing_link_template.format(bot_name=bot_name.removeprefix("@"), code=code)


@dataclass(frozen=True, slots=True)
class BotInfo:
    """What a platform reports about the bot of a valid credential."""

    id: str
    name: str
    chat_link: str
    invite_link: str = ""
    configuration_error: str = ""  # A setting that stops the bot from working, and its fix.
    configuration_note: str = ""  # An optional permission that the bot lacks, and how to grant it.


@dataclass(frozen=True, slots=True)
class SetupInstructions:
    """How to create a bot. `steps` and `link` are shown when the owner types the platform's name."""

    summary: str
    steps: tuple[str, ...] = ()
    link: str = ""


class Onboarding(Protocol):
    """The interface of a platform's `onboarding` module."""

    SETUP_INSTRUCTIONS: SetupInstructions

    async def fetch_bot_info(self, http: "HttpClient", origin: str, credential: str) -> BotInfo:
        """Verify `credential` with HTTP calls that open no poll, socket or session.

        Raise `BotConfigurationError` if it is rejected, and `LookupError` or `TypeError` for a malformed
        response.
        """


def normalise_credential(credential: str) -> str:
    """Sort the tokens of `credential` and join them with one space, so that their order is irrelevant."""
    return " ".join(sorted(credential.split()))
