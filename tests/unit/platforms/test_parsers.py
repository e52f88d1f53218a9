"""The fields in which a platform's message can carry text, and the hosts that files may come from."""

import pytest
from yarl import URL

from common.adapter import AttachmentKind, BotIdentity
from common.platforms.files import FileTransfer
from common.platforms.slack import parser as slack_parser
from common.platforms.telegram import parser as telegram_parser

USER = {"id": 5, "is_bot": False, "first_name": "A", "language_code": "pt-br"}
LOCATION = {"latitude": 1.5, "longitude": -2}


def parse_telegram(kind="message", **fields):
    message = {"message_id": 9, "date": 1, "from": USER, "chat": {"id": 5, "type": "private"}, **fields}
    return telegram_parser.parse_update({kind: message}, BotIdentity("7", "desk_bot"))


def parse_slack(**fields):
    return slack_parser.parse_message({"ts": "1.000001", "user": "U1", **fields}, "D1", "UBOT")


def build_rich_message(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


def build_paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def build_section(*elements, kind="rich_text_section"):
    inline_elements = [{"type": "text", "text": each} if isinstance(each, str) else each for each in elements]
    return {"type": kind, "elements": inline_elements}


def build_rich_text(*containers):
    return {"type": "rich_text", "elements": list(containers)}


@pytest.mark.parametrize(
    ("fields", "expected_text"),
    [
        (
            {
                "text": "😀 a b",
                "entities": [{"type": "text_link", "offset": 3, "length": 1, "url": "https://a.test"}],
            },
            "😀 a (https://a.test) b",
        ),
        ({"text": "30 20", "entities": [{"type": "strikethrough", "offset": 0, "length": 2}]}, "~~30~~ 20"),
        ({"text": "@Desk_Bot, /new@desk_bot"}, "/new"),
        ({"text": "@desk_bot2 hi"}, "@desk_bot2 hi"),
        ({"text": "@desk_bot"}, "@desk_bot"),
        ({"location": LOCATION}, "Location: 1.5, -2"),
        (
            {"location": LOCATION, "venue": {"title": "NYSE", "address": "Wall St", "location": LOCATION}},
            "NYSE\nWall St\nLocation: 1.5, -2",
        ),
        ({"contact": {"first_name": "Desk", "phone_number": "+1"}}, "Contact: Desk, +1"),
        (
            {"poll": {"question": "Long?", "options": [{"text": "Yes"}], "description": "ES"}},
            "Poll: Long?\n- Yes\nES",
        ),
        (
            {"checklist": {"title": "Plan", "tasks": [{"text": "a", "completion_date": 1}, {"text": "b"}]}},
            "Plan\n- [x] a\n- [ ] b",
        ),
        ({"dice": {"emoji": "🎲", "value": 4}}, "🎲 4"),
        (
            build_rich_message(
                {"type": "heading", "text": "Plan", "size": 1},
                {"type": "divider"},
                build_paragraph(
                    "10", {"type": "superscript", "text": "2"}, " ", {"type": "url", "text": "a", "url": "u"}
                ),
                {
                    "type": "list",
                    "items": [{"label": "1.", "blocks": [build_paragraph("x")], "has_checkbox": True}],
                },
                {
                    "type": "details",
                    "summary": "More",
                    "blocks": [{"type": "mathematical_expression", "expression": "y"}],
                },
                {"type": "blockquote", "blocks": [build_paragraph("z")], "credit": "B"},
            ),
            "Plan\n10^(2) a (u)\n1. [ ] x\nMore\ny\nz\nB",
        ),
        (
            build_rich_message(
                {"type": "table", "cells": [[{"text": "ES", "rowspan": 2}, {"text": "1"}], [{"text": "2"}]]}
            ),
            "ES\t1\n\t2",
        ),
    ],
)
def test_telegram_field_becomes_text(fields, expected_text):
    message = parse_telegram(**fields)
    assert (message.text, message.is_plain_text, message.is_human) == (expected_text, True, True)
    assert message.language == "pt-br"


@pytest.mark.parametrize(
    "fields",
    [
        {"video": {"file_id": "v"}},
        {"animation": {"file_id": "g"}, "document": {"file_id": "g"}},
        {"future_media": {}},
        {"poll": {"future_layout": True}},
        build_rich_message({"type": "future_block"}),
    ],
)
def test_telegram_unreadable_content_keeps_its_caption(fields):
    message = parse_telegram(caption="mine", **fields)
    assert (message.text, message.has_unreadable_content, message.attachments) == ("mine", True, ())


def test_telegram_rich_message_has_its_photo():
    block = {
        "type": "photo",
        "photo": [{"file_id": "p", "width": 1, "height": 1}],
        "caption": {"text": "Fills"},
    }
    message = parse_telegram(**build_rich_message(block))
    assert (message.text, message.has_unreadable_content) == ("Fills", False)
    assert [(each.kind, each.reference) for each in message.attachments] == [(AttachmentKind.PHOTO, "p")]


def test_telegram_quote_is_the_selected_passage():
    original = {"message_id": 1, "from": USER, "text": "AAPL and MSFT"}
    message = parse_telegram(text="yes", reply_to_message=original, quote={"text": "MSFT"})
    assert (message.quoted_text, message.is_quote_from_chat) == ("MSFT", True)
    external = parse_telegram(text="yes", external_reply={"origin": {}}, quote={"text": "BUY"})
    assert (external.quoted_text, external.is_plain_text) == ("BUY", False)


def test_telegram_reply_to_another_chat_is_not_plain_text():
    assert not parse_telegram(text="yes", external_reply={"origin": {}}).is_plain_text


def test_telegram_unknown_service_message_and_live_location_update_are_ignored():
    assert not parse_telegram(future_service_event={}).is_human
    assert parse_telegram("edited_message", location=LOCATION) is None


def test_slack_rich_text_is_read_once():
    struck = {"type": "text", "text": "30", "style": {"strike": True}}
    block = build_rich_text(
        build_section(struck, " 20 ", {"type": "emoji", "name": "tada"}, "\n"),
        {"type": "rich_text_list", "style": "ordered", "offset": 1, "elements": [build_section("a & b")]},
        build_section("c", kind="rich_text_quote"),
    )
    table = {
        "type": "table",
        "rows": [[{"type": "raw_number", "value": 0}, None, {"type": "raw_text", "text": "x"}]],
    }
    message = parse_slack(text="the fallback", blocks=[block, table])
    assert (message.text, message.is_plain_text) == ("~~30~~ 20 :tada:\n2. a & b\n> c\n0\t\tx", True)


def test_slack_shared_app_message_has_its_blocks_and_attachments():
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": "Signal"}},
        {"type": "section", "fields": [{"type": "mrkdwn", "text": "<https://a.test|chart> &gt; 5"}]},
    ]
    share = {"is_share": True, "text": "Signal", "message_blocks": [{"message": {"blocks": blocks}}]}
    message = parse_slack(text="log it", attachments=[share, {"fields": [{"title": "Stop", "value": "398"}]}])
    assert (message.text, message.forwarded_text) == (
        "log it",
        "Signal\nchart (https://a.test) > 5\nStop: 398",
    )
    assert not message.has_unreadable_content


@pytest.mark.parametrize(
    "fields",
    [
        {"files": [{"id": "F1", "mode": "tombstone"}]},
        {"files": [{"is_external": True, "url_private": "https://drive.test/a"}]},
        {"blocks": [{"type": "future_block"}]},
        {"blocks": [{"type": "table"}]},
    ],
)
def test_slack_unreadable_content_keeps_the_text(fields):
    message = parse_slack(text="mine", **fields)
    assert (message.text, message.has_unreadable_content, message.attachments) == ("mine", True, ())


def test_slack_file_reference_has_no_query():
    message = parse_slack(files=[{"url_private_download": "https://files.test/a?t=xoxe-1"}])
    assert message.attachments[0].reference == "https://files.test/a"


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://files.chat.test/a", True),
        ("http://127.0.0.1:81/a", True),
        ("http://127.0.0.1:82/a", False),
        ("http://files.chat.test/a", False),
        ("https://files.chat.test:8443/a", False),
        ("https://otherchat.test/a", False),
        ("https://chat.test.other.test/a", False),
        ("https://chat.test@other.test/a", False),
        ("/etc/a", False),
    ],
)
def test_only_the_platforms_hosts_and_the_origin_are_allowed(url, is_allowed):
    assert FileTransfer("http://127.0.0.1:81", ("chat.test",)).is_allowed_url(URL(url)) is is_allowed
