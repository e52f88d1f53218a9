"""The fake Telegram's Bot API methods other than getUpdates. Errors have the real server's wording."""

import re
import time

from tests.fakes.platform import PNG_SIGNATURE, DisplayedFile, DisplayedMessage
from tests.fakes.telegram.markup import parse_message
from tests.fakes.telegram.types import ApiError, build_bot_user, build_chat

MAX_CAPTION_CHARS = 1024
MAX_DOWNLOAD_BYTES = 20 * 2**20
NOT_MODIFIED = (
    "Bad Request: message is not modified: specified new message content and reply markup "
    "are exactly the same as a current content and reply markup of the message"
)
QUERY_EXPIRED = "Bad Request: query is too old and response timeout expired or query ID is invalid"


class BotApiMethods:
    """Each public method takes the calling bot and the request's fields, and returns the `result`."""

    def __init__(self, server):
        self._server = server

    async def send_message(self, bot, fields):
        chat_id, _ = self._get_writable_chat(bot, fields)
        return self._display_message(bot, chat_id, "send", *self._parse_content(fields))

    async def send_photo(self, bot, fields):
        return self._display_file(bot, fields, "photo")

    async def send_document(self, bot, fields):
        return self._display_file(bot, fields, "document")

    async def get_file(self, bot, fields):
        file_id = fields.get("file_id")
        if not (file := self._server.files.get(file_id)):
            raise ApiError(400, "Bad Request: wrong file_id or the file is temporarily unavailable")
        if len(file.data) > MAX_DOWNLOAD_BYTES:
            raise ApiError(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"files/{file_id}"}

    async def edit_message_text(self, bot, fields):
        chat_id, _ = self._get_writable_chat(bot, fields)
        content = self._parse_content(fields)
        displayed = bot.sent_messages.get((chat_id, fields.get("message_id")))
        if not displayed:
            raise ApiError(400, "Bad Request: message to edit not found")
        if content == (displayed.text, displayed.styled_spans, displayed.links, displayed.buttons):
            raise ApiError(400, NOT_MODIFIED)
        displayed.text, displayed.styled_spans, displayed.links, displayed.buttons = content
        return self._record_version(bot, chat_id, displayed, "edit")

    async def delete_message(self, bot, fields):
        chat_id, user_id = self._get_writable_chat(bot, fields)
        displayed = bot.sent_messages.pop((chat_id, fields.get("message_id")), None)
        if not displayed:
            raise ApiError(400, "Bad Request: message to delete not found")
        self._server.transcripts[bot.id, user_id].remove(displayed)
        self._server.record_bot_action(bot, user_id, "delete")
        return True

    async def send_chat_action(self, bot, fields):
        _, user_id = self._get_writable_chat(bot, fields)
        if fields.get("action") != "typing":
            raise ValueError("wrong parameter action in request")
        self._server.record_bot_action(bot, user_id, "typing")
        return True

    async def answer_callback_query(self, bot, fields):
        if len(fields.get("text", "")) > 200:
            raise ValueError("MESSAGE_TOO_LONG")
        if not (user_id := bot.unanswered_queries.pop(fields.get("callback_query_id"), None)):
            raise ApiError(400, QUERY_EXPIRED)
        self._server.record_bot_action(bot, user_id, "press")
        return True

    async def get_me(self, bot, _):
        return build_bot_user(bot)

    async def set_my_commands(self, bot, fields):
        menu = [
            (entry.get("command", ""), entry.get("description", "")) for entry in fields.get("commands", ())
        ]
        if len(menu) > 100 or not all(re.fullmatch("/?[a-z0-9_]{1,32}", command) for command, _ in menu):
            raise ValueError("BOT_COMMAND_INVALID")
        if not all(1 <= len(description.strip()) <= 256 for _, description in menu):
            raise ValueError("BOT_COMMAND_DESCRIPTION_INVALID")
        menu = [(command.removeprefix("/"), description) for command, description in menu]
        if not (language := fields.get("language_code")):
            bot.menu = menu
        elif re.fullmatch("[a-z]{2}", language):
            bot.menus_by_language[language] = menu
        else:
            raise ValueError("invalid language code specified")
        return True

    async def get_webhook_info(self, bot, _):
        update_count = len(bot.pending_updates)
        return {"url": bot.webhook_url, "has_custom_certificate": False, "pending_update_count": update_count}

    async def delete_webhook(self, bot, fields):
        bot.webhook_url = ""
        if str(fields.get("drop_pending_updates")).lower() == "true":
            bot.pending_updates.clear()
        return True

    def _display_file(self, bot, fields, kind):
        chat_id, _ = self._get_writable_chat(bot, fields)
        if not isinstance(fields.get(kind), tuple):
            raise ValueError(f"there is no {kind} in the request")
        name, data = fields[kind]
        if not data:
            raise ValueError("file must be non-empty")
        if kind == "photo" and not data.startswith((PNG_SIGNATURE, b"\xff\xd8")):
            raise ValueError("IMAGE_PROCESS_FAILED")
        caption = fields.get("caption", "")
        if len(caption.encode("utf-16-le")) > 2 * MAX_CAPTION_CHARS:
            raise ValueError("message caption is too long")
        content = parse_message(caption, fields.get("caption_entities", ())) if caption else ("",)
        files = [DisplayedFile(name, data, is_inline=kind == "photo")]
        return self._display_message(bot, chat_id, "upload", *content, files=files)

    def _display_message(self, bot, chat_id, operation, *content, **options):
        displayed = DisplayedMessage(next(bot.message_ids), *content, **options)
        bot.sent_messages[chat_id, displayed.id] = displayed
        self._server.transcripts[bot.id, str(abs(chat_id))].append(displayed)
        return self._record_version(bot, chat_id, displayed, operation)

    def _get_writable_chat(self, bot, fields):
        """Return (chat id, user id), or raise if `bot` may not write to the chat."""
        if "chat_id" not in fields:
            raise ValueError("chat_id is empty")
        chat_id = fields["chat_id"]
        user_id = str(abs(chat_id))
        if chat_id not in bot.last_message_ids and str(chat_id) in self._server.user_ids:
            raise ApiError(403, "Forbidden: bot can't initiate conversation with a user")
        if chat_id not in bot.last_message_ids:
            raise ApiError(400, "Bad Request: chat not found")
        if (bot.id, user_id) in self._server.blocked_chats:
            raise ApiError(403, "Forbidden: bot was blocked by the user")
        return chat_id, user_id

    def _parse_content(self, fields):
        """Return (text, styled spans, links, buttons)."""
        entities, violations = fields.get("entities", ()), self._server.violations
        content = parse_message(str(fields.get("text", "")), entities)
        buttons = _parse_buttons(fields.get("reply_markup", {}))
        if not fields.get("link_preview_options", {}).get("is_disabled"):
            violations.append("link previews are on")
        if any(
            entity["type"] == "text_mention" or "tg://user" in entity.get("url", "") for entity in entities
        ):
            violations.append("a user is mentioned")
        if fields.get("parse_mode"):
            violations.append("parse_mode is set, but this fake server supports only entities")
        return *content, buttons

    def _record_version(self, bot, chat_id, displayed, operation):
        """Record the current text of `displayed`, and return its API object."""
        displayed.versions.append((time.perf_counter(), displayed.text))
        self._server.record_bot_action(bot, str(abs(chat_id)), operation)
        return {
            "message_id": displayed.id,
            "from": build_bot_user(bot),
            "chat": build_chat(chat_id),
            "date": int(time.time()),
            "text": displayed.text,
        }


def _parse_buttons(reply_markup):
    buttons = {}
    for row in reply_markup.get("inline_keyboard", ()):
        for button in row:
            if not button.get("text") or not button.get("callback_data"):
                raise ValueError("text buttons are unallowed in the inline keyboard")
            if len(button["callback_data"].encode()) > 64:
                raise ValueError("BUTTON_DATA_INVALID")
            buttons[button["text"]] = button["callback_data"]
    return buttons
