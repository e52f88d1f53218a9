import json

import pytest

from common.platforms import load_renderer
from tests.support.rendering import display_messages, on_all_platforms, render_markdown


def display_texts(platform, markdown):
    return [displayed.text for displayed in display_messages(platform, markdown)]


@pytest.mark.parametrize(
    ("platform", "character", "max_count"),
    [
        ("telegram", "a", 4096),
        ("telegram", "😀", 2048),
        ("slack", "a", 3000),
        ("slack", "é", 2000),
        ("discord", "a", 2000),
        ("discord", "@", 1000),
    ],
)
def test_each_limit_is_counted_in_the_platforms_own_unit(platform, character, max_count):
    assert display_texts(platform, character * max_count) == [character * max_count]
    assert len(display_texts(platform, character * (max_count + 1))) == 2


@on_all_platforms
@pytest.mark.parametrize(("preferred_separator", "other_separator"), [("\n\n", "\n"), ("\n", " "), (" ", "")])
def test_split_prefers_paragraph_then_line_then_word_boundary(platform, preferred_separator, other_separator):
    segment = other_separator.join(["word"] * (load_renderer(platform).MAX_MESSAGE_CHARS // 7))
    assert display_texts(platform, segment + preferred_separator + segment) == [segment, segment]


@on_all_platforms
def test_heading_is_kept_with_the_next_paragraph(platform):
    body = "x" * (load_renderer(platform).MAX_MESSAGE_CHARS * 2 // 3)
    assert display_texts(platform, f"{body}\n\n# Next\n\n{body}") == [body, f"Next\n\n{body}"]


@on_all_platforms
@pytest.mark.parametrize("character", ["👩‍👩‍👧", "🇫🇷", "e\u0301", "👍🏽", "1️⃣"])
def test_grapheme_is_never_split(platform, character):
    displayed = display_texts(platform, "a" + character * 3000)
    assert "".join(displayed).replace("\n", "") == "a" + character * 3000
    assert {text.replace(character, "").strip("a\n") for text in displayed} == {""}


@on_all_platforms
def test_long_code_block_is_code_in_every_message(platform):
    lines = [f"    line_{index} = *{index}*" for index in range(1500)]
    displayed = display_messages(platform, "\n".join(["```py", *lines, "```", "**After**"]))
    assert "\n".join(code for message in displayed for code in message.get_styled_texts("pre")) == "\n".join(
        lines
    )
    assert displayed[-1].get_styled_texts("bold") == ["After"]


@on_all_platforms
def test_long_code_line_is_split_losslessly(platform):
    code = "[1,2]" * 4000
    displayed = display_messages(platform, f"```\n{code}\n```")
    assert "".join(text for message in displayed for text in message.get_styled_texts("pre")) == code


@on_all_platforms
def test_long_paragraph_gains_no_line_break(platform):
    paragraph = " ".join(f"Sentence {index} ends." for index in range(1500))
    assert " ".join(display_texts(platform, paragraph)) == paragraph


@on_all_platforms
def test_every_row_of_a_long_table_keeps_its_labels(platform):
    note = "a note that is too long for a phone"
    rows = "".join(f"| {index} | {note} |\n" for index in range(400))
    displayed = "\n\n".join(display_texts(platform, f"| Id | Note |a|b|c|\n|-|-|-|-|-|\n{rows}"))
    records = [record for record in displayed.split("\n\n") if record != "Id | Note | a | b | c"]
    assert records == [f"Id: {index}\nNote: {note}" for index in range(400)]


def test_telegram_message_is_split_at_100_entities():
    displayed = display_messages("telegram", "**a** " * 250)
    assert len(displayed) == 3
    assert sum(len(message.get_styled_texts("bold")) for message in displayed) == 250


@on_all_platforms
@pytest.mark.parametrize(
    "markdown",
    [
        pytest.param("[" * 9000 + "x", id="brackets"),
        pytest.param("![" * 1000 + "x" + "](https://a.b)" * 1000, id="images"),
        pytest.param("> - " * 5000 + "x", id="nesting"),
        pytest.param("*a **b " * 3000 + "x", id="emphasis"),
        pytest.param("|h" * 300 + "\n" + "|-" * 300 + "\n" + "|x\n" * 5000, id="wide table"),
        pytest.param("h" * 900 + "|h\n-|-\n" + "x|x\n" * 5000, id="long header"),
        pytest.param("`" * 9000 + "\nx", id="long fence"),
        pytest.param("x" + "\n" * 20000 + "x", id="blank lines"),
    ],
)
def test_pathological_input_is_preserved_with_bounded_expansion(platform, markdown):
    displayed = "".join(display_texts(platform, markdown))
    assert displayed.count("x") == markdown.count("x")
    assert len(displayed) < 3 * len(markdown)


def test_slack_message_is_split_by_the_size_of_its_blocks():
    messages = render_markdown("slack", "- **a** *b* `c`\n" * 200)
    assert all(len(json.dumps(message.rich_content)) < 12_500 for message in messages)
    assert sum(message.text.count("a b c") for message in messages) == 200
