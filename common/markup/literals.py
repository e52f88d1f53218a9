"""Renders literal text, such as notices and approval prompts. It is never parsed as Markdown."""

from dataclasses import dataclass
from itertools import groupby

from common.adapter import OutgoingMessage
from common.markup.document import BOLD, CODE, Paragraph, Renderer, Span, merge_spans, sanitize_text
from common.markup.splitting import LOSSLESS_SPLIT_RULES, READABLE_SPLIT_RULES, split_into_messages


@dataclass(frozen=True, slots=True)
class Bold:
    text: str


@dataclass(frozen=True, slots=True)
class InlineCode:
    text: str


@dataclass(frozen=True, slots=True)
class CodeBlock:
    """Code on its own lines. If it is split between messages, their parts concatenate to the original."""

    text: str


TextElement = str | Bold | InlineCode | CodeBlock

_STYLES_BY_TYPE = {Bold: BOLD, InlineCode: CODE, CodeBlock: 0}


def render_literal(renderer: Renderer, *elements: TextElement) -> list[OutgoingMessage]:
    paragraphs: list[Paragraph] = []
    for is_code_block, group in groupby(elements, key=lambda element: isinstance(element, CodeBlock)):
        spans = [_to_span(element) for element in group]
        if is_code_block:
            paragraphs += [Paragraph([span], is_code_block=True) for span in spans if span.text]
        elif spans := _strip_outer_line_breaks(merge_spans(spans)):
            paragraphs.append(Paragraph(spans))
    has_code_block = any(paragraph.is_code_block for paragraph in paragraphs)
    split_rules = LOSSLESS_SPLIT_RULES if has_code_block else READABLE_SPLIT_RULES
    return split_into_messages(renderer, paragraphs, split_rules)


def _to_span(element: TextElement) -> Span:
    if isinstance(element, str):
        return Span(sanitize_text(element))
    return Span(sanitize_text(element.text), _STYLES_BY_TYPE[type(element)])


def _strip_outer_line_breaks(spans: list[Span]) -> list[Span]:
    """Remove one line break from each end, because an adjacent code block adds its own."""
    if spans:
        spans[0] = spans[0]._replace(text=spans[0].text.removeprefix("\n"))
        spans[-1] = spans[-1]._replace(text=spans[-1].text.removesuffix("\n"))
    return merge_spans(spans)
