"""Decides which addresses are clickable. Platforms link addresses in plain text, unless styled as code."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from common.markup.document import CODE, LINK, Span, join_span_text, merge_spans

UrlFilter = Callable[[str], bool] | None  # Returns whether an address may be clickable. None allows all.

TRAILING_PUNCTUATION = ".,:;!?')]"
MAX_URL_CHARS = 2000
# A longer address without a scheme could be split between messages, and form a different address.
_MAX_BARE_ADDRESS_CHARS = 300

# Broader than any platform's own rule: a scheme, a domain, an IP address, an @name or a /command.
_LINKABLE_TEXT = re.compile(
    r"://|\b(?:mailto|tel|sms|tg):\S|[^\s.]\.[^\W\d_]{2}|\d\.\d+\.\d+\.\d|@\w|(?<![\w/])/[a-z]\w*(?![\w/])",
    re.IGNORECASE,
)
_IGNORED_MARK = re.compile(r"[\u030a\u0333\u033f]")  # Telegram removes these before it detects links.
_WORD = re.compile(r'[^\s<>"«»]+')
_WEB_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_WEB_URL = re.compile(r"https?://[a-z0-9][a-z0-9.-]*(:\d+)?([/?#].*)?", re.IGNORECASE)


def style_links(spans: Sequence[Span], url_filter: UrlFilter) -> list[Span]:
    """Style each allowed web URL as a link, and each address that must not be clickable as code."""
    styled_spans: list[Span] = []
    for is_code, group in groupby(spans, key=lambda span: span.style == CODE):
        group_spans = list(group)
        styled_spans += group_spans if is_code else _restyle_addresses(group_spans, url_filter)
    return merge_spans(styled_spans)


def has_link(text: str) -> bool:
    """Return whether any platform might make part of `text` clickable."""
    return bool(_LINKABLE_TEXT.search(_IGNORED_MARK.sub("", text)))


def _strip_trailing_punctuation(word: str) -> str:
    """Remove the sentence's punctuation, but keep a bracket that closes one inside the address."""
    end = len(word.rstrip(TRAILING_PUNCTUATION))
    for opening, closing in ("()", "[]"):
        unclosed_count = word.count(opening, 0, end) - word.count(closing, 0, end)
        while unclosed_count > 0 and word.startswith(closing, end):
            end, unclosed_count = end + 1, unclosed_count - 1
    return word[:end]


def _restyle_addresses(spans: list[Span], url_filter: UrlFilter) -> list[Span]:
    # Like a platform, search across span boundaries: `evil**.com**` is one address.
    text = join_span_text(spans)
    if not has_link(text):
        return spans
    char_styles = bytearray(b"".join(bytes([span.style]) * len(span.text) for span in spans))
    for start, address in _iter_addresses(text):
        if style := _get_address_style(address, url_filter):
            char_styles[start : start + len(address)] = bytes([style]) * len(address)
    return [
        Span(text[run.start() : run.end()], run[0][0]) for run in re.finditer(rb"(?s)(.)\1*", char_styles)
    ]


def _iter_addresses(text: str) -> Iterator[tuple[int, str]]:
    """Yield each address in `text`, with its offset."""
    for match in _WORD.finditer(text):
        word = match[0]
        if not has_link(word):
            continue
        scheme = _WEB_SCHEME.search(word)
        if scheme and not has_link(word[: scheme.start()]):
            address = word[scheme.start() :]
        else:
            address = word.lstrip("(['")
        yield match.end() - len(address), _strip_trailing_punctuation(address)


def _get_address_style(address: str, url_filter: UrlFilter) -> int:
    if url_filter and not url_filter(address):
        return CODE
    if "://" in address:
        # The displayed text must identify the target: no user name, homoglyph host or invisible character.
        is_unambiguous = _WEB_URL.fullmatch(address) and address.isprintable()
        return LINK if is_unambiguous and len(address) <= MAX_URL_CHARS else CODE
    return CODE if url_filter and len(address) > _MAX_BARE_ADDRESS_CHARS else 0
