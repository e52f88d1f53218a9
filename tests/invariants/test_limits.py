"""Beyond each limit the error is clear, the next message is answered, and memory stays bounded."""

import asyncio
import itertools
import json
import re
import time
from pathlib import Path

import pytest
import yaml

from common.admin.operations import bindings, persona_export, personas, validation
from common.agent import history
from common.approval import batch_prompt, request
from common.errors import UserFacingError
from common.mcp import transport
from common.net.json_values import MAX_JSON_DEPTH
from common.providers import limits
from common.runner.session import MAX_QUEUED_MESSAGES
from common.state import retention
from tests.fakes.app.server import LARGE_PATH, FakeApp
from tests.fakes.provider.server import ScriptedReply
from tests.support.harness import ROOT, SystemHarness
from tests.support.options import IS_LONG_RUN
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call

pytestmark = pytest.mark.timeout(1200 if IS_LONG_RUN else 300)
long_only = pytest.mark.skipif(not IS_LONG_RUN, reason="set OTW_TEST_LONG=1")
MIB = 2**20


class OversizedResultApp(FakeApp):
    """A read of /oversized/NAME returns `results[NAME]`."""

    def __init__(self):
        super().__init__()
        self.results = {}

    def _call_tool(self, name, arguments, bearer):
        result = self.results.get(arguments.get("path", "").partition("?")[0].removeprefix("/oversized/"))
        return {"result": result} if result else super()._call_tool(name, arguments, bearer)


@pytest.fixture
def platform():
    return "slack"  # It accepts the longest messages. The other limits are platform-independent.


@pytest.fixture
async def system(tmp_path, platform):
    async with SystemHarness(tmp_path, [platform], app=OversizedResultApp()) as system:
        system.provider.context_tokens = 10**9
        yield system


@pytest.fixture
async def owner(system, platform, worker):
    owner = await system.create_owner(platform, {"todos": "rwd", "histdata": "r"})
    yield owner
    await owner.send_and_wait("still there?")
    peak_kib = int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{worker.process.pid}/status").read_text())[1])
    memory_limit = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"][platform]["mem_limit"]
    print(f"\npeak memory: {peak_kib >> 10} MiB")
    assert peak_kib >> 10 < 0.6 * int(memory_limit.removesuffix("m"))


def make_nested_json(depth, inner="1"):
    return "[" * depth + inner + "]" * depth


def make_text_result(text):
    return {"content": [{"type": "text", "text": text}]}


async def assert_reply_yields(system, owner, reply, expected_text):
    system.provider.enqueue_replies(reply)
    started_at = time.perf_counter()
    await owner.send_and_wait("go on", expected_text)
    print(f"\n{time.perf_counter() - started_at:.2f} s: {expected_text}", end="")


async def test_write_beyond_its_limits_is_rejected_without_a_prompt(system, owner):
    max_chars = limits.MAX_OUTPUT_CHARS - 1000
    wide_and_deep = make_nested_json(request.MAX_BODY_DEPTH - 2, "1," * (max_chars // 2) + '"😀"')
    for body, expected_text in (
        ({"name": "x" * batch_prompt.MAX_PROMPT_CHARS}, "Make it smaller"),
        ({"name": "\u200b" * (batch_prompt.MAX_PROMPT_CHARS // 5)}, "Make it smaller"),
        (wide_and_deep, "Make it smaller"),
        (make_nested_json(request.MAX_BODY_DEPTH + 1), f"more than {request.MAX_BODY_DEPTH} levels"),
        (make_nested_json(max_chars // 2), "nested too deeply"),
        ("9" * max_chars, "too long a number"),
    ):
        await assert_reply_yields(system, owner, make_tool_reply(make_write_call(body=body)), expected_text)
    assert system.app.get_requests("otw_write") == []


async def test_model_response_beyond_its_limits_is_aborted(system, owner):
    too_large_text, keep_alive = "more than one answer may hold", b":" + b" " * MIB + b"\n\n"
    for reply, expected_text in (
        (ScriptedReply(reasoning="😀" + "x" * limits.MAX_OUTPUT_CHARS, chunk_chars=10_000), too_large_text),
        (ScriptedReply(raw_chunks=[b"data: ", *[b"x" * MIB] * 100]), too_large_text),
        (ScriptedReply(raw_chunks=[keep_alive] * (limits.MAX_STREAM_BYTES // MIB + 1)), too_large_text),
        (make_tool_reply(*[make_read_call()] * (limits.MAX_TOOL_CALLS + 1)), too_large_text),
        (
            make_tool_reply(("otw_read", f'{{"pick": {make_nested_json(MAX_JSON_DEPTH)}}}')),
            "so it was not run",
        ),
        (make_tool_reply(("otw_read", f'{{"pick": {make_nested_json(100_000)}}}')), "so it was not run"),
    ):
        await assert_reply_yields(system, owner, reply, expected_text)
    assert system.app.get_requests("otw_read") == []


async def test_result_beyond_its_limits_is_truncated_or_rejected(system, owner):
    system.app.results = {
        "large": make_text_result("😀" + "x" * (transport.MAX_RESPONSE_BYTES - 1000)),
        "larger": make_text_result("x" * 4 * transport.MAX_RESPONSE_BYTES),
        "deep": {"structuredContent": json.loads(make_nested_json(MAX_JSON_DEPTH))},
    }
    await assert_reply_yields(
        system, owner, make_tool_reply(make_read_call("/oversized/larger")), "past the limit of 4 MiB"
    )
    await assert_reply_yields(
        system, owner, make_tool_reply(make_read_call("/oversized/deep")), "past the limit of 64 levels"
    )
    await assert_reply_yields(
        system,
        owner,
        make_tool_reply(*(make_read_call(f"/oversized/large?{n}") for n in range(10))),
        "Result:",
    )
    await assert_reply_yields(system, owner, make_tool_reply(make_read_call(LARGE_PATH)), "Result:")
    result = system.provider.model_requests[-1].messages[-1]["text"]
    assert len(result) == history.MAX_RESULT_CHARS
    assert "Read it with `pick` and `head`" in result


async def test_longest_message_is_not_truncated_and_history_is_bounded(system, owner):
    system.provider.responder = lambda model_request: f"You said: {model_request.messages[-1]['text'][-12:]}"
    for index in range(5):
        await owner.send_and_wait("x" * 39_999 + str(index), f"x{index}")
    *earlier, latest = (len(message["text"]) for message in system.provider.model_requests[-1].messages)
    assert latest == 40_000
    assert (
        history.MAX_OLD_TEXT_CHARS
        < sum(earlier)
        <= history.MAX_OLD_TEXT_CHARS + history.MAX_RECENT_HISTORY_CHARS
    )
    for index in range(history.RECENT_TURN_COUNT + 1):
        await owner.send_and_wait(f"note {index}")
    assert system.provider.model_requests[-1].messages[0]["text"] == "note 0"


async def test_full_queue_is_reported_once_and_keeps_accepted_messages(system, owner):
    paused_reply = ScriptedReply("First", resume_event=asyncio.Event())
    system.provider.enqueue_replies(paused_reply)
    owner.send_text("wait")
    await owner.wait_for_text("First")
    for index in range(MAX_QUEUED_MESSAGES + 50):
        owner.send_text("/whoami" if index < MAX_QUEUED_MESSAGES else f"note {index}")
    await owner.wait_for_text(f"Too many messages are waiting. I did not run note {MAX_QUEUED_MESSAGES},")
    await system.wait_until(lambda: sum(row["count"] for row in system.list_audit_rows("refusal")) == 50)
    paused_reply.resume_event.set()
    await system.wait_until(lambda: owner.count_messages("Your Slack id") == MAX_QUEUED_MESSAGES, timeout=200)
    assert (owner.count_messages("Too many messages"), len(system.provider.model_requests)) == (1, 1)


@long_only
async def test_longest_answer_is_delivered_completely(system, owner):
    line_count = limits.MAX_OUTPUT_CHARS // 50 - 1
    system.provider.enqueue_replies(
        ScriptedReply(f"- **{'x' * 43}**\n" * line_count + "\nThe end.", chunk_chars=1000)
    )
    owner.send_text("go on")
    await system.wait_until(lambda: "The end." in owner.texts[-1], timeout=600)
    assert sum(text.count("x" * 43) for text in owner.texts) == line_count


@pytest.mark.parametrize("large_part", ["results", pytest.param("arguments", marks=long_only)])
async def test_largest_run_fits_in_memory(system, owner, large_part):
    system.app.results = {"full": make_text_result("😀" + "x" * history.MAX_RESULT_CHARS)}
    numbers, default_responder = itertools.count(), system.provider.responder

    def build_reply(_):
        if large_part == "results":
            return make_tool_reply(
                *(make_read_call(f"/oversized/full?{next(numbers)}") for _ in range(limits.MAX_TOOL_CALLS))
            )
        return make_tool_reply(
            make_read_call(pick=[f"😀{next(numbers)}", *[[]] * (limits.MAX_OUTPUT_CHARS // 5)])
        )

    system.provider.responder = build_reply
    limit_notice = f"hold at most {history.MAX_RAW_TURN_CHARS:,} characters"
    for run_count in range(1, 9 if IS_LONG_RUN else 2):  # Each run first loads the earlier turns.
        owner.send_text("go on")
        await system.wait_until(
            lambda run_count=run_count: owner.count_messages(limit_notice) == run_count, timeout=200
        )
    system.provider.responder = default_responder


async def test_records_are_pruned_after_keep_days(system, owner):
    await owner.send_and_wait("list", "Result:")
    now = time.time()

    def prune_and_list_tables(days):
        while retention.prune_batch(system.database, now + days * retention.DAY_SECONDS):
            pass
        return {
            table
            for table in ("inbox", "turns", "audit")
            if system.database.fetch_value(f"SELECT 1 FROM {table}")
        }

    assert prune_and_list_tables(retention.DEDUPLICATION_DAYS - 0.1) == {"inbox", "turns", "audit"}
    assert prune_and_list_tables(364.9) == {"turns", "audit"}
    assert prune_and_list_tables(365.1) == set()


@pytest.mark.parametrize("platform", ["telegram"])
async def test_downtime_counts_towards_retention_after_the_next_message(system, owner):
    await owner.wait_until_idle()
    system.database.execute_sql("UPDATE instance SET aged_to = 1000")
    clock = retention.RetentionClock(system.database)
    assert 1000 <= clock.get_time() < clock.get_time() < 1060
    before = time.time()
    await owner.send_and_wait("hello")
    assert before <= clock.get_time() <= time.time()


async def test_import_beyond_its_limits_changes_nothing(system, tmp_path):
    def make_export(*skills):
        return json.dumps({"skills": [{"name": f"s{n}", "body": body} for n, body in enumerate(skills)]})

    for text, expected_text in (
        (make_export(*["x"] * (persona_export.MAX_EXPORT_ITEMS + 1)), "more than 5,000"),
        (make_export("x", "x" * (validation.MAX_TEXT_CHARS + 1)), "100,000"),
        (make_nested_json(1_000_000), "nests deeper"),
    ):
        with pytest.raises(UserFacingError, match=expected_text):
            personas.import_personas(system.database, text.encode())
    with (path := tmp_path / "personas.json").open("wb") as sparse:
        sparse.truncate(64 * persona_export.MAX_EXPORT_BYTES)
    status, _, stderr = await system.run_cli("persona", "import", path)
    assert (status, stderr.count("\n")) == (1, 1)
    assert "over 16 MiB" in stderr
    assert not system.database.fetch_value("SELECT 1 FROM skills")


async def test_binding_beyond_the_limit_is_rejected(system, platform):
    for _ in range(bindings.MAX_BINDINGS):
        system.add_binding(platform)
    with pytest.raises(UserFacingError, match=str(bindings.MAX_BINDINGS)):
        system.add_binding(platform)
