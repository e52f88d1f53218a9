"""A fake Telegram Bot API: request routing, and the actions that a test can perform on it."""

import asyncio
import json
import re
import secrets
import time
from contextlib import suppress
from http import HTTPStatus
from itertools import count

from aiohttp import web

from tests.fakes.platform import PHOTO, FakePlatform
from tests.fakes.telegram.methods import BotApiMethods
from tests.fakes.telegram.polling import UpdatePolling
from tests.fakes.telegram.types import ApiError, TelegramBot, build_bot_user, build_chat, build_user

INTEGER_FIELDS = ("chat_id", "message_id", "message_thread_id", "offset", "limit", "timeout")
JSON_FIELDS = (
    "entities",
    "caption_entities",
    "reply_markup",
    "link_preview_options",
    "allowed_updates",
    "commands",
)


class FakeTelegram(FakePlatform):
    name = "telegram"

    def __init__(self):
        super().__init__()
        self.max_poll_seconds = 50
        self.user_ids = set()
        self._bots_by_token = {}
        self._ids = count(5_000_000_001)  # Over 32 bits, like real ids.
        self._polling = UpdatePolling(self)
        methods = BotApiMethods(self)
        self._methods = {  # Lowercase name -> (operation, handler)
            "getme": ("open", methods.get_me),
            "getupdates": ("listen", self._polling.get_updates),
            "sendmessage": ("send", methods.send_message),
            "sendphoto": ("upload", methods.send_photo),
            "senddocument": ("upload", methods.send_document),
            "getfile": ("file", methods.get_file),
            "editmessagetext": ("edit", methods.edit_message_text),
            "deletemessage": ("delete", methods.delete_message),
            "sendchataction": ("typing", methods.send_chat_action),
            "answercallbackquery": ("press", methods.answer_callback_query),
            "setmycommands": ("menu", methods.set_my_commands),
            "getwebhookinfo": ("webhook", methods.get_webhook_info),
            "deletewebhook": ("delete-webhook", methods.delete_webhook),
        }
        self.application.router.add_route("*", "/bot{token}/{method}", self._handle_request)
        self.application.router.add_get("/file/bot{token}/files/{file_id}", self._handle_download)

    def add_bot(self):
        bot = TelegramBot(str(next(self._ids)), f"desk{len(self.bots) + 1}_bot", "")
        self.bots.append(bot)
        self.rotate_credential(bot)
        return bot

    def create_user(self):
        user_id = str(next(self._ids))
        self.user_ids.add(user_id)
        return user_id

    def send_text(self, bot, user_id, text, *, kind="plain", reply_to_id=None, age_seconds=0, **fields):
        """Send the user's message, with `fields` added to it unchanged, and return its id."""
        if kind == "photo":
            return self.send_files(bot, user_id, [PHOTO], text)
        chat_id = -int(user_id) if kind == "group" else int(user_id)
        edited_id = bot.last_message_ids.get(chat_id) if kind == "edit" else None
        message_id = edited_id or next(bot.message_ids)
        date, chat = int(time.time() - age_seconds), build_chat(chat_id)
        message = {
            "message_id": message_id,
            "from": {**build_user(user_id, bot.user_languages.get(user_id)), "is_bot": kind == "bot"},
            "chat": chat,
            "date": date,
            **_build_content(kind, text, date),
            **fields,
        }
        if reply_to_id is not None:
            message["reply_to_message"] = _build_original(bot, message, reply_to_id)
        bot.last_message_ids[chat_id] = message_id
        bot.received_messages[message_id] = ("edited_message" if kind == "edit" else "message", message)
        self.redeliver_message(bot, user_id, message_id)
        return message_id

    def edit_text(self, bot, user_id, message_id, text):
        _, message = bot.received_messages[message_id]
        changes = {"text" if "text" in message else "caption": text, "edit_date": int(time.time())}
        bot.received_messages[message_id] = ("edited_message", message | changes)
        self.redeliver_message(bot, user_id, message_id)

    def send_files(self, bot, user_id, files, caption="", *, is_forwarded=False):
        album = {"media_group_id": str(next(self._ids))} if len(files) > 1 else {}
        for index, file in enumerate(files):
            fields = album | _build_media(file, self.store_file(file))
            fields |= {"caption": caption} if caption and not index else {}
            message_id = self.send_text(
                bot, user_id, None, kind="forward" if is_forwarded else "plain", **fields
            )
        return message_id

    def send_link(self, bot, user_id, label, url):
        entity = {"type": "text_link", "offset": 0, "length": len(label.encode("utf-16-le")) // 2, "url": url}
        return self.send_text(bot, user_id, label, entities=[entity])

    def send_table(self, bot, user_id, rows):
        cells = [[{"text": text, "align": "left", "valign": "top"} for text in row] for row in rows]
        return self.send_text(
            bot, user_id, None, rich_message={"blocks": [{"type": "table", "cells": cells}]}
        )

    def send_mention(self, bot, user_id, text):
        entity = {"type": "mention", "offset": 0, "length": len(bot.name) + 1}
        return self.send_text(bot, user_id, f"@{bot.name} {text}", entities=[entity])

    def send_unreadable(self, bot, user_id):
        return self.send_text(bot, user_id, None, sticker={"file_id": "sticker", "type": "regular"})

    def send_service_message(self, bot, user_id):
        return self.send_text(bot, user_id, None, forum_topic_created={"name": "Trades", "icon_color": 1})

    def press_button(self, bot, user_id, message_id, data):
        query_id = str(next(self._ids))
        bot.unanswered_queries[query_id] = user_id
        message = {
            "message_id": message_id,
            "from": build_bot_user(bot),
            "chat": build_chat(int(user_id)),
            "date": int(time.time()),
        }
        query = {
            "id": query_id,
            "from": build_user(user_id, bot.user_languages.get(user_id)),
            "chat_instance": user_id,
        }
        self.push_update(bot, "callback_query", query | {"message": message, "data": data})

    def redeliver_message(self, bot, user_id, message_id):
        self.push_update(bot, *bot.received_messages[message_id])

    def push_update(self, bot, kind, content):
        """Queue an update of any `kind` that the bot's `allowed_updates` permits."""
        self._polling.push_update(bot, kind, content)

    def drop_connections(self, bot, *, is_silent=False):
        self._polling.end_poll(bot, "stall" if is_silent else "abort")

    def revoke_credential(self, bot):
        bot.is_revoked = True
        self._bots_by_token.pop(bot.credential, None)
        self._polling.end_poll(bot, ApiError(401, "Unauthorized"))

    def rotate_credential(self, bot):
        self.revoke_credential(bot)
        bot.credential, bot.is_revoked = f"{bot.id}:AA{secrets.token_urlsafe(25)[:33]}", False
        self._bots_by_token[bot.credential] = bot

    def set_webhook(self, bot, url):
        """Set a webhook as another program would. An empty `url` removes it."""
        bot.webhook_url = url
        if url:
            self._polling.end_poll(bot, ApiError(409, "Conflict: terminated by setWebhook request"))

    async def run_competing_poller(self, bot):
        """Poll with the bot's token until cancelled, without acknowledging any update."""
        while True:
            with suppress(ApiError):
                await self._polling.hold_poll(bot, self.max_poll_seconds)
            await asyncio.sleep(0.05)

    def build_fault_response(self, fault):
        status = HTTPStatus(int(fault.kind))
        if status == 429:
            seconds = fault.retry_after_seconds
            seconds = int(seconds) if seconds % 1 == 0 else seconds
            description = f"Too Many Requests: retry after {seconds}"
            response = _build_error_response(429, description, retry_after=seconds)
            response.headers["Retry-After"] = str(seconds)
            return response
        if status == 504:  # From the reverse proxy in front of the API.
            return web.Response(status=504, text=f"<h1>504 {status.phrase}</h1>", content_type="text/html")
        return _build_error_response(status.value, status.phrase)

    async def _handle_request(self, request):
        name = request.match_info["method"]
        if name.lower() not in self._methods:
            self.violations.append(f"{name}: no such method")
            return _build_error_response(404, "Not Found")
        operation, handler = self._methods[name.lower()]
        try:
            fields = await _read_fields(request)
        except ValueError as error:
            return self._reject_malformed_request(name, error)

        async def respond():
            try:
                result = await handler(self._authenticate_bot(request.match_info["token"]), fields)
            except ApiError as error:
                return _build_error_response(*error.args)
            except ValueError as error:
                return self._reject_malformed_request(name, error)
            except ConnectionAbortedError:
                if request.transport:
                    request.transport.abort()
                return web.Response()
            return web.json_response({"ok": True, "result": result})

        return await self.serve_request(request, operation, fields, respond)

    async def _handle_download(self, request):
        is_authorized = request.match_info["token"] in self._bots_by_token
        return await self.serve_file(
            request, None if is_authorized else _build_error_response(404, "Not Found")
        )

    def _reject_malformed_request(self, method_name, error):
        self.violations.append(f"{method_name}: {error}")
        return _build_error_response(400, f"Bad Request: {error}")

    def _authenticate_bot(self, token):
        if token in self._bots_by_token:
            return self._bots_by_token[token]
        raise ApiError(401, "Unauthorized") if re.match(r"\d+:", token) else ApiError(404, "Not Found")


async def _read_fields(request):
    """Merge the query with the form or JSON body. A structured value may be JSON inside a string."""
    if request.content_type == "application/json":
        fields = {**request.query, **json.loads(await request.read() or "{}")}
    else:
        fields = {**request.query, **await request.post()}
    for name, value in fields.items():
        if isinstance(value, web.FileField):
            with value.file:
                fields[name] = (value.filename, value.file.read())
        elif name in INTEGER_FIELDS:
            fields[name] = int(value)
        elif name in JSON_FIELDS and isinstance(value, str):
            fields[name] = json.loads(value)
    return fields


def _build_content(kind, text, date):
    forward_origin = {"type": "hidden_user", "sender_user_name": "stranger", "date": date}
    extra_fields = {
        "plain": {},
        "group": {},
        "bot": {},
        "edit": {"edit_date": date},
        "forward": {"forward_origin": forward_origin},
    }
    return ({} if text is None else {"text": text}) | extra_fields[kind]


def _build_media(file, file_id):
    fields = {"file_id": file_id, "file_unique_id": file_id, "file_size": file.size}
    if file.is_voice:
        return {"voice": fields | {"duration": 3, "mime_type": file.media_type}}
    if file.media_type.startswith("image/"):
        thumbnail = {"file_id": "thumbnail", "file_unique_id": "thumbnail", "width": 90, "height": 60}
        return {"photo": [thumbnail, fields | {"width": 1280, "height": 853}]}
    return {"document": fields | {"file_name": file.name, "mime_type": file.media_type}}


def _build_original(bot, reply, message_id):
    """Return the message that `reply` replies to. As in Telegram, it omits its own `reply_to_message`."""
    original = {"message_id": message_id, "chat": reply["chat"], "date": reply["date"]}
    if displayed := bot.sent_messages.get((reply["chat"]["id"], message_id)):
        return original | {"from": build_bot_user(bot), "text": displayed.text}
    _, fields = bot.received_messages.get(message_id, (None, original))
    return {name: value for name, value in fields.items() if name != "reply_to_message"}


def _build_error_response(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description}
    return web.json_response({**body, "parameters": parameters} if parameters else body, status=status)
