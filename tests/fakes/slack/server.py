"""A fake Slack with one workspace and any number of apps, and the actions that a test can perform on it."""

import secrets

from aiohttp import web

from tests.fakes.platform import PHOTO, FakeFile, FakePlatform
from tests.fakes.slack.socket_mode import SocketModeEndpoint
from tests.fakes.slack.web_api import WebApi
from tests.fakes.slack.workspace import TEAM_ID, SlackApp, Workspace, encode_user_text, format_ts, parse_ts

FAULT_ERROR_CODES = {"400": "invalid_arguments", "401": "invalid_auth", "403": "access_denied"}


class FakeSlack(FakePlatform):
    """The operation "listen" is the WebSocket handshake, and "connect" is the call that issues its URL."""

    name = "slack"

    def __init__(self):
        super().__init__()
        self.ack_timeout_seconds = 3
        self.retry_delays_seconds = (0, 60, 300)
        self.unacknowledged_envelopes = []  # Those whose acknowledgement timed out.
        self.calls_per_minute = {}  # By method, for each app. `SLACK_RATE_LIMITS` has the real values.
        self._workspace = Workspace(self.deliver_envelope)
        self._socket_mode = SocketModeEndpoint(self)
        web_api = WebApi(self, self._workspace, self._socket_mode)
        self.application.router.add_route("*", "/api/{method}", web_api.handle_request)
        self.application.router.add_post("/upload/{file_id}", web_api.handle_upload)
        self.application.router.add_get("/files-pri/{file_id}", self._handle_download)
        self.application.router.add_get("/signin", _serve_sign_in_page)
        self.application.router.add_get("/link/", self._socket_mode.handle_request)

    async def stop(self):
        for bot in self.bots:
            self.drop_connections(bot)
        self._socket_mode.cancel_timers()
        await super().stop()

    def build_fault_response(self, fault):
        if fault.kind == "429":
            headers = {"Retry-After": f"{fault.retry_after_seconds:g}"}
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
        if error_code := FAULT_ERROR_CODES.get(fault.kind):
            return web.json_response({"ok": False, "error": error_code})
        return web.Response(status=int(fault.kind), text="<h1>Server Error</h1>", content_type="text/html")

    def add_bot(self):
        serial_number = next(self._workspace.serial_numbers)
        bot = SlackApp(f"U0B{serial_number:08}", f"otw_chat_{serial_number}", "")
        self.bots.append(bot)
        self.rotate_credential(bot)
        return bot

    def create_user(self):
        return f"U0P{next(self._workspace.serial_numbers):08}"

    def send_text(self, bot, user_id, text, *, kind="plain", reply_to_id=None, age_seconds=0, **extra_fields):
        """Send the user's message, with `extra_fields` added to it unchanged, and return its id."""
        if kind == "photo":
            return self.send_files(bot, user_id, [PHOTO], text)
        workspace, text = self._workspace, encode_user_text(text)
        channel = workspace.open_channel(bot, user_id, "mpim" if kind == "group" else "im")
        if kind == "edit":
            earlier_messages = (old for old in reversed(channel.messages.values()) if old["user"] == user_id)
            if not (message := next(earlier_messages, None)):
                message = workspace.store_message(channel, {"user": user_id, "text": "draft"}, age_seconds)
            workspace.edit_message(channel, message, {"text": text})
            return parse_ts(message["ts"])
        fields = {"user": user_id, "text": text} | {
            "plain": {},
            "group": {},
            "bot": {"bot_id": "B0OTHER", "app_id": "A0OTHER"},
            "forward": {"text": "", "attachments": [{"is_share": True, "text": text}]},
        }[kind]
        if reply_to_id:
            fields["thread_ts"] = format_ts(reply_to_id)
        message = workspace.store_message(channel, fields | extra_fields, age_seconds)
        workspace.publish_event(channel, message)
        return parse_ts(message["ts"])

    def edit_text(self, bot, user_id, message_id, text):
        channel = self._workspace.open_channel(bot, user_id)
        message = channel.messages[format_ts(message_id)]
        self._workspace.edit_message(channel, message, {"text": encode_user_text(text), "blocks": []})

    def send_files(self, bot, user_id, files, caption="", *, is_forwarded=False):
        entries = [self._build_file_entry(file) for file in files]
        if is_forwarded:
            share = {"is_share": True, "text": encode_user_text(caption), "files": entries}
            return self.send_text(bot, user_id, "", attachments=[share])
        return self.send_text(bot, user_id, caption, subtype="file_share", files=entries)

    def send_forward(self, bot, user_id, text, comment=""):
        share = {"is_share": True, "is_msg_unfurl": True, "text": encode_user_text(text)}
        return self.send_text(bot, user_id, comment, attachments=[share])

    def send_link(self, bot, user_id, label, url):
        return self.send_text(
            bot, user_id, label, blocks=[_build_rich_text({"type": "link", "url": url, "text": label})]
        )

    def send_table(self, bot, user_id, rows):
        header, *body = rows
        cells = [[_build_rich_text({"type": "text", "text": text}) for text in header]]
        cells += [[{"type": "raw_text", "text": text} for text in row] for row in body]
        attachment = {
            "id": 1,
            "fallback": "[no preview available]",
            "blocks": [{"type": "table", "rows": cells}],
        }
        return self.send_text(bot, user_id, "", attachments=[attachment])

    def send_mention(self, bot, user_id, text):
        block = _build_rich_text({"type": "user", "user_id": bot.id}, {"type": "text", "text": f" {text}"})
        return self.send_text(bot, user_id, text, blocks=[block])

    def send_unreadable(self, bot, user_id):
        return self.send_files(bot, user_id, [FakeFile("clip.mp4", "video/mp4", b"video")])

    def send_service_message(self, bot, user_id):
        return self.send_text(bot, user_id, "pinned a message", subtype="pinned_item")

    def press_button(self, bot, user_id, message_id, data):
        channel, action_ts = self._workspace.open_channel(bot, user_id), self._workspace.allocate_ts()
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM_ID},
            "user": {"id": user_id, "team_id": TEAM_ID},
            "channel": {"id": channel.id, "name": "directmessage"},
            "container": {"type": "message", "message_ts": format_ts(message_id), "channel_id": channel.id},
            "actions": [{"type": "button", "action_id": "0", "value": data, "action_ts": action_ts}],
        }
        self.deliver_envelope(bot, "interactive", payload)

    def redeliver_message(self, bot, user_id, message_id):
        channel = self._workspace.open_channel(bot, user_id)
        self._workspace.publish_event(channel, channel.messages[format_ts(message_id)], retry_attempt=1)

    def drop_connections(self, bot, *, is_silent=False):
        if is_silent:
            self._socket_mode.silence_sockets(bot)
        else:
            self._socket_mode.abort_sockets(bot, bot.sockets)

    def revoke_credential(self, bot):
        bot.is_revoked = True
        self.drop_connections(bot)

    def rotate_credential(self, bot):
        tokens = (f"xapp-1-A{bot.id[1:]}-{secrets.token_hex(32)}", f"xoxb-1-2-{secrets.token_hex(12)}")
        self._workspace.apps_by_token |= dict.fromkeys(tokens, bot)
        bot.credential, bot.is_revoked = " ".join(tokens), False
        self.drop_connections(bot)

    def send_disconnect(self, bot, reason="refresh_requested"):
        """Send a `disconnect` frame on each open socket, and return a function that aborts those sockets."""
        sockets = list(bot.sockets)
        for socket in sockets:
            socket.outbox.put_nowait({"type": "disconnect", "reason": reason})
        return lambda: self._socket_mode.abort_sockets(bot, sockets)

    async def send_ping(self, bot):
        for socket in bot.sockets:
            await socket.websocket.ping(b"Ping from applink")

    def deliver_envelope(self, bot, kind, payload, retry_attempt=0):
        """Send one envelope on one of the bot's sockets. If none is open, the envelope is lost."""
        self._socket_mode.deliver_envelope(bot, kind, payload, retry_attempt)

    def _build_file_entry(self, file):
        file_id = self.store_file(file)
        entry = {"id": f"F{file_id}", "name": file.name, "mimetype": file.media_type, "size": file.size}
        entry |= {"mode": "hosted", "url_private_download": f"{self.origin}/files-pri/{file_id}"}
        return entry | ({"subtype": "slack_audio"} if file.is_voice else {})

    async def _handle_download(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        bot = self._workspace.apps_by_token.get(token)
        is_authorized = bot and token.startswith("xoxb") and not bot.is_revoked and "files:read" in bot.scopes
        redirect = web.Response(status=302, headers={"Location": "/signin"})
        return await self.serve_file(request, None if is_authorized else redirect)


async def _serve_sign_in_page(_):
    return web.Response(text="<h1>Sign in</h1>", content_type="text/html")


def _build_rich_text(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(elements)}]}
