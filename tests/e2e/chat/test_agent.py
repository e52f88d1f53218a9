"""What a run sends to the model, and when it ends. This is platform-independent, so it runs on Telegram."""

import asyncio
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from common.admin.operations import bindings, personas, validation
from common.agent import history
from tests.fakes.app.server import LARGE_PATH
from tests.fakes.provider.server import ScriptedReply
from tests.support.scripted_model import make_read_call, make_tool_reply


@pytest.fixture
def platform():
    return "telegram"


async def test_first_request_is_small_and_its_prefix_is_stable(system, owner):
    system.set_setting("timezone", "Pacific/Kiritimati")
    await owner.send_and_wait("hi")
    await owner.send_and_wait("list", "Result:")
    first, last = system.provider.model_requests[0], system.provider.model_requests[-1]
    assert first.size_bytes <= 8000
    assert "POST /api/todos" in first.system_prompt
    assert last.system_prompt == first.system_prompt
    assert last.times[0] == first.times[0]
    assert first.times[0].startswith(f"{datetime.now(ZoneInfo('Pacific/Kiritimati')):%A %Y-%m-%d}")
    assert "Pacific/Kiritimati" in first.times[0]
    assert "load_skill" not in first.tool_names

    system.app.set_levels(owner.bot.bearer, {"journal": "r"})
    await owner.send_and_wait("hi")
    assert "/api/journal/trades" in system.provider.model_requests[-1].system_prompt
    assert "/api/todos" not in system.provider.model_requests[-1].system_prompt


async def test_skills_are_listed_and_loaded_on_demand(system, owner):
    skill = {
        "name": "review",
        "description": "Weekly review",
        "body": "Start with the losers.".ljust(validation.MAX_TEXT_CHARS, "."),
        "enabled": True,
    }
    coach = {
        "name": "Coach",
        "system_prompt": "Be a coach.",
        "skills": ["review"],
        "auto_approve_writes": True,
    }
    personas.import_personas(
        system.database, json.dumps({"version": 1, "personas": [coach], "skills": [skill]}).encode()
    )
    bindings.update_binding(system.database, "bot1", persona="coach")
    system.provider.enqueue_replies(make_tool_reply(("load_skill", {"name": "Review"})), "Reviewed")
    await owner.send_and_wait("my week", "Reviewed")
    assert system.provider.model_requests[1].messages[-1]["text"] == skill["body"]
    assert "review: Weekly review" in system.provider.model_requests[0].system_prompt
    assert "losers" not in system.provider.model_requests[0].system_prompt
    owner.send_text("add Asks all the same")
    await owner.wait_for_approval_prompt()


async def test_reads_of_one_round_are_concurrent_and_audited(system, owner):
    fault = system.app.inject_fault("otw_read", "hold", count=5)
    system.provider.enqueue_replies(
        make_tool_reply(*(make_read_call(pick=[f"todos.field{index}"]) for index in range(5)))
    )
    owner.send_text("five")
    await system.wait_until(lambda: len(system.app.get_requests("otw_read")) == 5)
    fault.release.set()
    await owner.wait_for_text("Result:")
    assert [(row["sender"], row["outcome"]) for row in system.list_audit_rows("read")] == [
        (owner.id, "ok")
    ] * 5


async def test_computations_are_announced_sequential_and_limited_to_twenty(system, platform):
    owner = await system.create_owner(platform, {"backtest": "rw"})
    fault = system.app.inject_fault("otw_compute", "hold")
    runs = [("otw_compute", {"path": "/api/backtest/run", "body": {"ticker": f"T{n}"}}) for n in range(22)]
    system.provider.enqueue_replies(make_tool_reply(*runs))
    owner.send_text("sweep")
    await owner.wait_for_text("Computing /api/backtest/run")
    await asyncio.sleep(0.2)
    assert len(system.app.get_requests("otw_compute")) == 1
    fault.release.set()
    await owner.wait_for_text("at most 20 computations")
    assert len(system.app.runs) == 20


async def test_run_ends_after_three_identical_calls_or_25_rounds(system, owner):
    system.provider.enqueue_replies(*[make_tool_reply(make_read_call())] * 3)
    await owner.send_and_wait("loop", "same result 3 times")
    system.provider.enqueue_replies(
        *(make_tool_reply(make_read_call(pick=[f"todos.field{index}"])) for index in range(25))
    )
    await owner.send_and_wait("wander", "at most 25 rounds")
    assert len(system.provider.model_requests) == 28
    await owner.send_and_wait("still usable")


async def test_unknown_tool_is_not_called(system, owner):
    system.provider.enqueue_replies(make_tool_reply(("pair", {"user": "1"})))
    await owner.send_and_wait("try", "no such tool")


async def test_large_result_is_truncated_with_a_hint_and_compacted_at_a_trim(system, platform):
    owner = await system.create_owner(platform, {"histdata": "r"})
    system.provider.enqueue_replies(make_tool_reply(make_read_call(LARGE_PATH)), "Many bars")
    await owner.send_and_wait("bars", "Many bars")
    await owner.send_and_wait("a")
    system.provider.enqueue_replies("word " * 2400 + "end")
    await owner.send_and_wait("b", "end")
    await owner.send_and_wait("d")
    results = [request.messages[2]["text"] for request in system.provider.model_requests[1:]]
    assert "pick" in results[0][-400:]
    assert "head" in results[0][-400:]
    assert history.MAX_RESULT_CHARS >= len(results[0]) > len(results[1]) > len(results[-1])


async def test_oversized_turn_does_not_evict_earlier_turns(system, owner):
    await owner.send_and_wait("my broker is Alpha")
    system.provider.enqueue_replies(
        ScriptedReply("Thought over", reasoning="hm " * history.MAX_HISTORY_CHARS)
    )
    await owner.send_and_wait("think", "Thought over")
    system.provider.enqueue_replies(
        make_tool_reply(make_read_call(pick=["x" * history.MAX_HISTORY_CHARS])), "Looked up"
    )
    await owner.send_and_wait("look", "Looked up")
    await owner.send_and_wait("do that")
    texts = [message["text"] for message in system.provider.model_requests[-1].messages]
    assert texts[0] == "my broker is Alpha"
    assert texts[2:] == ["think", "Thought over", "look", f"{history.CALLS_OMITTED_NOTE}Looked up", "do that"]


async def test_history_keeps_the_start_and_end_of_a_long_answer(system, owner):
    system.provider.enqueue_replies(
        ScriptedReply(f"First {'word ' * history.MAX_OLD_TEXT_CHARS}last", is_at_output_limit=True)
    )
    await owner.send_and_wait("all of it", "output limit")
    await owner.send_and_wait("continue")
    words = system.provider.model_requests[-1].messages[1]["text"].split()
    assert (words[0], words[-1]) == ("First", "last")


async def test_context_overflow_shrinks_the_request_and_retries(system, platform):
    owner = await system.create_owner(platform, {"histdata": "r"})
    for letter in "abc":
        await owner.send_and_wait(letter * 3000, letter * 100)
    system.provider.context_tokens = 2500
    system.provider.enqueue_replies(make_tool_reply(make_read_call(LARGE_PATH)), "Fewer bars")
    await owner.send_and_wait("bars", "Fewer bars")
    system.provider.context_tokens = 300
    await owner.send_and_wait("too small for anything", "more than small can read")
    system.provider.context_tokens = 2500
    await owner.send_and_wait("usable")
