"""A fake of Discord's gateway: sockets, heartbeats, and sessions that outlive a socket and can be resumed."""

import asyncio
import json
import secrets
import time
import zlib
from collections import deque
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.fakes.platform import BotAccount
from tests.fakes.server import RecordedRequest

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID_SESSION, HELLO, ACK = 0, 1, 2, 6, 7, 9, 10, 11
OPERATIONS = {HEARTBEAT: "heartbeat", IDENTIFY: "identify", RESUME: "resume"}
GUILD_MESSAGES, DIRECT_MESSAGES = 1 << 9, 1 << 12
PRIVILEGED_INTENTS = 1 << 1 | 1 << 8 | 1 << 15
MAX_DAILY_SESSIONS = 1000
MAX_REPLAY_EVENTS = 500
MAX_FRAME_BYTES = 4096


@dataclass(eq=False)
class DiscordBot(BotAccount):
    remaining_sessions: int = MAX_DAILY_SESSIONS
    sessions: list = field(default_factory=list)

    @property
    def user(self):
        return {"id": self.id, "username": self.name, "discriminator": "0", "avatar": None, "bot": True}


class GatewaySocket:
    """Sends frames in order, each half a round trip after it was queued."""

    def __init__(self, server, request, websocket):
        self.server, self.websocket, self.transport = server, websocket, request.transport
        self.session = None
        self.is_silent = False
        self._outbox = asyncio.Queue()
        self._compressor = zlib.compressobj(1) if request.query.get("compress") == "zlib-stream" else None

    def enqueue_frame(self, frame):
        """Queue `frame`, which is the text of a frame or a close code."""
        self._outbox.put_nowait((time.monotonic() + self.server.latency_seconds / 2, frame))

    def send_opcode(self, opcode, data=None):
        self.enqueue_frame(json.dumps({"t": None, "s": None, "op": opcode, "d": data}))

    async def write_frames(self):
        while True:
            send_at, frame = await self._outbox.get()
            if (delay_seconds := send_at - time.monotonic()) > 0:
                await asyncio.sleep(delay_seconds)
            if self.is_silent:
                continue
            if isinstance(frame, int):
                await self.websocket.close(code=frame)
            elif self._compressor:
                await self.websocket.send_bytes(
                    self._compressor.compress(frame.encode()) + self._compressor.flush(zlib.Z_SYNC_FLUSH)
                )
            else:
                await self.websocket.send_str(frame)


class GatewaySession:
    def __init__(self, bot, intents):
        self.id, self.bot, self.intents = secrets.token_hex(16), bot, intents
        self.socket = None
        self.sequence = 0
        self.backlog = deque(maxlen=MAX_REPLAY_EVENTS)

    def dispatch_event(self, event, data):
        self.sequence += 1
        frame = json.dumps({"t": event, "s": self.sequence, "op": DISPATCH, "d": data})
        if event not in ("READY", "RESUMED"):
            self.backlog.append((self.sequence, frame))
        if self.socket:
            self.socket.enqueue_frame(frame)

    def can_replay(self, last_sequence):
        return len(self.backlog) < MAX_REPLAY_EVENTS or self.backlog[0][0] <= last_sequence + 1


class Gateway:
    """Records a handshake as "listen", and a client's frames as "identify", "resume" and "heartbeat"."""

    def __init__(self, server):
        self.server = server
        self.heartbeat_interval_seconds = 41.25
        self.url_override = None  # Replaces the URL in `/gateway/bot` and in READY.

    @property
    def url(self):
        return self.url_override or f"{self.server.websocket_origin}/gateway"

    def dispatch_event(self, bot, event, data, intent=0):
        for session in bot.sessions:
            if session.intents & intent == intent:
                session.dispatch_event(event, data)

    def list_sockets(self, bot):
        return [session.socket for session in bot.sessions if session.socket]

    def drop_sockets(self, bot, *, is_silent=False):
        for socket in self.list_sockets(bot):
            self._detach_session(socket)
            socket.is_silent = True
            if not is_silent:
                socket.transport.abort()

    def close_sockets(self, bot, code):
        for socket in self.list_sockets(bot):
            self._detach_session(socket)
            socket.enqueue_frame(code)

    def request_reconnect(self, bot):
        for socket in self.list_sockets(bot):
            socket.send_opcode(RECONNECT)

    def expire_sessions(self, bot):
        """End the bot's sessions, so that none can be resumed."""
        for socket in self.list_sockets(bot):
            self._detach_session(socket)
            socket.send_opcode(INVALID_SESSION, False)
        bot.sessions.clear()

    async def handle_request(self, request):
        websocket = web.WebSocketResponse(compress=False, timeout=1)

        async def accept_handshake():
            await websocket.prepare(request)
            return websocket

        response = await self.server.serve_request(request, "listen", dict(request.query), accept_handshake)
        if response is not websocket or not request.transport:
            return response
        socket = GatewaySocket(self.server, request, websocket)
        writer_task = asyncio.create_task(socket.write_frames())
        try:
            if (request.query.get("v"), request.query.get("encoding")) == ("10", "json"):
                socket.send_opcode(HELLO, {"heartbeat_interval": self.heartbeat_interval_seconds * 1000})
            else:
                self._reject_socket(socket, 4012, "The gateway requires v=10 and encoding=json.")
            await self._read_frames(socket)
        finally:
            self._detach_session(socket)
            writer_task.cancel()
            await asyncio.gather(writer_task, return_exceptions=True)
        return websocket

    async def _read_frames(self, socket):
        while True:
            try:
                # The margin is for a busy machine.
                frame = await socket.websocket.receive(timeout=self.heartbeat_interval_seconds * 2 + 10)
            except TimeoutError:
                await socket.websocket.close(code=4009)
                return
            if frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001) and socket.session:
                socket.session.bot.sessions.remove(socket.session)
            if frame.type is not WSMsgType.TEXT:
                return
            if self.server.latency_seconds:
                await asyncio.sleep(self.server.latency_seconds / 2)
            if not socket.is_silent:
                self._handle_frame(socket, frame.data)
                self.server.notify_waiters()

    def _handle_frame(self, socket, text):
        try:
            frame = json.loads(text) if len(text.encode()) <= MAX_FRAME_BYTES else {}
            opcode, data = frame["op"], frame["d"]
        except (ValueError, KeyError, TypeError):
            return self._reject_socket(socket, 4002, "A frame cannot be decoded.")
        if opcode not in OPERATIONS:
            return self._reject_socket(
                socket, 4001 if socket.session else 4003, f"Unexpected opcode {opcode}."
            )
        if opcode == HEARTBEAT:
            self.server.requests.append(RecordedRequest("heartbeat", {"seq": data}))
            return socket.send_opcode(ACK)
        bot = self.server.find_bot(data.pop("token", "").removeprefix("Bot "))
        self.server.requests.append(RecordedRequest(OPERATIONS[opcode], data))
        if socket.session:
            return self._reject_socket(socket, 4005, "The socket already has a session.")
        if not bot:
            return socket.enqueue_frame(4004)
        return (
            self._handle_identify(socket, bot, data)
            if opcode == IDENTIFY
            else self._handle_resume(socket, bot, data)
        )

    def _handle_identify(self, socket, bot, data):
        intents = data.get("intents")
        if not isinstance(intents, int) or not 0 <= intents < 1 << 26:
            return self._reject_socket(socket, 4013, "The intents are invalid.")
        if intents & PRIVILEGED_INTENTS:
            return self._reject_socket(socket, 4014, "A privileged intent is not enabled.")
        if not bot.remaining_sessions:
            self.server.revoke_credential(bot)
            return self._reject_socket(
                socket, 4004, "The daily session limit is exceeded, so the token was reset."
            )
        bot.remaining_sessions -= 1
        session = GatewaySession(bot, intents)
        bot.sessions = [*(other for other in bot.sessions if other.socket), session]
        self._attach_session(socket, session)
        ready = {
            "v": 10,
            "user": bot.user,
            "guilds": [],
            "session_id": session.id,
            "resume_gateway_url": self.url,
            "application": {"id": bot.id, "flags": 0},
        }
        return session.dispatch_event("READY", ready)

    def _handle_resume(self, socket, bot, data):
        session = next((session for session in bot.sessions if session.id == data.get("session_id")), None)
        last_sequence = data.get("seq")
        if session and not (isinstance(last_sequence, int) and last_sequence <= session.sequence):
            return self._reject_socket(socket, 4007, "The sequence number was never sent.")
        if not session or not session.can_replay(last_sequence):
            return socket.send_opcode(INVALID_SESSION, False)
        if session.socket:
            self._detach_session(session.socket)
        self._attach_session(socket, session)
        for sequence, frame in session.backlog:
            if sequence > last_sequence:
                socket.enqueue_frame(frame)
        return session.dispatch_event("RESUMED", {})

    def _reject_socket(self, socket, code, reason):
        self.server.violations.append(f"{code}: {reason}")
        self._detach_session(socket)
        socket.enqueue_frame(code)

    def _attach_session(self, socket, session):
        socket.session, session.socket = session, socket
        session.bot.listener_count += 1

    def _detach_session(self, socket):
        if session := socket.session:
            socket.session = session.socket = None
            session.bot.listener_count -= 1
            self.server.notify_waiters()
