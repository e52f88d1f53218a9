"""Renders plain text with Telegram entities, so that nothing needs escaping.

A link has no entity, because Telegram detects URLs itself.
"""

from collections.abc import Sequence

from common.adapter import OutgoingMessage
from common.markup.document import BOLD, CODE, ITALIC, STRIKE, Paragraph, count_utf16_units
from common.net.json_values import JsonObject

MAX_MESSAGE_CHARS = 4096  # In UTF-16 code units.
MAX_ENTITIES = 100

_ENTITY_TYPES = {BOLD: "bold", ITALIC: "italic", STRIKE: "strikethrough", CODE: "code"}


def render_paragraphs(paragraphs: Sequence[Paragraph]) -> OutgoingMessage:
    texts: list[str] = []
    entities: list[JsonObject] = []
    quote_entity = None
    offset = 0
    for paragraph in paragraphs:
        # Telegram would trim the first line's indentation.
        separator, prefix = (
            (paragraph.separator, paragraph.prefix) if texts else ("", paragraph.prefix.lstrip())
        )
        texts.append(separator + prefix + paragraph.text)
        start, end = offset + len(separator), offset + count_utf16_units(texts[-1])
        if not paragraph.is_quoted:
            quote_entity = None
        elif quote_entity:
            quote_entity["length"] = end - quote_entity["offset"]
        else:
            entities.append(quote_entity := _build_entity("blockquote", start, end - start))
        if paragraph.is_code_block and paragraph.text.strip():
            language = {"language": paragraph.language} if paragraph.language else {}
            entities.append(_build_entity("pre", start, end - start) | language)
        offset = start + len(prefix)
        for text, style in paragraph.spans:
            length = count_utf16_units(text)
            if style and not text.isspace():
                entities += [
                    _build_entity(entity_type, offset, length)
                    for bit, entity_type in _ENTITY_TYPES.items()
                    if style & bit
                ]
            offset += length
    return OutgoingMessage("".join(texts), tuple(entities))


def get_limit_ratio(message: OutgoingMessage) -> float:
    return max(count_utf16_units(message.text) / MAX_MESSAGE_CHARS, len(message.rich_content) / MAX_ENTITIES)


def strip_formatting(message: OutgoingMessage) -> OutgoingMessage:
    return OutgoingMessage(message.text)


def _build_entity(entity_type: str, offset: int, length: int) -> JsonObject:
    return {"type": entity_type, "offset": offset, "length": length}
