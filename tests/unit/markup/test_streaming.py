import asyncio

import pytest

from common.markup import StreamingRenderer
from common.markup.streaming import WINDOW_CHARS
from common.platforms import load_renderer
from tests.support.rendering import (
    display_message,
    display_messages,
    on_all_platforms,
    reject_url,
    render_markdown,
)


@pytest.mark.parametrize(
    ("prefix", "text", "styled_spans"),
    [
        ("H", "H", []),
        ("42", "42", []),
        ("Buy **no", "Buy no", [("bold", "no")]),
        ("Buy **now*", "Buy now", [("bold", "now")]),
        ("Buy **", "Buy", []),
        ("Run `a*b", "Run a*b", [("code", "a*b")]),
        ("So 2 * 3 is snake_ca", "So 2 * 3 is snake_ca", []),
        ("See [the do", "See the do", []),
        ("See [the docs](", "See the docs", []),
        ("See [the docs](https://exam", "See the docs", []),
        ("See https://example.co", "See", []),
        ("See example.co", "See", []),
        ("Text\n-", "Text", []),
        ("Text\n\n1.", "Text", []),
        ("Text\n```pyth", "Text", []),
        ("Text\n```python\n", "Text", []),
        ("```\n**a\n``", "**a", [("pre", "**a")]),
        ("Text\n| a | b |\n", "Text", []),
        ("Text\n| a | b |\n|--|-", "Text", []),
        ("| a |\n|-|\n| b |\n| c", "a\n-\nb", [("pre", "a\n-\nb")]),
        ("Smile \ud83d", "Smile", []),
    ],
)
@on_all_platforms
def test_incomplete_syntax_is_closed_or_omitted(platform, prefix, text, styled_spans):
    assert display_message(platform, prefix, is_final=False) == (text, styled_spans, [])


@on_all_platforms
@pytest.mark.parametrize("prefix", ["", "*", "## ", "- ", "|", "[", "```js"])
def test_lone_marker_produces_no_message(platform, prefix):
    assert display_messages(platform, prefix, is_final=False) == []


@on_all_platforms
def test_final_render_includes_incomplete_syntax(platform):
    assert display_message(platform, "Buy **now or [see").text == "Buy **now or [see"


@pytest.mark.parametrize(
    ("header", "repeated_text"),
    [
        ("", "See a.com.\n\n"),
        ("", "See a.com. "),
        ("", "- a.com\n"),
        ("", "> a.com\n"),
        ("a|b\n-|-\n", "a.com|1\n"),
    ],
)
def test_committed_text_is_neither_parsed_nor_rendered_again(header, repeated_text):
    filtered_urls = []
    renderer = StreamingRenderer(load_renderer("discord"), filtered_urls.append)
    renderer.append_text(header + repeated_text * (100_000 // len(repeated_text)))
    before = renderer.render_messages()
    filtered_urls.clear()
    renderer.append_text(repeated_text)
    after = renderer.render_messages()
    assert 0 < len(filtered_urls) < 5000 / len(repeated_text)
    assert sum(old is not new for old, new in zip(before, after, strict=False)) < 8 < len(before)


async def test_other_tasks_run_between_the_windows_of_a_large_answer():
    markdown = "- **See** a.com\n" * 2000
    filtered_urls = []
    renderer = StreamingRenderer(load_renderer("telegram"), filtered_urls.append)
    renderer.append_text(markdown)
    task = asyncio.create_task(renderer.render_backlog())
    while not task.done():
        await asyncio.sleep(0)
        assert len(filtered_urls) <= WINDOW_CHARS / len("- **See** a.com\n")
        filtered_urls.clear()
    messages = renderer.render_messages(is_final=True)
    assert len(filtered_urls) <= WINDOW_CHARS / len("- **See** a.com\n")
    assert messages == render_markdown("telegram", markdown, reject_url)
