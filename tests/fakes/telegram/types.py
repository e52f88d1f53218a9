"""The fake Telegram's bot record, its API error, and the API objects that several methods return."""

import asyncio
import secrets
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from tests.fakes.platform import BotAccount


class ApiError(Exception):
    """(status, description) for a well-formed request. A malformed one raises ValueError."""


@dataclass(eq=False)
class TelegramBot(BotAccount):
    webhook_url: str = ""
    allowed_updates: list = field(default_factory=list)  # Empty for all kinds.
    pending_updates: deque = field(default_factory=deque)  # Until an offset acknowledges them.
    next_update_id: int = field(default_factory=lambda: 10**8 + secrets.randbelow(10**8))
    message_ids: count = field(default_factory=lambda: count(1))
    open_poll: asyncio.Future | None = None  # Its result is the reason that the poll ends.
    last_message_ids: dict = field(default_factory=dict)  # chat id -> id of the user's last message
    received_messages: dict = field(default_factory=dict)  # message id -> (update kind, message)
    sent_messages: dict = field(default_factory=dict)  # (chat id, message id) -> DisplayedMessage
    unanswered_queries: dict = field(default_factory=dict)  # callback query id -> user id


def build_bot_user(bot):
    return {"id": int(bot.id), "is_bot": True, "first_name": "Desk", "username": bot.name}


def build_user(user_id, language=None):
    user = {"id": int(user_id), "is_bot": False, "first_name": f"user{user_id}"}
    return user | ({"language_code": language.lower()} if language else {})


def build_chat(chat_id):
    return {"id": chat_id, "type": "private" if chat_id > 0 else "group"}
