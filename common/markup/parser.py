"""Parses Markdown blocks into a flat list of paragraphs."""

import re
from dataclasses import replace

from markdown_it.token import Token

from common.markup.document import BOLD, CODE, Paragraph, Span, merge_spans
from common.markup.inline import parse_inline
from common.markup.links import UrlFilter
from common.markup.list_markers import BULLET, assign_list_markers
from common.markup.markdown_config import tokenize_blocks
from common.markup.markers import sanitize_model_text
from common.markup.partial_markdown import close_open_markers
from common.markup.tables import format_table

HORIZONTAL_RULE = "─" * 12
_LANGUAGE_NAME = re.compile(r"[A-Za-z0-9_+.-]{1,32}")


def parse_markdown(source: str, url_filter: UrlFilter, is_final: bool) -> list[Paragraph]:
    """Parse `source`. Unless `is_final`, its last block is treated as still being streamed."""
    lines = source.split("\n")
    parser = _BlockParser(url_filter)
    tokens = tokenize_blocks(source)
    assign_list_markers(tokens)
    for token in tokens:
        start_line, end_line = token.map or (0, 0)
        if start_line and not lines[start_line - 1].strip(" \t>"):
            parser.separator = "\n\n"
        is_partial = not is_final and end_line >= len(lines) - (not lines[-1])
        parser.handle_token(token, is_partial)
    return parser.paragraphs


class _BlockParser:
    def __init__(self, url_filter: UrlFilter) -> None:
        self.paragraphs: list[Paragraph] = []
        self.separator = "\n"  # Before the next paragraph.
        self._url_filter = url_filter
        self._quote_depth = self._list_depth = self._heading_level = 0
        self._pending_marker = ""  # Of a list item that has no paragraph yet.

    def handle_token(self, token: Token, is_partial: bool) -> None:
        if token.type == "inline":
            source = close_open_markers(token.content) if is_partial else token.content
            self._add_text(parse_inline(source, self._url_filter, BOLD if self._heading_level else 0))
        elif token.type.startswith("heading"):
            self._heading_level = int(token.tag[1]) if token.nesting > 0 else 0
        elif token.type.startswith("blockquote"):
            self._quote_depth += token.nesting
        elif token.type.startswith("list_item"):
            self._flush_marker()
            self._list_depth += token.nesting
            if token.nesting > 0:
                self._pending_marker = token.meta["marker"]
        elif token.type == "hr":
            self._add_text([Span(HORIZONTAL_RULE)])
        elif token.type == "table":
            self._flush_marker()
            self._add_paragraphs(*format_table(token.meta["rows"], self._build_template(), self._url_filter))
        elif token.type in ("fence", "code_block") and (token.content.strip() or not is_partial):
            code = sanitize_model_text(token.content.removesuffix("\n"))
            self._add_code_block(code, sanitize_model_text(token.info.strip()))

    def _build_template(self) -> Paragraph:
        """Return an empty paragraph with the block attributes of the current position."""
        return Paragraph(
            (),
            self.separator,
            heading_level=self._heading_level,
            is_quoted=self._quote_depth > 0,
            indent_level=self._list_depth - bool(self._pending_marker),
        )

    def _add_paragraphs(self, *paragraphs: Paragraph) -> None:
        self.paragraphs += paragraphs
        self.separator, self._pending_marker = "\n", ""

    def _add_text(self, spans: list[Span]) -> None:
        has_bullet = self._pending_marker == BULLET and any(span.text.strip() for span in spans)
        if self._pending_marker and not has_bullet:
            spans = merge_spans([Span(self._pending_marker + " " * bool(spans)), *spans])
        if spans:
            self._add_paragraphs(replace(self._build_template(), spans=spans, has_bullet=has_bullet))

    def _flush_marker(self) -> None:
        self._add_text([])

    def _add_code_block(self, code: str, info_string: str) -> None:
        language = info_string if _LANGUAGE_NAME.fullmatch(info_string) and code.strip() else ""
        self._add_text([Span(info_string, CODE)] if info_string != language else [])
        if code:
            self._add_paragraphs(
                Paragraph([Span(code)], self.separator, is_code_block=True, language=language)
            )
