"""Every kind of input, from a fake server through the real library to an `IncomingMessage`."""

import time

import pytest

from common.adapter import Button, OutgoingFile, OutgoingMessage, Quote
from tests.fakes.platform import PHOTO

only_telegram = pytest.mark.parametrize("platform", ["telegram"])
only_slack = pytest.mark.parametrize("platform", ["slack"])
only_discord = pytest.mark.parametrize("platform", ["discord"])

pytestmark = pytest.mark.usefixtures("connected_adapter")


async def receive_quote(adapter, message_id):
    reply = await adapter.send_text("close this one", reply_to_id=message_id)
    assert (reply.text, reply.reply_to_id) == ("close this one", message_id)
    if reply.quoted_text:
        return Quote(reply.quoted_text, reply.is_quote_from_chat)
    return await adapter.connection.fetch_quote(reply.chat_id, reply.reply_to_id)


async def test_links_tables_and_mentions_become_text(adapter):
    link = await adapter.send_input("link", "😀 the report", "https://a.test/r")
    assert "😀 the report" in link.text
    assert link.text.endswith("(https://a.test/r)")
    table = await adapter.send_input("table", [["Ticker", "Fee", "Price"], ["AAPL", "", "241.0"]])
    assert table.text == "Ticker\tFee\tPrice\nAAPL\t\t241.0"
    mention = await adapter.send_input("mention", "/lock")
    assert mention.text == "/lock"
    assert all(message.is_plain_text and not message.may_continue for message in (link, table, mention))


async def test_forward_is_separate_from_its_comment(adapter):
    await adapter.send_input("forward", "BUY TSLA", "log this")
    await adapter.send_text("last")
    messages = adapter.handler.messages[:-1]
    assert [message.text for message in messages if message.text] == ["log this"]
    assert [message.forwarded_text for message in messages if message.is_forwarded] == ["BUY TSLA"]


async def test_reply_has_the_original_and_its_provenance(adapter):
    answer_id = await adapter.connection.send_message(adapter.chat_id, OutgoingMessage("AAPL is open"))
    assert await receive_quote(adapter, answer_id) == Quote("AAPL is open", True)
    assert await receive_quote(adapter, (await adapter.send_text("Bought TSLA")).id) == Quote(
        "Bought TSLA", True
    )
    assert await receive_quote(adapter, (await adapter.send_input("forward", "BUY")).id) == Quote(
        "BUY", False
    )
    assert "photo" in (await receive_quote(adapter, (await adapter.send_input("files", [PHOTO])).id)).text
    await adapter.connection.delete_message(adapter.chat_id, answer_id)
    assert await receive_quote(adapter, answer_id) is None


async def test_edit_has_the_original_id_and_its_own_time(adapter):
    original = await adapter.send_text("at 2410", age_seconds=3600)
    adapter.server.edit_text(adapter.bot, adapter.user_id, original.id, "at 241.0")
    await adapter.send_text("last")
    _, edit, _ = adapter.handler.messages
    assert (edit.id, edit.text, edit.is_edited, edit.is_human) == (original.id, "at 241.0", True, True)
    assert edit.sent_at > time.time() - 600


async def test_unreadable_content_is_flagged_and_a_service_message_is_not_human(adapter):
    unreadable = await adapter.send_input("unreadable")
    assert (unreadable.is_human, unreadable.has_unreadable_content, unreadable.attachments) == (
        True,
        True,
        (),
    )
    assert not (await adapter.send_input("service_message")).is_human


async def test_long_text_may_continue_where_clients_split(adapter):
    assert (await adapter.send_text("fill\n" * 790)).may_continue == (adapter.platform.name != "discord")


@only_telegram
async def test_topic_is_kept_for_every_call(adapter):
    creation_id = (await adapter.send_input("service_message")).id
    message = await adapter.send_text(
        "hi", reply_to_id=creation_id, is_topic_message=True, message_thread_id=7
    )
    assert (message.chat_id, message.reply_to_id, message.is_plain_text) == (
        f"{adapter.chat_id}:7",
        None,
        True,
    )
    connection = adapter.connection
    answer_id = await connection.send_message(message.chat_id, OutgoingMessage("one"), [Button("A", "a")])
    await connection.send_typing(message.chat_id)
    await connection.send_file(message.chat_id, OutgoingFile("a.csv", "text/csv", b"1"), OutgoingMessage(""))
    await connection.edit_message(message.chat_id, answer_id, OutgoingMessage("two"))
    await connection.delete_message(message.chat_id, answer_id)
    for operation in ("send", "typing", "upload"):
        assert adapter.server.get_requests(operation)[0].payload["message_thread_id"] == 7


@only_slack
async def test_link_preview_is_not_an_edit(adapter):
    fields = {"type": "message", "user": adapter.user_id, "ts": "1.000001", "text": "see"}
    event = {"type": "message", "subtype": "message_changed", "channel": adapter.chat_id, "ts": "2.000001"}
    for message in (fields, fields | {"edited": {"ts": "1.500000"}}):
        versions = {"message": message | {"attachments": [{"from_url": "a"}]}, "previous_message": message}
        payload = {"type": "event_callback", "event": event | versions}
        adapter.server.deliver_envelope(adapter.bot, "events_api", payload)
    last = await adapter.send_text("last")
    assert adapter.handler.messages == [last]


@only_discord
async def test_link_preview_is_neither_an_edit_nor_content(adapter):
    embeds = [{"type": "article", "url": "https://a.test/", "description": "Their words"}]
    message = await adapter.send_text("https://a.test", embeds=embeds)
    adapter.server.update_message(adapter.bot, adapter.user_id, message.id, embeds=embeds)
    last = await adapter.send_text("last")
    assert adapter.handler.messages == [message, last]
    assert (message.text, message.is_plain_text) == ("https://a.test", True)


@only_discord
async def test_embeds_components_and_polls_become_text(adapter):
    embed = {
        "type": "rich",
        "title": "Signal",
        "fields": [{"name": "Stop", "value": "398"}],
        "image": {"url": "a"},
    }
    container = {"type": 17, "components": [{"type": 10, "content": "Target 420"}]}
    forward = await adapter.send_text("TSLA", kind="forward", embeds=[embed], components=[container])
    assert (forward.text, forward.forwarded_text) == (None, "TSLA\nSignal\nStop: 398\nTarget 420")
    assert forward.has_unreadable_content
    poll = {
        "question": {"text": "Long?"},
        "answers": [{"answer_id": 1, "poll_media": {"text": "Yes"}}],
        "expiry": "2099-01-01T00:00:00+00:00",
        "allow_multiselect": False,
        "layout_type": 1,
    }
    assert (await adapter.send_text("", poll=poll)).text == "Poll: Long?\n- Yes"
