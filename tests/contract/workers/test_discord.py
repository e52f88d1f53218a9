"""Discord-specific behaviour: sessions, close codes, history, button presses and the token's destinations."""

import asyncio
import gc
import itertools
import logging
import os
import threading
import time

import pytest
from aiohttp import web

import discord_worker
from common.adapter import (
    BotConfigurationError,
    Button,
    DeliveryUnknownError,
    InvalidMarkupError,
    OutgoingMessage,
    PlatformError,
    PlatformUnavailableError,
    RateLimitError,
)
from discord_worker import RESERVED_SESSION_COUNT, RESUME_INTERVAL_SECONDS
from tests.fakes.discord.gateway import DIRECT_MESSAGES, GatewaySocket
from tests.fakes.server import FakeServer
from tests.support.harness import wait_until


@pytest.fixture
def platform():
    return "discord"


@pytest.fixture
async def other_server():
    """Serve a web page at every path, and record each request's Host header."""
    server = FakeServer()

    async def handle_request(request):
        async def respond():
            return web.Response(text="<html>Welcome</html>", content_type="text/html")

        return await server.serve_request(request, "any", {"host": request.headers["Host"]}, respond)

    server.application.router.add_route("*", "/{path:.*}", handle_request)
    async with server:
        yield server


async def wait_for_listen_error(adapter):
    with pytest.raises(PlatformError) as caught:
        await asyncio.wait_for(adapter.listen_task, 20)
    assert adapter.bot.credential not in str(caught.value)
    return caught.value


def count_requests(adapter, operation):
    return len(adapter.server.get_requests(operation))


async def send_message(adapter, text, **options):
    return await adapter.connection.send_message(adapter.chat_id, OutgoingMessage(text), **options)


def send_user_text(adapter, text, **options):
    """Send a message from the user, without waiting for the handler to receive it."""
    return adapter.server.send_text(adapter.bot, adapter.user_id, text, **options)


def list_heartbeat_threads():
    return {thread for thread in threading.enumerate() if "keep-alive" in thread.name}


async def test_start_makes_three_rest_calls_and_requests_only_direct_messages(connected_adapter):
    server = connected_adapter.server
    operations = [request.operation for request in server.requests if request.operation != "heartbeat"]
    assert operations == ["open", "application", "gateway", "listen", "identify"]
    assert server.get_requests("identify")[0].payload["intents"] == DIRECT_MESSAGES


SOCKET_FAILURES = {
    "drop": lambda gateway, bot: gateway.drop_sockets(bot),
    "stall": lambda gateway, bot: gateway.drop_sockets(bot, is_silent=True),
    "reconnect-request": lambda gateway, bot: gateway.request_reconnect(bot),
    "close-1000": lambda gateway, bot: gateway.close_sockets(bot, 1000),
    "close-4000": lambda gateway, bot: gateway.close_sockets(bot, 4000),
}


@pytest.mark.parametrize("failure", SOCKET_FAILURES)
async def test_failed_socket_is_resumed_without_message_loss(adapter, failure):
    options = {}
    if failure == "stall":
        adapter.server.gateway.heartbeat_interval_seconds, options = 1, {"stall_timeout_seconds": 2.5}
    await adapter.start_listening(**options)
    SOCKET_FAILURES[failure](adapter.server.gateway, adapter.bot)
    sent_ids = [send_user_text(adapter, text) for text in ("one", "two", "three")]
    await adapter.server.wait_until(lambda: adapter.handler.session_count > 1)
    assert [message.id for message in adapter.handler.messages] == sent_ids
    assert (count_requests(adapter, "identify"), adapter.server.violations) == (1, [])


async def test_consecutive_resumes_are_paced(connected_adapter):
    server, handler, started_at = connected_adapter.server, connected_adapter.handler, time.monotonic()
    for session_count in (2, 3, 4):
        server.drop_connections(connected_adapter.bot)
        await server.wait_until(lambda expected=session_count: handler.session_count == expected)
    assert time.monotonic() - started_at >= 2 * RESUME_INTERVAL_SECONDS  # The first resume is immediate.
    assert (count_requests(connected_adapter, "identify"), count_requests(connected_adapter, "resume")) == (
        1,
        3,
    )


async def test_expired_session_is_reported_without_a_new_identify(connected_adapter):
    connected_adapter.server.gateway.expire_sessions(connected_adapter.bot)
    assert isinstance(await wait_for_listen_error(connected_adapter), PlatformUnavailableError)
    assert (count_requests(connected_adapter, "identify"), count_requests(connected_adapter, "listen")) == (
        1,
        1,
    )


async def test_rejected_resume_is_reported_without_a_new_identify(connected_adapter):
    connected_adapter.server.drop_connections(connected_adapter.bot)
    connected_adapter.server.gateway.expire_sessions(connected_adapter.bot)
    assert isinstance(await wait_for_listen_error(connected_adapter), PlatformUnavailableError)
    assert (count_requests(connected_adapter, "identify"), count_requests(connected_adapter, "resume")) == (
        1,
        1,
    )


@pytest.mark.parametrize("fault", ["drop", "lose", "429", "502", "404"])
async def test_failed_gateway_handshake_is_not_retried(adapter, fault):
    adapter.server.inject_fault("listen", fault, count=9)
    await adapter.start_listening()
    assert isinstance(await wait_for_listen_error(adapter), PlatformUnavailableError)
    assert count_requests(adapter, "listen") <= 2  # aiohttp replaces a pooled connection that is dead.
    assert count_requests(adapter, "identify") == 0


@pytest.mark.parametrize("is_resume", [False, True], ids=["first", "resume"])
async def test_socket_that_closes_before_hello_is_not_retried(adapter, monkeypatch, is_resume):
    if is_resume:
        await adapter.start_listening()
    monkeypatch.setattr(GatewaySocket, "send_opcode", lambda socket, *_: socket.enqueue_frame(4000))
    if is_resume:
        adapter.server.drop_connections(adapter.bot)
    else:
        await adapter.start_listening()
    assert isinstance(await wait_for_listen_error(adapter), PlatformUnavailableError)
    assert count_requests(adapter, "listen") == 1 + is_resume


async def test_stalled_gateway_handshake_times_out(adapter, monkeypatch):
    monkeypatch.setattr(discord_worker, "REQUEST_TIMEOUT_SECONDS", 0.2)
    adapter.server.inject_fault("listen", "hold")
    await adapter.start_listening()
    assert "gateway cannot be reached (TimeoutError)" in str(await wait_for_listen_error(adapter))


@pytest.mark.parametrize(
    ("close_code", "expected_fix"),
    [
        (4004, "Reset it"),
        (4010, "new bot"),
        (4011, "new bot"),
        (4012, "Upgrade"),
        (4013, "Upgrade"),
        (4014, "Bot page"),
    ],
)
async def test_fatal_close_code_names_the_fix(connected_adapter, close_code, expected_fix):
    connected_adapter.server.gateway.close_sockets(connected_adapter.bot, close_code)
    error = await wait_for_listen_error(connected_adapter)
    assert isinstance(error, BotConfigurationError)
    assert expected_fix in str(error)
    assert count_requests(connected_adapter, "listen") == 1


async def test_reserved_sessions_are_not_used(adapter):
    adapter.bot.remaining_sessions = RESERVED_SESSION_COUNT
    await adapter.start_listening()
    error = await wait_for_listen_error(adapter)
    assert isinstance(error, RateLimitError)
    assert (error.retry_after_seconds, count_requests(adapter, "listen")) == (4 * 3600, 0)


async def test_acknowledged_heartbeats_are_reported(adapter):
    adapter.server.gateway.heartbeat_interval_seconds = 0.5
    await adapter.start_listening()
    await adapter.server.wait_until(lambda: adapter.handler.heartbeat_count >= 3)
    assert count_requests(adapter, "heartbeat") >= 3


async def test_close_ends_the_session_and_the_heartbeat_thread(adapter):
    earlier_threads = list_heartbeat_threads()
    await adapter.start_listening()
    [thread] = list_heartbeat_threads() - earlier_threads
    await adapter.disconnect()
    await asyncio.to_thread(thread.join, 20)
    assert not thread.is_alive()
    await adapter.server.wait_until(lambda: not adapter.bot.sessions)


async def test_resume_and_expiry_leave_no_heartbeat_thread(adapter):
    earlier_threads = list_heartbeat_threads()
    await adapter.start_listening()
    adapter.server.drop_connections(adapter.bot)
    await adapter.server.wait_until(lambda: adapter.handler.session_count == 2)
    adapter.server.gateway.expire_sessions(adapter.bot)
    await wait_for_listen_error(adapter)
    await adapter.disconnect()
    await wait_until(lambda: list_heartbeat_threads() <= earlier_threads)


async def test_close_takes_under_a_second_with_a_stalled_peer(connected_adapter):
    server, bot = connected_adapter.server, connected_adapter.bot
    fault = server.inject_fault("press", "hold")
    server.press_button(bot, connected_adapter.user_id, 1, "yes:1")
    await fault.reached.wait()
    [socket] = server.gateway.list_sockets(bot)
    socket.transport.pause_reading()
    async with asyncio.timeout(1):
        await connected_adapter.connection.close()
    assert isinstance(await wait_for_listen_error(connected_adapter), PlatformUnavailableError)


@pytest.mark.parametrize("error", [TimeoutError(), OSError(), ValueError()])
async def test_handler_error_is_not_reported_as_a_network_error(connected_adapter, error):
    connected_adapter.handler.message_error = error
    send_user_text(connected_adapter, "keep me")
    with pytest.raises(type(error)) as caught:
        await asyncio.wait_for(connected_adapter.listen_task, 20)
    assert caught.value is error


async def test_no_event_follows_a_message_that_was_not_recorded(connected_adapter):
    handler, attempted_texts = connected_adapter.handler, []

    def fail_first_message(message):
        attempted_texts.append(message.text)
        if len(attempted_texts) == 1:
            raise OSError("The disk is full.")

    handler.on_message = fail_first_message
    sent_ids = [send_user_text(connected_adapter, text) for text in ("first", "second")]
    connected_adapter.server.press_button(connected_adapter.bot, connected_adapter.user_id, 1, "yes:1")
    with pytest.raises(OSError, match="disk is full"):
        await asyncio.wait_for(connected_adapter.listen_task, 20)
    await connected_adapter.disconnect()
    assert (attempted_texts, handler.presses) == (["first"], [])
    await connected_adapter.start_listening()
    missed = await connected_adapter.connection.fetch_missed_messages(
        connected_adapter.chat_id, sent_ids[0] - 1
    )
    assert [message.id for message in missed] == sent_ids


@pytest.mark.parametrize("message_type", [3, 6, 46], ids=["call", "pin", "poll-result"])
async def test_system_message_is_not_human(connected_adapter, message_type):
    assert not (await connected_adapter.send_text("yes", type=message_type)).is_human


async def test_guild_message_is_not_direct(connected_adapter):
    assert not (await connected_adapter.send_text("yes", guild_id="1")).is_direct


async def test_forward_has_the_forwarded_text(connected_adapter):
    message = await connected_adapter.send_text("their words", kind="forward")
    assert (message.forwarded_text, message.reply_to_id) == ("their words", None)


async def test_history_marks_edits_and_omits_the_bots_messages(connected_adapter):
    old_id = send_user_text(connected_adapter, "old", age_seconds=3600)
    await send_message(connected_adapter, "Sure?")
    send_user_text(connected_adapter, "no")
    send_user_text(connected_adapter, "yes", kind="edit")
    connection = connected_adapter.connection
    old, greeting, edited = await connection.fetch_missed_messages(connected_adapter.chat_id, old_id - 1)
    assert (greeting.text, edited.text, edited.is_edited, old.is_edited) == ("hello", "yes", True, False)
    assert old.sent_at < edited.sent_at - 3000


@pytest.mark.parametrize(
    ("backlog_size", "expected_request_count"), [(0, 1), (99, 1), (100, 3), (1000, 11), (1500, 11)]
)
async def test_history_is_the_newest_thousand_messages_oldest_first(
    connected_adapter, backlog_size, expected_request_count
):
    cursor = (await connected_adapter.send_text("received")).id
    await connected_adapter.disconnect()
    sent_ids = [send_user_text(connected_adapter, "word") for _ in range(backlog_size)]
    await connected_adapter.create_connection().open()
    missed = await connected_adapter.connection.fetch_missed_messages(connected_adapter.chat_id, cursor)
    assert [message.id for message in missed] == sent_ids[-1000:]
    assert count_requests(connected_adapter, "missed") == expected_request_count


@pytest.mark.parametrize(("text", "callback_type"), [("Noted.", 4), ("", 6)])
async def test_button_press_gets_one_response(connected_adapter, text, callback_type):
    server = connected_adapter.server
    connected_adapter.handler.press_response, server.interaction_timeout_seconds = text, 60
    message_id = await send_message(connected_adapter, "Sure?")
    server.press_button(connected_adapter.bot, connected_adapter.user_id, message_id, "yes:1")
    await server.wait_until(lambda: "press" in connected_adapter.bot_actions)
    [payload] = [request.payload for request in server.get_requests("press")]
    assert (payload["type"], payload.get("data", {}).get("content", "")) == (callback_type, text)


@pytest.mark.parametrize("fault_kind", ["hold", "502"])
async def test_failed_press_response_delays_no_message(connected_adapter, fault_kind):
    fault = connected_adapter.server.inject_fault("press", fault_kind)
    connected_adapter.server.press_button(connected_adapter.bot, connected_adapter.user_id, 1, "yes:1")
    await fault.reached.wait()
    assert (await connected_adapter.send_text("next")).text == "next"


async def test_repeated_idempotency_key_posts_once(connected_adapter):
    message_ids = [await send_message(connected_adapter, "same", idempotency_key=key) for key in "aab"]
    assert message_ids[0] == message_ids[1]
    assert len(connected_adapter.transcript) == 2


@pytest.mark.parametrize("text", ["x" * 2001, " "], ids=["long", "blank"])
async def test_rejected_content_is_invalid_markup(connected_adapter, text):
    with pytest.raises(InvalidMarkupError):
        await send_message(connected_adapter, text)
    connected_adapter.server.violations.pop()


async def test_connect_timeout_is_not_an_unknown_delivery(adapter, monkeypatch):
    monkeypatch.setattr(discord_worker, "CONNECT_TIMEOUT_SECONDS", 0.2)
    writers = []  # The server accepts connections, and never completes the TLS handshake.
    async with await asyncio.start_server(lambda _, writer: writers.append(writer), "127.0.0.1") as server:
        origin = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(PlatformUnavailableError, match="ConnectionTimeoutError"):
            await adapter.create_connection(origin=origin).open()
        for writer in writers:
            writer.close()


async def test_library_retains_no_object_per_user_prompt_or_press(connected_adapter):
    server, bot = connected_adapter.server, connected_adapter.bot
    server.interaction_timeout_seconds, serial_numbers = 60, itertools.count()

    async def count_objects_after_traffic(round_count):
        for _ in range(round_count):
            await connected_adapter.wait_for_message(server.send_text(bot, server.create_user(), "hi"))
            button = Button("Approve", f"yes:{next(serial_numbers)}")
            message_id = await send_message(connected_adapter, "Sure?", buttons=[button])
            server.press_button(bot, connected_adapter.user_id, message_id, button.data)
        await connected_adapter.send_text("last")
        gc.collect()
        return sum(str(type(value).__module__).startswith("discord.") for value in gc.get_objects())

    initial_count = await count_objects_after_traffic(5)
    assert await count_objects_after_traffic(100) < initial_count + 25


@pytest.mark.parametrize("operation", ["open", "application", "gateway", "listen"])
async def test_no_redirect_is_followed(adapter, other_server, operation):
    headers = {"Location": other_server.origin}
    adapter.server.build_fault_response = lambda _: web.Response(status=307, headers=headers)
    adapter.server.inject_fault(operation, "307")

    async def open_and_listen():
        await adapter.create_connection().open()
        await adapter.connection.listen(adapter.handler)

    with pytest.raises(PlatformUnavailableError, match="307"):
        await open_and_listen()
    assert other_server.requests == []


async def test_token_is_not_sent_to_another_host_in_clear_text(adapter, other_server):
    adapter.server.gateway.url_override = f"ws://localhost:{other_server.port}"
    await adapter.start_listening()
    assert "wss://" in str(await wait_for_listen_error(adapter))
    assert other_server.requests == []


async def test_resume_is_not_sent_to_another_host_in_clear_text(adapter, other_server):
    handshake = adapter.server.inject_fault("listen", "hold")
    start_task = asyncio.create_task(adapter.start_listening())
    await handshake.reached.wait()
    adapter.server.gateway.url_override = f"ws://localhost:{other_server.port}"  # Only READY names it.
    handshake.release.set()
    await start_task
    adapter.server.drop_connections(adapter.bot)
    assert "wss://" in str(await wait_for_listen_error(adapter))
    assert other_server.requests == []


async def test_library_logs_neither_the_token_nor_message_text(adapter, caplog):
    caplog.set_level(logging.DEBUG)
    await adapter.start_listening()
    adapter.chat_id = (await adapter.send_text("private text")).chat_id
    await send_message(adapter, "private text")
    adapter.server.revoke_credential(adapter.bot)
    await wait_for_listen_error(adapter)
    assert adapter.bot.credential not in caplog.text
    assert "private text" not in caplog.text


async def test_origin_that_serves_a_web_page_is_reported(adapter, other_server):
    with pytest.raises(DeliveryUnknownError, match="OTW_CHAT_DISCORD_API"):
        await adapter.create_connection(origin=other_server.origin).open()


async def test_loopback_bypasses_the_proxy(adapter, other_server, monkeypatch):
    for variable in ("https_proxy", "HTTPS_PROXY", "http_proxy"):
        monkeypatch.setenv(variable, other_server.origin)
    await adapter.start_listening()
    assert (adapter.handler.session_count, other_server.requests) == (1, [])


@pytest.mark.parametrize("proxied_scheme", ["http:", "ws:"], ids=["rest", "gateway"])
async def test_request_uses_the_proxy_of_its_url(adapter, other_server, monkeypatch, proxied_scheme):
    def get_proxy_url(url):  # The real function exempts loopback, where every fake server is.
        return other_server.origin if url.startswith(proxied_scheme) else None

    async def open_and_listen():
        await adapter.create_connection().open()
        await adapter.connection.listen(adapter.handler)

    monkeypatch.setattr(discord_worker, "get_proxy_url", get_proxy_url)
    with pytest.raises(PlatformError):
        await open_and_listen()
    assert [request.payload["host"] for request in other_server.requests] == [
        f"127.0.0.1:{adapter.server.port}"
    ]


async def test_https_request_is_tunnelled_through_the_proxy(adapter, rejecting_proxy, monkeypatch):
    monkeypatch.setattr(discord_worker, "get_proxy_url", lambda _: os.environ["https_proxy"])
    address = f"127.0.0.1:{adapter.server.port}"
    with pytest.raises(PlatformUnavailableError, match="ClientHttpProxyError"):
        await adapter.create_connection(origin=f"https://{address}").open()
    assert rejecting_proxy == [f"CONNECT {address}"]
