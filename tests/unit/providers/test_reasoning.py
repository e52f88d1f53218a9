import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.providers.reasoning import ReasoningFilter


def filter_text(chunks, expects_missing_opening_tag=False):
    reasoning_filter = ReasoningFilter(expects_missing_opening_tag)
    return "".join(map(reasoning_filter.feed_text, chunks)) + reasoning_filter.flush_text()


@pytest.mark.parametrize("expects_missing_opening_tag", [False, True])
@pytest.mark.parametrize("split_text", [list, lambda text: [text]])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n<think>a</think>\n\nYes", "Yes"),
        ("<thought>a</thought><thinking>b</thinking>Yes", "Yes"),
        ("<think>never closed", ""),
        ("Use <think> to begin", "Use <think> to begin"),
        ("`<think>` and `</think>`", "`<think>` and `</think>`"),
        ("a < b, List<thing>, <thi", "a < b, List<thing>, <thi"),
        ("Try:\n```\nUse <think>a</think>.\n```", "Try:\n```\nUse <think>a</think>.\n```"),
        ("`End with </think>` <think>a</think>.", "`End with </think>` ."),
        ("`a` <think>b ` c</think>d", "`a` d"),
        ("</think>Yes", "Yes"),
        ("<think>a</think> \n\n    code", "    code"),
        (" \n  Yes", "Yes"),
        ("<mm:think>a</mm:think>Yes", "Yes"),
        ("[THINK]a[/THINK][Yes](url)", "[Yes](url)"),
        ("◁think▷a◁/think▷Yes", "Yes"),
        ("<|channel>thought\na<channel|>Yes", "Yes"),
        ("A<think>b</think> C", "A C"),
    ],
)
def test_only_reasoning_is_removed(text, expected, split_text, expects_missing_opening_tag):
    assert filter_text(split_text(text), expects_missing_opening_tag) == expected


def test_reasoning_without_opening_tag_is_removed_unless_already_emitted():
    assert filter_text(["hm</think>Yes"]) == "Yes"
    assert filter_text("hm</think>Yes", expects_missing_opening_tag=True) == "Yes"
    assert filter_text("hm</think>Yes") == "hmYes"


@given(st.lists(st.text("<>/think `\n", max_size=6)))
def test_text_without_tags_is_kept(chunks):
    text = "".join(chunks)
    assert "think>" in text or filter_text(chunks).lstrip(" ") == text.lstrip()


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "`", " ", "a"])), st.booleans())
def test_output_is_independent_of_chunking_after_an_opening_tag(parts, expects_missing_opening_tag):
    text = "<think>" + "".join(parts)
    assert filter_text(text, expects_missing_opening_tag) == filter_text([text])
