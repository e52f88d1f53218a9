"""What a user sees of a rendered message, according to the fake platforms' own markup parsers."""

from importlib import import_module
from typing import NamedTuple

import pytest

from common.markup import StreamingRenderer
from common.platforms import load_renderer

on_all_platforms = pytest.mark.parametrize("platform", ["telegram", "slack", "discord"])


class RenderedMessage(NamedTuple):
    text: str
    styled_spans: list  # (style, text)
    links: list  # (label, url)

    def get_styled_texts(self, style):
        return [text for span_style, text in self.styled_spans if span_style == style]


def decode_message(platform, message):
    """Parse an `OutgoingMessage` as `platform` does. Raise ValueError if it would reject the message."""
    markup = import_module(f"tests.fakes.{platform}.markup")
    displayed = RenderedMessage(*markup.parse_message(message.text, message.rich_content))
    assert displayed.text.strip()
    if platform == "slack":
        assert len(displayed.text) <= 3000
    if platform == "telegram":
        assert len(message.rich_content) <= 100  # Telegram would ignore further entities.
    return displayed


def render_markdown(platform, markdown, url_filter=None, is_final=True):
    renderer = StreamingRenderer(load_renderer(platform), url_filter)
    renderer.append_text(markdown)
    return renderer.render_messages(is_final)


def display_messages(platform, markdown, **options):
    return [decode_message(platform, message) for message in render_markdown(platform, markdown, **options)]


def display_message(platform, markdown, **options):
    (displayed,) = display_messages(platform, markdown, **options)
    return displayed


def reject_url(url):
    return False
