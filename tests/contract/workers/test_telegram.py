"""Telegram-specific behaviour: polling, entities, and the fake server's validation."""

import logging

import aiohttp
import pytest
from aiohttp import web

from common.adapter import (
    BotConfigurationError,
    Button,
    ButtonPress,
    DeliveryUnknownError,
    InvalidMarkupError,
    OutgoingMessage,
    PlatformUnavailableError,
    RateLimitError,
    UndeliverableError,
)
from tests.fakes.server import FakeServer
from tests.fakes.telegram.markup import parse_message
from tests.fakes.telegram.types import build_chat, build_user

pytestmark = pytest.mark.filterwarnings("error::telegram.warnings.PTBUserWarning")


@pytest.fixture
def platform():
    return "telegram"


@pytest.fixture
async def call_api(adapter):
    """Yield a function that calls the fake server directly. The user has sent one message."""
    adapter.server.send_text(adapter.bot, adapter.user_id, "hello")
    async with aiohttp.ClientSession() as http:

        async def call_method(method, token=adapter.bot.credential, **fields):
            async with http.post(f"{adapter.server.origin}/bot{token}/{method}", json=fields) as response:
                body = await response.json()
                return body["result"] if body["ok"] else f"{response.status} {body['description']}"

        yield call_method


def build_entity(entity_type, offset, length, **fields):
    return {"type": entity_type, "offset": offset, "length": length, **fields}


def list_polls(adapter):
    return [request.payload for request in adapter.server.get_requests("listen")]


async def test_first_poll_returns_backlog_with_timestamps_without_waiting(adapter):
    old_id = adapter.server.send_text(adapter.bot, adapter.user_id, "old", age_seconds=3600)
    await adapter.start_listening()
    new = await adapter.send_text("new")
    assert new.sent_at - (await adapter.wait_for_message(old_id)).sent_at >= 3600
    assert (list_polls(adapter)[0]["offset"], list_polls(adapter)[0]["timeout"]) == (0, 0)
    assert list_polls(adapter)[1]["timeout"] > 0


@pytest.mark.usefixtures("connected_adapter")
async def test_delivered_update_is_acknowledged_and_not_repeated(adapter):
    await adapter.server.wait_until(lambda: not adapter.bot.pending_updates)
    await adapter.disconnect()
    await adapter.start_listening()
    last = await adapter.send_text("last")
    assert adapter.handler.messages == [last]


@pytest.mark.usefixtures("connected_adapter")
async def test_only_completed_poll_is_heartbeat(adapter):
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    heartbeat_count = adapter.handler.heartbeat_count
    await adapter.connection.send_message(adapter.chat_id, OutgoingMessage("one"))
    assert adapter.handler.heartbeat_count == heartbeat_count
    adapter.server.max_poll_seconds = 0.01
    await adapter.send_text("the polls after this one end empty")
    await adapter.server.wait_until(lambda: adapter.handler.heartbeat_count > heartbeat_count + 3)
    assert adapter.handler.session_count == 1


async def test_stalled_poll_times_out(adapter):
    await adapter.create_connection(timeout_seconds=2).open()
    adapter.server.inject_fault("listen", "hold")
    with pytest.raises(DeliveryUnknownError, match="Timeout"):
        await adapter.connection.listen(adapter.handler)
    assert adapter.handler.session_count == 0


async def test_poll_may_exceed_timeout_of_other_calls(adapter):
    await adapter.start_listening(timeout_seconds=2)
    chat_id = (await adapter.send_text("hello")).chat_id
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    adapter.server.inject_fault("send", "hold-answer")
    with pytest.raises(DeliveryUnknownError):
        await adapter.connection.send_message(chat_id, OutgoingMessage("one"))
    assert (await adapter.send_text("still there?")).chat_id == chat_id


async def test_existing_webhook_is_reported_and_not_deleted(adapter):
    adapter.server.set_webhook(adapter.bot, "https://example.com/hook")
    await adapter.start_listening()
    with pytest.raises(PlatformUnavailableError, match="deleteWebhook"):
        await adapter.listen_task
    assert (adapter.handler.session_count, adapter.bot.webhook_url) == (0, "https://example.com/hook")


@pytest.mark.usefixtures("connected_adapter")
async def test_webhook_set_during_poll_is_reported(adapter):
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    adapter.server.set_webhook(adapter.bot, "https://example.com/hook")
    with pytest.raises(PlatformUnavailableError, match="deleteWebhook"):
        await adapter.listen_task


@pytest.mark.usefixtures("connected_adapter")
async def test_second_poller_is_reported(adapter):
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    first_listen_task = adapter.listen_task
    await adapter.start_listening()
    with pytest.raises(PlatformUnavailableError, match="Another program"):
        await first_listen_task


async def test_allowed_updates_of_another_program_are_replaced(adapter, call_api):
    await call_api("getUpdates", allowed_updates=["poll"])
    await adapter.start_listening()
    assert (await adapter.send_text("received")).text == "received"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("/new@desk1_bot", "/new"),
        ("/model@Desk1_Bot haiku", "/model haiku"),
        ("/new@desk1_bot2", "/new@desk1_bot2"),
        ("type /new@desk1_bot", "type /new@desk1_bot"),
    ],
)
async def test_bot_name_is_stripped_from_command(connected_adapter, typed, expected):
    assert (await connected_adapter.send_text(typed)).text == expected


async def test_inline_bot_message_is_flagged_as_forwarded(connected_adapter):
    assert (
        await connected_adapter.send_text("yes", via_bot={"id": 7, "is_bot": True, "first_name": "Inline"})
    ).is_forwarded


async def test_pin_service_message_is_not_human(connected_adapter):
    assert not (await connected_adapter.send_text(None, pinned_message={"message_id": 1})).is_human


async def test_unknown_update_does_not_block_polling(adapter):
    adapter.server.push_update(adapter.bot, "future_kind", {"id": 1})
    message_id = adapter.server.send_text(adapter.bot, adapter.user_id, None, poll={"new_layout": True})
    await adapter.start_listening()
    assert (await adapter.wait_for_message(message_id)).text is None
    await adapter.server.wait_until(lambda: not adapter.bot.pending_updates)


async def test_unparsable_update_neither_fails_batch_nor_is_logged(adapter, caplog):
    caplog.set_level(logging.INFO)
    server, bot = adapter.server, adapter.bot
    server.send_text(bot, adapter.user_id, "before")
    server.push_update(bot, "message", {"text": "confidential", "chat": []})
    server.send_text(bot, adapter.user_id, "confidential too", entities=[{"new_layout": True}])
    server.send_text(bot, adapter.user_id, "after")
    await adapter.start_listening()
    await server.wait_until(lambda: not bot.pending_updates)
    assert [message.text for message in adapter.handler.messages] == ["before", "confidential too", "after"]
    assert "confidential" not in caplog.text


async def test_unparsable_message_keeps_forward_flag_and_reply_id(connected_adapter):
    message = await connected_adapter.send_text("yes", reply_to_id=1, via_bot={"new_layout": True})
    assert (message.forwarded_text, message.is_forwarded, message.reply_to_id) == ("yes", True, 1)


@pytest.mark.usefixtures("connected_adapter")
async def test_button_press_on_unparsable_message_is_delivered(adapter):
    message = {
        "message_id": 1,
        "date": 1,
        "chat": build_chat(int(adapter.user_id)),
        "poll": {"new_layout": 1},
    }
    query = {"id": "1", "from": build_user(adapter.user_id), "chat_instance": "1", "data": "yes:1"}
    adapter.server.push_update(adapter.bot, "callback_query", query | {"message": message})
    presses = await adapter.server.wait_until(lambda: adapter.handler.presses)
    assert presses == [ButtonPress(adapter.chat_id, adapter.user_id, "yes:1")]


async def test_setting_menu_does_not_delay_messages(adapter):
    hold = adapter.server.inject_fault("menu", "hold")
    await adapter.start_listening()
    await adapter.send_text("hello")
    assert adapter.bot.menu == []
    hold.release.set()
    assert [name for name, _ in await adapter.server.wait_until(lambda: adapter.bot.menu)] == ["new", "help"]


@pytest.mark.parametrize("fault", ["400", "429", "drop"])
async def test_menu_failure_does_not_end_listening(adapter, fault):
    injected_fault = adapter.server.inject_fault("menu", fault)
    await adapter.start_listening()
    await injected_fault.reached.wait()
    await adapter.send_text("hello")
    assert not adapter.listen_task.done()


@pytest.mark.usefixtures("connected_adapter")
async def test_answering_button_press_does_not_delay_messages(adapter):
    prompt_id = await adapter.connection.send_message(
        adapter.chat_id, OutgoingMessage("Sure?"), [Button("Approve", "yes")]
    )
    hold = adapter.server.inject_fault("press", "hold")
    adapter.server.press_button(adapter.bot, adapter.user_id, prompt_id, "yes")
    await hold.reached.wait()
    await adapter.send_text("meanwhile")
    hold.release.set()
    await adapter.server.wait_until(lambda: "press" in adapter.bot_actions)
    assert adapter.server.get_requests("press")[0].payload["text"] == "Noted."


@pytest.mark.usefixtures("connected_adapter")
async def test_entities_are_displayed(adapter):
    link = build_entity("text_link", 8, 4, url="https://example.com")
    message_id = await adapter.connection.send_message(
        adapter.chat_id, OutgoingMessage("😀 bold link", [build_entity("bold", 3, 4), link])
    )
    assert (adapter.transcript[0].styled_spans, adapter.transcript[0].links) == (
        [("bold", "bold")],
        [("link", link["url"])],
    )
    await adapter.connection.edit_message(
        adapter.chat_id, message_id, OutgoingMessage("x = 1", [build_entity("pre", 0, 5, language="python")])
    )
    assert (adapter.transcript[0].styled_spans, adapter.transcript[0].links) == ([("pre", "x = 1")], [])


@pytest.mark.parametrize(
    ("message", "error_type"),
    [
        (OutgoingMessage("😀", [build_entity("bold", 0, 1)]), InvalidMarkupError),
        (OutgoingMessage("link", [build_entity("text_link", 0, 4, url="http://a b")]), InvalidMarkupError),
        (OutgoingMessage("link", [build_entity("heading", 0, 4)]), InvalidMarkupError),
        (OutgoingMessage("x" * 4097), UndeliverableError),
        (OutgoingMessage("\ud83d"), UndeliverableError),
    ],
)
async def test_invalid_markup_is_distinguished_from_other_rejections(adapter, call_api, message, error_type):
    await adapter.create_connection().open()
    with pytest.raises(UndeliverableError) as error_info:
        await adapter.connection.send_message(adapter.user_id, message)
    assert type(error_info.value) is error_type


@pytest.mark.parametrize(
    ("status", "error_type"),
    [
        (200, DeliveryUnknownError),
        (307, PlatformUnavailableError),
        (404, PlatformUnavailableError),
        (502, DeliveryUnknownError),
    ],
)
async def test_non_json_response_is_not_followed_quoted_or_logged(adapter, caplog, status, error_type):
    async def serve_page(request):
        return web.Response(
            status=status, text=request.path, headers={"Location": adapter.server.origin + request.path}
        )

    caplog.set_level(logging.INFO)
    web_server = FakeServer()
    web_server.application.router.add_post("/{path:.*}", serve_page)
    async with web_server:
        with pytest.raises(error_type, match="OTW_CHAT_TELEGRAM_API") as error_info:
            await adapter.create_connection(origin=web_server.origin).open()
    assert adapter.server.requests == []
    assert adapter.bot.credential not in f"{error_info.value} {caplog.text}"


@pytest.mark.parametrize(
    ("fault", "error_type"),
    [("401", BotConfigurationError), ("429", RateLimitError), ("drop", DeliveryUnknownError)],
)
async def test_error_is_not_chained_to_library_error(adapter, fault, error_type):
    adapter.server.inject_fault("open", fault)
    with pytest.raises(error_type) as error_info:
        await adapter.create_connection().open()
    assert (error_info.value.__cause__, error_info.value.__context__) == (None, None)


async def test_https_uses_proxy_and_proxy_rejection_raises_unavailable(adapter, rejecting_proxy):
    with pytest.raises(PlatformUnavailableError, match="HTTPS_PROXY"):
        await adapter.create_connection(origin="https://telegram.invalid").open()
    assert (await adapter.create_connection().open()).id == adapter.bot.id
    assert rejecting_proxy == ["CONNECT telegram.invalid:443"]


async def test_invalid_json_is_not_quoted_or_logged(adapter, caplog):
    async def echo_path(request):
        return web.Response(status=400, text=request.path, content_type="application/json")

    caplog.set_level(logging.INFO)
    web_server = FakeServer()
    web_server.application.router.add_post("/{path:.*}", echo_path)
    async with web_server:
        with pytest.raises(DeliveryUnknownError, match="invalid JSON") as error_info:
            await adapter.create_connection(origin=web_server.origin).open()
    assert adapter.bot.credential not in f"{error_info.value} {caplog.text}"


async def test_calls_reuse_one_connection(adapter):
    peer_addresses = set()

    @web.middleware
    async def record_peer(request, handler):
        peer_addresses.add(request.transport.get_extra_info("peername"))
        return await handler(request)

    server = type(adapter.server)()
    server.application.middlewares.append(record_peer)
    async with server:
        bot, user_id = server.add_bot(), server.create_user()
        server.send_text(bot, user_id, "hello")
        await adapter.create_connection(bot.credential, server.origin).open()
        await adapter.connection.send_typing(user_id)
        await adapter.connection.send_message(user_id, OutgoingMessage("one"))
    assert len(peer_addresses) == 1


# The fake server.

OVERSIZED_KEYBOARD = {"inline_keyboard": [[{"text": "Approve", "callback_data": "é" * 33}]]}


@pytest.mark.parametrize(
    ("method", "fields", "expected_error"),
    [
        ("sendMessage", {"text": "😀" * 2049}, "too long"),
        ("sendMessage", {"text": " \n"}, "non-empty"),
        ("sendMessage", {"text": "x", "entities": [build_entity("bold", 0, 2)]}, "entity"),
        ("sendMessage", {"text": "x", "reply_markup": OVERSIZED_KEYBOARD}, "BUTTON_DATA_INVALID"),
        ("sendChatAction", {"action": "thinking"}, "wrong parameter"),
        ("answerCallbackQuery", {"text": "x" * 201}, "TOO_LONG"),
        ("setMyCommands", {"commands": [{"command": "New", "description": "x"}]}, "COMMAND_INVALID"),
        ("setMyCommands", {"commands": [{"command": "new", "description": ""}]}, "DESCRIPTION_INVALID"),
        ("sendSmoke", {}, "404"),
    ],
)
async def test_fake_rejects_malformed_call(adapter, call_api, method, fields, expected_error):
    assert expected_error in await call_api(method, chat_id=adapter.user_id, **fields)
    assert (len(adapter.server.violations), adapter.bot_actions) == (1, [])


async def test_fake_rejects_forbidden_calls(adapter, call_api):
    assert await call_api("getMe", token="1:wrong") == "401 Unauthorized"
    assert await call_api("getMe", token="wrong") == "404 Not Found"
    assert "can't initiate" in await call_api("sendMessage", chat_id=adapter.server.create_user(), text="x")
    assert "chat not found" in await call_api("sendMessage", chat_id=1, text="x")
    assert "too old" in await call_api("answerCallbackQuery", callback_query_id="1")
    sent = await call_api("sendMessage", chat_id=adapter.user_id, text="x")
    assert adapter.server.violations == ["link previews are on"]
    edit = {"chat_id": adapter.user_id, "message_id": sent["message_id"]}
    assert "not modified" in await call_api("editMessageText", text=" x\n", **edit)


async def test_fake_repeats_update_until_acknowledged(adapter, call_api):
    [update] = await call_api("getUpdates")
    assert await call_api("getUpdates", offset=update["update_id"]) == [update]
    assert (await call_api("getWebhookInfo"))["pending_update_count"] == 1
    assert (
        await call_api("getUpdates", offset=update["update_id"] + 1, allowed_updates=["callback_query"]) == []
    )
    adapter.server.send_text(adapter.bot, adapter.user_id, "ruled out")
    assert await call_api("getUpdates") == []


@pytest.mark.usefixtures("connected_adapter")
async def test_fake_can_stall_open_poll(adapter):
    await adapter.server.wait_until(lambda: adapter.bot.listener_count)
    adapter.server.drop_connections(adapter.bot, is_silent=True)
    adapter.server.send_text(adapter.bot, adapter.user_id, "undelivered")
    await adapter.connection.send_typing(adapter.chat_id)
    assert (adapter.handler.messages, adapter.listen_task.done(), adapter.bot.listener_count) == (
        [],
        False,
        0,
    )


@pytest.mark.parametrize(
    ("text", "entities", "expected"),
    [
        (" \n a\r\n b \n", [], ("a\n b", [], [])),
        ("\n  a \n", [build_entity("pre", 1, 5)], ("  a", [("pre", "  a")], [])),
        ("a\u202eb c", [build_entity("bold", 4, 1)], ("ab c", [("bold", "c")], [])),
        ("abc", [build_entity("code", 0, 3), build_entity("bold", 1, 1)], ("abc", [("code", "abc")], [])),
        (
            "ab" * 101,
            [build_entity("bold", 2 * n, 1) for n in range(101)],
            ("ab" * 101, [("bold", "a")] * 100, []),
        ),
        ("x" * 4096 + "\n", [], ("x" * 4096, [], [])),
    ],
    ids=["trimmed", "indented", "cleaned", "nested", "hundred", "longest"],
)
def test_fake_parses_text_like_telegram(text, entities, expected):
    assert parse_message(text, entities) == expected


def test_urls_are_autolinked_outside_code():
    text = "a.com, b.org https://c.example/x?y=1. tg://resolve?domain=d notes.json 1.5"
    _, _, links = parse_message(text, [build_entity("code", 7, 5)])
    assert [url for _, url in links] == ["a.com", "https://c.example/x?y=1", "tg://resolve?domain=d"]
