"""Renders a model's reply while it streams.

The source is committed one window at a time, and the messages that it fills are cached. A call therefore
processes only the new text and one window, and the result does not depend on how the text was chunked.
"""

import asyncio
import re
import time
from dataclasses import replace
from functools import partial

from common.adapter import OutgoingMessage
from common.i18n import ENGLISH, Locale
from common.markup.document import Paragraph, Renderer, Span, merge_spans
from common.markup.links import UrlFilter, style_links
from common.markup.markers import label_reserved_wording, sanitize_model_text
from common.markup.partial_markdown import strip_incomplete_suffix
from common.markup.splitting import split_full_messages, split_into_messages

WINDOW_CHARS = 4096

_LINE_ENDING = re.compile(r"\r\n|\r(?!\Z)")
# One line without Markdown syntax. markdown-it is imported only when a reply is more than that.
_PLAIN_LINE = re.compile(r"(?:[^\W\d_]|\d++(?![.)]))[^\n\\`*_~\[<&$]*")


class StreamingRenderer:
    """Each address that `url_filter` rejects is rendered as code, so that it is not clickable."""

    def __init__(self, renderer: Renderer, url_filter: UrlFilter = None, locale: Locale = ENGLISH) -> None:
        self._renderer = renderer
        self._url_filter = url_filter
        self._label_wording = partial(label_reserved_wording, locale=locale)
        self._full_messages: list[OutgoingMessage] = []
        self._committed_paragraphs: list[Paragraph] = []  # Never parsed again, but their message is not full.
        self._separator = "\n"  # Between those paragraphs and the pending source.
        self._is_inside_block = False  # The pending source continues the last of those paragraphs.
        self._source = ""  # Not yet committed.
        self._pending_chunks: list[str] = []  # Not yet appended to `_source`.
        self._rendered_messages: list[OutgoingMessage] = []

    def append_text(self, text: str) -> None:
        self._pending_chunks.append(text)

    async def render_backlog(self) -> None:
        """Commit all full windows without blocking the event loop. `render_messages` then has one left."""
        started_at = time.monotonic()
        while self._commit_window():
            # One loop iteration is too little: another chat's reply takes dozens. Yield half of the time.
            await asyncio.sleep(time.monotonic() - started_at)
            started_at = time.monotonic()

    def render_messages(self, is_final: bool = False) -> list[OutgoingMessage]:
        """Return every message so far. Only with `is_final` can there be fewer than in the last result."""
        while self._commit_window():
            pass
        source = self._source.removesuffix("\r")
        paragraphs = self._parse_continuation(
            source if is_final else strip_incomplete_suffix(source), is_final
        )
        messages = self._full_messages + split_into_messages(self._renderer, paragraphs)
        if is_final or len(messages) >= len(self._rendered_messages):
            self._rendered_messages = messages
        return list(self._rendered_messages)

    def _commit_window(self) -> bool:
        """Commit the first window of the source, unless it is the last. Return whether one was committed."""
        if self._pending_chunks:
            self._source = _LINE_ENDING.sub("\n", "".join([self._source, *self._pending_chunks]))
            self._pending_chunks = []
        if len(self._source) <= WINDOW_CHARS:
            return False
        from common.markup.split_points import find_split_point

        split_point = find_split_point(self._source[:WINDOW_CHARS])
        paragraphs = self._parse_continuation(self._source[: split_point.offset], is_final=True)
        full_messages, self._committed_paragraphs = split_full_messages(self._renderer, paragraphs)
        self._full_messages += full_messages
        self._separator, self._is_inside_block = split_point.separator, split_point.is_inside_block
        self._source = split_point.block_header + self._source[split_point.offset :]
        return True

    def _parse_continuation(self, source: str, is_final: bool) -> list[Paragraph]:
        """Return the committed paragraphs, followed by those of `source`."""
        committed = self._committed_paragraphs
        parsed = list(map(self._label_wording, _parse_paragraphs(source, self._url_filter, is_final)))
        if not committed or not parsed:
            return committed + parsed
        last, first = committed[-1], parsed[0]
        is_same_block = self._is_inside_block and last.is_code_block == first.is_code_block
        if is_same_block and (self._separator or last.is_code_block):
            spans = merge_spans([*last.spans, Span(self._separator), *first.spans])
            return [*committed[:-1], self._label_wording(replace(last, spans=spans)), *parsed[1:]]
        separator = max(first.separator, self._separator, key=len)
        return [*committed, replace(first, separator=separator), *parsed[1:]]


def _parse_paragraphs(source: str, url_filter: UrlFilter, is_final: bool) -> list[Paragraph]:
    if not source.strip():
        return []
    if _PLAIN_LINE.fullmatch(line := source.rstrip(" \t\n")):
        return [Paragraph(style_links([Span(sanitize_model_text(line))], url_filter))]
    from common.markup.parser import parse_markdown

    return parse_markdown(source, url_filter, is_final)
