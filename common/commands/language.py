"""The /language command, and the lookup of a language that the platform does not send with a message."""

import asyncio
import sqlite3
from contextlib import suppress

from common.agent.context import RunContext
from common.delivery.channel import OutboundChannel
from common.delivery.rendering import MessagePart, join_lines
from common.gate.authorizer import SenderIdentity
from common.i18n.languages import AUTOMATIC_LANGUAGE, LANGUAGE_NAMES, find_language, select_language
from common.i18n.messages import language as messages
from common.state import languages
from common.state.database import Database

LOOKUP_TIMEOUT_SECONDS = 2


async def choose_language(run: RunContext, argument: str) -> list[MessagePart]:
    """Apply the language that `argument` names, or list the choices."""
    database, sender_id, language = run.database, run.identity.sender_id, find_language(argument)
    is_valid = bool(language) or argument.lower() == AUTOMATIC_LANGUAGE
    if is_valid:
        languages.set_chosen_language(database, sender_id, language or "")
    if not language:
        await refresh_platform_language(database, run.identity, run.channel)
    current = messages.CURRENT_LANGUAGE(name=LANGUAGE_NAMES[languages.get_language(database, sender_id)])
    if is_valid:
        return [current]
    choices = {**LANGUAGE_NAMES, AUTOMATIC_LANGUAGE: messages.AUTOMATIC_CHOICE()}
    lines = [messages.CHOICE_LINE(code=code, name=name) for code, name in choices.items()]
    return join_lines([messages.UNKNOWN_LANGUAGE() if argument else current, *lines])


async def refresh_platform_language(
    database: Database, identity: SenderIdentity, channel: OutboundChannel
) -> None:
    """Ask the platform for the sender's language, and store it. After a failure, the stored one applies."""
    with suppress(TimeoutError, sqlite3.Error):
        async with asyncio.timeout(LOOKUP_TIMEOUT_SECONDS):
            if tag := await channel.fetch_language(str(identity.actor.user_id)):
                languages.set_platform_language(database, identity.sender_id, select_language(tag))
