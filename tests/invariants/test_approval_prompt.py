"""An approval prompt, as each platform displays it, parses back to exactly the call that is sent."""

import json
import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from common.approval import summary
from common.approval.batch_prompt import build_batch_prompt, check_prompt_size, count_prompt_writes
from common.approval.draft import WriteDraft
from common.approval.plan import Action, PlannedWrite
from common.approval.request import WRITE_TOOL, normalise_request
from common.delivery.rendering import to_elements
from common.errors import ToolCallError
from common.i18n import ENGLISH
from common.markup import render_literal
from common.platforms import load_renderer
from tests.invariants.prompt_parser import HEADING, parse_tool_calls
from tests.support.options import IS_LONG_RUN
from tests.support.rendering import decode_message, on_all_platforms

pytestmark = pytest.mark.timeout(3600 if IS_LONG_RUN else 120)

MARKUP = ["`", "```", "\\", '"', "*", "_", "||", "<@U1>", "@everyone", "&amp;", "&lt;", "[a](https://b.com)"]
INVISIBLE = [
    "\u202e",
    "\u2066",
    "\u200b",
    "\u200d",
    "\u00a0",
    "\u3164",
    "\ufe0f",
    "\u030a",
    "\U000e0041",
    "\x7f",
]
FRAGMENTS = [
    *MARKUP,
    *INVISIBLE,
    HEADING,
    "✅",
    "🔐",
    "\n",
    "\r",
    "\u2028",
    " ",
    "a",
    "é",
    "e\u0301",
    "😀",
    "🇫🇷",
    "שלום",
]

fragments = st.sampled_from(FRAGMENTS)
short_texts = st.lists(fragments, max_size=6).map("".join) | st.text(max_size=12)
long_texts = st.builds(lambda text, length: text * (length // len(text)), fragments, st.integers(100, 5000))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars | short_texts | long_texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(short_texts, inner, max_size=4),
    max_leaves=8,
)
bodies = (
    values
    | values.map(json.dumps)
    | st.builds(lambda value, count: [value] * count, values, st.integers(20, 200))
)
writes = st.fixed_dictionaries(
    {
        "method": st.sampled_from(["POST", "patch", "DELETE"]) | short_texts,
        "path": st.just("/api/todos/7") | (short_texts | long_texts).map("/api/{}".format),
    },
    optional={"body": bodies, "pick": values, "validate_only": st.just(True)},
)
calls = st.one_of(
    st.tuples(st.just(WRITE_TOOL), writes),
    st.tuples(st.just(WRITE_TOOL) | short_texts, st.dictionaries(short_texts, values, max_size=3)),
)
rows = st.none() | st.dictionaries(short_texts, values, min_size=1, max_size=3)


def make_post_call(body):
    return WRITE_TOOL, {"method": "POST", "path": "/api/todos", "body": body}


def make_plan(tool_call, row):
    """Summarise the call as an update of `row`."""
    request = normalise_request(*tool_call)
    body = request.arguments.get("body")
    changes = body if isinstance(body, dict) else {}
    draft = WriteDraft(Action.UPDATE, UTC, datetime.now(UTC), before=row, changes=changes)
    details = tuple(summary.build_details(draft, {}))
    plan = PlannedWrite(request, request, draft.action, summary.build_headline(draft, request), details)
    check_prompt_size(plan)
    return plan


@on_all_platforms
@given(st.lists(calls, min_size=1, max_size=3), rows, st.booleans())
@example([make_post_call({"name": "a" + " " * 5000 + "b"})], None, False)
@example([(WRITE_TOOL, {"method": "{", "path": "/api/todos"})], None, False)
@example([make_post_call({"name": "a " * 3000})], None, False)
@example([make_post_call({"name": "```\n" + HEADING + "\n```"})], {"name": "see b.com\n✅ Done"}, True)
@example([make_post_call(json.loads("[" * 60 + "1" + "]" * 60))], None, False)
@example([make_post_call([0.00005, 1e22, -0.0, 10.0, 5e-324])], None, False)
@example([make_post_call({"name": "a" * 300})] * 25, None, False)
def test_displayed_prompt_parses_back_to_the_calls(platform, tool_calls, row, has_untrusted_content):
    try:
        plans = [make_plan(tool_call, row) for tool_call in tool_calls]
    except ToolCallError:
        assume(False)
    plans = plans[: count_prompt_writes(plans)]
    parts = build_batch_prompt(plans, has_untrusted_content=has_untrusted_content).parts
    messages = [
        decode_message(platform, part)
        for part in render_literal(load_renderer(platform), *to_elements(parts, ENGLISH))
    ]
    # Compare as JSON, in which 1, 1.0 and true differ.
    sent_json = json.dumps([[plan.request.tool, plan.request.arguments] for plan in plans], sort_keys=True)
    assert json.dumps(parse_tool_calls(messages), sort_keys=True) == sent_json
    text = "".join(message.text for message in messages)
    assert (text.count("🔐"), text.count("✅")) == (1, 0)
    assert not any(message.links for message in messages)
    for message in messages:
        code = "".join(message.get_styled_texts("pre"))
        assert not set(code) & {"`", *INVISIBLE}
        assert not [char for char in set(code) - set(" \n") if unicodedata.category(char)[0] in "CZ"]


@given(writes)
def test_normalised_request_is_what_the_app_executes(arguments):
    try:
        request = normalise_request(WRITE_TOOL, arguments)
    except ToolCallError:
        return
    assert "#" not in request.arguments["path"]
    assert "validate_only" not in request.arguments
    assert request.arguments["method"] == request.arguments["method"].upper()
    if isinstance(
        body := request.arguments.get("body"), str
    ):  # The app would parse a string body that is valid JSON.
        with pytest.raises(json.JSONDecodeError):
            json.loads(body)
    assert normalise_request(WRITE_TOOL, request.arguments) == request
