"""Error codes and rate limits that are specific to one platform."""

import pytest
from aiohttp import web

from common.adapter import OutgoingMessage, PlatformUnavailableError, RateLimitError
from tests.fakes.discord.server import build_response
from tests.fakes.slack.web_api import SLACK_RATE_LIMITS

MESSAGE = OutgoingMessage("one")


async def fail_edit(adapter, monkeypatch, response):
    """Return the error of an edit that the fake server answers with `response`."""
    message_id = await adapter.connection.send_message(adapter.chat_id, MESSAGE)
    monkeypatch.setattr(adapter.server, "build_fault_response", lambda _: response)
    adapter.server.inject_fault("edit", "400")
    with pytest.raises(PlatformUnavailableError) as error_info:
        await adapter.connection.edit_message(adapter.chat_id, message_id, OutgoingMessage("two"))
    return error_info.value


@pytest.mark.parametrize(
    ("platform", "code"),
    [("slack", "update_failed"), ("discord", 40003), ("discord", 40004), ("discord", 40333)],
)
async def test_transient_code_is_retryable(connected_adapter, monkeypatch, platform, code):
    is_slack = platform == "slack"
    response = (
        web.json_response({"ok": False, "error": code}) if is_slack else build_response({"code": code}, 403)
    )
    assert str(code) in str(await fail_edit(connected_adapter, monkeypatch, response))


@pytest.mark.parametrize("platform", ["discord"])
@pytest.mark.parametrize("is_global", [False, True])
async def test_global_rate_limit_is_flagged(connected_adapter, monkeypatch, is_global):
    response = build_response({"retry_after": 2, "global": is_global}, 429)
    assert (await fail_edit(connected_adapter, monkeypatch, response)).is_global is is_global


@pytest.mark.parametrize("platform", ["slack"])
async def test_rate_limit_of_edits_does_not_apply_to_sends(connected_adapter):
    connection, chat_id = connected_adapter.connection, connected_adapter.chat_id
    connected_adapter.server.calls_per_minute = SLACK_RATE_LIMITS | {"chat.update": 1}
    message_id = await connection.send_message(chat_id, MESSAGE)
    await connection.edit_message(chat_id, message_id, MESSAGE)
    with pytest.raises(RateLimitError) as error_info:
        await connection.edit_message(chat_id, message_id, MESSAGE)
    assert not error_info.value.is_global
    assert await connection.send_message(chat_id, MESSAGE) > message_id
