"""The fake Slack's Web API. A malformed request raises ValueError, and is recorded as a violation."""

import bisect
import json
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web

from tests.fakes.platform import PNG_SIGNATURE, DisplayedFile, DisplayedMessage
from tests.fakes.slack import markup
from tests.fakes.slack.workspace import TEAM_ID, parse_ts

MAX_PAGE_SIZE = 999
SLACK_RATE_LIMITS = {  # Calls a minute, for all chats of an app together.
    **dict.fromkeys(("chat.update", "chat.delete", "conversations.history", "conversations.replies"), 50),
    **dict.fromkeys(
        ("chat.postEphemeral", "files.getUploadURLExternal", "files.completeUploadExternal"), 100
    ),
}


class ApiError(Exception):
    """A well-formed request that Slack rejects with `ok: false`."""

    def __init__(self, error, **details):
        self.body = {"ok": False, "error": error, **details}


class ApiMethod(NamedTuple):
    operation: str  # The name for the request log and for fault injection.
    token_kind: str
    scope: str | None
    handler: Callable


def _is_enabled(value):
    return value in (True, "1", "true")


class WebApi:
    def __init__(self, server, workspace, socket_mode):
        self._server, self._workspace, self._socket_mode = server, workspace, socket_mode
        self._call_times = defaultdict(deque)  # (bot id, method name) -> times in the last minute
        self._uploads = {}  # file id -> {"name", "length", and "data" once it is uploaded}
        self._methods = {
            "files.getUploadURLExternal": ApiMethod(
                "upload-url", "xoxb", "files:write", self._issue_upload_url
            ),
            "files.completeUploadExternal": ApiMethod("upload", "xoxb", "files:write", self._complete_upload),
            "auth.test": ApiMethod("open", "xoxb", None, self._test_auth),
            "apps.connections.open": ApiMethod("connect", "xapp", "connections:write", self._open_connection),
            "users.info": ApiMethod("language", "xoxb", "users:read", self._get_user),
            "chat.postMessage": ApiMethod("send", "xoxb", "chat:write", self._post_message),
            "chat.update": ApiMethod("edit", "xoxb", "chat:write", self._update_message),
            "chat.delete": ApiMethod("delete", "xoxb", "chat:write", self._delete_message),
            "chat.postEphemeral": ApiMethod("press", "xoxb", "chat:write", self._post_ephemeral),
            "conversations.history": ApiMethod("missed", "xoxb", "im:history", self._list_history),
            "conversations.replies": ApiMethod("missed", "xoxb", "im:history", self._list_replies),
        }

    async def handle_request(self, request):
        name = request.match_info["method"]
        if not (method := self._methods.get(name)):
            self._server.violations.append(f"{name}: unknown_method")
            return web.json_response({"ok": False, "error": "unknown_method"})
        if request.content_type == "application/json":
            arguments = json.loads(await request.read())
        else:
            arguments = {**request.query, **await request.post()}

        async def respond():
            try:
                bot, scopes = self._authorize_request(request, method)
                if delay_seconds := self._count_call(bot, name):
                    headers = {"Retry-After": str(delay_seconds)}
                    return web.json_response(ApiError("ratelimited").body, status=429, headers=headers)
                result = method.handler(bot, arguments)
            except ApiError as error:
                return web.json_response(error.body)
            except ValueError as error:
                self._server.violations.append(f"{name}: {error}")
                return web.json_response({"ok": False, "error": str(error).partition(":")[0]})
            return web.json_response({"ok": True, **result}, headers={"x-oauth-scopes": ",".join(scopes)})

        return await self._server.serve_request(request, method.operation, arguments, respond)

    async def handle_upload(self, request):
        upload, data = self._uploads[request.match_info["file_id"]], await request.read()

        async def respond():
            if len(data) != upload["length"]:
                self._server.violations.append("upload: the size differs from the declared length")
            upload["data"] = data
            return web.Response(text=f"OK - {len(data)}")

        return await self._server.serve_request(request, "upload-data", dict(request.headers), respond)

    def _count_call(self, bot, name):
        """Return 0, or the seconds until the rate limit of the method `name` allows another call."""
        if not (limit := self._server.calls_per_minute.get(name)):
            return 0
        call_times, now = self._call_times[bot.id, name], time.monotonic()
        while call_times and call_times[0] <= now - 60:
            call_times.popleft()
        if len(call_times) >= limit:
            return math.ceil(call_times[0] + 60 - now)
        call_times.append(now)
        return 0

    def _authorize_request(self, request, method):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not token:
            raise ValueError("not_authed: no token in the Authorization header")
        if not (bot := self._workspace.apps_by_token.get(token)):
            raise ApiError("invalid_auth")
        if bot.is_revoked or token not in bot.credential:
            raise ApiError("token_revoked")
        if not token.startswith(method.token_kind):
            raise ValueError(f"not_allowed_token_type: the method takes an {method.token_kind}- token")
        scopes = bot.scopes if method.token_kind == "xoxb" else bot.app_scopes
        if method.scope and method.scope not in scopes:
            raise ApiError("missing_scope", needed=method.scope, provided=",".join(scopes))
        return bot, scopes

    def _get_channel(self, bot, arguments):
        channel = self._workspace.channels.get(arguments.get("channel"))
        if not channel or channel.bot is not bot or (bot.id, channel.user_id) in self._server.blocked_chats:
            raise ApiError("channel_not_found")
        return channel

    def _get_bot_message(self, channel, arguments, error_code):
        """Return the stored and the displayed message. Raise `error_code` if the bot is not its author."""
        ts = arguments.get("ts")
        if not isinstance(ts, str):
            raise ValueError("invalid_arguments: ts must be a string")
        if ts not in channel.displayed_messages:
            raise ApiError(error_code if ts in channel.messages else "message_not_found")
        return channel.messages[ts], channel.displayed_messages[ts]

    def _parse_content(self, arguments, default_parse_mode="none"):
        """Return the fields of the stored message, and those of its `DisplayedMessage`."""
        text, blocks = arguments.get("text", ""), arguments.get("blocks", [])
        plain_text, styled_spans, links = markup.parse_message(text, blocks)
        if _is_enabled(arguments.get("link_names")) or arguments.get("parse", default_parse_mode) != "none":
            self._server.violations.append("a bare @name could become a mention")
        if mentions := markup.find_mentions(text, blocks):
            self._server.violations.append(f"a message mentions {mentions}")
        buttons = markup.extract_buttons(blocks)
        view = {"text": plain_text, "styled_spans": styled_spans, "links": links, "buttons": buttons}
        return {"text": text, "blocks": blocks}, view

    def _test_auth(self, bot, arguments):
        return {"team": "Desk", "team_id": TEAM_ID, "user": bot.name, "user_id": bot.id, "bot_id": bot.bot_id}

    def _get_user(self, bot, arguments):
        user = {"id": arguments["user"], "team_id": TEAM_ID}
        if _is_enabled(arguments.get("include_locale")):
            user["locale"] = bot.user_languages.get(user["id"], "en-US")
        return {"user": user}

    def _open_connection(self, bot, arguments):
        return {"url": self._socket_mode.issue_url(bot)}

    def _post_message(self, bot, arguments):
        channel = self._get_channel(bot, arguments)
        fields, view = self._parse_content(arguments)
        if any(_is_enabled(arguments.get(option, True)) for option in ("unfurl_links", "unfurl_media")):
            self._server.violations.append("a message allows previews")
        return self._display_message(channel, fields, view, "send")

    def _issue_upload_url(self, bot, arguments):
        if not arguments.get("filename") or int(arguments.get("length", 0)) < 1:
            raise ValueError("invalid_arguments: filename and length are required")
        file_id = f"F{next(self._workspace.serial_numbers):010}"
        self._uploads[file_id] = {"name": arguments["filename"], "length": int(arguments["length"])}
        return {"file_id": file_id, "upload_url": f"{self._server.origin}/upload/{file_id}"}

    def _complete_upload(self, bot, arguments):
        channel = self._get_channel(bot, {"channel": arguments.get("channel_id")})
        uploads = [self._uploads.pop(entry["id"], {}) for entry in arguments["files"]]
        if not all("data" in upload for upload in uploads):
            raise ValueError("file_not_found: the file was not uploaded, or was already shared")
        fields, view = self._parse_content(arguments) if arguments.get("blocks") else ({}, {"text": ""})
        if view.get("links"):
            self._server.violations.append("a caption has a link, whose preview cannot be disabled")
        view["files"] = [
            DisplayedFile(upload["name"], upload["data"], upload["data"].startswith(PNG_SIGNATURE))
            for upload in uploads
        ]
        self._display_message(channel, fields | {"subtype": "file_share"}, view, "upload")
        return {"files": arguments["files"]}

    def _display_message(self, channel, fields, view, operation):
        bot = channel.bot
        message = self._workspace.store_message(channel, {"user": bot.id, "bot_id": bot.bot_id, **fields})
        displayed = DisplayedMessage(
            parse_ts(message["ts"]), **view, versions=[(time.perf_counter(), view["text"])]
        )
        channel.displayed_messages[message["ts"]] = displayed
        self._server.transcripts[bot.id, channel.user_id].append(displayed)
        self._server.record_bot_action(bot, channel.user_id, operation)
        self._workspace.publish_event(channel, message)
        return {"channel": channel.id, "ts": message["ts"], "message": message}

    def _update_message(self, bot, arguments):
        channel = self._get_channel(bot, arguments)
        message, displayed = self._get_bot_message(channel, arguments, "cant_update_message")
        fields, view = self._parse_content(arguments, default_parse_mode="client")
        vars(displayed).update(view)
        displayed.versions.append((time.perf_counter(), displayed.text))
        self._server.record_bot_action(bot, channel.user_id, "edit")
        self._workspace.edit_message(channel, message, fields)
        return {"channel": channel.id, "ts": message["ts"], "text": message["text"], "message": message}

    def _delete_message(self, bot, arguments):
        channel = self._get_channel(bot, arguments)
        message, displayed = self._get_bot_message(channel, arguments, "cant_delete_message")
        del channel.displayed_messages[message["ts"]]
        self._server.transcripts[bot.id, channel.user_id].remove(displayed)
        self._server.record_bot_action(bot, channel.user_id, "delete")
        self._workspace.delete_message(channel, message)
        return {"channel": channel.id, "ts": message["ts"]}

    def _post_ephemeral(self, bot, arguments):
        channel = self._get_channel(bot, arguments)
        if arguments.get("user") != channel.user_id:
            raise ApiError("user_not_in_channel")
        self._parse_content(arguments)
        self._server.record_bot_action(bot, channel.user_id, "press")
        return {"message_ts": self._workspace.allocate_ts()}

    def _list_history(self, bot, arguments):
        channel = self._get_channel(bot, arguments)
        oldest = parse_ts(arguments.get("oldest", "0"))
        first_index = bisect.bisect_right(channel.timeline, oldest, key=lambda entry: entry[0])
        latest = parse_ts(arguments["latest"]) if "latest" in arguments else float("inf")
        last_index = bisect.bisect_left(channel.timeline, latest, key=lambda entry: entry[0])
        end = int(arguments.get("cursor") or last_index)
        start = max(first_index, end - min(int(arguments.get("limit", 100)), MAX_PAGE_SIZE))
        page = (ts for _, ts in reversed(channel.timeline[start:end]) if parse_ts(ts) != oldest)
        return {
            "messages": [channel.messages[ts] for ts in page if ts in channel.messages],
            "has_more": start > first_index,
            **({"response_metadata": {"next_cursor": str(start)}} if start > first_index else {}),
        }

    def _list_replies(self, bot, arguments):
        channel, oldest = self._get_channel(bot, arguments), parse_ts(arguments.get("oldest", "0"))
        if not (parent := channel.messages.get(arguments.get("ts"))):
            raise ApiError("thread_not_found")
        thread = (reply for reply in channel.messages.values() if reply.get("thread_ts") == parent["ts"])
        replies = [reply for reply in thread if reply is not parent and parse_ts(reply["ts"]) > oldest]
        return {"messages": [parent, *replies], "has_more": False}
