"""The data of the fake Slack workspace: apps, channels and messages."""

import itertools
import time
from dataclasses import dataclass, field

from tests.fakes.platform import BotAccount
from tests.fakes.slack.markup import iter_autolinks

TEAM_ID = "T0000000001"


@dataclass(eq=False)
class SlackApp(BotAccount):
    scopes: set = field(
        default_factory=lambda: {"chat:write", "im:history", "files:read", "files:write", "users:read"}
    )
    app_scopes: set = field(default_factory=lambda: {"connections:write"})
    sockets: list = field(default_factory=list)
    delivery_count: int = 0

    @property
    def bot_id(self):
        return "B" + self.id[1:]


@dataclass(eq=False)
class Channel:
    id: str
    bot: SlackApp
    user_id: str
    kind: str
    messages: dict = field(default_factory=dict)  # ts -> message
    timeline: list = field(default_factory=list)  # (sort key, ts). As in Slack, it omits thread replies.
    displayed_messages: dict = field(default_factory=dict)  # ts -> DisplayedMessage


def format_ts(microseconds):
    return f"{microseconds // 10**6}.{microseconds % 10**6:06}"


def parse_ts(ts):
    seconds, _, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(6, "0"))


def encode_user_text(text):
    """Return a user's `text` as Slack delivers it: escaped, with links in angle brackets."""
    segments, position = [], 0
    for match, url in iter_autolinks(text):
        label = "" if url == match[0] else "|" + _escape_text(match[0])
        segments += [_escape_text(text[position : match.start()]), f"<{_escape_text(url)}{label}>"]
        position = match.end()
    return "".join(segments) + _escape_text(text[position:])


def _escape_text(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


class Workspace:
    def __init__(self, deliver_envelope):
        self.apps_by_token = {}  # Includes tokens that were rotated.
        self.channels = {}  # By id, and by (bot id, user id, kind).
        self.serial_numbers = itertools.count(1)
        self._deliver_envelope = deliver_envelope
        self._last_microseconds = 0

    def allocate_ts(self, age_seconds=0):
        self._last_microseconds = max(self._last_microseconds + 1, time.time_ns() // 1000)
        return format_ts(self._last_microseconds - round(age_seconds * 10**6))

    def open_channel(self, bot, user_id, kind="im"):
        key = bot.id, user_id, kind
        if key not in self.channels:
            channel_id = f"{'D' if kind == 'im' else 'G'}{next(self.serial_numbers):010}"
            self.channels[channel_id] = self.channels[key] = Channel(channel_id, bot, user_id, kind)
        return self.channels[key]

    def store_message(self, channel, fields, age_seconds=0):
        message = {"type": "message", "ts": self.allocate_ts(age_seconds), "team": TEAM_ID, **fields}
        channel.messages[message["ts"]] = message
        if "thread_ts" not in message:
            # A test may backdate a message to before earlier ones. The history still lists it after them.
            last_key = channel.timeline[-1][0] if channel.timeline else 0
            channel.timeline.append((max(parse_ts(message["ts"]), last_key + 1), message["ts"]))
        elif parent := channel.messages.get(message["thread_ts"]):
            parent |= {"thread_ts": parent["ts"], "latest_reply": message["ts"]}
        return message

    def edit_message(self, channel, message, fields):
        previous_message, ts = dict(message), self.allocate_ts()
        message |= {**fields, "edited": {"user": message["user"], "ts": ts}}
        event = {"type": "message", "subtype": "message_changed", "hidden": True, "ts": ts}
        self.publish_event(channel, event | {"message": dict(message), "previous_message": previous_message})

    def delete_message(self, channel, message):
        del channel.messages[message["ts"]]
        event = {"type": "message", "subtype": "message_deleted", "hidden": True, "ts": self.allocate_ts()}
        self.publish_event(channel, event | {"deleted_ts": message["ts"], "previous_message": message})

    def publish_event(self, channel, message, retry_attempt=0):
        if "im:history" in channel.bot.scopes:
            event = message | {"channel": channel.id, "channel_type": channel.kind, "event_ts": message["ts"]}
            payload = {"type": "event_callback", "team_id": TEAM_ID, "event_id": f"Ev{message['ts']}"}
            self._deliver_envelope(channel.bot, "events_api", payload | {"event": event}, retry_attempt)
