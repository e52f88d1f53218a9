"""Keeps a chat's locale and the platform's command menu in step with the sender's language."""

import math
import sqlite3
import time
from contextlib import suppress

from common.commands.language import refresh_platform_language
from common.commands.registry import list_menu_entries
from common.gate.authorizer import AccessRevokedError
from common.i18n import ENGLISH, Locale, load_locale
from common.i18n.languages import DEFAULT_LANGUAGE, select_language
from common.runner.context import ChatContext
from common.state import languages
from common.state.database import Database
from common.tasks import BackgroundTasks

LOOKUP_INTERVAL_SECONDS = 3600


class LocaleResolver:
    def __init__(self, database: Database, sender_id: int) -> None:
        self._database, self._sender_id, self._locale = database, sender_id, ENGLISH

    def get_locale(self) -> Locale:
        """Return the sender's current locale, or the previous one if the state file cannot be read."""
        with suppress(sqlite3.Error):
            self._locale = load_locale(languages.get_language(self._database, self._sender_id))
        return self._locale


class PlatformLanguageTracker:
    """Stores what the platform reports. Only a language that a paired sender uses gets a menu."""

    def __init__(self, chat: ChatContext, tasks: BackgroundTasks) -> None:
        self._chat, self._tasks = chat, tasks
        self._stored_language = ""
        self._menu_languages = {DEFAULT_LANGUAGE}
        self._next_lookup_at = -math.inf

    def record_tag(self, tag: str) -> None:
        """Apply the language tag of a message or a press, which is empty if the platform sent none."""
        chat, language = self._chat, select_language(tag)
        if not tag:
            if time.monotonic() >= self._next_lookup_at:
                self._next_lookup_at = time.monotonic() + LOOKUP_INTERVAL_SECONDS
                lookup = refresh_platform_language(chat.database, chat.identity, chat.channel)
                self._tasks.start_task(lookup, (AccessRevokedError,))
            return
        if language != self._stored_language:
            with suppress(sqlite3.Error):  # The next event repeats it.
                languages.set_platform_language(chat.database, chat.identity.sender_id, language)
                self._stored_language = language
        if language not in self._menu_languages:
            self._menu_languages.add(language)
            self._tasks.start_task(self._publish_menu(language), (AccessRevokedError,))

    async def _publish_menu(self, language: str) -> None:
        if not await self._chat.channel.set_menu(language, list_menu_entries(load_locale(language))):
            self._menu_languages.remove(language)
