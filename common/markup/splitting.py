"""Splits paragraphs into messages. Each message is rendered separately, so markup is never split."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from common.adapter import OutgoingMessage
from common.markup.document import CODE, LINK, Paragraph, Renderer, Span, merge_spans

_MIN_FILL_RATIO = 0.4
_MAX_GRAPHEME_CODE_POINTS = 32  # A family emoji has 11.
_VISIBLE_CHARACTER = re.compile(
    r"[^\s\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u2800\u3164\ufeff\uffa0]"
)
_NON_WHITESPACE = re.compile(r"\S")
_REGIONAL_INDICATORS = re.compile(r"[\U0001f1e6-\U0001f1ff]*")
_EMOJI_MODIFIER = re.compile(r"[\u200d\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")


class SplitRule(NamedTuple):
    pattern: re.Pattern[str]  # The split is at the end of its match.
    min_fill_ratio: float = 0  # The rule applies only if the message is fuller than this.


READABLE_SPLIT_RULES = (
    SplitRule(re.compile(r"(?s).*\n"), _MIN_FILL_RATIO),
    SplitRule(re.compile(r"(?s).*\s")),
)
# Platforms trim messages, so these leave no whitespace to trim. The first keeps numbers and words intact.
LOSSLESS_SPLIT_RULES = (
    SplitRule(re.compile(r'(?s).*[^\s\\](?=[,:"}\]])'), _MIN_FILL_RATIO),
    SplitRule(re.compile(r"(?s).*\S(?= *\S)")),
)


def split_into_messages(
    renderer: Renderer, paragraphs: Sequence[Paragraph], rules: Sequence[SplitRule] = READABLE_SPLIT_RULES
) -> list[OutgoingMessage]:
    return [message for _, message in _FlatDocument(paragraphs).iter_messages(renderer, rules)]


def split_full_messages(
    renderer: Renderer, paragraphs: Sequence[Paragraph]
) -> tuple[list[OutgoingMessage], list[Paragraph]]:
    """Return the messages that are full, and the paragraphs of the last message, which can still grow."""
    document = _FlatDocument(paragraphs)
    messages = list(document.iter_messages(renderer, READABLE_SPLIT_RULES))
    if not messages:
        return [], []
    last_start = messages.pop()[0]
    remainder = document.slice_paragraphs(last_start, last_start + 2 * renderer.MAX_MESSAGE_CHARS)
    return [message for _, message in messages], remainder


def find_grapheme_start(text: str, start: int, offset: int) -> int:
    """Move `offset` back, but not to `start`, so that it splits no accent, flag or emoji sequence."""
    for index in range(offset, max(start, offset - _MAX_GRAPHEME_CODE_POINTS), -1):
        is_combining = unicodedata.category(text[index])[0] == "M" or _EMOJI_MODIFIER.match(text, index)
        if not is_combining and text[index - 1] != "\u200d":
            indicators = _REGIONAL_INDICATORS.match(text[start : index + 1][::-1])
            is_inside_flag = indicators and indicators.end() and indicators.end() % 2 == 0
            return index - 1 if is_inside_flag and index - 1 > start else index
    return offset


class _FlatDocument:
    """Concatenated paragraphs, in which a position is a single offset."""

    def __init__(self, paragraphs: Sequence[Paragraph]) -> None:
        self._paragraphs = paragraphs
        self._offsets: list[int] = []  # Of each paragraph's text, after its separator.
        texts, length = [], 0
        for paragraph in paragraphs:
            self._offsets.append(length + len(paragraph.separator))
            texts.append(paragraph.separator + paragraph.text)
            length += len(texts[-1])
        self._text = "".join(texts)

    def iter_messages(
        self, renderer: Renderer, rules: Sequence[SplitRule]
    ) -> Iterator[tuple[int, OutgoingMessage]]:
        """Yield each message, with its start offset."""
        start = 0
        while (start := self._skip_whitespace(start)) < len(self._text):
            max_chars = renderer.MAX_MESSAGE_CHARS
            while True:
                end = self._find_message_end(start, max_chars, rules)
                text = self._text[start:end].rstrip()
                message = renderer.render_paragraphs(self.slice_paragraphs(start, start + len(text)))
                if (limit_ratio := renderer.get_limit_ratio(message)) <= 1:
                    break
                max_chars = max(1, int((end - start) / limit_ratio))
            if _VISIBLE_CHARACTER.search(text):
                yield start, message
            start = end

    def slice_paragraphs(self, start: int, end: int) -> list[Paragraph]:
        paragraphs = []
        for index in range(bisect_right(self._offsets, start) - 1, bisect_left(self._offsets, end)):
            paragraph, offset = self._paragraphs[index], self._offsets[index]
            if start > offset or offset + len(paragraph.text) > end:
                spans = merge_spans(_slice_spans(paragraph.spans, start - offset, end - offset))
                paragraph = replace(
                    paragraph, spans=spans, has_bullet=paragraph.has_bullet and start <= offset
                )
            if paragraph.spans:
                paragraphs.append(paragraph)
        return paragraphs

    def _skip_whitespace(self, start: int) -> int:
        """Return the offset of the next message. A code block keeps the indentation of its first line."""
        match = _NON_WHITESPACE.search(self._text, start)
        if not match:
            return len(self._text)
        if self._paragraphs[bisect_right(self._offsets, match.start()) - 1].is_code_block:
            return max(start, self._text.rfind("\n", start, match.start()) + 1)
        return match.start()

    def _find_message_end(self, start: int, max_chars: int, rules: Sequence[SplitRule]) -> int:
        end = start + max_chars
        if end >= len(self._text):
            return len(self._text)
        first_index = bisect_right(self._offsets, start + max_chars * _MIN_FILL_RATIO)
        # Prefer a blank line, then a single line break between paragraphs. Never split after a heading.
        candidates = [
            (self._paragraphs[index].separator, self._offsets[index])
            for index in range(first_index, bisect_right(self._offsets, end))
            if not self._paragraphs[index - 1].heading_level
        ]
        if candidates:
            return max(candidates)[1]
        for rule in rules:
            match = rule.pattern.match(self._text, start, end)
            if match and match.end() > start + max_chars * rule.min_fill_ratio:
                return find_grapheme_start(self._text, start, match.end())
        return find_grapheme_start(self._text, start, end)


def _slice_spans(spans: Sequence[Span], start: int, end: int) -> Iterator[Span]:
    for text, style in spans:
        if end <= 0:
            return
        sliced_text = text[max(start, 0) : end]
        # A partial URL would link to a different target.
        yield Span(sliced_text, CODE if style == LINK and sliced_text != text else style)
        start, end = start - len(text), end - len(text)
