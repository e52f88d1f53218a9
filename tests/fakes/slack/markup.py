"""Parses an outgoing Slack message into what a client displays, and validates it as Slack does.

An invalid message raises a ValueError whose text starts with Slack's error code.
"""

import json
import re

MAX_TEXT_BYTES = 4000
MAX_BLOCKS = 50
MAX_BLOCKS_JSON_CHARS = 13_000  # Reported by users, and not documented.
MAX_BUTTONS = 25
MAX_URL_CHARS = 3000

ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
TOP_LEVEL_DOMAINS = "com|net|org|edu|gov|info|biz|app|dev|xyz|site|online|shop|link|zip|example|test|[a-z]{2}"
AUTOLINK = re.compile(
    r"(?P<url>\bhttps?://[^\s<>]*[^\s<>.,;:!?)\]'\"])"
    rf"|(?<![\w.@+-])(?P<mail>[\w.+-]{{1,64}}@)?(?:[a-z0-9-]{{1,63}}\.)+(?:{TOP_LEVEL_DOMAINS})(?![\w-])"
    r"(?:/[^\s<>]*[^\s<>.,;:!?)\]'\"])?",
    re.IGNORECASE,
)
MRKDWN = re.compile(
    r"```\n?(?P<pre>(?s:.+?))\n?```"
    r"|`(?P<code>[^`\n]+)`"
    r"|<(?P<target>[^<>|\s]+)(?:\|(?P<label>[^<>]*))?>"
    r"|^(?:>|&gt;) ?(?P<quote>.+)"
    r"|(?<![\w*])\*(?P<bold>[^*\n]+)\*(?![\w*])"
    r"|(?<!\w)_(?P<italic>[^_\n]+)_(?!\w)"
    r"|(?<![\w~])~(?P<strike>[^~\n]+)~(?![\w~])",
    re.MULTILINE,
)
MENTION = re.compile(r"<[!@#][^<>]+>")
MENTION_ELEMENTS = {
    "user": "user_id",
    "usergroup": "usergroup_id",
    "channel": "channel_id",
    "broadcast": "range",
}
INLINE_STYLES = ("bold", "italic", "strike", "code")


def parse_message(text, rich_content=()):
    """Return (plain text, styled spans, links). With blocks in `rich_content`, `text` is only a fallback."""
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise ValueError(f"msg_too_long: text is over {MAX_TEXT_BYTES} bytes")
    if not rich_content and not text.strip():
        raise ValueError("no_text: the message has neither text nor blocks")
    if len(json.dumps(rich_content)) > MAX_BLOCKS_JSON_CHARS:
        raise ValueError(f"msg_blocks_too_long: the blocks are over {MAX_BLOCKS_JSON_CHARS} characters")
    parser = _MarkupParser()
    plain_text = parser.parse_blocks(rich_content) if rich_content else parser.parse_mrkdwn(text)
    return plain_text, parser.styled_spans, parser.links


def extract_buttons(rich_content):
    """Return each button's value by its label, for blocks that `parse_message` accepts."""
    rows = (block["elements"] for block in rich_content if block["type"] == "actions")
    return {button["text"]["text"]: button.get("value", "") for row in rows for button in row}


def find_mentions(text, rich_content=()):
    """Return every mention in a valid message, including those in the fallback `text`."""
    mentions = MENTION.findall(text)
    pending_nodes = list(rich_content)
    while pending_nodes:
        node = pending_nodes.pop()
        if node["type"] in MENTION_ELEMENTS:
            mentions.append(node[MENTION_ELEMENTS[node["type"]]])
        pending_nodes += node.get("elements", ())
    return mentions


def iter_autolinks(text):
    """Yield (match, url) for each bare URL, domain and email address that Slack turns into a link."""
    if "." in text or "://" in text:
        for match in AUTOLINK.finditer(text):
            yield match, ("" if match["url"] else "mailto:" if match["mail"] else "http://") + match[0]


def _unescape_text(text):
    return re.sub("&(?:amp|lt|gt);", lambda match: ENTITIES[match[0]], text)


def _check_block(condition, reason):
    if not condition:
        raise ValueError(f"invalid_blocks: {reason}")


def _validate_type(node, keys_by_type):
    """Return the type of `node`, after checking it and its keys against `keys_by_type`."""
    kind = node.get("type") if isinstance(node, dict) else None
    _check_block(kind in keys_by_type, f"type {kind!r} is not one of {sorted(keys_by_type)}")
    unknown_keys = node.keys() - {"type", *keys_by_type[kind]}
    _check_block(not unknown_keys, f"{kind} has no property {sorted(unknown_keys)}")
    return kind


def _get_string(node, key, max_chars=None):
    value = node.get(key)
    _check_block(isinstance(value, str) and value, f"{node['type']}.{key} must be more than 0 characters")
    _check_block(
        max_chars is None or len(value) <= max_chars, f"{node['type']}.{key} is over {max_chars} characters"
    )
    return value


def _get_children(node):
    elements = node.get("elements")
    _check_block(
        isinstance(elements, list | tuple) and elements, f"{node['type']} needs at least one element"
    )
    return elements


def _join_lines(segments):
    """Join `segments` so that each starts on a new line."""
    return (
        "".join(segment if segment.endswith("\n") else segment + "\n" for segment in segments[:-1])
        + segments[-1]
    )


class _MarkupParser:
    def __init__(self):
        self.styled_spans = []
        self.links = []

    def record_autolinks(self, text):
        self.links += [(match[0], url) for match, url in iter_autolinks(text)]
        return text

    def record_style(self, name, text):
        self.styled_spans.append((name, text))
        return text

    def parse_mrkdwn(self, text):
        segments, position = [], 0
        for match in MRKDWN.finditer(text):
            segments.append(self.record_autolinks(_unescape_text(text[position : match.start()])))
            position = match.end()
            name = match.lastgroup
            if name in ("pre", "code"):
                segments.append(self.record_style(name, _unescape_text(match[name])))
            elif match["target"]:
                segments.append(_unescape_text(match["label"] or match["target"]))
                if not MENTION.fullmatch(match[0]):
                    self.links.append((segments[-1], _unescape_text(match["target"])))
            else:
                segments.append(self.record_style(name, self.parse_mrkdwn(match[name])))
        return "".join(segments) + self.record_autolinks(_unescape_text(text[position:]))

    def parse_blocks(self, blocks):
        _check_block(isinstance(blocks, list | tuple), "blocks must be a list")
        _check_block(len(blocks) <= MAX_BLOCKS, f"no more than {MAX_BLOCKS} blocks are allowed")
        keys_by_type = dict.fromkeys(("rich_text", "actions"), ("elements", "block_id")) | {
            "divider": ("block_id",)
        }
        segments = []
        for block in blocks:
            kind = _validate_type(block, keys_by_type)
            if kind == "rich_text":
                segments += [self.parse_container(element) for element in _get_children(block)]
            elif kind == "actions":
                self.validate_buttons(_get_children(block))
        return _join_lines(segments) if segments else ""

    def validate_buttons(self, row):
        _check_block(len(row) <= MAX_BUTTONS, f"no more than {MAX_BUTTONS} buttons are allowed")
        for button in row:
            _validate_type(button, {"button": ("text", "value", "action_id", "style")})
            _validate_type(button.get("text"), {"plain_text": ("text", "emoji")})
            _get_string(button["text"], "text", 75)
            for key, max_chars in (("value", 2000), ("action_id", 255)):
                if key in button:
                    _get_string(button, key, max_chars)
            _check_block(
                button.get("style", "primary") in ("primary", "danger"), "a button's style is unknown"
            )
        ids = [button["action_id"] for button in row if "action_id" in button]
        _check_block(len(set(ids)) == len(ids), "an action_id is used twice")

    def parse_container(self, node):
        keys_by_type = {
            "rich_text_section": ("elements",),
            "rich_text_quote": ("elements", "border"),
            "rich_text_preformatted": ("elements", "border", "language"),
            "rich_text_list": ("elements", "style", "indent", "offset", "border"),
        }
        match _validate_type(node, keys_by_type):
            case "rich_text_list":
                return self.parse_list(node)
            case "rich_text_preformatted":
                return self.record_style("pre", self.parse_children(node, is_literal=True))
            case "rich_text_quote":
                return self.record_style("quote", self.parse_children(node))
        return self.parse_children(node)

    def parse_list(self, node):
        indent = node.get("indent", 0)
        _check_block(node.get("style") in ("bullet", "ordered"), "a list is bullet or ordered")
        _check_block(indent in range(9), "a list's indent is from 0 to 8")
        lines = []
        for number, item in enumerate(_get_children(node), node.get("offset", 0) + 1):
            _validate_type(item, {"rich_text_section": ("elements",)})
            marker = "•" if node["style"] == "bullet" else f"{number}."
            lines.append(f"{'  ' * indent}{marker} {self.parse_children(item)}")
        return _join_lines(lines)

    def parse_children(self, node, is_literal=False):
        return "".join(self.parse_element(element, is_literal) for element in _get_children(node))

    def parse_element(self, element, is_literal):
        keys_by_type = {"text": ("text", "style"), "link": ("url", "text", "style", "unsafe")}
        kind = _validate_type(
            element, keys_by_type | {name: (key, "style") for name, key in MENTION_ELEMENTS.items()}
        )
        style = element.get("style", {})
        _check_block(isinstance(style, dict) and style.keys() <= set(INLINE_STYLES), f"unknown style {style}")
        _check_block(all(isinstance(value, bool) for value in style.values()), "a style is true or false")
        if kind == "link":
            url = _get_string(element, "url", MAX_URL_CHARS)
            text = _get_string(element, "text") if "text" in element else url
            self.links.append((text, url))
        elif kind == "text":
            text = _get_string(element, "text")
            if not is_literal and not style.get("code"):
                self.record_autolinks(text)
        else:
            text = "@" + _get_string(element, MENTION_ELEMENTS[kind])
        self.styled_spans += [(name, text) for name in INLINE_STYLES if style.get(name)]
        return text
