"""Parses the inline Markdown of a paragraph or a table cell into spans."""

import re
from collections import Counter
from collections.abc import Sequence

from markdown_it.token import Token

from common.markup.document import (
    BOLD,
    CODE,
    ITALIC,
    STRIKE,
    Span,
    join_span_text,
    merge_spans,
)
from common.markup.links import TRAILING_PUNCTUATION, UrlFilter, style_links
from common.markup.markdown_config import tokenize_inline
from common.markup.markers import sanitize_model_text

_STYLES_BY_TAG = {"strong": BOLD, "em": ITALIC, "s": STRIKE}
_URL_CONTINUATION = re.compile(rf"[{re.escape(TRAILING_PUNCTUATION)}]*+\S")


def parse_inline(source: str, url_filter: UrlFilter, base_style: int = 0) -> list[Span]:
    spans = merge_spans(_convert_tokens(tokenize_inline(source), base_style))
    return style_links([Span(sanitize_model_text(span.text), span.style) for span in spans], url_filter)


def _convert_tokens(tokens: Sequence[Token], style: int) -> list[Span]:
    spans: list[Span] = []
    open_style_counts: Counter[int] = Counter({style: 1})
    open_links: list[tuple[Token, int]] = []  # Each with the index of its first span.
    link_end_indexes = []
    for token in tokens:
        if token.tag in _STYLES_BY_TAG:
            open_style_counts[_STYLES_BY_TAG[token.tag]] += token.nesting
            style = 0
            for bit in +open_style_counts:
                style |= bit
        elif token.type == "link_open":
            open_links.append((token, len(spans)))
        elif token.type == "link_close":
            link, start = open_links.pop()
            spans[start:] = _append_link_target(spans[start:], link, style)
            link_end_indexes.append(len(spans))
        elif token.type == "image":
            spans += _append_link_target(_convert_tokens(token.children or (), style), token, style)
            link_end_indexes.append(len(spans))
        elif token.type == "code_inline":
            spans.append(Span(token.content, CODE))
        elif text := "\n" if token.tag == "br" else token.content:
            spans.append(Span(text, style))
    for end in link_end_indexes:
        # Without a space, the following text would become part of the URL.
        if 0 < end < len(spans) and _URL_CONTINUATION.match(spans[end].text):
            spans[end - 1] = spans[end - 1]._replace(text=spans[end - 1].text + " ")
    return spans


def _append_link_target(label: list[Span], link: Token, style: int) -> list[Span]:
    url = str(link.attrs.get("href") or link.attrs.get("src") or "")
    title = f' "{link.attrs["title"]}"' if "title" in link.attrs else ""
    if not url:  # As in `handlers[0]()`.
        return [Span("[", style), *label, Span(f"]({title})", style)]
    if join_span_text(label) in ("", url):
        return [Span(url + title, style)]
    return [*label, Span(f" ({url}{title})", style)]
