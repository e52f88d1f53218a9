"""The interface that all fake chat platforms share, so that one test can run on each of them."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.server import FakeServer


@dataclass(frozen=True)
class FakeFile:
    """A file that a user sends."""

    name: str
    media_type: str
    data: bytes
    is_voice: bool = False
    declared_size: int | None = None  # What the message reports, if that is not the size of `data`.

    @property
    def size(self):
        return len(self.data) if self.declared_size is None else self.declared_size


PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PHOTO = FakeFile("photo.png", "image/png", PNG_SIGNATURE + bytes(range(256)))


@dataclass(frozen=True)
class DisplayedFile:
    name: str
    data: bytes
    is_inline: bool  # Displayed as an image.


@dataclass
class DisplayedMessage:
    """A message from the bot, as the user's client currently displays it."""

    id: int  # As in `IncomingMessage.id`.
    text: str  # Without markup.
    # ("bold" | "italic" | "strike" | "code" | "pre" | "quote", text)
    styled_spans: list = field(default_factory=list)
    links: list = field(default_factory=list)  # (label, url), including autolinked URLs.
    buttons: dict = field(default_factory=dict)  # label -> data
    versions: list = field(default_factory=list)  # (time.perf_counter(), text) for the send and each edit.
    files: list = field(default_factory=list)  # [DisplayedFile]. `text` is their caption.


@dataclass(eq=False)
class BotAccount:
    id: str
    name: str
    credential: str  # As the owner would paste it.
    is_revoked: bool = False
    listener_count: int = 0  # Open polls or sockets that would receive an event now.
    menu: list = field(default_factory=list)
    menus_by_language: dict = field(default_factory=dict)
    user_languages: dict = field(default_factory=dict)  # The IETF tag of each user's client, by user id.


class FakePlatform(FakeServer, ABC):
    """The operation names are open, listen, send, edit, delete, typing, missed, press, upload and download.

    A send or edit that allows a link preview or a mention is accepted, as on the real platform, and is
    added to `violations`. A malformed request is rejected and also added.
    """

    name: str

    def __init__(self):
        super().__init__()
        self.bots = []
        self.transcripts = defaultdict(list)  # (bot id, user id) -> [DisplayedMessage]
        self.bot_actions = defaultdict(list)  # (bot id, user id) -> [(time, operation)] visible to the user
        self.blocked_chats = set()  # (bot id, user id)
        self.files = {}  # id -> FakeFile

    @property
    def environment(self):
        return {f"OTW_CHAT_{self.name.upper()}_API": self.origin}

    def record_bot_action(self, bot, user_id, operation):
        self.bot_actions[bot.id, user_id].append((time.perf_counter(), operation))

    def store_file(self, file):
        """Make `file` downloadable, and return its id."""
        file_id = str(len(self.files) + 1)
        self.files[file_id] = file
        return file_id

    async def serve_file(self, request, rejection=None):
        """Respond with the file whose id is in the path, or with the response `rejection`."""

        async def respond():
            if rejection is not None:
                return rejection
            if not (file := self.files.get(request.match_info["file_id"])):
                return web.Response(status=404)
            response = web.Response(body=file.data, content_type=file.media_type)
            if file.declared_size is not None:  # Only counting the bytes then reveals the size.
                response.enable_chunked_encoding()
            return response

        payload = {"path": request.path, "authorization": request.headers.get("Authorization")}
        return await self.serve_request(request, "download", payload, respond)

    def send_forward(self, bot, user_id, text, comment=""):
        """Forward someone else's `text`, with the user's `comment`, and return the forward's id."""
        if comment:
            self.send_text(bot, user_id, comment)
        return self.send_text(bot, user_id, text, kind="forward")

    @abstractmethod
    def add_bot(self):
        """Return a new `BotAccount`."""

    @abstractmethod
    def create_user(self):
        """Return a new user id, in the format of `IncomingMessage.user_id`."""

    @abstractmethod
    def send_text(self, bot, user_id, text, *, kind="plain", reply_to_id=None, age_seconds=0):
        """Send the user's message to `bot`, connected or not, dated `age_seconds` ago, and return its id.

        `kind` is plain, forward, photo (`text` is its caption), group, bot (the author is another bot) or
        edit (`text` replaces that of an earlier message).
        """

    @abstractmethod
    def edit_text(self, bot, user_id, message_id, text):
        """Replace the text of the user's message `message_id`."""

    @abstractmethod
    def send_files(self, bot, user_id, files, caption="", *, is_forwarded=False):
        """Send each `FakeFile` of `files` as one album, and return the id of its last message."""

    @abstractmethod
    def send_link(self, bot, user_id, label, url):
        """Send the words `label`, linked to `url`."""

    @abstractmethod
    def send_table(self, bot, user_id, rows):
        """Paste `rows` of strings from a spreadsheet."""

    @abstractmethod
    def send_mention(self, bot, user_id, text):
        """Send `text` after a mention of `bot`."""

    @abstractmethod
    def send_unreadable(self, bot, user_id):
        """Send a sticker or a video."""

    @abstractmethod
    def send_service_message(self, bot, user_id):
        """Send a message that the platform writes in the user's name, such as that for a pin."""

    @abstractmethod
    def press_button(self, bot, user_id, message_id, data):
        """Press a button with `data` on the bot's message `message_id`."""

    @abstractmethod
    def redeliver_message(self, bot, user_id, message_id):
        """Deliver the user's message `message_id` again, as the real platform may."""

    @abstractmethod
    def drop_connections(self, bot, *, is_silent=False):
        """Abort the bot's open polls or sockets. With `is_silent`, they stay open but carry no more data."""

    @abstractmethod
    def revoke_credential(self, bot):
        """Invalidate the credential, on open connections too."""

    @abstractmethod
    def rotate_credential(self, bot):
        """Give `bot` a new credential, and invalidate the old one."""
