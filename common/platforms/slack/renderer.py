"""Renders one Slack rich_text block, which displays text literally, and the same text as its fallback."""

import json
from collections.abc import Sequence
from html import escape

from common.adapter import OutgoingMessage
from common.markup.document import BOLD, CODE, INDENT, ITALIC, LINK, STRIKE, Paragraph, Span, merge_spans
from common.net.json_values import JsonObject

MAX_MESSAGE_CHARS = 3000
MAX_FALLBACK_BYTES = 4000
MAX_BLOCKS_JSON_CHARS = (
    12_200  # Undocumented: Slack is reported to refuse about 13,000. Buttons need room too.
)

_STYLE_NAMES = {BOLD: "bold", ITALIC: "italic", STRIKE: "strike", CODE: "code"}
_SECTION_TYPE = "rich_text_section"


def render_paragraphs(paragraphs: Sequence[Paragraph]) -> OutgoingMessage:
    containers: list[JsonObject] = []
    for paragraph in paragraphs:
        _append_paragraph(containers, paragraph)
    fallback_text = "".join(
        paragraph.separator + paragraph.prefix + paragraph.text for paragraph in paragraphs
    )
    block = {"type": "rich_text", "elements": containers}
    return OutgoingMessage(escape(fallback_text.lstrip("\n"), quote=False), (block,))


def get_limit_ratio(message: OutgoingMessage) -> float:
    return max(
        len(message.text) / MAX_MESSAGE_CHARS,
        len(message.text.encode()) / MAX_FALLBACK_BYTES,
        len(json.dumps(message.rich_content)) / MAX_BLOCKS_JSON_CHARS,
    )


def strip_formatting(message: OutgoingMessage) -> OutgoingMessage:
    return OutgoingMessage(message.text)


def _append_paragraph(containers: list[JsonObject], paragraph: Paragraph) -> None:
    container = _build_container(paragraph)
    previous = containers[-1] if containers else {}
    is_continuation = not paragraph.is_code_block and previous | {"elements": []} == container
    if not is_continuation:
        containers.append(container)
    elements = containers[-1]["elements"]
    if paragraph.has_bullet:
        elements.append({"type": _SECTION_TYPE, "elements": _build_inline_elements(paragraph.spans)})
        return
    separator = paragraph.separator
    if not is_continuation:
        # A container starts on a new line, which replaces one line break of the separator.
        separator = separator[1:] if previous and container["type"] == _SECTION_TYPE else ""
    elements += _build_inline_elements([Span(separator + INDENT * paragraph.indent_level), *paragraph.spans])


def _build_container(paragraph: Paragraph) -> JsonObject:
    if paragraph.has_bullet:
        border = {"border": 1} if paragraph.is_quoted else {}
        return {
            "type": "rich_text_list",
            "style": "bullet",
            "indent": paragraph.indent_level,
            "elements": [],
        } | border
    if paragraph.is_code_block:
        language = {"language": paragraph.language} if paragraph.language else {}
        return {"type": "rich_text_preformatted", "elements": []} | language
    return {"type": "rich_text_quote" if paragraph.is_quoted else _SECTION_TYPE, "elements": []}


def _build_inline_elements(spans: Sequence[Span]) -> list[JsonObject]:
    return [_build_inline_element(span) for span in merge_spans(spans)]


def _build_inline_element(span: Span) -> JsonObject:
    if span.style == LINK:
        return {"type": "link", "url": span.text}
    styles = {name: True for bit, name in _STYLE_NAMES.items() if span.style & bit}
    return {"type": "text", "text": span.text} | ({"style": styles} if styles else {})
