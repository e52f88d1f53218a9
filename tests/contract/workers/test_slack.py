"""Slack-specific behaviour. test_adapter_contract.py has what all workers share."""

import asyncio
import json
import logging
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

import slack_worker
from common.adapter import (
    BotConfigurationError,
    Button,
    DeliveryUnknownError,
    InvalidMarkupError,
    OutgoingMessage,
    PlatformServerError,
    PlatformUnavailableError,
    RateLimitError,
    UndeliverableError,
)
from common.platforms.slack import parser, spec
from tests.fakes.server import FakeServer
from tests.fakes.slack import markup as slack_markup
from tests.fakes.slack.workspace import encode_user_text, format_ts, parse_ts

MANIFEST = json.loads((Path(__file__).parents[3] / "deploy/slack-manifest.json").read_text())
SCOPES = MANIFEST["oauth_config"]["scopes"]["bot"]


@pytest.fixture
def platform():
    return "slack"


@pytest.fixture
def slack(adapter):
    adapter.server.ack_timeout_seconds = 60  # So that a slow machine causes no retries.
    return adapter.server


def build_event_payload(**event):
    return {"type": "event_callback", "event": event}


async def receive_event(adapter, **fields):
    event = {"type": "message", "channel": "D1", "channel_type": "im", "user": "U1", "ts": "1.000001"}
    adapter.server.deliver_envelope(adapter.bot, "events_api", build_event_payload(**event | fields))
    return await adapter.wait_for_message(1_000_001)


def build_rich_text(*elements, container="rich_text_section"):
    return [{"type": "rich_text", "elements": [{"type": container, "elements": list(elements)}]}]


def build_text_element(text, **style):
    return {"type": "text", "text": text, "style": style}


# Credentials and the manifest.


@pytest.mark.parametrize("template", ["{0} {1}", "{1} {0}", "{1}\n{0}\n", " {0}\r\n\t{1} "])
async def test_tokens_are_accepted_in_either_order(adapter, template):
    bot = await adapter.create_connection(template.format(*adapter.bot.credential.split())).open()
    assert (bot.id, bot.name) == (adapter.bot.id, adapter.bot.name)


@pytest.mark.parametrize(
    "template", ["{0}", "{1}", "{1} {1}", "{0} {1} {1}", "{0} xoxp-1-2", "{0} {1}é", " "]
)
async def test_invalid_token_pair_is_rejected_without_request(slack, adapter, template):
    with pytest.raises(BotConfigurationError, match="needs two tokens"):
        await adapter.create_connection(template.format(*adapter.bot.credential.split())).open()
    assert slack.requests == []


@pytest.mark.parametrize(("template", "fix"), [("{0}0 {1}", "App-Level Tokens"), ("{0} {1}0", "OAuth")])
async def test_rejected_token_error_names_the_fix(adapter, template, fix):
    tokens = adapter.bot.credential.split()
    with pytest.raises(BotConfigurationError, match=fix) as error_info:
        await adapter.create_connection(template.format(*tokens)).open()
    assert not any(token in str(error_info.value) for token in tokens)


async def test_app_token_requires_its_scope(adapter):
    adapter.bot.app_scopes.clear()
    with pytest.raises(BotConfigurationError, match="connections:write"):
        await adapter.create_connection().open()


async def call_every_method(adapter):
    message_id = await adapter.connection.send_message(
        adapter.chat_id, OutgoingMessage("Add it?"), [Button("Approve", "1")]
    )
    await adapter.connection.edit_message(adapter.chat_id, message_id, OutgoingMessage("Added."))
    await adapter.connection.delete_message(adapter.chat_id, message_id)
    return await adapter.connection.fetch_missed_messages(adapter.chat_id, 0)


async def test_manifest_scopes_are_sufficient(adapter):
    adapter.bot.scopes = set(SCOPES)
    await adapter.start_listening()
    adapter.chat_id = (await adapter.send_text("hi")).chat_id
    assert [message.text for message in await call_every_method(adapter)] == ["hi"]


@pytest.mark.parametrize("scope", spec.BOT_SCOPES)
@pytest.mark.usefixtures("connected_adapter")
async def test_each_manifest_scope_is_required(adapter, scope):
    adapter.bot.scopes = set(SCOPES) - {scope}
    with pytest.raises(BotConfigurationError, match="missing_scope"):
        await call_every_method(adapter)
    with pytest.raises(BotConfigurationError, match=f"lacks {scope}"):
        await adapter.create_connection().open()


def test_manifest_enables_messages_and_buttons():
    home, settings = MANIFEST["features"]["app_home"], MANIFEST["settings"]
    assert (home["messages_tab_enabled"], home["messages_tab_read_only_enabled"]) == (True, False)
    assert (settings["socket_mode_enabled"], settings["interactivity"]["is_enabled"]) == (True, True)
    assert settings["event_subscriptions"] == {"bot_events": ["message.im"]}


# Incoming messages.


@given(
    st.lists(st.sampled_from([*"<>&|@#! \n;a", "&amp;", "&copy", "x.com", "me@x.org", "https://x.io/?a&b"]))
)
def test_unescaping_restores_typed_text(fragments):
    text = "".join(fragments).replace("|", " | ")  # In a URL, Slack would percent-encode it.
    message = parser.parse_message(
        {"ts": "1.000001", "user": "U1", "text": encode_user_text(text)}, "D1", "U2"
    )
    assert message.text == (text or None)


@pytest.mark.parametrize(
    ("encoded", "text"),
    [
        ("<https://x.io/a|the report>", "the report (https://x.io/a)"),
        ("<https://x.io|https://x.io>", "https://x.io"),
        ("<tel:123456|123 456>", "123 456"),
        ("<@U7> <#C7|desk> <!here> <!subteam^S7|@risk>", "@U7 #desk @here @risk"),
    ],
)
async def test_links_and_mentions_are_decoded(connected_adapter, encoded, text):
    assert (await receive_event(connected_adapter, text=encoded)).text == text


@pytest.mark.parametrize(
    ("fields", "attribute", "value"),
    [
        ({"subtype": "thread_broadcast", "thread_ts": "0.000007"}, "is_human", True),
        ({"subtype": "pinned_item"}, "is_human", False),
        ({"thread_ts": "0.000007"}, "reply_to_id", 7),
        ({"thread_ts": "1.000001"}, "reply_to_id", None),
        ({"attachments": [{"from_url": "https://x.io", "text": "A preview"}]}, "is_forwarded", False),
        ({"attachments": [{"is_share": True}]}, "is_forwarded", True),
        ({"attachments": [{"is_share": True, "text": "theirs"}]}, "forwarded_text", "theirs"),
    ],
)
async def test_event_fields_set_message_attributes(connected_adapter, fields, attribute, value):
    assert getattr(await receive_event(connected_adapter, text="yes", **fields), attribute) == value


@pytest.mark.usefixtures("connected_adapter")
async def test_own_messages_are_not_human_and_every_envelope_is_acknowledged(slack, adapter):
    await call_every_method(adapter)
    slack.deliver_envelope(adapter.bot, "slash_commands", {"command": "/new"})
    slack.deliver_envelope(adapter.bot, "events_api", build_event_payload(type="app_home_opened"))
    await slack.wait_until(lambda: len(slack.get_requests("ack")) == 6)
    assert [(message.is_human, message.is_edited) for message in adapter.handler.messages] == [
        (False, False),
        (False, True),
    ]


@pytest.mark.usefixtures("connected_adapter")
async def test_unrecorded_message_is_not_acknowledged(slack, adapter):
    slack.ack_timeout_seconds = 0.05
    await slack.wait_until(lambda: slack.get_requests("ack"))
    adapter.handler.message_error = OSError("The disk is full.")
    slack.send_text(adapter.bot, adapter.user_id, "hi")
    with pytest.raises(OSError, match="disk"):
        await adapter.listen_task
    await slack.wait_until(lambda: slack.unacknowledged_envelopes)
    assert len(slack.get_requests("ack")) == 1


@pytest.mark.usefixtures("connected_adapter")
async def test_nothing_is_recorded_after_failed_recording(slack, adapter, monkeypatch):
    attempted_texts = []

    def fail_first_message(message):
        attempted_texts.append(message.text)
        if len(attempted_texts) == 1:
            raise OSError("The disk is full.")

    await slack.wait_until(lambda: slack.get_requests("ack"))
    monkeypatch.setattr(adapter.handler, "on_message", fail_first_message)
    for text in ("one", "two", "three"):
        slack.send_text(adapter.bot, adapter.user_id, text)
    with pytest.raises(OSError, match="disk"):
        await adapter.listen_task
    assert (attempted_texts, len(slack.get_requests("ack"))) == (["one"], 1)


@pytest.mark.usefixtures("connected_adapter")
async def test_messages_and_presses_reach_handler_in_socket_order(slack, adapter, monkeypatch):
    monkeypatch.setattr(adapter.handler, "presses", adapter.handler.messages)
    adapter.handler.press_response = None
    for number in range(20):
        slack.press_button(adapter.bot, adapter.user_id, 1, str(number))
        slack.send_text(adapter.bot, adapter.user_id, str(number))
    await slack.wait_until(lambda: len(adapter.handler.messages) == 40)
    events, expected = adapter.handler.messages, [str(number) for number in range(20)]
    assert [press.data for press in events[::2]] == [message.text for message in events[1::2]] == expected


@pytest.mark.usefixtures("connected_adapter")
async def test_button_press_response_is_ephemeral_or_absent(slack, adapter):
    adapter.handler.press_response = None
    slack.press_button(adapter.bot, adapter.user_id, 1, "unknown")
    await slack.wait_until(lambda: len(slack.get_requests("ack")) == 2)
    adapter.handler.press_response = "Closed <now>"
    slack.press_button(adapter.bot, adapter.user_id, 1, "stale")
    await slack.wait_until(lambda: slack.bot_actions[adapter.bot.id, adapter.user_id])
    assert [request.payload["text"] for request in slack.get_requests("press")] == ["Closed &lt;now&gt;"]


@pytest.mark.usefixtures("connected_adapter")
async def test_history_is_paged_and_limited_to_newest_messages(slack, adapter):
    slack.drop_connections(adapter.bot, is_silent=True)
    ids = [slack.send_text(adapter.bot, adapter.user_id, "hi") for _ in range(1200)]
    slack.send_text(adapter.bot, adapter.user_id, "yes", kind="edit")
    assert [
        message.id for message in await adapter.connection.fetch_missed_messages(adapter.chat_id, 0)
    ] == ids[-1000:]
    recent = await adapter.connection.fetch_missed_messages(adapter.chat_id, ids[-3])
    assert [(message.text, message.is_edited) for message in recent] == [("hi", False), ("yes", True)]


# The socket.


@pytest.mark.parametrize("reason", ["warning", "refresh_requested"])
@pytest.mark.usefixtures("connected_adapter")
async def test_refresh_loses_no_message(slack, adapter, reason):
    handler = adapter.handler
    url_request, handshake = slack.inject_fault("connect", "hold"), slack.inject_fault("listen", "hold")
    abort_old_socket = slack.send_disconnect(adapter.bot, reason)
    await url_request.reached.wait()
    last_received = await adapter.send_text("on the old socket")
    url_request.release.set()
    await handshake.reached.wait()
    abort_old_socket()
    slack.send_text(adapter.bot, adapter.user_id, "between the sockets")
    await asyncio.sleep(slack_worker.SOCKET_CHECK_INTERVAL_SECONDS * 1.2)
    handshake.release.set()
    await slack.wait_until(lambda: handler.session_count == 2)  # Which makes `common` catch up.
    missed_messages = await adapter.connection.fetch_missed_messages(adapter.chat_id, last_received.id)
    assert [message.text for message in missed_messages] == ["between the sockets"]
    await adapter.send_text("on the new socket")
    assert (len(handler.messages), adapter.bot.listener_count, len(slack.get_requests("listen"))) == (2, 1, 2)
    assert not adapter.listen_task.done()


async def test_worker_answers_message_sent_during_refresh_once(system, owner):
    server, bot = owner.bot.platform, owner.bot.account
    handshake = server.inject_fault("listen", "hold")
    server.send_disconnect(bot)
    await handshake.reached.wait()
    await server.wait_until(lambda: not bot.listener_count)
    owner.send_text("between the sockets")
    handshake.release.set()
    await owner.wait_for_text("You said: between the sockets")
    await owner.send_and_wait("on the new socket")
    assert owner.count_messages("between the sockets") == 1


async def test_token_revoked_before_refresh_ends_listening(slack, connected_adapter):
    slack.inject_fault("connect", "401")
    slack.send_disconnect(connected_adapter.bot)
    with pytest.raises(BotConfigurationError, match="xapp- token"):
        await connected_adapter.listen_task


async def test_handshake_times_out(slack, adapter, monkeypatch):
    await adapter.create_connection().open()
    monkeypatch.setattr(slack_worker, "CONNECT_TIMEOUT_SECONDS", 0.1)
    slack.inject_fault("listen", "hold")
    with pytest.raises(PlatformUnavailableError, match="was lost"):
        await adapter.connection.listen(adapter.handler)


async def test_socket_url_and_tokens_are_not_logged(slack, adapter, caplog):
    caplog.set_level(logging.INFO)
    slack.inject_fault("listen", "502")
    await adapter.start_listening()
    with pytest.raises(DeliveryUnknownError, match="HTTP 502") as error_info:
        await adapter.listen_task
    for secret in ("ticket", *adapter.bot.credential.split()):
        assert secret not in f"{error_info.value} {caplog.text}"


async def test_connecting_requests_one_socket_url(slack, connected_adapter):
    assert (len(slack.get_requests("open")), len(slack.get_requests("connect"))) == (1, 1)


async def test_bolt_environment_variables_are_ignored(slack, adapter, monkeypatch, caplog):
    for variable in ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_CLIENT_ID", "SLACK_CLIENT_SECRET"):
        monkeypatch.setenv(variable, "another-program")
    await adapter.start_listening()
    assert (await adapter.send_text("hi")).text == "hi"
    assert [record for record in caplog.records if record.name.startswith("slack")] == []


@pytest.mark.parametrize(
    ("reason", "error", "fix"),
    [
        ("link_disabled", BotConfigurationError, "Socket Mode is off"),
        ("too_many_websockets", PlatformUnavailableError, "too many"),
    ],
)
async def test_fatal_disconnect_error_names_the_fix(slack, connected_adapter, reason, error, fix):
    slack.send_disconnect(connected_adapter.bot, reason)
    with pytest.raises(error, match=fix):
        await connected_adapter.listen_task


async def test_pongs_are_heartbeats_and_stall_ends_listening(slack, adapter):
    await adapter.start_listening(ping_interval_seconds=2)
    await slack.wait_until(lambda: slack.get_requests("ping") and adapter.handler.heartbeat_count > 1)
    slack.drop_connections(adapter.bot, is_silent=True)
    with pytest.raises(PlatformUnavailableError):
        await adapter.listen_task


async def test_server_ping_gets_pong(slack, connected_adapter):
    await slack.send_ping(connected_adapter.bot)
    assert await slack.wait_until(lambda: slack.get_requests("pong"))


async def test_failed_handshake_is_not_retried(slack, adapter):
    await adapter.create_connection().open()
    slack.inject_fault("listen", "429", retry_after_seconds=7)
    with pytest.raises(RateLimitError):
        await adapter.connection.listen(adapter.handler)
    assert len(slack.get_requests("listen")) == 1


@pytest.mark.usefixtures("connected_adapter")
async def test_close_ends_socket_and_fails_later_calls(slack, adapter):
    slack.drop_connections(adapter.bot, is_silent=True)
    await adapter.connection.close()
    await slack.wait_until(lambda: not adapter.bot.sockets)
    for call in (
        adapter.listen_task,
        adapter.connection.send_message(adapter.chat_id, OutgoingMessage("late")),
    ):
        with pytest.raises(PlatformUnavailableError):
            await call


# Outgoing calls.


@pytest.mark.usefixtures("connected_adapter")
async def test_message_without_blocks_is_literal_and_visible_with_buttons(adapter):
    await adapter.connection.send_message(
        adapter.chat_id, OutgoingMessage("*2* &lt; 3"), [Button("Approve", "1", is_primary=True)]
    )
    assert [(displayed.text, displayed.buttons) for displayed in adapter.transcript] == [
        ("*2* < 3", {"Approve": "1"})
    ]


async def test_rejected_blocks_raise_invalid_markup(slack, connected_adapter):
    with pytest.raises(InvalidMarkupError):
        await connected_adapter.connection.send_message(
            connected_adapter.chat_id, OutgoingMessage("x", build_rich_text(build_text_element("")))
        )
    assert "invalid_blocks" in slack.violations.pop()


def create_error_factory(error, **options):
    return lambda: web.json_response({"ok": False, "error": error}, **options)


@pytest.mark.parametrize(
    ("build_response", "error"),
    [
        (create_error_factory("internal_error"), PlatformServerError),
        (create_error_factory("service_unavailable"), PlatformUnavailableError),
        (create_error_factory("ratelimited", headers={"Retry-After": "3"}), RateLimitError),
        (create_error_factory("ratelimited", status=429), PlatformUnavailableError),
        (create_error_factory("account_inactive"), BotConfigurationError),
        (create_error_factory("messages_tab_disabled"), UndeliverableError),
        (lambda: web.Response(status=404), PlatformUnavailableError),
        (lambda: web.Response(text="ok"), DeliveryUnknownError),
        (lambda: web.Response(text="{", content_type="application/json"), DeliveryUnknownError),
        (lambda: web.Response(status=307, headers={"Location": "/api/elsewhere"}), PlatformUnavailableError),
    ],
)
async def test_error_response_is_translated_without_retry_or_redirect(adapter, build_response, error):
    api_server, paths = FakeServer(), []

    async def respond(request):
        paths.append(request.path)
        return build_response()

    api_server.application.router.add_route("*", "/{path:.*}", respond)
    async with api_server:
        with pytest.raises(error) as error_info:
            await adapter.create_connection(origin=api_server.origin).open()
    assert (error_info.type, paths) == (error, ["/api/auth.test"])


async def test_loopback_bypasses_proxy(adapter, monkeypatch):
    async with FakeServer() as proxy:
        for variable in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(variable, proxy.origin)
        await adapter.start_listening()
        assert (await adapter.send_text("hi")).text == "hi"


async def test_web_api_and_socket_use_https_proxy(slack, adapter, rejecting_proxy, monkeypatch):
    with pytest.raises(PlatformUnavailableError, match="cannot be reached"):
        await adapter.create_connection(origin="https://slack.invalid").open()
    monkeypatch.setattr(type(slack), "websocket_origin", "wss://socket.slack.invalid")
    await adapter.start_listening()
    with pytest.raises(PlatformUnavailableError, match="cannot be reached"):
        await adapter.listen_task
    assert rejecting_proxy == ["CONNECT slack.invalid:443", "CONNECT socket.slack.invalid:443"]


# The fake server is as strict as Slack.


@pytest.fixture
async def call_api(slack, connected_adapter):
    """Yield a function that calls the Web API directly, in the user's chat."""
    async with aiohttp.ClientSession() as session:

        async def call_api(method, token_index=1, **arguments):
            headers = {"Authorization": f"Bearer {connected_adapter.bot.credential.split()[token_index]}"}
            body = {
                "channel": connected_adapter.chat_id,
                "unfurl_links": False,
                "unfurl_media": False,
                **arguments,
            }
            async with session.post(f"{slack.origin}/api/{method}", json=body, headers=headers) as response:
                return await response.json()

        yield call_api


OVERSIZED_BUTTON = {"type": "button", "text": {"type": "plain_text", "text": "x" * 76}}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"text": " "}, "no_text"),
        ({"text": "é" * 2001}, "msg_too_long"),
        ({"blocks": build_rich_text()}, "invalid_blocks"),
        ({"blocks": build_rich_text(build_text_element("x", shiny=True))}, "invalid_blocks"),
        ({"blocks": build_rich_text(build_text_element("x")) * 51}, "invalid_blocks"),
        ({"blocks": [{"type": "actions", "elements": [OVERSIZED_BUTTON]}]}, "invalid_blocks"),
        ({"text": "x", "token_index": 0}, "not_allowed_token_type"),
    ],
)
async def test_fake_rejects_malformed_message(slack, connected_adapter, call_api, arguments, error):
    assert (await call_api("chat.postMessage", **arguments))["error"] == error
    assert error in slack.violations.pop()
    assert connected_adapter.transcript == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"unfurl_media": True},
        {"link_names": True},
        {"parse": "full"},
        {"text": "<!channel>"},
        {"blocks": build_rich_text({"type": "broadcast", "range": "here"})},
    ],
)
async def test_fake_records_previews_and_mentions_as_violations(slack, call_api, arguments):
    assert (await call_api("chat.postMessage", **{"text": "x", **arguments}))["ok"]
    assert slack.violations.pop()


async def test_fake_limits_bot_to_own_messages_and_channels(slack, connected_adapter, call_api):
    user_message_ts = format_ts((await connected_adapter.send_text("mine")).id)
    assert (await call_api("chat.update", ts=user_message_ts, text="x"))["error"] == "cant_update_message"
    assert (await call_api("chat.delete", ts="1.000001"))["error"] == "message_not_found"
    assert (await call_api("chat.postMessage", channel=connected_adapter.user_id, text="x"))[
        "error"
    ] == "channel_not_found"


@pytest.mark.usefixtures("connected_adapter")
async def test_fake_retries_event_until_acknowledged(slack, adapter, call_api):
    url = (await call_api("apps.connections.open", token_index=0))["url"]
    adapter.listen_task.cancel()
    await slack.wait_until(lambda: not adapter.bot.listener_count)
    slack.ack_timeout_seconds, slack.retry_delays_seconds = 0.01, (0, 0, 0)
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        assert (await socket.receive_json())["type"] == "hello"
        message_id = slack.send_text(adapter.bot, adapter.user_id, "a < x.com")
        envelopes = [await socket.receive_json() for _ in range(4)]
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await session.ws_connect(url)
    assert [envelope["retry_attempt"] for envelope in envelopes] == [0, 1, 2, 3]
    events = [envelope["payload"]["event"] for envelope in envelopes]
    assert {(parse_ts(event["ts"]), event["text"]) for event in events} == {
        (message_id, "a &lt; <http://x.com|x.com>")
    }


@pytest.mark.parametrize(
    ("text", "blocks", "expected"),
    [
        ("*a* `x.com` &lt;", [], ("a x.com <", [("bold", "a"), ("code", "x.com")], [])),
        ("<https://x.io|a> y.com.", [], ("a y.com.", [], [("a", "https://x.io"), ("y.com", "http://y.com")])),
        (
            "x",
            build_rich_text(build_text_element("*a* https://x.io")),
            ("*a* https://x.io", [], [("https://x.io", "https://x.io")]),
        ),
        (
            "x",
            build_rich_text(build_text_element("x.com"), container="rich_text_preformatted"),
            ("x.com", [("pre", "x.com")], []),
        ),
    ],
)
def test_fake_parses_markup(text, blocks, expected):
    assert slack_markup.parse_message(text, blocks) == expected


@pytest.mark.usefixtures("connected_adapter")
async def test_unreadable_thread_does_not_hide_other_messages(slack, adapter):
    parent = await adapter.send_text("parent")
    slack.send_text(adapter.bot, adapter.user_id, "in its thread", reply_to_id=parent.id)
    slack.send_text(adapter.bot, adapter.user_id, "beside it")
    slack.inject_fault("missed", "403", skip_count=2)
    assert [
        message.text for message in await adapter.connection.fetch_missed_messages(adapter.chat_id, parent.id)
    ] == ["beside it"]
