"""A fake of Discord's REST API, version 10, for a bot in direct messages."""

import base64
import itertools
import json
import math
import secrets
import time
from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.fakes.discord import validation
from tests.fakes.discord.gateway import DIRECT_MESSAGES, MAX_DAILY_SESSIONS, DiscordBot, Gateway
from tests.fakes.discord.markup import parse_message
from tests.fakes.discord.validation import ApiError
from tests.fakes.platform import PHOTO, PNG_SIGNATURE, DisplayedFile, DisplayedMessage, FakePlatform

SNOWFLAKE_EPOCH_MS, SNOWFLAKE_TIME_SHIFT = 1420070400000, 22
DM, GROUP_DM = 1, 3
PIN, REPLY = 6, 19
DEFAULT_MESSAGE_FIELDS = {
    "type": 0,
    "flags": 0,
    "edited_timestamp": None,
    **dict.fromkeys(("tts", "pinned", "mention_everyone"), False),
    **dict.fromkeys(("attachments", "embeds", "components", "mentions", "mention_roles"), ()),
}


@dataclass(eq=False)
class Channel:
    id: str
    bot: DiscordBot
    user_id: str
    type: int
    message_ids: list = field(default_factory=list)  # Sorted.
    messages: dict = field(default_factory=dict)  # id -> the fields that differ from DEFAULT_MESSAGE_FIELDS
    bot_messages: dict = field(default_factory=dict)  # id -> DisplayedMessage
    message_ids_by_nonce: dict = field(default_factory=dict)

    def serialize_message(self, message_id, includes_original=True):
        created_at = ((message_id >> SNOWFLAKE_TIME_SHIFT) + SNOWFLAKE_EPOCH_MS) / 1000
        identity = {"id": str(message_id), "channel_id": self.id, "timestamp": format_timestamp(created_at)}
        message = DEFAULT_MESSAGE_FIELDS | identity | self.messages[message_id]
        if message["type"] == REPLY and includes_original:
            original_id = int(message["message_reference"]["message_id"])
            original = self.serialize_message(original_id, False) if original_id in self.messages else None
            return {"referenced_message": original} | message
        return message


def format_timestamp(timestamp=None):
    return datetime.fromtimestamp(timestamp or time.time(), UTC).isoformat()


def serialize_user(user_id):
    return {"id": user_id, "username": f"user{user_id[-4:]}", "discriminator": "0", "avatar": None}


def build_response(body, status=200, headers=()):
    headers = {"Via": "1.1 google", **dict(headers)}
    if body is None:
        return web.Response(status=204, headers=headers)
    # With a charset, discord.py would treat the body as an error page.
    headers["Content-Type"] = "application/json"
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class FakeDiscord(FakePlatform):
    """Also records the operations "application" and "gateway". It rate-limits only by injected faults."""

    name = "discord"

    def __init__(self):
        super().__init__()
        self.gateway = Gateway(self)
        self.interaction_timeout_seconds = 3
        self._snowflake_time_ms, self._snowflake_counter = 0, itertools.count()
        self._bots_by_credential = {}
        self._channels_by_participants = {}  # (bot id, user id, channel type) -> Channel
        self._channels_by_id = {}
        self._interactions = {}  # (id, token) -> (channel, time of the press), or None once acknowledged
        messages_path = "/channels/{channel}/messages"
        for method, path, operation, handler in (
            ("GET", "/users/@me", "open", lambda bot, _: bot.user),
            ("GET", "/applications/@me", "application", self._get_application),
            ("GET", "/oauth2/applications/@me", "application", self._get_application),
            ("GET", "/gateway/bot", "gateway", self._get_gateway),
            ("GET", messages_path, "missed", self._list_messages),
            ("POST", messages_path, "send", self._create_message),
            ("GET", messages_path + r"/{message:\d+}", "missed", self._get_message),
            ("PATCH", messages_path + r"/{message:\d+}", "edit", self._edit_message),
            ("DELETE", messages_path + r"/{message:\d+}", "delete", self._delete_message),
            ("POST", "/channels/{channel}/typing", "typing", self._trigger_typing),
            ("POST", "/interactions/{interaction}/{token}/callback", "press", self._acknowledge_interaction),
            ("*", "/{path:.*}", "unknown", self._reject_unknown_path),
        ):
            self.application.router.add_route(
                method, "/api/v10" + path, self._build_route(operation, handler)
            )
        self.application.router.add_get("/attachments/{file_id}", self.serve_file)
        self.application.router.add_get("/gateway", self.gateway.handle_request)

    def find_bot(self, credential):
        bot = self._bots_by_credential.get(credential)
        return bot if bot and not bot.is_revoked else None

    def get_channel(self, bot, user_id, channel_type=DM):
        """Return the channel between `bot` and `user_id`, creating it on first use."""
        if (key := (bot.id, user_id, channel_type)) not in self._channels_by_participants:
            channel = Channel(str(self._generate_id()), bot, user_id, channel_type)
            self._channels_by_participants[key] = self._channels_by_id[channel.id] = channel
        return self._channels_by_participants[key]

    def add_bot(self):
        bot = DiscordBot(str(self._generate_id()), f"bot{len(self.bots) + 1}", "")
        self.bots.append(bot)
        self.rotate_credential(bot)
        return bot

    def create_user(self):
        return str(self._generate_id())

    def send_text(self, bot, user_id, text, *, kind="plain", reply_to_id=None, age_seconds=0, **fields):
        """Send a message with extra Discord `fields`, such as `type`. The kind "group" is a group DM."""
        if kind == "photo":
            return self.send_files(bot, user_id, [PHOTO], text)
        channel = self.get_channel(bot, user_id, GROUP_DM if kind == "group" else DM)
        fields = {"author": serialize_user(user_id), "content": text, **fields}
        if reply_to_id:
            fields |= {
                "type": REPLY,
                "message_reference": validation.build_reference(0, channel.id, reply_to_id),
            }
        if kind == "edit":
            return self._edit_latest_user_message(channel, fields)
        fields |= {
            "plain": {},
            "group": {},
            "bot": {"author": serialize_user(user_id) | {"bot": True}},
            "forward": {
                "content": "",
                **dict.fromkeys(("attachments", "embeds", "components"), ()),
                "flags": 1 << 14,
                "message_reference": validation.build_reference(1, "1", 1),
                "message_snapshots": [
                    {"message": DEFAULT_MESSAGE_FIELDS | {"timestamp": format_timestamp()} | fields}
                ],
            },
        }[kind]
        message_id = self._store_message(channel, fields, age_seconds)
        self._dispatch_message("MESSAGE_CREATE", channel, message_id)
        return message_id

    def edit_text(self, bot, user_id, message_id, text):
        self.update_message(bot, user_id, message_id, content=text, edited_timestamp=format_timestamp())

    def update_message(self, bot, user_id, message_id, **fields):
        """Change `fields` of a message, as an edit or a late link preview does."""
        channel = self.get_channel(bot, user_id)
        channel.messages[message_id] |= fields
        self._dispatch_message("MESSAGE_UPDATE", channel, message_id)

    def send_files(self, bot, user_id, files, caption="", *, is_forwarded=False):
        return self.send_text(
            bot,
            user_id,
            caption,
            kind="forward" if is_forwarded else "plain",
            attachments=[self._build_attachment(file) for file in files],
            flags=validation.VOICE_MESSAGE if files[0].is_voice else 0,
        )

    def send_forward(self, bot, user_id, text, comment=""):
        message_id = self.send_text(bot, user_id, text, kind="forward")
        if comment:  # The client sends it after the forward.
            self.send_text(bot, user_id, comment)
        return message_id

    def send_link(self, bot, user_id, label, url):
        return self.send_text(bot, user_id, f"[{label}]({url})")

    def send_table(self, bot, user_id, rows):
        return self.send_text(bot, user_id, "\n".join("\t".join(row) for row in rows))

    def send_mention(self, bot, user_id, text):
        return self.send_text(bot, user_id, f"<@{bot.id}> {text}", mentions=[bot.user])

    def send_unreadable(self, bot, user_id):
        return self.send_text(bot, user_id, "", sticker_items=[{"id": "1", "name": "Wave", "format_type": 1}])

    def send_service_message(self, bot, user_id):
        return self.send_text(bot, user_id, "", type=PIN)

    def press_button(self, bot, user_id, message_id, data):
        channel = self.get_channel(bot, user_id)
        interaction_id, token = str(self._generate_id()), secrets.token_urlsafe(48)
        self._interactions[interaction_id, token] = channel, time.monotonic()
        interaction = {
            "id": interaction_id,
            "token": token,
            "type": 3,
            "version": 1,
            "application_id": bot.id,
            "attachment_size_limit": 10 * 2**20,
            "context": 1,
            "locale": bot.user_languages.get(user_id, "en-US"),
            "user": serialize_user(user_id),
            "channel_id": channel.id,
            "channel": {"id": channel.id, "type": DM},
            "data": {"component_type": 2, "custom_id": data},
        }
        if message_id in channel.messages:
            interaction["message"] = channel.serialize_message(message_id)
        self.gateway.dispatch_event(bot, "INTERACTION_CREATE", interaction)

    def redeliver_message(self, bot, user_id, message_id):
        self._dispatch_message("MESSAGE_CREATE", self.get_channel(bot, user_id), message_id)

    def drop_connections(self, bot, *, is_silent=False):
        self.gateway.drop_sockets(bot, is_silent=is_silent)

    def revoke_credential(self, bot):
        bot.is_revoked = True
        self.gateway.close_sockets(bot, 4004)
        bot.sessions.clear()

    def rotate_credential(self, bot):
        self.revoke_credential(bot)
        self._bots_by_credential.pop(bot.credential, None)
        encoded_id = base64.b64encode(bot.id.encode()).decode().rstrip("=")
        bot.credential = f"{encoded_id}.G{secrets.token_urlsafe(4)[:5]}.{secrets.token_urlsafe(28)}"
        bot.is_revoked = False
        self._bots_by_credential[bot.credential] = bot

    def build_fault_response(self, fault):
        if fault.kind == "429":
            delay_seconds = fault.retry_after_seconds
            body = {"message": "You are being rate limited.", "retry_after": delay_seconds, "global": False}
            return build_response(body, 429, {"Retry-After": str(math.ceil(delay_seconds))})
        if fault.kind.startswith("4"):
            return build_response({"message": fault.kind, "code": 0}, int(fault.kind))
        return web.Response(status=int(fault.kind), text="<html>cloudflare</html>", content_type="text/html")

    def _build_attachment(self, file):
        file_id = self.store_file(file)
        url = f"{self.origin}/attachments/{file_id}?ex=1&is=2&hm=3&"
        attachment = {"id": file_id, "filename": file.name, "size": file.size, "url": url, "proxy_url": url}
        voice_fields = {"duration_secs": 3.0, "waveform": "AAAA"} if file.is_voice else {}
        return attachment | {"content_type": file.media_type} | voice_fields

    def _generate_id(self, age_seconds=0):
        """Return a unique snowflake dated `age_seconds` ago. discord.py dates a message by its id."""
        self._snowflake_time_ms = max(self._snowflake_time_ms, int(time.time() * 1000) - SNOWFLAKE_EPOCH_MS)
        time_ms = self._snowflake_time_ms - round(age_seconds * 1000)
        return (time_ms << SNOWFLAKE_TIME_SHIFT) + next(self._snowflake_counter)

    def _store_message(self, channel, fields, age_seconds=0):
        message_id = self._generate_id(age_seconds)
        insort(channel.message_ids, message_id)
        channel.messages[message_id] = fields
        return message_id

    def _dispatch_message(self, event, channel, message_id):
        data = channel.serialize_message(message_id) | {"channel_type": channel.type}
        self.gateway.dispatch_event(channel.bot, event, data, DIRECT_MESSAGES)

    def _edit_latest_user_message(self, channel, fields):
        newest_first = reversed(channel.message_ids)
        latest_id = next((each for each in newest_first if each not in channel.bot_messages), None)
        message_id = latest_id or self._store_message(channel, fields)
        channel.messages[message_id] |= {"content": fields["content"], "edited_timestamp": format_timestamp()}
        self._dispatch_message("MESSAGE_UPDATE", channel, message_id)
        return message_id

    def _build_route(self, operation, handler):
        rate_limit = {"Limit": "50", "Remaining": "49", "Reset-After": "1", "Bucket": operation}
        headers = {f"X-RateLimit-{name}": value for name, value in rate_limit.items()}
        # discord.py responds to an interaction with neither the bot's token nor its User-Agent.
        requires_bot = operation != "press"

        async def handle_request(request):
            body, files = await validation.read_request(request)
            payload = {**(body or {}), **request.query, **request.match_info} | (
                {"files": files} if files else {}
            )

            async def respond():
                scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
                bot = self.find_bot(credential) if scheme == "Bot" else None
                try:
                    if not bot and requires_bot:
                        raise ApiError(401, 0, "401: Unauthorized", is_violation=scheme != "Bot")
                    if requires_bot and not request.headers.get("User-Agent", "").startswith("DiscordBot ("):
                        raise ApiError(403, 40333, "internal network error")
                    if body is None:
                        raise ApiError(400, 50109, "The request body contains invalid JSON.")
                    result = handler(bot, payload)
                except ApiError as error:
                    if error.is_violation:
                        self.violations.append(f"{operation}: {error}")
                    return build_response({"message": str(error), "code": error.code}, error.status)
                return build_response(result, headers=headers)

            return await self.serve_request(request, "upload" if files else operation, payload, respond)

        return handle_request

    def _reject_unknown_path(self, bot, payload):
        raise ApiError(404, 0, f"404: Not Found ({payload['path']})")

    def _get_application(self, bot, _):
        identity = {"id": bot.id, "name": bot.name, "owner": serialize_user("1"), "bot": bot.user}
        return validation.APPLICATION | identity

    def _get_gateway(self, bot, _):
        limit = {"total": MAX_DAILY_SESSIONS, "remaining": bot.remaining_sessions, "reset_after": 14_400_000}
        return {"url": self.gateway.url, "shards": 1, "session_start_limit": limit | {"max_concurrency": 1}}

    def _resolve_channel(self, bot, payload, *, is_write=False):
        channel = self._channels_by_id.get(payload["channel"])
        if not channel:
            raise ApiError(404, 10003, "Unknown Channel", is_violation=False)
        if channel.bot is not bot:
            raise ApiError(403, 50001, "Missing Access")
        if is_write and (bot.id, channel.user_id) in self.blocked_chats:
            raise ApiError(403, 50007, "Cannot send messages to this user", is_violation=False)
        return channel

    def _resolve_bot_message(self, bot, payload):
        channel, message_id = self._resolve_channel(bot, payload), int(payload["message"])
        if message_id not in channel.messages:
            raise ApiError(404, 10008, "Unknown Message", is_violation=False)
        if message_id not in channel.bot_messages:
            raise ApiError(403, 50005, "Cannot change a message authored by another user")
        return channel, message_id

    def _list_messages(self, bot, payload):
        channel = self._resolve_channel(bot, payload)
        message_ids = channel.message_ids
        limit, before_id, after_id = validation.parse_paging(payload)
        if after_id is None:
            end = len(message_ids) if before_id is None else bisect_left(message_ids, before_id)
            start = max(0, end - limit)
        else:
            start = bisect_right(message_ids, after_id)
            end = start + limit
        return [channel.serialize_message(message_id) for message_id in reversed(message_ids[start:end])]

    def _get_message(self, bot, payload):
        channel, message_id = self._resolve_channel(bot, payload), int(payload["message"])
        if message_id not in channel.messages:
            raise ApiError(404, 10008, "Unknown Message", is_violation=False)
        return channel.serialize_message(message_id)

    def _create_message(self, bot, payload):
        channel, nonce = self._resolve_channel(bot, payload, is_write=True), validation.parse_nonce(payload)
        earlier_id = channel.message_ids_by_nonce.get(nonce)
        if payload.get("enforce_nonce") and earlier_id in channel.messages:
            return channel.serialize_message(earlier_id)
        message_id = self._display_message(
            channel,
            None,
            {"author": bot.user, "content": ""},
            payload,
            "upload" if "files" in payload else "send",
        )
        if nonce is not None:
            channel.message_ids_by_nonce[nonce] = message_id
        self._dispatch_message("MESSAGE_CREATE", channel, message_id)
        return channel.serialize_message(message_id)

    def _edit_message(self, bot, payload):
        channel, message_id = self._resolve_bot_message(bot, payload)
        fields = channel.messages[message_id] | {"edited_timestamp": format_timestamp()}
        self._display_message(channel, message_id, fields, payload, "edit")
        self._dispatch_message("MESSAGE_UPDATE", channel, message_id)
        return channel.serialize_message(message_id)

    def _display_message(self, channel, message_id, fields, payload, operation):
        """Apply `payload` to the bot's message, which is new if `message_id` is None, and return its id."""
        # A field that the request omits keeps its value.
        fields |= {key: payload[key] for key in ("content", "components", "flags") if key in payload}
        files = [
            DisplayedFile(name, data, data.startswith(PNG_SIGNATURE))
            for name, data in payload.get("files", ())
        ]
        fields["content"] = fields["content"] or ""
        if fields["content"] or not files:
            validation.check_content(fields["content"])
        buttons = validation.parse_buttons(fields.get("components") or ())
        self._record_violations(operation, validation.iter_policy_violations(fields.get("flags"), payload))
        if message_id is None:
            message_id = self._store_message(channel, fields)
            channel.bot_messages[message_id] = DisplayedMessage(message_id, "", files=files)
            self.transcripts[channel.bot.id, channel.user_id].append(channel.bot_messages[message_id])
        channel.messages[message_id], displayed = fields, channel.bot_messages[message_id]
        if fields["content"]:
            displayed.text, displayed.styled_spans, displayed.links = parse_message(fields["content"])
        displayed.buttons = buttons
        displayed.versions.append((time.perf_counter(), displayed.text))
        self.record_bot_action(channel.bot, channel.user_id, operation)
        return message_id

    def _delete_message(self, bot, payload):
        channel, message_id = self._resolve_bot_message(bot, payload)
        channel.message_ids.remove(message_id)
        del channel.messages[message_id]
        self.transcripts[bot.id, channel.user_id].remove(channel.bot_messages.pop(message_id))
        self.record_bot_action(bot, channel.user_id, "delete")
        data = {"id": str(message_id), "channel_id": channel.id}
        self.gateway.dispatch_event(bot, "MESSAGE_DELETE", data, DIRECT_MESSAGES)

    def _trigger_typing(self, bot, payload):
        self.record_bot_action(bot, self._resolve_channel(bot, payload, is_write=True).user_id, "typing")

    def _acknowledge_interaction(self, _, payload):
        key = payload["interaction"], payload["token"]
        if key in self._interactions and not self._interactions[key]:
            raise ApiError(400, 40060, "Interaction has already been acknowledged.")
        channel, pressed_at = self._interactions.get(key, (None, 0))
        if not channel or time.monotonic() - pressed_at > self.interaction_timeout_seconds:
            raise ApiError(404, 10062, "Unknown interaction")
        self._record_violations("press", validation.check_callback(payload))
        self._interactions[key] = None
        self.record_bot_action(channel.bot, channel.user_id, "press")
        if payload.get("with_response") in ("1", "true"):
            return {"interaction": {"id": payload["interaction"], "type": 3}}
        return None

    def _record_violations(self, operation, reasons):
        self.violations += [f"{operation}: {reason}" for reason in reasons]
