"""A worker's connection to its fake server, with an event handler that only records."""

import asyncio
from contextlib import AsyncExitStack
from importlib import import_module

import pytest

from common.platforms import get_platform

MENU = (("new", "Start a new conversation"), ("help", "List the commands"))


class RecordingEventHandler:
    def __init__(self, on_change):
        self._on_change = on_change
        self.session_count = 0
        self.heartbeat_count = 0
        self.messages = []
        self.presses = []
        self.press_response = "Noted."
        self.message_error = None  # If set, `on_message` raises it instead of recording.

    def on_connected(self):
        self.session_count += 1
        self._on_change()

    def on_heartbeat(self):
        self.heartbeat_count += 1
        self._on_change()

    def on_message(self, message):
        self._on_change()
        if self.message_error:
            raise self.message_error
        self.messages.append(message)

    def on_button_press(self, press):
        self.presses.append(press)
        self._on_change()
        return self.press_response


class AdapterHarness:
    """One bot, one user, and the most recently created connection."""

    def __init__(self, server, adapter, exit_stack):
        self.server, self.adapter, self._exit_stack = server, adapter, exit_stack
        self.platform = get_platform(adapter.name)
        self.bot, self.user_id = server.add_bot(), server.create_user()
        self.handler = RecordingEventHandler(server.notify_waiters)
        self.connection = self.listen_task = self.chat_id = None

    @property
    def transcript(self):
        return self.server.transcripts[self.bot.id, self.user_id]

    @property
    def bot_actions(self):
        return [operation for _, operation in self.server.bot_actions[self.bot.id, self.user_id]]

    def create_connection(self, credential=None, origin=None, **options):
        credential = self.bot.credential if credential is None else credential
        origin = origin or self.server.origin
        self.connection = self.adapter.create_connection(credential, origin, MENU, **options)
        self._exit_stack.push_async_callback(self.connection.close)
        return self.connection

    async def start_listening(self, **options):
        """Create a connection, and return once it has called `on_connected` or failed."""
        session_count = self.handler.session_count
        await self.create_connection(**options).open()
        self.listen_task = task = asyncio.create_task(self.connection.listen(self.handler))
        task.add_done_callback(lambda _: self.server.notify_waiters())
        self._exit_stack.push_async_callback(_cancel_task, task)
        await self.server.wait_until(lambda: self.handler.session_count > session_count or task.done())

    async def disconnect(self):
        await _cancel_task(self.listen_task)
        await self.connection.close()

    async def wait_for_message(self, message_id):
        return await self.server.wait_until(
            lambda: next((message for message in self.handler.messages if message.id == message_id), None)
        )

    async def send_text(self, text, **options):
        """Send `text` as the user, and return the message that the handler received."""
        return await self.wait_for_message(self.server.send_text(self.bot, self.user_id, text, **options))

    async def send_input(self, kind, *arguments, **options):
        """Call the fake server's `send_<kind>` as the user, and return the last message that it causes."""
        send = getattr(self.server, f"send_{kind}")
        return await self.wait_for_message(send(self.bot, self.user_id, *arguments, **options))


async def _cancel_task(task):
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


@pytest.fixture
async def adapter(platform):
    """Yield a harness that has no connection yet."""
    server = getattr(import_module(f"tests.fakes.{platform}.server"), f"Fake{platform.title()}")()
    async with server, AsyncExitStack() as exit_stack:
        yield AdapterHarness(server, import_module(f"{platform}_worker").ADAPTER, exit_stack)


@pytest.fixture
async def connected_adapter(adapter):
    """Yield a listening harness whose user has sent one message. The test must cause no violation."""
    await adapter.start_listening()
    adapter.chat_id = (await adapter.send_text("hello")).chat_id
    adapter.handler.messages.clear()
    yield adapter
    assert adapter.server.violations == []


@pytest.fixture
async def rejecting_proxy(monkeypatch):
    """Point `https_proxy` at a proxy that returns 403, and yield the method and target of its requests."""
    request_lines = []

    async def reject_request(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        request_lines.append(" ".join(head.decode().split()[:2]))
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(reject_request, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        yield request_lines
