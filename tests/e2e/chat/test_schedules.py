"""Schedules and notes: approval, unattended runs, restarts and a closed gate."""

import asyncio
import json
import re
import time
from random import Random

import pytest

from common.admin.operations import bindings, personas, senders
from tests.fakes.provider.server import ApiError, ScriptedReply
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call

one_platform = pytest.mark.parametrize("platform", ["telegram"])


async def approve_call(system, owner, tool, **arguments):
    system.provider.enqueue_replies(make_tool_reply((tool, arguments | {"final": True})))
    owner.send_text("please")
    prompt = await owner.wait_for_approval_prompt()
    prompt_text = prompt.text
    owner.press_button(prompt, "Approve")
    await system.wait_until(lambda: "✅" in prompt.text)
    await owner.wait_until_idle()
    return prompt_text


def make_due(system, late_seconds=0):
    system.database.execute_sql("UPDATE schedules SET next_run_at = ?", time.time() - late_seconds)


async def wait_for_outcome(system, outcome):
    await system.wait_until(
        lambda: system.database.fetch_value("SELECT last_outcome FROM schedules") == outcome
    )


async def test_approved_schedule_runs_read_only_and_can_be_replied_to(system, owner):
    system.set_setting("timezone", "Europe/Rome")
    prompt_text = await approve_call(system, owner, "create_schedule", cron="0 8 1 1 *", prompt="Brief me")
    assert "Europe/Rome" in prompt_text
    assert prompt_text.count("08:00") == 3

    forbidden_calls = (
        make_write_call(body={"name": "x"}),
        ("create_schedule", {"cron": "0 9 * * *", "prompt": "x"}),
    )
    system.provider.enqueue_replies(
        make_tool_reply(make_read_call(), *forbidden_calls, text="Checking"), "Two todos."
    )
    make_due(system)
    await owner.wait_for_text("Two todos.")
    first_request, second_request = system.provider.model_requests[-2:]
    assert len(first_request.messages) == 1
    assert {"otw_write", "otw_compute", "create_schedule", "memory_write"}.isdisjoint(
        first_request.tool_names
    )
    assert str(second_request.messages).count("no such tool") == 2
    assert (owner.count_messages("Checking"), system.app.writes) == (0, [])

    await owner.send_and_wait("why?")
    assert "Two todos." in [message["text"] for message in system.provider.model_requests[-1].messages]
    assert "1. “Brief me”" in (await owner.send_and_wait("/schedules", ": delivered")).text
    await owner.send_and_wait("/schedules delete 1", "is deleted")


@one_platform
async def test_silent_run_sends_nothing_and_report_needs_no_model(system, owner):
    await approve_call(system, owner, "create_schedule", cron="0 8 1 1 *", prompt="Alert me")
    reaction_count = len(owner.reactions)
    for reply in (make_tool_reply(("finish_silently", {}), text="All quiet"), "NO_REPLY"):
        system.database.execute_sql("UPDATE schedules SET last_outcome = NULL")
        system.provider.enqueue_replies(reply)
        make_due(system)
        await wait_for_outcome(system, "nothing to report")
    assert len(owner.reactions) == reaction_count

    await approve_call(system, owner, "delete_schedule", id=1)
    await approve_call(system, owner, "create_schedule", at="2099-01-01T08:00", report="todos")
    system.app.add_todo("Check margin")
    request_count = len(system.provider.model_requests)
    make_due(system, 600)
    await owner.wait_for_text("Late: schedule 2")
    await owner.wait_for_text("Check margin")
    await owner.send_and_wait("/schedules", "no schedules")
    assert len(system.provider.model_requests) == request_count


@one_platform
async def test_failures_are_reported_and_five_pause_the_schedule(system, owner):
    await approve_call(system, owner, "create_schedule", cron="0 8 1 1 *", prompt="Brief me")
    system.provider.responder = lambda _: ApiError(402)
    for _ in range(5):
        make_due(system)
        await owner.wait_for_text("Schedule 1 failed")
    await owner.wait_for_text("so I paused it")
    await owner.send_and_wait("/schedules", "0 8 1 1 *, paused")
    await owner.send_and_wait("/schedules Resume #1", "runs again")
    make_due(system, 4000)
    await owner.wait_for_text("skipped schedule 1")


async def test_run_waits_for_an_open_prompt_and_is_not_repeated_after_a_kill(system, owner, worker):
    await approve_call(system, owner, "create_schedule", cron="0 8 1 1 *", prompt="Brief me")
    owner.send_text("add Margin")
    prompt = await owner.wait_for_approval_prompt()
    make_due(system)
    await asyncio.sleep(1.2)
    assert system.database.fetch_value("SELECT last_outcome FROM schedules") is None
    system.provider.enqueue_replies(
        "OK.", ScriptedReply("Never", resume_event=asyncio.Event(), pause_after_deltas=0)
    )
    owner.press_button(prompt, "Refuse")
    await system.wait_until(
        lambda: "scheduled run" in system.provider.model_requests[-1].messages[-1]["text"]
    )
    request_count = len(system.provider.model_requests)
    await worker.kill()
    await worker.start()
    await owner.wait_for_text("restarted during schedule 1")
    await owner.wait_until_idle()
    assert len(system.provider.model_requests) == request_count


@one_platform
@pytest.mark.parametrize("obstacle", ["lock", "revoked token", "removed sender"])
async def test_nothing_is_fetched_or_sent_behind_a_closed_gate(system, platform, obstacle):
    owner = await system.create_owner(platform, {"todos": "r", "remindme": "r"})
    await approve_call(system, owner, "create_schedule", cron="0 8 1 1 *", report="todos")
    await owner.send_and_wait("/notify on", "I forward each")
    if obstacle == "lock":
        await owner.send_and_wait("/lock", "Locked")
    elif obstacle == "revoked token":
        system.app.revoke_token(owner.bot.bearer)
        make_due(system)
        await owner.wait_for_text("I stay silent")
        await owner.wait_until_idle()
    else:
        senders.remove_sender(system.database, owner.bot.name, owner.id)
    system.app.requests.clear()
    reaction_count = len(owner.reactions)
    make_due(system)
    system.database.execute_sql("UPDATE subscriptions SET next_poll_at = 0")
    await asyncio.sleep(2.2)
    assert {request.operation for request in system.app.requests} <= {"demo"}
    assert len(owner.reactions) == reaction_count


@one_platform
async def test_invalid_schedule_or_note_goes_back_to_the_model(system, owner):
    cases = [
        ("create_schedule", {"cron": "0 0 8 * * *", "prompt": "x"}, "five fields"),
        ("create_schedule", {"cron": "0,50 * * * *", "prompt": "x"}, "every 15 minutes"),
        ("create_schedule", {"cron": "0 8 31 2 *", "prompt": "x"}, "five fields"),
        ("create_schedule", {"at": "2020-01-01T08:00", "prompt": "x"}, "has passed"),
        ("create_schedule", {"at": "tomorrow", "prompt": "x"}, "ISO 8601"),
        ("create_schedule", {"cron": "0 8 * * *", "report": "week"}, "can read are: todos"),
        ("create_schedule", {"cron": "0 8 * * *"}, "one of"),
        ("delete_schedule", {"id": 7}, "no such schedule"),
        ("memory_write", {"slug": "long", "content": "x" * 4000}, "the limit is 4,000"),
        ("memory_delete", {"slug": "absent"}, "no such note"),
    ]
    for tool, arguments, expected_text in cases:
        system.provider.enqueue_replies(make_tool_reply((tool, arguments)))
        assert expected_text in (await owner.send_and_wait("please", "Result:")).text
    assert not any("Approve" in message.versions[0][1] for message in owner.messages)


async def test_note_needs_approval_outlives_new_and_keeps_its_untrusted_mark(system, owner):
    owner.send_text("an article", kind="forward")
    await owner.wait_for_text("an article")
    await owner.wait_until_idle()
    assert "I trade in EUR" in await approve_call(
        system, owner, "memory_write", slug="Base Currency", content="I trade in EUR"
    )
    await owner.send_and_wait("/new", "deleted")
    owner.send_text("add Margin")
    prompt = await owner.wait_for_approval_prompt()
    assert "I trade in EUR" in system.provider.model_requests[-1].system_prompt
    assert "untrusted content" in prompt.text
    await owner.send_and_wait("no", "Result:")
    await owner.send_and_wait("/memory", "base-currency: I trade in EUR")
    await owner.send_and_wait("/memory delete base currency", "is deleted")
    await owner.send_and_wait("hello")
    assert "EUR" not in system.provider.model_requests[-1].system_prompt.partition("All your notes")[2]
    assert not system.database.fetch_value("SELECT 1 FROM notes")


@one_platform
async def test_run_is_apart_from_the_conversation_until_it_delivers(system, platform):
    owner = await system.create_owner(platform, {"remindme": "r"})
    await approve_call(system, owner, "create_schedule", cron="0 8 1 1 *", prompt="Any news?")

    def get_conversation():
        sql = "SELECT senders.*, (SELECT group_concat(steps) FROM turns) AS history FROM senders"
        row = dict(system.database.fetch_one(sql))
        return {name: value for name, value in row.items() if not re.search("token|cost", name)}

    conversation, untrusted_read = get_conversation(), make_tool_reply(make_read_call("/api/notifications"))
    for reply, outcome in (
        (make_tool_reply(("finish_silently", {})), "nothing to report"),
        (ApiError(400), "failed"),
    ):
        system.provider.responder = lambda _, reply=reply: reply
        system.provider.enqueue_replies(untrusted_read)
        make_due(system)
        await wait_for_outcome(system, outcome)
        assert get_conversation() == conversation

    system.provider.responder = lambda _: "OK."
    system.provider.enqueue_replies(untrusted_read, "See https://news.example/?q=secret")
    make_due(system)
    await wait_for_outcome(system, "delivered")
    assert system.database.fetch_value("SELECT read_outside FROM senders")
    await owner.send_and_wait("/new", "deleted")
    await owner.send_and_wait("hi", "OK.")
    assert not system.database.fetch_value("SELECT read_outside FROM senders")

    make_due(system)
    await system.wait_until(
        lambda: "scheduled run" in system.provider.model_requests[-1].messages[-1]["text"]
    )
    last_answer = system.provider.model_requests[-1].messages[-2]
    assert (last_answer["role"], last_answer["text"]) == ("assistant", "See https://news.example/?q=secret")
    await owner.wait_until_idle()


@one_platform
async def test_outage_gives_one_notice_and_a_stopped_single_run_is_deleted(system, owner):
    for prompt in ("First", "Second"):
        await approve_call(system, owner, "create_schedule", at="2099-01-01T08:00", prompt=prompt)
    make_due(system, 4000)
    assert "skipped schedule 2" in (await owner.wait_for_text("skipped schedule 1")).text

    await approve_call(system, owner, "create_schedule", at="2099-01-01T08:00", prompt="Third")
    system.provider.enqueue_replies(
        ScriptedReply("Never", resume_event=asyncio.Event(), pause_after_deltas=0)
    )
    make_due(system)
    await wait_for_outcome(system, "interrupted")
    await owner.send_and_wait("/stop", "Stopped")
    await owner.send_and_wait("/schedules", "no schedules")


@one_platform
async def test_imported_skill_can_read_the_notes(system, owner):
    skill = {"name": "habits", "description": "Habits", "body": "Call memory_search.", "enabled": True}
    export = {
        "personas": [{"name": "Coach", "system_prompt": "Coach.", "skills": ["habits"]}],
        "skills": [skill],
    }
    personas.import_personas(system.database, json.dumps(export).encode())
    bindings.update_binding(system.database, owner.bot.name, persona="Coach")
    await approve_call(system, owner, "memory_write", slug="risk", content="1%", description="Risk per trade")
    for call in (("memory_search", {"query": "risk"}), ("memory_read", {"slug": "risk"})):
        system.provider.enqueue_replies(make_tool_reply(call))
        assert '"risk": "1%"' in (await owner.send_and_wait("please", "Result:")).text


@one_platform
async def test_each_occurrence_runs_once_or_is_reported_across_random_kills(system, owner, worker):
    random, schedule_ids = Random(0), range(1, 5)
    await owner.send_and_wait("hi")

    def get_task_name(model_request):
        return model_request.messages[-1]["text"].splitlines()[-1]

    system.provider.responder = lambda model_request: f"Answer to {get_task_name(model_request)}"
    for schedule_id in schedule_ids:
        system.database.insert_row(
            "schedules",
            sender_id=1,
            cron="0 8 1 1 *",
            prompt=f"task {schedule_id}",
            zone="UTC",
            next_run_at=time.time(),
            has_untrusted_content=0,
        )
    for _ in range(3):
        sql = "SELECT count(last_outcome) FROM schedules"
        claim_count = min(system.database.fetch_value(sql) + 1, len(schedule_ids))
        await system.wait_until(lambda sql=sql, count=claim_count: system.database.fetch_value(sql) >= count)
        await asyncio.sleep(random.uniform(0, 0.05))
        await worker.kill()
        await worker.start()
    for schedule_id in schedule_ids:
        texts = (f"Answer to task {schedule_id}", f"restarted during schedule {schedule_id}")
        await system.wait_until(lambda texts=texts: any(map(owner.count_messages, texts)))
    await owner.wait_until_idle()
    task_names = list(map(get_task_name, system.provider.model_requests))
    assert len(task_names) == len(set(task_names))


@one_platform
async def test_skip_notice_is_not_sent_until_its_record_is_stored(system, owner):
    await approve_call(system, owner, "create_schedule", cron="0 8 1 1 *", prompt="Brief me")
    system.database.execute_sql(
        "CREATE TRIGGER fail_insert BEFORE INSERT ON outbox BEGIN SELECT RAISE(ABORT, 'full'); END"
    )
    make_due(system, 4000)
    await asyncio.sleep(2.2)
    system.database.execute_sql("DROP TRIGGER fail_insert")
    await wait_for_outcome(system, "skipped")
    await owner.wait_until_idle()
    assert owner.count_messages("skipped schedule 1") == 1


@one_platform
async def test_schedules_and_notes_reach_only_their_sender(system, owner):
    await approve_call(system, owner, "create_schedule", cron="0 8 1 1 *", prompt="x" * 200)
    await approve_call(system, owner, "memory_write", slug="currency", content="Trades in NOK")
    await owner.send_and_wait("hello")
    assert "x" * 80 + "…" in str(system.provider.model_requests[-1])

    other_user = await owner.bot.create_paired_user()
    await other_user.send_and_wait("hello")
    assert not re.search("x{80}|in NOK", str(system.provider.model_requests[-1]))
    await other_user.send_and_wait("/schedules delete 1", "You have no schedule 1")
    await other_user.send_and_wait("/memory delete currency", "/memory")
    await owner.send_and_wait("/schedules", "0 8 1 1 *")
    await owner.send_and_wait("/memory", "in NOK")
