"""Renders Discord's Markdown, with all other text escaped.

Discord matches a closing marker even inside code, so no marker here spans code, a link or a line break.
"""

import re
from collections.abc import Iterator, Sequence

from common.adapter import OutgoingMessage
from common.markup.document import (
    BOLD,
    CODE,
    INDENT,
    ITALIC,
    LINK,
    STRIKE,
    Paragraph,
    Span,
    count_utf16_units,
    join_span_text,
    merge_spans,
)

MAX_MESSAGE_CHARS = 2000  # In UTF-16 code units.

_MARKERS_BY_STYLE = {STRIKE: "~~", BOLD: "**", ITALIC: "*"}
_SPECIAL_CHARACTER = re.compile(
    r"""[\\*_~|`<>\[\]@#]
    | :(?=//|[\w+-]+:)   # a URL or an emoji's name
    """,
    re.VERBOSE,
)
_LIST_MARKER = re.compile(r"^(\s*)([-+])|^(\s*\d+)([.)])(?=\s|$)")
_CODE_OR_BACKTICK = re.compile(r"[^`\s](?:[^`]*[^`\s])?|`")
_BEFORE_THIRD_BACKTICK = re.compile(r"(?<=``)(?=`)")


def render_paragraphs(paragraphs: Sequence[Paragraph]) -> OutgoingMessage:
    text = "".join(paragraph.separator + _render_paragraph(paragraph) for paragraph in paragraphs)
    return OutgoingMessage(text.lstrip())


def get_limit_ratio(message: OutgoingMessage) -> float:
    return count_utf16_units(message.text) / MAX_MESSAGE_CHARS


def strip_formatting(message: OutgoingMessage) -> OutgoingMessage:
    """Return `message` unchanged: Discord rejects no markup, and would parse the text without its escapes."""
    return message


def _render_paragraph(paragraph: Paragraph) -> str:
    if paragraph.is_code_block and paragraph.text.strip():
        # A fence has no escapes. Only a zero-width space prevents three backticks from closing it.
        code = _BEFORE_THIRD_BACKTICK.sub("\u200b", paragraph.text)
        return f"```{paragraph.language}\n{code}\n```"
    lines = []
    for index, spans in enumerate(_iter_lines(paragraph.spans)):
        if paragraph.has_bullet:
            prefix = "  " * paragraph.indent_level + ("  " if index else "- ")
        # Discord drops a heading's trailing "#", so such a line is rendered as bold text instead.
        elif paragraph.heading_level and join_span_text(spans).rstrip()[-1:] not in ("", "#"):
            prefix = "#" * min(paragraph.heading_level, 3) + " "
            spans = merge_spans(Span(text, style & ~BOLD) for text, style in spans)
        else:
            prefix = INDENT * paragraph.indent_level
        line = _LIST_MARKER.sub(r"\1\3\\\2\4", _render_line(spans))
        lines.append("> " * paragraph.is_quoted + prefix + line)
    return "\n".join(lines)


def _iter_lines(spans: Sequence[Span]) -> Iterator[list[Span]]:
    line: list[Span] = []
    for text, style in spans:
        *line_ends, remainder = text.split("\n")
        for line_end in line_ends:
            yield merge_spans([*line, Span(line_end, style)])
            line = []
        line.append(Span(remainder, style))
    yield merge_spans(line)


def _render_line(spans: Sequence[Span]) -> str:
    chunks = [""]
    for text, style in spans:
        if style == LINK:
            chunks.append(f"<{text}>")
        elif style == CODE:  # A backtick is placed outside the code span, where it can be escaped.
            chunks.append(_CODE_OR_BACKTICK.sub(_render_code_match, text))
        else:
            chunks.append(_render_emphasis(text, style, is_after_marker=chunks[-1].endswith(("*", "~"))))
    return "".join(chunks)


def _render_code_match(match: re.Match[str]) -> str:
    return r"\`" if match[0] == "`" else f"`{match[0]}`"


def _render_emphasis(text: str, style: int, *, is_after_marker: bool) -> str:
    """Place the markers adjacent to their text, but not to a preceding marker or to a tilde."""
    start = len(text) - len(text[is_after_marker:].lstrip())
    end = len(text.rstrip())
    while end > start and (text[end - 1] == "~" or text[end - 1].isspace()):
        end -= 1
    if not style or start >= end:
        return _escape_text(text)
    marker = "".join(marker for bit, marker in _MARKERS_BY_STYLE.items() if style & bit)
    emphasis = marker + _escape_text(text[start:end]) + marker[::-1]
    return _escape_text(text[:start]) + emphasis + _escape_text(text[end:])


def _escape_text(text: str) -> str:
    return _SPECIAL_CHARACTER.sub(r"\\\g<0>", text)
