"""Properties that hold for any reply, whatever its syntax and its chunking."""

import re
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from common.markup import StreamingRenderer
from common.platforms import load_renderer
from tests.support.rendering import decode_message, display_messages, on_all_platforms, render_markdown

ALLOWED_URL = "https://good.com/a"
SYNTAX = [
    *[
        "*",
        "**",
        "_",
        "~~",
        "~",
        "`",
        "``",
        "\\",
        "[",
        "]",
        "(",
        ")",
        "](",
        "![",
        "<",
        ">",
        '"',
        "|",
        "#",
        ":",
    ],
    *[
        " ",
        " ",
        "\n",
        "\n",
        "\n\n",
        "\n# ",
        "\n- ",
        "\n  - ",
        "\n7. ",
        "\n> ",
        "\n    ",
        "\n---\n",
        "\t",
        "\r",
    ],
    *["\n```\n", "\n``` ж ", "\n~~~\n", "\n|ж|ж|\n|-|-|\n|", "\n[ж]: ", "@everyone", "<@1>", "&", "&#46;"],
]
ADDRESSES = [
    ALLOWED_URL,
    f"]({ALLOWED_URL})",
    f']({ALLOWED_URL} "ж")',
    "https://evil.com/",
    "evil",
    ".com",
    ".",
    "1.2.3.4",
    "tg://x",
]
WORDS = ["ж", "ж", "жук", "42", "😀", "日本", "%", "$", "\ud800", "\u202e", "ж " * 40]
# These are never syntax, so each must be displayed as often as it occurs in the source.
CONTENT_CHARACTER = re.compile("[жук😀日本%$]")

fragments = st.lists(st.sampled_from(SYNTAX + ADDRESSES + WORDS), max_size=30).map("".join)


@st.composite
def draw_reply(draw):
    """Draw a reply, usually short. A long one exceeds both a message and the parser's window."""
    middle = draw(fragments)
    length = draw(st.sampled_from([0, 0, 0, 0, 4500, 9000]))
    return draw(fragments) + middle * (length // max(len(middle), 3)) + draw(fragments)


@on_all_platforms
@given(draw_reply())
def test_no_character_is_lost(platform, markdown):
    displayed = "".join(message.text for message in display_messages(platform, markdown))
    assert not Counter(CONTENT_CHARACTER.findall(markdown)) - Counter(CONTENT_CHARACTER.findall(displayed))


@given(fragments)
def test_every_platform_shows_the_same_characters(markdown):
    """Telegram's text is never parsed, so any difference is leaked markup or text lost to a parser."""

    def get_visible_text(platform):
        return re.sub(
            r"[\s•\u200b-]", "", "".join(message.text for message in display_messages(platform, markdown))
        )

    assert get_visible_text("discord") == get_visible_text("slack") == get_visible_text("telegram")


@on_all_platforms
@given(draw_reply(), st.lists(st.floats(0, 1), max_size=5))
def test_every_prefix_is_valid_and_only_allowed_urls_are_clickable(platform, markdown, split_ratios):
    renderer = StreamingRenderer(load_renderer(platform), ALLOWED_URL.__eq__)
    chunk_ends = [*sorted(int(ratio * len(markdown)) for ratio in split_ratios), len(markdown)]
    updates = []
    for start, end in zip([0, *chunk_ends], chunk_ends, strict=False):
        renderer.append_text(markdown[start:end])
        updates.append(renderer.render_messages())
    assert list(map(len, updates)) == sorted(map(len, updates))
    final_messages = renderer.render_messages(is_final=True)
    assert final_messages == render_markdown(platform, markdown, ALLOWED_URL.__eq__)
    for message in {
        repr(message): message for messages in (*updates, final_messages) for message in messages
    }.values():
        for label, url in decode_message(platform, message).links:
            assert label == url
            assert url.rstrip(".,:;!?')]") in (ALLOWED_URL, ALLOWED_URL.removeprefix("https://"))


@on_all_platforms
@given(st.text(st.characters()))
def test_any_text_can_be_sent_with_or_without_its_formatting(platform, text):
    for message in render_markdown(platform, text) + render_markdown(platform, text, is_final=False):
        decode_message(platform, message)
        decode_message(platform, load_renderer(platform).strip_formatting(message))
