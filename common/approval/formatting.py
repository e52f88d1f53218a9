"""Displays values: exactly for a call, and briefly for a summary. Every character stays visible."""

import json
import re
from contextlib import suppress
from datetime import date, tzinfo
from decimal import Decimal
from typing import Any

from common.approval.values import is_empty, is_number, parse_timestamp
from common.i18n import Message
from common.i18n.messages import summary as messages
from common.markup.markers import escape_markers, neutralize_markers

MAX_VALUE_CHARS = 80
MAX_EXCESS_CHARS = 30  # Below this, the truncation note is longer than the text that it replaces.
CONTEXT_CHARS = 20  # Kept before the first difference between two long values.

# Printable, yet blank or dropped by a platform; and the backtick, which could end the code block.
_INVISIBLE_CHARACTER = re.compile(
    "[`\u030a\u0333\u033f\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
_SPACE_RUN = re.compile(r"(?<=\S) {16,}")  # It moves the rest off the screen, and a platform may trim it.
_IDENTIFIER = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?", re.ASCII)
_LINK_LIKE = re.compile(r"[.:/@#$]\S")  # Outside code, a platform may make it a link, mention or command.


def format_json(value: Any) -> str:
    """Return one line of JSON that parses back to `value`, with no exponent and no invisible character."""
    return escape_markers(_escape_invisible_characters(_dump_json(value)))


def format_number(number: float) -> str:
    """Return a plain decimal for the model, such as 0.00005, with 10.0 as 10."""
    return format(Decimal(repr(number + 0)), "f").removesuffix(".0")


def to_decimal(number: float) -> Decimal:
    """Return the digits of `format_number` as a value that a message localizes."""
    return Decimal(format_number(number))


def format_identifier(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else format_json(name)


def format_text(text: str) -> Message:
    """Return `text` quoted, escaped, truncated and on one line."""
    quoted = json.dumps(neutralize_markers(text[: MAX_VALUE_CHARS + MAX_EXCESS_CHARS]), ensure_ascii=False)
    if (excess_chars := len(text) - MAX_VALUE_CHARS) > MAX_EXCESS_CHARS:
        return messages.TRUNCATED_VALUE(
            text=format_text(text[:MAX_VALUE_CHARS] + "…"), char_count=excess_chars
        )
    template = messages.CODE_VALUE if _LINK_LIKE.search(quoted) else messages.PLAIN_VALUE
    return template(text=_escape_invisible_characters(quoted))


def format_value(value: Any, timezone: tzinfo | None) -> Message:
    """Return `value` for a summary, with a timestamp in `timezone`."""
    if is_empty(value):
        return messages.NO_VALUE()
    if isinstance(value, bool):
        return messages.YES() if value else messages.NO()
    if is_number(value):
        return messages.PLAIN_VALUE(text=to_decimal(value))
    if not isinstance(value, str):
        text = format_json(value)
        if (excess_chars := len(text) - MAX_VALUE_CHARS) <= MAX_EXCESS_CHARS:
            return messages.CODE_VALUE(text=text)
        shortened = messages.CODE_VALUE(text=text[:MAX_VALUE_CHARS] + "…")
        return messages.TRUNCATED_VALUE(text=shortened, char_count=excess_chars)
    if (timestamp := parse_timestamp(value)) and timestamp.tzinfo:
        local_time = timestamp.astimezone(timezone)
        return messages.TIMESTAMP(time=local_time, zone=local_time.tzname())
    if not _DATE_OR_TIME.fullmatch(value):
        return format_text(value)
    with suppress(ValueError):
        return messages.DATE(date=date.fromisoformat(value))
    return messages.PLAIN_VALUE(text=value)


def skip_common_prefix(before: Any, after: Any) -> tuple[Any, Any]:
    """Shorten two long texts to their first difference, which truncation could otherwise hide."""
    if not (isinstance(before, str) and isinstance(after, str)):
        return before, after
    pairs = enumerate(zip(before, after, strict=False))
    index = next((index for index, (old, new) in pairs if old != new), min(len(before), len(after)))
    if index <= MAX_VALUE_CHARS - CONTEXT_CHARS:
        return before, after
    return f"…{before[index - CONTEXT_CHARS :]}", f"…{after[index - CONTEXT_CHARS :]}"


def _dump_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_dump_json(key)}: {_dump_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dump_json, value)) + "]"
    if isinstance(value, float):
        text = format(Decimal(repr(value)), "f")
        return text if "." in text else f"{text}.0"
    return json.dumps(value, ensure_ascii=False)


def _escape_invisible_characters(text: str) -> str:
    escapes = {
        ord(character): json.dumps(character)[1:-1] if character > "\x7f" else f"\\u{ord(character):04x}"
        for character in set(text)
        if not character.isprintable() or _INVISIBLE_CHARACTER.match(character)
    }
    return _SPACE_RUN.sub(lambda spaces: "\\u0020" * len(spaces[0]), text.translate(escapes))
