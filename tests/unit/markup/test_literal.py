import json

from hypothesis import given
from hypothesis import strategies as st

from common.markup import Bold, CodeBlock, InlineCode, render_literal
from common.platforms import load_renderer
from tests.support.rendering import decode_message, on_all_platforms

MARKUP = ["*", "**", "_", "~~", "||", "\\", "`", "> ", "# ", "- ", "1. ", "<@1>", "&amp;", "[a](b)", ":a:"]
fragment_lists = st.lists(
    st.sampled_from([*MARKUP, "https://a.com/_", "é", "😀", "a", " ", "\n", '",']), max_size=12
)
texts = fragment_lists.map("".join)


def display_literal(platform, *elements):
    return [
        decode_message(platform, message) for message in render_literal(load_renderer(platform), *elements)
    ]


def join_code_blocks(messages):
    return "".join(code for displayed in messages for code in displayed.get_styled_texts("pre"))


@on_all_platforms
def test_elements_are_displayed_verbatim(platform):
    elements = [
        Bold("Allow *this*?"),
        "\n",
        InlineCode("POST /a_b_"),
        "\n",
        CodeBlock('{"a": "<b>"}'),
        "# _yes_\n\n> no",
    ]
    (displayed,) = display_literal(platform, *elements)
    assert displayed.text == 'Allow *this*?\nPOST /a_b_\n{"a": "<b>"}\n# _yes_\n\n> no'
    assert displayed.styled_spans == [
        ("bold", "Allow *this*?"),
        ("code", "POST /a_b_"),
        ("pre", '{"a": "<b>"}'),
    ]


@on_all_platforms
def test_long_body_round_trips_without_splitting_a_number(platform):
    body = json.dumps({f"price {index}": -1234.5 for index in range(500)}, indent=2)
    messages = display_literal(platform, "Allow?", CodeBlock(body), "Say yes.")
    assert join_code_blocks(messages) == body
    assert sum(displayed.text.count("-1234.5") for displayed in messages) == 500


@on_all_platforms
def test_blank_elements_produce_no_message(platform):
    assert display_literal(platform, "", Bold(" "), InlineCode(""), CodeBlock("\n")) == []


@on_all_platforms
@given(st.lists(st.tuples(st.sampled_from([str, Bold, InlineCode]), texts), max_size=6))
def test_inline_elements_round_trip(platform, elements):
    (displayed,) = display_literal(
        platform, "(", *(element_type(text) for element_type, text in elements), " )"
    )
    assert displayed.text == "(" + "".join(text for _, text in elements) + " )"
    assert {style for style, _ in displayed.styled_spans} <= {"bold", "code"}


@on_all_platforms
@given(texts, st.sampled_from([1, 300]))
def test_code_block_round_trips_and_its_content_is_never_parsed(platform, text, repeat_count):
    body = f"{{{text}}}," * repeat_count
    messages = display_literal(platform, "Allow?", CodeBlock(body), "Say yes.")
    # On Discord, a zero-width space separates three backticks.
    assert join_code_blocks(messages).replace("``\u200b", "``").replace("`\u200b", "`") == body
    assert all(style == "pre" for displayed in messages for style, _ in displayed.styled_spans)
    assert not any(displayed.links for displayed in messages)


@on_all_platforms
@given(
    st.lists(
        st.builds(
            lambda element_type, text: element_type(text),
            st.sampled_from([str, Bold, InlineCode, CodeBlock]),
            st.text(st.characters()),
        )
    )
)
def test_arbitrary_elements_are_accepted(platform, elements):
    source_text = "".join(getattr(element, "text", element) for element in elements)
    displayed_text = "".join(displayed.text for displayed in display_literal(platform, *elements))
    assert list(filter(str.isalnum, displayed_text)) == list(filter(str.isalnum, source_text))
