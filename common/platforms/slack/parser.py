"""Converts Slack's message objects, from an event or from the history."""

import html
import re
from typing import Any

from common.adapter import IncomingMessage, Quote
from common.net.json_values import JsonObject
from common.platforms.content import (
    STRUCTURE_ERRORS,
    MessageContent,
    format_link,
    format_strikethrough,
    format_table,
    join_lines,
    may_be_split,
    strip_leading_mention,
)

HUMAN_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")
TABLE_TYPES = ("table", "data_table")
# The fields of a layout block that hold text objects or more blocks, in reading order.
BLOCK_CHILD_FIELDS = ("title", "subtitle", "text", "body", "description", "fields", "elements", "accessory")
MENTION_FIELDS = {"user": "user_id", "usergroup": "usergroup_id", "broadcast": "range", "team": "team_id"}


def parse_ts(ts: str) -> int:
    """Return the message id for `ts`, which is its value in microseconds."""
    return int(ts.replace(".", ""))


def format_ts(message_id: int) -> str:
    return f"{message_id // 10**6}.{message_id % 10**6:06}"


def parse_event(event: JsonObject, bot_id: str) -> IncomingMessage | None:
    """Convert a `message` event, or return None if it is neither a new message nor an edit."""
    fields = event
    if (
        event.get("subtype") == "message_changed"
    ):  # Also sent for a link preview and for a thread's new reply.
        fields = event["message"]
        if "edited" not in fields or _is_same_version(fields, event.get("previous_message", {})):
            return None
    if "user" not in fields or "channel" not in event:
        return None
    return parse_message(fields, event["channel"], bot_id, is_direct=event.get("channel_type") == "im")


def parse_message(fields: JsonObject, chat_id: str, bot_id: str, is_direct: bool = True) -> IncomingMessage:
    own, forwarded = _read_contents(fields)
    thread_ts = fields.get("thread_ts") or fields["ts"]
    is_bot = "bot_id" in fields or fields["user"] == bot_id
    return IncomingMessage(
        id=parse_ts(fields["ts"]),
        chat_id=chat_id,
        user_id=fields["user"],
        user_name=fields.get("user_profile", {}).get("real_name") or fields["user"],
        text=strip_leading_mention(own.text, f"@{bot_id}") or None,
        sent_at=float(fields.get("edited", {}).get("ts", fields["ts"])),
        is_direct=is_direct,
        is_human=not is_bot and fields.get("subtype") in HUMAN_SUBTYPES,
        is_edited="edited" in fields,
        is_forwarded=forwarded is not None,
        reply_to_id=None if thread_ts == fields["ts"] else parse_ts(thread_ts),
        forwarded_text=forwarded.text if forwarded else "",
        attachments=(*own.attachments, *(forwarded.attachments if forwarded else ())),
        has_unreadable_content=any(part.has_unreadable_content for part in (own, forwarded) if part),
        may_continue="edited" not in fields and may_be_split(fields.get("text", "")),
    )


def parse_quote(fields: JsonObject) -> Quote | None:
    """Convert the parent of a thread in a direct chat, or return None if it was deleted."""
    own, forwarded = _read_contents(fields)
    text = join_lines(part.format_as_quote() for part in (own, forwarded) if part)
    return Quote(text, forwarded is None) if text and fields.get("subtype") != "tombstone" else None


def _is_same_version(fields: JsonObject, previous_fields: JsonObject) -> bool:
    return all(fields.get(name) == previous_fields.get(name) for name in ("edited", "text"))


def _read_contents(fields: JsonObject) -> tuple[MessageContent, MessageContent | None]:
    """Return the author's own content, and that of others if the message has any."""
    own, forwarded = MessageContent(), None
    _add_body(own, fields)
    for item in fields.get("attachments", ()):
        is_share = item.get("is_share") or item.get("is_msg_unfurl")
        if not is_share and item.keys() & {"from_url", "original_url", "app_unfurl_url"}:
            continue  # The preview of a link that is in the text.
        block_types = {block.get("type") for block in item.get("blocks", ())}
        if not is_share and block_types and block_types <= set(TABLE_TYPES):  # Pasted cells.
            _add_body(own, item)
        else:
            forwarded = forwarded or MessageContent()
            _add_attachment(forwarded, item)
    return own, forwarded


def _add_attachment(content: MessageContent, item: JsonObject) -> None:
    """Add a shared message, or a secondary attachment of an app's message."""
    section_count, attachment_count = len(content.sections), len(content.attachments)
    title = format_link(_decode_text(item.get("title", "")), item.get("title_link", ""))
    content.add_text(_decode_text(item.get("pretext", "")), title)
    shared_blocks = [
        block
        for entry in item.get("message_blocks", ())
        for block in entry.get("message", {}).get("blocks", ())
    ]
    _add_body(content, item | {"blocks": shared_blocks or item.get("blocks", ())})
    for field in item.get("fields", ()):
        content.add_text(_decode_text(f"{field.get('title', '')}: {field.get('value', '')}"))
    for nested_item in item.get("attachments", ()):
        _add_attachment(content, nested_item)
    if not item.get("is_share"):  # The footer of a share only names its channel.
        content.add_text(_decode_text(item.get("footer", "")))
    is_empty = (len(content.sections), len(content.attachments)) == (section_count, attachment_count)
    content.has_unreadable_content |= is_empty or "image_url" in item


def _add_body(content: MessageContent, fields: JsonObject) -> None:
    """Add the text, the blocks and the files of `fields`."""
    text, blocks = _decode_text(fields.get("text") or ""), fields.get("blocks") or ()
    try:
        block_text = join_lines(_format_block(block, content) for block in blocks)
        is_text_in_blocks = any(block["type"] == "rich_text" for block in blocks) or text in block_text
    except STRUCTURE_ERRORS:
        block_text, is_text_in_blocks, content.has_unreadable_content = "", False, True
    content.add_text("" if is_text_in_blocks and block_text else text, block_text)
    for file in fields.get("files", ()):
        url = "" if file.get("is_external") else file.get("url_private_download") or file.get("url_private")
        content.add_file(
            (url or "").partition("?")[0],  # A query can hold a token.
            name=file.get("name") or "",
            media_type=file.get("mimetype") or "",
            size_bytes=file.get("size") or 0,
            is_voice=file.get("subtype") == "slack_audio",
        )


def _format_block(block: Any, content: MessageContent) -> str:
    """Return the text of a block, an element or a text object, and flag on `content` what has none."""
    if isinstance(block, str):
        return block
    if isinstance(block, list):
        return join_lines(_format_block(child, content) for child in block)
    match block["type"]:
        case "table" | "data_table":
            rows = ([_format_block(cell or "", content) for cell in row] for row in block["rows"])
            return join_lines([block.get("caption"), format_table(rows)])
        case "rich_text_section" | "rich_text_preformatted" | "rich_text_quote":
            text = "".join(_format_inline_element(element, content) for element in block["elements"])
            text = text.removesuffix("\n")
            return re.sub(r"(?m)^", "> ", text) if block["type"] == "rich_text_quote" else text
        case "rich_text_list":
            return join_lines(
                "  " * block.get("indent", 0)
                + (f"{number}. " if block.get("style") == "ordered" else "• ")
                + _format_block(item, content)
                for number, item in enumerate(block["elements"], block.get("offset", 0) + 1)
            )
        case "raw_text" | "raw_number":
            return str(block.get("text") or block.get("value", ""))
        case "mrkdwn":
            return _decode_text(block["text"])
        case "button":
            return format_link(_format_block(block["text"], content), block["url"]) if "url" in block else ""
        case "divider":
            return ""
    children = [block[name] for name in BLOCK_CHILD_FIELDS if name in block]
    content.has_unreadable_content |= not children or block["type"] in (
        "image",
        "video",
        "data_visualization",
    )
    return _format_block(children, content)


def _format_inline_element(element: JsonObject, content: MessageContent) -> str:
    match kind := element["type"]:
        case "emoji":
            text = f":{element['name']}:"
        case "channel":
            text = f"#{element['channel_id']}"
        case _ if kind in MENTION_FIELDS:
            text = f"@{element[MENTION_FIELDS[kind]]}"
        case "date":
            text = element.get("fallback") or f"Unix time {element['timestamp']}"
        case _:
            text = format_link(element.get("text") or element.get("value", ""), element.get("url", ""))
            content.has_unreadable_content |= not text and kind != "text"
    return format_strikethrough(text) if element.get("style", {}).get("strike") else text


def _decode_text(text: str) -> str:
    return html.unescape(re.sub(r"<([^<>]+)>", _decode_reference, text))


def _decode_reference(reference: re.Match[str]) -> str:
    """Return a link or a mention in angle brackets as the user typed it."""
    target, _, label = reference[1].partition("|")
    if target.startswith("@"):
        return target  # With the id, as in a rich_text block.
    if target.startswith("!date^"):
        return label
    if target.startswith(("#", "!")):
        return target[0].replace("!", "@") + (label.lstrip("@") or target[1:])
    return format_link(label, target)
