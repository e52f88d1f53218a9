"""The fake Slack's Socket Mode endpoint: sockets, envelopes, acknowledgements and retries."""

import asyncio
import itertools
import secrets
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.fakes.server import RecordedRequest

MAX_SOCKETS = 10


@dataclass(eq=False)
class Socket:
    websocket: web.WebSocketResponse
    transport: asyncio.Transport
    outbox: asyncio.Queue = field(default_factory=asyncio.Queue)
    is_silent: bool = False


class SocketModeEndpoint:
    def __init__(self, server):
        self._server = server
        self._envelope_numbers = itertools.count(1)
        self._bots_by_ticket = {}
        self._timers = {}  # By envelope id.

    def issue_url(self, bot):
        """Return a URL that is valid for one connection."""
        ticket = secrets.token_hex(16)
        self._bots_by_ticket[ticket] = bot
        return f"{self._server.websocket_origin}/link/?ticket={ticket}"

    async def handle_request(self, request):
        websocket = web.WebSocketResponse(autoping=False, compress=False)
        bot = self._bots_by_ticket.pop(request.query.get("ticket"), None)

        async def accept_handshake():
            if bot is None or bot.is_revoked:
                return web.Response(status=401)
            await websocket.prepare(request)
            return websocket

        response = await self._server.serve_request(request, "listen", {}, accept_handshake)
        if response is websocket and request.transport:
            await self._serve_socket(bot, Socket(websocket, request.transport))
        return response

    def deliver_envelope(self, bot, kind, payload, retry_attempt):
        sockets = [socket for socket in bot.sockets if not socket.is_silent]
        if not sockets:
            return
        bot.delivery_count += 1
        outbox = sockets[bot.delivery_count % len(sockets)].outbox
        envelope_id = f"envelope-{next(self._envelope_numbers)}"
        envelope = {"envelope_id": envelope_id, "type": kind, "payload": payload}
        envelope |= {"accepts_response_payload": False, "retry_attempt": retry_attempt}
        loop = asyncio.get_running_loop()
        self._timers[envelope_id] = loop.call_later(
            self._server.ack_timeout_seconds, self._expire_envelope, bot, envelope
        )
        if self._server.latency_seconds:
            loop.call_later(self._server.latency_seconds / 2, outbox.put_nowait, envelope)
        else:
            outbox.put_nowait(envelope)

    def abort_sockets(self, bot, sockets):
        for socket in sockets:
            socket.transport.abort()
        bot.sockets = [socket for socket in bot.sockets if socket not in sockets]
        self._update_listener_count(bot)

    def silence_sockets(self, bot):
        for socket in bot.sockets:
            socket.is_silent = True
        self._update_listener_count(bot)

    def cancel_timers(self):
        while self._timers:
            self._timers.popitem()[1].cancel()

    def _expire_envelope(self, bot, envelope):
        del self._timers[envelope["envelope_id"]]
        self._server.unacknowledged_envelopes.append(envelope)
        attempt, delays = envelope["retry_attempt"], self._server.retry_delays_seconds
        if envelope["type"] == "events_api" and attempt < len(delays):
            self._timers["retry of " + envelope["envelope_id"]] = asyncio.get_running_loop().call_later(
                delays[attempt], self.deliver_envelope, bot, "events_api", envelope["payload"], attempt + 1
            )
        self._server.notify_waiters()

    async def _serve_socket(self, bot, socket):
        if len(bot.sockets) >= MAX_SOCKETS:
            await socket.websocket.send_json({"type": "disconnect", "reason": "too_many_websockets"})
            return
        bot.sockets.append(socket)
        socket.outbox.put_nowait({"type": "hello", "num_connections": len(bot.sockets)})
        writer_task = asyncio.create_task(self._write_frames(socket))
        self._update_listener_count(bot)
        try:
            async for frame in socket.websocket:
                if not socket.is_silent:
                    await self._handle_frame(socket, frame)
        finally:
            writer_task.cancel()
            self.abort_sockets(bot, [socket])

    async def _write_frames(self, socket):
        while True:
            frame = await socket.outbox.get()
            if not socket.is_silent and not socket.transport.is_closing():
                await socket.websocket.send_json(frame)

    async def _handle_frame(self, socket, frame):
        server = self._server
        if frame.type is WSMsgType.TEXT:
            acknowledgement = frame.json()
            envelope_id = acknowledgement.get("envelope_id")
            server.requests.append(RecordedRequest("ack", acknowledgement))
            if timer := self._timers.pop(envelope_id, None):
                timer.cancel()
            elif all(expired["envelope_id"] != envelope_id for expired in server.unacknowledged_envelopes):
                server.violations.append(f"socket: {frame.data} acknowledges no envelope")
        else:
            server.requests.append(RecordedRequest(frame.type.name.lower(), {}))
            if frame.type is WSMsgType.PING and not socket.transport.is_closing():
                await socket.websocket.pong(frame.data)
        server.notify_waiters()

    def _update_listener_count(self, bot):
        bot.listener_count = sum(not socket.is_silent for socket in bot.sockets)
        self._server.notify_waiters()
