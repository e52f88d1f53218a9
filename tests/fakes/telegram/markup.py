"""Parses a text and its entities into what a Telegram client displays, and validates them."""

import re
from dataclasses import dataclass
from itertools import accumulate
from urllib.parse import urlsplit

MAX_TEXT_UNITS = 4096  # UTF-16 code units, the stricter of Telegram's two reported ways to count.
MAX_ENTITIES = 100

STYLES = {
    "bold": "bold",
    "italic": "italic",
    "strikethrough": "strike",
    "code": "code",
    "pre": "pre",
    "blockquote": "quote",
    "expandable_blockquote": "quote",
}
# Telegram detects these in the text itself, and drops those that a bot sends.
AUTODETECTED_TYPES = {"url", "email", "mention", "hashtag", "cashtag", "bot_command", "phone_number"}
ENTITY_TYPES = {
    *STYLES,
    *AUTODETECTED_TYPES,
    "underline",
    "spoiler",
    "text_link",
    "text_mention",
    "custom_emoji",
}
CODE_TYPES = {"code", "pre"}

REPLACED_CHARS = re.compile("[\x00-\x09\x0b\x0c\x0e-\x1f]")
REMOVED_CHARS = re.compile("[\r\u2028-\u202e\u030a\u0333\u033f]")
BLANK_TEXT = re.compile(
    "[ \n\xa0\u1680\u180e\u2000-\u200f\u202f\u205f\u2800\u3000\ufeff\ufffc\U000e0000-\U000e007f]*"
)
AUTOLINK = re.compile(
    r"(?<![\w@-])(?P<scheme>(?:https?|ftp)://(?:[^\s/@]+@)?)?"
    r"(?P<host>(?:[\w-]{1,63}\.){1,20}(?P<tld>[\w-]{1,63}))(?![\w@-])"
    r"(?::\d{1,5})?(?:[/?#][^\s<>\"«»]*)?"
    r"|(?<![a-z])(?:tg|ton)://[\w-]+(?:[/?#][^\s<>\"«»]*)?",
    re.IGNORECASE,
)
IP_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
# Telegram recognises every top-level domain. These are the country codes and a sample of the rest.
TOP_LEVEL_DOMAIN = re.compile(
    "a[cdefgilmoqrstuwxz]|b[abdefghijmnorstvwyz]|c[acdfghiklmnoruvwxyz]|d[ejkmoz]|e[cegrstu]|f[ijkmor]"
    "|g[abdefghilmnpqrstuwy]|h[kmnrtu]|i[delmnoqrst]|j[emop]|k[eghimnprwyz]|l[abcikrstuvy]"
    "|m[acdeghklmnopqrstuvwxyz]|n[acefgilopruz]|om|p[aefghklmnrstwy]|qa|r[eosuw]|s[abcdeghijklmnorstuvxyz]"
    "|t[cdfghjklmnortvwz]|u[agksyz]|v[aceginu]|w[fs]|y[et]|z[amw]|рф|xn--.+|com|net|org|edu|gov|int|mil"
    "|app|biz|blog|click|cloud|dev|exchange|finance|info|link|live|markets|money|name|news|onion|online"
    "|page|pro|shop|site|store|tech|top|trade|trading|xyz|zip"
)


@dataclass
class Span:
    kind: str
    start: int  # In characters.
    end: int
    url: str | None

    def has_overlap(self, start, end):
        return self.start < end and start < self.end


def parse_message(text, rich_content=()):
    """Return (text, styled spans, links), or raise ValueError with Telegram's wording."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("strings must be encoded in UTF-8") from None
    text, spans = _remove_control_characters(text, _parse_entities(text, rich_content))
    if BLANK_TEXT.fullmatch(text):
        raise ValueError("text must be non-empty" if text else "message text is empty")
    text, spans = _trim_whitespace(text, spans)
    if count_utf16_units(text) > MAX_TEXT_UNITS:
        raise ValueError("message is too long")
    spans = _drop_invalid_nesting(spans)[:MAX_ENTITIES]
    styled_spans = [(STYLES[span.kind], text[span.start : span.end]) for span in spans if span.kind in STYLES]
    return text, styled_spans, _find_links(text, spans)


def count_utf16_units(text):
    return len(text.encode("utf-16-le")) // 2


def _parse_entities(text, rich_content):
    if not isinstance(rich_content, list | tuple):
        raise ValueError("can't parse entities: expected an Array of MessageEntity")
    if not rich_content:
        return []
    units = accumulate((1 + (character > "\uffff") for character in text), initial=0)
    index_by_unit = {unit: position for position, unit in enumerate(units)}
    spans = []
    for entity in rich_content:
        _validate_entity(entity)
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if start > end or start not in index_by_unit or end not in index_by_unit:
            raise ValueError(
                f"entity beginning at UTF-16 offset {start} is outside the text or cuts a UTF-16 symbol"
            )
        if start < end and entity["type"] not in AUTODETECTED_TYPES:
            spans.append(Span(entity["type"], index_by_unit[start], index_by_unit[end], entity.get("url")))
    return sorted(spans, key=lambda span: (span.start, -span.end, span.kind in CODE_TYPES))


def _validate_entity(entity):
    if not isinstance(entity, dict) or entity.get("type") not in ENTITY_TYPES:
        raise ValueError("can't parse MessageEntity: Unsupported type specified")
    extra_fields = {"text_link": {"url": str}, "text_mention": {"user": dict}}.get(entity["type"], {})
    for name, kind in {"offset": int, "length": int, **extra_fields}.items():
        if type(entity.get(name)) is not kind:
            raise ValueError(f"can't parse MessageEntity: Can't find field \"{name}\"")
    if entity["type"] == "text_link" and not _is_url(entity["url"]):
        raise ValueError(f"entity URL {entity['url']!a} is invalid: Wrong HTTP URL")


def _is_url(url):
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host, _ = parts.hostname or "", parts.port
    except ValueError:
        return False
    if parts.scheme in ("tg", "ton"):
        return bool(host)
    is_qualified = "." in host or ":" in host
    return (
        parts.scheme in ("http", "https") and is_qualified and not re.search(r'[\x00-\x20"<>\\^`{|}]', host)
    )


def _remove_control_characters(text, spans):
    text = REPLACED_CHARS.sub(" ", text)
    if not REMOVED_CHARS.search(text):
        return text, spans
    new_offsets = list(accumulate((not REMOVED_CHARS.match(character) for character in text), initial=0))
    return REMOVED_CHARS.sub("", text), [
        Span(span.kind, new_offsets[span.start], new_offsets[span.end], span.url) for span in spans
    ]


def _trim_whitespace(text, spans):
    """Strip trailing whitespace, and leading whitespace up to the first entity."""
    text = text.rstrip(" \n")
    spans = [span for span in spans if span.start < min(span.end, len(text))]
    spans = [span for span in spans if span.kind != "text_link" or text[span.start : span.end].strip(" \n")]
    shift = min([len(text) - len(text.lstrip(" \n")), *(span.start for span in spans[:1])])
    return text[shift:], [
        Span(span.kind, span.start - shift, min(span.end, len(text)) - shift, span.url) for span in spans
    ]


def _drop_invalid_nesting(spans):
    """Drop any span inside code, code or a link inside a link, and a quote inside a quote."""
    valid_spans = []
    end_by_group = {"code": 0, "link": 0, "quote": 0}
    for span in spans:
        if STYLES.get(span.kind) == "quote":
            group, min_start = "quote", max(end_by_group.values())
        elif span.kind in CODE_TYPES or span.kind == "text_link":
            group, min_start = (
                "code" if span.kind in CODE_TYPES else "link",
                max(end_by_group["code"], end_by_group["link"]),
            )
        else:
            group, min_start = None, end_by_group["code"] if span.end <= end_by_group["code"] else 0
        if span.start >= min_start:
            valid_spans.append(span)
            if group:
                end_by_group[group] = span.end
    return valid_spans


def _find_links(text, spans):
    links = [
        (span.start, text[span.start : span.end], span.url) for span in spans if span.kind == "text_link"
    ]
    excluded_spans = [span for span in spans if span.kind in CODE_TYPES or span.kind == "text_link"]
    for match in AUTOLINK.finditer(text):
        url = match[0].rstrip(".:;,('?!`")
        if _is_autolinked(match) and not any(
            span.has_overlap(match.start(), match.start() + len(url)) for span in excluded_spans
        ):
            links.append((match.start(), url, url))
    return [(label, url) for _, label, url in sorted(links)]


def _is_autolinked(match):
    if not match["host"] or IP_ADDRESS.fullmatch(match["host"]):
        return True
    tld = match["tld"].lower()
    return bool(TOP_LEVEL_DOMAIN.fullmatch(tld) or (match["scheme"] and tld.isalpha() and len(tld) > 1))
