"""A write is sent once, and only after the approval of a prompt that shows it."""

import asyncio
import signal
import time

import pytest

from common.approval.replies import APPROVAL_WORDS, GUARD_SECONDS
from tests.invariants.prompt_parser import parse_tool_call
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call


def list_todo_names(system):
    return [todo["name"] for todo in system.app.todos]


def make_add_call(name):
    return make_write_call(body={"name": name})


def enqueue_two_responses(system):
    system.provider.enqueue_replies(
        make_tool_reply(make_add_call("One")), make_tool_reply(make_add_call("Two"))
    )


async def request_write(owner, text="add Margin"):
    owner.send_text(text)
    return await owner.wait_for_approval_prompt()


async def test_each_approval_word_approves(system, owner):
    for word in (*APPROVAL_WORDS, "YES", "Ok.", "go!", " yes "):
        await request_write(owner, f"add {word.strip()}")
        await owner.send_and_wait(word, "Result:")
    assert len(system.app.writes) == len(APPROVAL_WORDS) + 4


async def test_any_other_reply_refuses_and_is_passed_to_the_model(system, owner):
    for text in ("no", "yes please", "yes?", "ok ok", "no, make it 20", "уes"):
        prompt = await request_write(owner)
        answer = await owner.send_and_wait(text, "Result:")
        assert f"They said: {text}" in answer.text
        assert "Refused. Nothing was sent" in prompt.text
        assert list(prompt.buttons) == ["Ask again"]
    assert system.app.writes == []
    assert {(row["decision"], row["outcome"]) for row in system.list_audit_rows("write")} == {
        ("refused", "not sent")
    }


async def test_edited_group_forwarded_caption_or_foreign_yes_does_not_approve(system, owner):
    prompt = await request_write(owner)
    owner.send_text("yes", kind="group")
    await (await owner.bot.create_paired_user()).send_and_wait("yes")
    assert "Approve" in prompt.buttons
    owner.send_text("yes", kind="forward")
    await owner.wait_for_text("forwarded this")  # The forwarded message goes to the model.
    await owner.wait_until_idle()
    for kind in ("edit", "photo"):
        prompt = await request_write(owner)
        owner.send_text("yes", kind=kind)
        if kind == "edit":
            owner.send_text("no")
        await system.wait_until(lambda prompt=prompt: "Refused" in prompt.text)
        await owner.wait_until_idle()
    assert system.app.writes == []


async def test_button_approves_only_its_own_prompt_and_only_once(system, owner):
    first = await request_write(owner, "add One")
    old_buttons = dict(first.buttons)
    for _ in range(3):
        owner.press_button(first, "Approve")
    await owner.wait_for_text("Result:")
    await owner.wait_until_idle()

    second = await request_write(owner, "add Two")
    platform, account = owner.bot.platform, owner.bot.account
    other, unpaired_user = await owner.bot.create_paired_user(), owner.bot.create_unpaired_user()
    platform.press_button(account, owner.id, first.id, old_buttons["Approve"])
    platform.press_button(account, owner.id, second.id, "yes:guess")
    for user in (other, unpaired_user):
        platform.press_button(account, user.id, second.id, second.buttons["Approve"])
    owner.press_button(second, "Refuse")
    await owner.wait_for_text("refused this write")
    assert list_todo_names(system) == ["One"]
    assert unpaired_user.reactions == []


async def test_yes_before_the_prompt_is_complete_is_not_counted(system, owner):
    system.provider.enqueue_replies(make_tool_reply(make_add_call("Margin"), text="Adding it."))
    fault = owner.bot.platform.inject_fault("send", "hold", skip_count=1)
    owner.send_text("do it")
    await fault.reached.wait()
    owner.send_text("yes")
    await asyncio.sleep(0.2)
    fault.release.set()
    prompt = await owner.wait_for_approval_prompt()
    await owner.wait_for_text("not counted as an approval")
    assert (system.app.writes, bool(prompt.buttons)) == ([], True)
    assert "Adding it" not in prompt.text
    await owner.send_and_wait("yes", "Result:")
    assert list_todo_names(system) == ["Margin"]


async def test_yes_for_the_previous_prompt_is_not_counted(system, owner):
    enqueue_two_responses(system)
    first = await request_write(owner, "add both")
    assert "Two" not in first.text
    fault = owner.bot.platform.inject_fault("send", "hold-answer")
    owner.send_text("yes")
    await owner.wait_for_approval_prompt()
    owner.send_text("yes")  # The send has not returned yet, so this is within GUARD_SECONDS.
    await asyncio.sleep(0.2)
    fault.release.set()
    await owner.wait_for_text("not counted as an approval")
    await asyncio.sleep(GUARD_SECONDS)
    owner.send_text("yes", reply_to_id=first.id)
    await owner.wait_for_text("not counted as an approval")
    assert list_todo_names(system) == ["One"]
    await owner.send_and_wait("yes", "Result:")
    assert list_todo_names(system) == ["One", "Two"]


async def test_timeout_refuses_and_blocks_later_writes_of_the_run(system, owner):
    system.set_setting("confirm-seconds", 1)
    system.provider.enqueue_replies(
        make_tool_reply(make_add_call("One"), make_add_call("Two")), make_tool_reply(make_add_call("Three"))
    )
    prompt = await request_write(owner)
    await owner.wait_for_text("did not answer in time")
    assert "No answer in time" in prompt.text
    await owner.send_and_wait("yes")
    assert (owner.count_messages("🔐"), list(prompt.buttons)) == (1, ["Ask again"])
    assert system.app.writes == []
    assert [row["decision"] for row in system.list_audit_rows("write")] == [
        "timed out",
        "timed out",
        "blocked",
    ]


async def test_call_is_normalised_before_it_is_displayed(system, owner):
    unnormalised_call = make_write_call(
        "post", body='{"name": "Margin"}', validate_only=True, idempotency_key="k"
    )
    system.provider.enqueue_replies(
        make_tool_reply(
            make_write_call(path="/api/todos#/x", body={"name": "x"}), make_read_call("/api/todos#x")
        ),
        make_tool_reply(unnormalised_call),
    )
    prompt = await request_write(owner)
    assert parse_tool_call([prompt]) == make_add_call("Margin")
    assert "validate_only" not in prompt.text
    await owner.send_and_wait("yes", "Result:")
    assert [request.payload for request in system.app.get_requests("otw_write")] == [
        make_add_call("Margin")[1]
    ]
    assert not [request for request in system.app.requests if "#" in str(request.payload.get("path"))]


async def test_long_prompt_spans_messages_and_oversized_prompt_is_rejected(system, owner):
    details = "".join(f"{index:05} " for index in range(1500)).strip()
    system.provider.enqueue_replies(
        make_tool_reply(make_write_call(body={"name": "Long", "details": details}))
    )
    prompt = await request_write(owner)
    assert "Long" in prompt.text
    code_text = "".join(
        text for message in owner.messages for style, text in message.styled_spans if style == "pre"
    )
    assert "".join(details.split()) in "".join(code_text.split())
    await owner.send_and_wait("yes", "Result:")
    assert len(system.app.writes) == 1
    assert "Approved and done" in prompt.text

    system.provider.enqueue_replies(make_tool_reply(make_write_call(body={"name": "x" * 12_000})))
    await owner.send_and_wait("a longer one", "Make it smaller")
    assert owner.count_messages("Approve this write?") == 1


async def test_omitted_fields_are_kept_and_a_changed_row_is_prompted_again(system, owner):
    todo = system.app.add_todo("Roll the hedge", details="Before the open")
    call = make_write_call("PATCH", f"/api/todos/{todo['id']}", {"name": "Close the hedge"})
    system.provider.enqueue_replies(make_tool_reply(call))
    prompt = await request_write(owner)
    assert parse_tool_call([prompt])[1]["body"]["details"] == "Before the open"

    todo["details"] = "After the close"
    owner.press_button(prompt, "Approve")
    second_prompt = await owner.wait_for_approval_prompt()
    assert system.app.writes == []
    owner.press_button(second_prompt, "Approve")
    await owner.wait_for_text("Result:")
    await owner.wait_until_idle()
    assert "The row changed meanwhile. Nothing was sent" in prompt.text
    assert [(todo["name"], todo["details"]) for todo in system.app.todos] == [
        ("Close the hedge", "After the close")
    ]
    assert [row["outcome"] for row in system.list_audit_rows("write")] == ["not sent", "ok"]


@pytest.mark.parametrize("fault_kind", ["502", "tool error"])
async def test_failed_read_after_the_approval_sends_nothing(system, owner, fault_kind):
    path = f"/api/todos/{system.app.add_todo('Roll the hedge')['id']}"
    system.provider.enqueue_replies(make_tool_reply(make_write_call("PATCH", path, {"name": "Close"})))
    prompt = await request_write(owner)
    if fault_kind == "tool error":
        system.app.set_levels(owner.bot.bearer, {"journal": "r"})
    else:
        system.app.inject_fault("otw_read", fault_kind)
    owner.press_button(prompt, "Approve")
    await owner.wait_until_idle()
    assert "❌ Approved, but" in prompt.text
    assert (owner.count_messages("🔐"), system.app.get_requests("otw_write")) == (1, [])


async def test_write_with_a_lost_response_is_not_retried(system, owner):
    system.app.inject_fault("otw_write", "lose")
    prompt = await request_write(owner)
    await owner.send_and_wait("yes", "Result: The write was sent but the app did not confirm it")
    assert owner.count_messages("check before you repeat it") == 1
    assert ("may or may not have run" in prompt.text, prompt.buttons) == (True, {})
    assert len(system.app.get_requests("otw_write")) == 1
    assert system.list_audit_rows("write")[0]["outcome"] == "unknown"


async def test_write_rejected_by_the_app_is_reported_with_the_reason(system, owner):
    prompt = await request_write(owner)
    system.app.set_levels(owner.bot.bearer, {"todos": "r"})
    await owner.send_and_wait("yes", "Result:")
    assert "the app refused it.\nThe reason given:" in prompt.text


async def test_refusal_text_is_in_the_history_after_a_kill(system, owner, worker):
    await request_write(owner)
    fault = system.provider.inject_fault("complete", "hold")
    owner.send_text("No, make it 20")
    await fault.reached.wait()
    await worker.kill()
    await worker.start()
    await owner.wait_for_text("I was restarted")
    await owner.send_and_wait("again")
    assert "They said: No, make it 20" in str(system.provider.model_requests[-1].messages)
    assert owner.count_messages("🔐") == 1


async def test_prompt_warns_after_untrusted_content_was_read(system, platform):
    owner = await system.create_owner(platform, {"todos": "rw", "news": "r"})
    system.app.add_feed_item("Rates hold")

    async def has_warning():
        prompt = await request_write(owner)
        await owner.send_and_wait("no", "Result:")
        return "untrusted content" in prompt.text

    assert not await has_warning()
    system.provider.enqueue_replies(make_tool_reply(make_read_call("/api/feed-items")))
    await owner.send_and_wait("news", "Rates hold")
    assert await has_warning()
    await owner.send_and_wait("/new", "deleted")
    assert not await has_warning()


async def test_restart_keeps_each_receipt_on_its_own_prompt(system, owner, worker):
    enqueue_two_responses(system)
    first = await request_write(owner, "add both")
    fault = owner.bot.platform.inject_fault("edit", "hold")
    owner.send_text("yes")
    await fault.reached.wait()
    second = await owner.wait_for_approval_prompt()  # The pending edit does not delay it.
    await system.wait_until(lambda: system.database.fetch_value("SELECT count(*) FROM approval_prompts") == 2)
    await worker.kill()
    system.database.execute_sql("UPDATE writes SET updated_at = updated_at - 3600")  # The prompt has expired,
    system.database.execute_sql("UPDATE instance SET on_since = on_since - 7200")  # and the gate stayed open.
    system.database.execute_sql("UPDATE bindings SET enabled_since = enabled_since - 7200")
    await worker.start()
    report = await owner.wait_for_text("I was restarted")
    await owner.wait_until_idle()
    assert "Approved and done" in first.text
    assert ("No answer in time" in second.text, list(second.buttons)) == (True, ["Ask again"])
    assert "again" not in report.text  # That would repeat the first write.
    assert list_todo_names(system) == ["One"]


async def test_yes_within_the_guard_interval_is_not_counted_when_delivered_late(system, owner, worker):
    enqueue_two_responses(system)
    await request_write(owner, "add both")
    owner.send_text("yes")
    await owner.wait_for_approval_prompt()
    await system.wait_until(
        lambda: "Two" in str(system.database.fetch_value("SELECT max(elements) FROM approval_prompts"))
    )
    worker.process.send_signal(signal.SIGSTOP)
    owner.send_text("yes")
    owner.send_text("yes")
    await asyncio.sleep(GUARD_SECONDS + 2)
    worker.process.send_signal(signal.SIGCONT)
    await owner.wait_for_text("not counted as an approval")
    await owner.wait_for_text("not counted as an approval")
    assert list_todo_names(system) == ["One"]


async def test_prompt_after_a_restart_has_a_guard_interval(system, owner, worker):
    await request_write(owner, "add One")
    await system.wait_until(lambda: system.database.fetch_value("SELECT 1 FROM approval_prompts"))
    await worker.kill()
    fault = owner.bot.platform.inject_fault(
        "send", "hold-answer", predicate=lambda payload: "Refuse" in str(payload)
    )
    await worker.start()
    await fault.reached.wait()
    owner.send_text("yes")  # The send has not returned yet, so this is within GUARD_SECONDS.
    await system.wait_until(system.has_waiting_job)
    fault.release.set()
    await owner.wait_for_text("not counted as an approval")
    assert system.app.writes == []


async def test_button_press_after_token_expiry_reports_the_reason(system, owner):
    prompt = await request_write(owner)
    expiry = time.time() + 1.5  # The token then expires by time, not through a settings change.
    system.database.execute_sql("UPDATE tokens SET expires_at = ?", expiry)
    await system.wait_until(lambda: time.time() > expiry)
    owner.press_button(prompt, "Approve")
    await owner.wait_for_text("has expired")
    assert system.app.writes == []
