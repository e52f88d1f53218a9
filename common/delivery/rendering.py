"""Converts declared messages to markup elements: the one place where a chat message is rendered."""

from collections.abc import Iterable

from common.i18n import Locale, Message
from common.i18n.templates import DEFAULT_COMMAND_PREFIX, Style
from common.markup import Bold, InlineCode, TextElement
from common.secrets import redact_secrets

MessagePart = Message | TextElement
_ELEMENT_TYPES: dict[Style, type[TextElement]] = {"plain": str, "code": InlineCode, "bold": Bold}


def to_elements(
    parts: Iterable[MessagePart], locale: Locale, command_prefix: str = DEFAULT_COMMAND_PREFIX
) -> list[TextElement]:
    elements: list[TextElement] = []
    for part in parts:
        if isinstance(part, Message):
            segments = part.iter_segments(locale, command_prefix)
            elements += [_ELEMENT_TYPES[style](redact_secrets(text)) for style, text in segments if text]
        else:
            elements.append(part)
    return elements


def join_lines(lines: Iterable[MessagePart]) -> list[MessagePart]:
    """Insert a line break between each two of `lines`."""
    return [part for line in lines for part in ("\n", line)][1:]
