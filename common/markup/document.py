"""The intermediate representation between Markdown and a platform: a flat list of paragraphs of spans."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Protocol

from common.adapter import OutgoingMessage
from common.net.json_values import repair_surrogates

# A span's style is a bit mask. CODE and LINK exclude all other bits, as some platforms cannot combine them.
BOLD, ITALIC, STRIKE, CODE, LINK = 1, 2, 4, 8, 16

INDENT = "    "
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e]")


class Span(NamedTuple):
    text: str  # For a LINK, also the target, so a masked link cannot be represented.
    style: int = 0


@dataclass(frozen=True, slots=True)
class Paragraph:
    spans: Sequence[Span]
    separator: str = "\n"  # From the previous paragraph: one or two line breaks.
    heading_level: int = 0
    is_quoted: bool = False
    indent_level: int = 0  # Within a list.
    has_bullet: bool = False
    is_code_block: bool = False  # A code block is never quoted or indented.
    language: str = ""

    @property
    def text(self) -> str:
        return join_span_text(self.spans)

    @property
    def prefix(self) -> str:
        """The indentation and the bullet, for a platform that needs them as text."""
        return INDENT * self.indent_level + "• " * self.has_bullet


class Renderer(Protocol):
    """The module that converts paragraphs to one platform's message format."""

    MAX_MESSAGE_CHARS: int  # An upper bound on the characters that one message displays.

    def render_paragraphs(self, paragraphs: Sequence[Paragraph]) -> OutgoingMessage: ...

    def get_limit_ratio(self, message: OutgoingMessage) -> float:
        """Return the highest ratio of size to a platform limit. The message fits if this is at most 1."""

    def strip_formatting(self, message: OutgoingMessage) -> OutgoingMessage:
        """Return the same text, for a retry after the platform rejected the formatting."""


def join_span_text(spans: Iterable[Span]) -> str:
    return "".join([span.text for span in spans])


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Drop empty spans, and join adjacent spans of the same style."""
    groups = groupby((span for span in spans if span.text), key=lambda span: span.style)
    return [Span(join_span_text(group), style) for style, group in groups]


def sanitize_text(text: str) -> str:
    """Replace lone surrogates, controls and direction overrides, which platforms reject or silently drop."""
    return _CONTROL_CHARACTER.sub("\ufffd", repair_surrogates(text))


def count_utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
