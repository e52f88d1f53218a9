"""Converts Markdown and literal text to each platform's message format, within its limits. No I/O.

A model's reply passes through `streaming` and `parser` to paragraphs (`document`), then through `splitting`
to a platform's `Renderer`, which only renders and measures. Literal text passes from `literals` directly to
paragraphs, and is never parsed. `markers` keeps other text from imitating a prompt or a receipt.
"""

from importlib import import_module

from common.markup.document import Renderer
from common.markup.foreign_text import disable_links, format_foreign_line
from common.markup.links import UrlFilter
from common.markup.literals import Bold, CodeBlock, InlineCode, TextElement, render_literal
from common.markup.markers import escape_markers, neutralize_markers
from common.markup.streaming import StreamingRenderer

__all__ = [
    "Bold",
    "CodeBlock",
    "InlineCode",
    "Renderer",
    "StreamingRenderer",
    "TextElement",
    "UrlFilter",
    "disable_links",
    "escape_markers",
    "format_foreign_line",
    "load_parser",
    "neutralize_markers",
    "render_literal",
]


def load_parser() -> None:
    """Import the Markdown parser. Call this when idle: it would delay a worker's start, or a reply."""
    import_module(f"{__name__}.split_points")
    import_module(f"{__name__}.parser")
