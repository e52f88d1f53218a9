"""The layout and the limits of a prompt, and how values are compared and displayed."""

from dataclasses import replace

import pytest

from common.approval.batch_prompt import build_batch_prompt, check_prompt_size, count_prompt_writes
from common.approval.formatting import format_json, format_value, skip_common_prefix
from common.approval.plan import Action, PlannedWrite
from common.approval.request import ToolRequest
from common.approval.values import is_same_value
from common.errors import ToolCallError
from common.i18n.messages import summary as messages
from common.markup import CodeBlock
from tests.support.planning import TIMEZONE

ID = "3f817815-5b9c-4fad-8b9f-012ad0000001"


def make_plan(name="a", action=Action.CREATE):
    request = ToolRequest("otw_write", {"method": "POST", "path": "/api/todos", "body": {"name": name}})
    return PlannedWrite(request, request, action, messages.CREATE_HEADLINES["todos"](name=name[:9]))


def render_text(parts):
    return "".join(f"\n{part.text}\n" if isinstance(part, CodeBlock) else str(part) for part in parts)


def test_batch_is_numbered_and_ends_with_counts_by_action():
    prompt = build_batch_prompt(
        [make_plan("a"), make_plan("b", Action.DELETE)], first_number=26, total_count=40
    )

    assert render_text(prompt.parts).splitlines() == [
        "🔐 Approve writes 26 to 27 of 40?",
        *("26. POST /api/todos", '{"name": "a"}', "", "27. POST /api/todos", '{"name": "b"}'),
        *("26. Add todo a", "27. Add todo b", "To add: 1 · To delete: 1"),
    ]
    assert render_text(prompt.brief) == "To add: 1 · To delete: 1\n"


def test_prompt_ends_at_25_writes_or_the_size_limit_or_a_cascade():
    small, cascade = make_plan(), replace(make_plan(), needs_own_prompt=True)

    assert count_prompt_writes([small] * 40) == 25
    assert count_prompt_writes([make_plan("a" * 5000)] * 3) == 2
    assert count_prompt_writes([small, small, cascade, small]) == 2
    assert count_prompt_writes([cascade, small]) == 1
    with pytest.raises(ToolCallError, match="at most 12,000"):
        check_prompt_size(make_plan("a" * 12_000))


def test_call_has_no_exponent():
    assert format_json([5e-05, 1e22, 10.0, 7]) == "[0.00005, 10000000000000000000000.0, 10.0, 7]"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (5e-05, "0.00005"),
        (100.0, "100"),
        (0, "0"),
        (False, "no"),
        ("", "none"),
        ("none", '"none"'),
        ("2030-07-02T08:00:00.123456Z", "2030-07-02 10:00 CEST"),
        ("0001-01-01T00:00:00+05:00", '`"0001-01-01T00:00:00+05:00"`'),
        ('a"\n✅ b\u00a0', '"a\\"\\n✓ b\\u00a0"'),
        ("see b.com", '`"see b.com"`'),
        ("a" * 500, f'"{"a" * 80}…" (420 more characters)'),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_value_is_displayed_on_one_line(value, expected):
    assert str(format_value(value, TIMEZONE)) == expected


def test_long_texts_are_displayed_from_their_first_difference():
    assert skip_common_prefix("a" * 500 + "b", "a" * 500 + "c") == (f"…{'a' * 20}b", f"…{'a' * 20}c")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (10.0, 10, True),
        ("2030-01-02T08:00:00.000000Z", "2030-01-02T10:00:00+02:00", True),
        ("09:30", "09:30:00", True),
        (ID, ID.upper(), True),
        ([{"qty": 1, "fees": 0.0, "at": None}], [{"qty": 1}], True),
        ([{"qty": 1, "fees": 2}], [{"qty": 1}], False),
        ({"a": 0}, {}, False),
        (1.0, True, False),
        (0, None, False),
        ("Z", "z", False),
        ("2030-01-02T08:00:00Z", "2030-01-02T08:00:00", False),
    ],
)
def test_values_are_compared_by_meaning(first, second, expected):
    assert is_same_value(first, second) is is_same_value(second, first) is expected
