"""Converts the Bot API's JSON objects, including the fields that are newer than the library."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from common.adapter import BotIdentity, ButtonPress, IncomingMessage, Quote
from common.net.json_values import JsonObject
from common.platforms.content import (
    STRUCTURE_ERRORS,
    MessageContent,
    format_link,
    format_poll,
    format_strikethrough,
    format_table,
    join_lines,
    may_be_split,
    strip_leading_mention,
)

FORWARD_FIELDS = {"forward_origin", "via_bot"}
FILE_FIELDS = {"photo", "voice", "voice_note", "audio", "document"}
UNREADABLE_FIELDS = {
    *("animation", "video", "video_note", "live_photo", "sticker", "story", "paid_media"),
    *("giveaway", "giveaway_winners", "widget"),
}
# The fields of a rich block or of rich text that hold more of either, in reading order.
RICH_CHILD_FIELDS = (
    *("summary", "text", "alternative_text", "expression", "button"),
    *("blocks", "items", "buttons", "caption", "credit"),
)
RICH_LIST_FIELDS = ("blocks", "items", "buttons")  # Each element is a line.
EMPTY_RICH_TYPES = ("divider", "anchor")
SCRIPT_MARKERS = {"superscript": "^", "subscript": "_"}  # Without one, 10 squared would read as 102.


def parse_update(update: JsonObject, bot: BotIdentity) -> IncomingMessage | ButtonPress | None:
    """Convert an `Update`, or return None if it is of another kind or has no chat or no author."""
    with suppress(*STRUCTURE_ERRORS):
        if "callback_query" in update:
            return _parse_button_press(update["callback_query"])
        is_edited = "edited_message" in update
        fields = update["edited_message" if is_edited else "message"]
        if not (is_edited and "location" in fields):  # A live location is edited whenever the user moves.
            return _parse_message(fields, bot, is_edited)
    return None


def parse_chat_id(chat_id: str) -> JsonObject:
    """Return the `chat_id` and `message_thread_id` parameters of a call."""
    chat, _, topic = chat_id.partition(":")
    return {"chat_id": chat, "message_thread_id": int(topic) if topic else None}


def _parse_message(fields: JsonObject, bot: BotIdentity, is_edited: bool) -> IncomingMessage:
    user, content = fields["from"], _read_content(fields)
    is_forwarded = bool(fields.keys() & FORWARD_FIELDS)
    own_text = strip_leading_mention(content.text, f"@{bot.name}")
    own_text = re.sub(rf"^(/\w+)@{bot.name}\b", r"\1", own_text, flags=re.IGNORECASE)
    original = fields.get("reply_to_message", {})
    if "forum_topic_created" in original:  # Every message of a topic replies to its creation.
        original = {}
    quote = _read_quote(fields, original, (user["id"], int(bot.id)))
    return IncomingMessage(
        id=int(fields["message_id"]),
        chat_id=_format_chat_id(fields),
        user_id=str(user["id"]),
        user_name=user.get("username") or user["first_name"],
        text=None if is_forwarded else own_text or None,
        sent_at=float((is_edited and fields.get("edit_date")) or fields["date"]),
        is_direct=fields["chat"]["type"] == "private",
        # A service message has the user as its author, and none of the content fields.
        is_human=not user["is_bot"] and bool(fields.keys() & CONTENT_FIELDS),
        is_edited=is_edited,
        is_forwarded=is_forwarded,
        reply_to_id=original.get("message_id"),
        forwarded_text=content.text if is_forwarded else "",
        quoted_text=quote.text,
        is_quote_from_chat=quote.is_from_chat,
        attachments=tuple(content.attachments),
        has_unreadable_content=content.has_unreadable_content or "reply_to_story" in fields,
        may_continue=not is_edited and ("media_group_id" in fields or may_be_split(fields.get("text", ""))),
        language=user.get("language_code", ""),
    )


def _parse_button_press(query: JsonObject) -> ButtonPress:
    return ButtonPress(
        chat_id=_format_chat_id(query["message"]),
        user_id=str(query["from"]["id"]),
        data=query.get("data", ""),
        is_direct=query["message"]["chat"]["type"] == "private",
        language=query["from"].get("language_code", ""),
    )


def _format_chat_id(fields: JsonObject) -> str:
    topic_id = fields.get("is_topic_message") and fields.get("message_thread_id")
    return f"{fields['chat']['id']}:{topic_id}" if topic_id else str(fields["chat"]["id"])


def _read_quote(fields: JsonObject, original: JsonObject, participant_ids: tuple[int, int]) -> Quote:
    """Return the passage that the sender selected, or else the whole message that they replied to."""
    passage = _read_text(fields.get("quote", {}), "text", "entities")
    text = passage or _read_content(original or fields.get("external_reply", {})).format_as_quote()
    if not text and "external_reply" in fields:  # It omits the text of the message in the other chat.
        text = "[A message in another chat, not included in the quote]"
    is_by_participant = original.get("from", {}).get("id") in participant_ids
    return Quote(text, is_by_participant and not original.keys() & FORWARD_FIELDS)


def _read_content(fields: JsonObject) -> MessageContent:
    content = MessageContent()
    content.add_text(
        _read_text(fields, "text", "entities"), _read_text(fields, "caption", "caption_entities")
    )
    try:
        _add_media(content, fields)
        if "rich_message" in fields:
            content.add_text(_format_rich_node(fields["rich_message"], content))
        if name := next((name for name in TEXT_FORMATTERS if name in fields), None):
            content.add_text(TEXT_FORMATTERS[name](fields[name]))
            poll = fields.get("poll", {})
            content.has_unreadable_content |= any(
                "media" in part for part in (poll, *poll.get("options", ()))
            )
        for row in fields.get("reply_markup", {}).get("inline_keyboard", ()):
            content.add_text(
                *(format_link(button["text"], button["url"]) for button in row if "url" in button)
            )
    except STRUCTURE_ERRORS:
        content.has_unreadable_content = True
    if "caption" in fields and not content.attachments:  # It belongs to a kind of media that is unknown.
        content.has_unreadable_content = True
    return content


def _add_media(content: MessageContent, fields: JsonObject) -> None:
    """Add the files of a message or of a rich block."""
    content.has_unreadable_content |= bool(fields.keys() & UNREADABLE_FIELDS)
    if "animation" in fields:  # It also sets `document`.
        return
    for name in fields.keys() & FILE_FIELDS:
        file, is_voice = fields[name], name.startswith("voice")
        default_type = "audio/ogg" if is_voice else ""
        if name == "photo":
            file, default_type = max(file, key=lambda size: size["width"] * size["height"]), "image/jpeg"
        content.add_file(
            file["file_id"],
            name=file.get("file_name", ""),
            media_type=file.get("mime_type", default_type),
            size_bytes=file.get("file_size", 0),
            is_voice=is_voice,
        )


def _read_text(fields: JsonObject, text_field: str, entities_field: str) -> str:
    """Return the text, with the targets of its linked words and with its strikethrough marked."""
    text: str = fields.get(text_field, "")
    units = text.encode("utf-16-le", "surrogatepass")  # Entity offsets count UTF-16 code units.
    insertions: defaultdict[int, str] = defaultdict(str)  # By byte offset.
    for entity in fields.get(entities_field, ()):
        with suppress(*STRUCTURE_ERRORS):
            start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
            if entity["type"] == "text_link":
                label = units[start:end].decode("utf-16-le", "replace")
                insertions[end] += format_link(label, entity["url"]).removeprefix(label)
            elif entity["type"] == "strikethrough":
                insertions[start] += "~~"
                insertions[end] += "~~"
    for offset in sorted(insertions, reverse=True):
        units = units[:offset] + insertions[offset].encode("utf-16-le", "replace") + units[offset:]
    return units.decode("utf-16-le", "replace")


def _format_rich_node(node: Any, content: MessageContent) -> str:
    """Return the text of a `RichBlock` or of `RichText`, and add its media to `content`."""
    if isinstance(node, str):
        return node
    if isinstance(node, list):
        return "".join(_format_rich_node(child, content) for child in node)
    _add_media(content, node)
    lines = [_format_location(node["location"])] if "location" in node else []
    if "cells" in node:
        lines.append(format_table(_format_rich_rows(node["cells"], content)))
    for name in RICH_CHILD_FIELDS:
        if name in node:
            children = node[name] if name in RICH_LIST_FIELDS else [node[name]]
            lines += [_format_rich_node(child, content) for child in children]
    text, kind = join_lines(lines), node.get("type")
    if "label" in node:  # A list item.
        checkbox = ("[x] " if node.get("is_checked") else "[ ] ") if node.get("has_checkbox") else ""
        return f"{node['label']} {checkbox}{text}".lstrip()
    if not lines and kind not in EMPTY_RICH_TYPES and not node.keys() & FILE_FIELDS:
        content.has_unreadable_content = True
    if kind in SCRIPT_MARKERS:
        return f"{SCRIPT_MARKERS[kind]}({text})"
    return format_strikethrough(text) if kind == "strikethrough" else format_link(text, node.get("url", ""))


def _format_rich_rows(rows: list[list[JsonObject]], content: MessageContent) -> list[list[str]]:
    """Return the texts of a table's cells. A merged cell is padded, so that the columns stay aligned."""
    texts_by_column: list[dict[int, str]] = [{} for _ in rows]
    for row_index, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in texts_by_column[row_index]:
                column += 1
            for covered_row in texts_by_column[row_index : row_index + cell.get("rowspan", 1)]:
                covered_row.update(
                    dict.fromkeys(range(column, column + min(cell.get("colspan", 1), 100)), "")
                )
            texts_by_column[row_index][column] = _format_rich_node(cell.get("text", ""), content)
    return [[row.get(column, "") for column in range(max(row, default=-1) + 1)] for row in texts_by_column]


def _format_location(location: JsonObject) -> str:
    return f"Location: {location['latitude']}, {location['longitude']}"


def _format_venue(venue: JsonObject) -> str:
    return join_lines([venue["title"], venue["address"], _format_location(venue["location"])])


def _format_contact(contact: JsonObject) -> str:
    name = f"{contact['first_name']} {contact.get('last_name', '')}".strip()
    return join_lines([f"Contact: {name}, {contact['phone_number']}", contact.get("vcard")])


def _format_poll(poll: JsonObject) -> str:
    text = format_poll(poll["question"], (option["text"] for option in poll["options"]))
    return join_lines(
        [text, *(_read_text(poll, name, f"{name}_entities") for name in ("description", "explanation"))]
    )


def _format_checklist(checklist: JsonObject) -> str:
    tasks = (
        f"- [{'x' if task.get('completion_date') else ' '}] {_read_text(task, 'text', 'text_entities')}"
        for task in checklist["tasks"]
    )
    return join_lines([_read_text(checklist, "title", "title_entities"), *tasks])


def _format_product(product: JsonObject) -> str:
    """Format a game or an invoice."""
    price = (
        "currency" in product and f"{product['total_amount']} in the smallest unit of {product['currency']}"
    )
    return join_lines([product["title"], product["description"], product.get("text"), price or ""])


# A message has at most one of these fields, except that a venue also sets `location`.
TEXT_FORMATTERS: dict[str, Callable[[JsonObject], str]] = {
    "venue": _format_venue,
    "location": _format_location,
    "contact": _format_contact,
    "poll": _format_poll,
    "checklist": _format_checklist,
    "game": _format_product,
    "invoice": _format_product,
    "dice": lambda dice: f"{dice['emoji']} {dice['value']}",
}
CONTENT_FIELDS = {"text", "caption", "rich_message", *FILE_FIELDS, *UNREADABLE_FIELDS, *TEXT_FORMATTERS}
