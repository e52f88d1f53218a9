import subprocess
import sys
from pathlib import Path

import pytest

from common.adapter import OutgoingMessage
from common.platforms import load_renderer
from tests.fakes.slack.markup import find_mentions
from tests.support.rendering import decode_message, display_message, on_all_platforms, render_markdown

SAMPLE = "# 📈 Plan\n\n**Buy** `ES` <now>\n\n- a\n  - b\n\n> wait\n\n```py\nx = 1\n```"


def test_telegram_gets_entities_in_utf16_units():
    entities = (
        {"type": "bold", "offset": 0, "length": 7},
        {"type": "bold", "offset": 9, "length": 3},
        {"type": "code", "offset": 13, "length": 2},
        {"type": "blockquote", "offset": 36, "length": 4},
        {"type": "pre", "offset": 42, "length": 5, "language": "py"},
    )
    text = "📈 Plan\n\nBuy ES <now>\n\n• a\n    • b\n\nwait\n\nx = 1"
    assert render_markdown("telegram", SAMPLE) == [OutgoingMessage(text, entities)]


def test_slack_gets_rich_text_and_an_escaped_fallback():
    def make_text(text, style=None):
        return {"type": "text", "text": text} | ({"style": {style: True}} if style else {})

    def make_container(type_suffix, *elements, **fields):
        return {"type": f"rich_text{type_suffix}", "elements": list(elements), **fields}

    first_section = [
        make_text("📈 Plan", "bold"),
        make_text("\n\n"),
        make_text("Buy", "bold"),
        make_text(" "),
        make_text("ES", "code"),
    ]
    block = make_container(
        "",
        make_container("_section", *first_section, make_text(" <now>")),
        make_container("_list", make_container("_section", make_text("a")), style="bullet", indent=0),
        make_container("_list", make_container("_section", make_text("b")), style="bullet", indent=1),
        make_container("_quote", make_text("wait")),
        make_container("_preformatted", make_text("x = 1"), language="py"),
    )
    fallback = "📈 Plan\n\nBuy ES &lt;now&gt;\n\n• a\n    • b\n\nwait\n\nx = 1"
    assert render_markdown("slack", SAMPLE) == [OutgoingMessage(fallback, (block,))]


def test_discord_gets_markdown_with_the_rest_escaped():
    assert render_markdown("discord", SAMPLE) == [OutgoingMessage(SAMPLE.replace("<now>", r"\<now\>"))]


@on_all_platforms
def test_emphasis_is_styled(platform):
    displayed = display_message(platform, "**a** *b* _c_ ~~d~~ `e`")
    assert displayed.text == "a b c d e"
    assert displayed.styled_spans == [
        ("bold", "a"),
        ("italic", "b"),
        ("italic", "c"),
        ("strike", "d"),
        ("code", "e"),
    ]


@on_all_platforms
@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 and 2**8 or 3**2",
        "snake_case_name and __init__",
        "List<int>, vector<std::string> and <b>html</b>",
        "<div>\nraw\n</div>",
        "[1]: source 'title'",
        "rows[0](x) and handlers[0]()",
        "[run](javascript:alert(1))",
        "7. seven\n7. again\n42) other",
        "||a|| ~b~ :smile: C:\\Users",
        "one\ntwo\n\nthree",
        "@everyone <@U1> <@123> <!channel> <t:1700000000:R> <#1>",
    ],
)
def test_text_resembling_markup_is_displayed_verbatim(platform, text):
    assert display_message(platform, text) == (text, [], [])


def test_mentions_notify_nobody_on_slack():
    (message,) = render_markdown("slack", "<!channel> <@U1> `<!here>`")
    assert find_mentions(message.text, message.rich_content) == []


@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        ("a\n\n---\n\nb", "a\n\n────────────\n\nb"),
        ("Title\n===\ntext", "Title\ntext"),
        ("1. a\n\n   more\n   - b\n2. c", "1. a\n\n    more\n    • b\n2. c"),
        ("-\n- ```\n  x\n  ```", "•\n•\nx"),
        ("```py title=x\ncode\n```", "py title=x\ncode"),
        ("```note\n```", "note"),
        ("a\r\nb\rc\r", "a\nb\nc"),
        ("a &amp; b \\* c", "a & b * c"),
        ("a\ud800b\x00c\u202ed\ud83d\ude00", "a\ufffdb\ufffdc\ufffdd😀"),
        (">" * 14 + " deep", ">> deep"),
    ],
)
def test_block_layout_is_preserved(markdown, text):
    assert display_message("telegram", markdown).text == text


@on_all_platforms
@pytest.mark.parametrize("blank", ["", " \n\t\n", "\u200b", "#", "> ", "```\n```", "&nbsp;"])
def test_invisible_text_produces_no_message(platform, blank):
    assert render_markdown(platform, blank) == []


@on_all_platforms
def test_narrow_table_is_a_grid(platform):
    displayed = display_message(
        platform, "| Name | P&L |\n|---|---|\n| **ES** | -1,200.50 |\n| 日本株 | 7 | x\\|y |"
    )
    grid = ["Name          P&L", "------  ---------  ---", "ES      -1,200.50", "日本株          7  x|y"]
    assert displayed.get_styled_texts("pre") == ["\n".join(grid)]


@on_all_platforms
def test_wide_table_of_few_columns_is_one_line_per_row(platform):
    note = "a note that is too long for a phone"
    displayed = display_message(platform, f"Name | Note\n-|-\nES | {note}\nNQ | | extra\nAfter.")
    lines = [line.lstrip("•- ") for line in displayed.text.split("\n")]
    assert lines == ["Name | Note", f"ES | {note}", "NQ | — | extra", "After."]
    assert displayed.get_styled_texts("bold") == ["Name | Note"]


@on_all_platforms
def test_table_of_many_columns_is_one_record_per_row(platform):
    markdown = "Name|Side|Quantity|Entry|Exit\n-|-|-|-|-\nESZ6|long|1|5900.25|5910.50\nNQ||2"
    displayed = display_message(platform, markdown)
    assert displayed.text == (
        "Name: ESZ6\nSide: long | Quantity: 1 | Entry: 5900.25 | Exit: 5910.50\n\nName: NQ\nQuantity: 2"
    )
    assert displayed.get_styled_texts("bold") == ["Name: ESZ6", "Name: NQ"]


def test_header_of_an_empty_column_is_displayed():
    displayed = display_message("telegram", f"Name|a|b|c|Stop\n-|-|-|-|-\n{'x' * 40} |")
    assert displayed.text == f"Name | a | b | c | Stop\n\nName: {'x' * 40}"


def test_backticks_cannot_close_code_on_discord():
    assert display_message("discord", "````\na```\n**b**\n````").styled_spans == [
        ("pre", "a``\u200b`\n**b**")
    ]
    assert display_message("discord", "**a `**` b** `` x`*y* ``").text == "a ** b x`*y*"


@on_all_platforms
def test_strip_formatting_preserves_the_text(platform):
    (message,) = render_markdown(platform, "**a** <b> & `c`")
    unformatted = load_renderer(platform).strip_formatting(message)
    assert not unformatted.rich_content
    assert decode_message(platform, unformatted).text == "a <b> & c"


def test_plain_text_imports_neither_the_parser_nor_another_renderer():
    program = (
        "import sys\n"
        "from common.markup import StreamingRenderer\n"
        "from common.platforms import load_renderer\n"
        "renderer = StreamingRenderer(load_renderer('slack'))\n"
        "renderer.append_text('Done: 2 todos.')\n"
        "print(renderer.render_messages(True)[0].text)\n"
        "unused = {'common.platforms.discord.renderer', 'common.platforms.telegram.renderer'}\n"
        "print({'markdown_it', *unused} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[3], text=True
    )
    assert output == "Done: 2 todos.\nset()\n"
