"""Prepares text from the app or the model for use inside a notice."""

from common.markup.document import CODE, Span
from common.markup.links import style_links
from common.markup.literals import Bold, InlineCode, TextElement
from common.markup.markers import neutralize_markers


def format_foreign_line(text: str, max_chars: int | None = None) -> str:
    """Return `text` as one neutralised line of visible characters, truncated to `max_chars`."""
    line = "".join(char if char.isprintable() else "\ufffd" for char in " ".join(text.split()))
    return neutralize_markers(line if not max_chars or len(line) <= max_chars else f"{line[:max_chars]}…")


def disable_links(text: str, is_bold: bool = False) -> list[TextElement]:
    """Return `text` with each address, @name and /command as code, which no platform makes clickable."""
    text_type = Bold if is_bold else str
    spans = style_links([Span(text)], lambda _: False)
    return [InlineCode(span.text) if span.style == CODE else text_type(span.text) for span in spans]
