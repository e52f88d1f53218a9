"""Undo, Ask again and /changes, which run with no model call."""

import pytest

from common.admin.operations import senders
from tests.support.scripted_model import make_tool_reply, make_write_call

telegram_only = pytest.mark.parametrize("platform", ["telegram"])


async def approve_next_prompt(owner):
    prompt = await owner.wait_for_approval_prompt()
    owner.press_button(prompt, next(iter(prompt.buttons)))
    await owner.wait_until_idle()
    return prompt


async def execute_calls(owner, *calls):
    owner.bot.system.provider.enqueue_replies(make_tool_reply(*calls))
    owner.send_text("Please do it.")
    return await approve_next_prompt(owner)


async def refuse_write(owner):
    owner.send_text("add Margin")
    prompt = await owner.wait_for_approval_prompt()
    await owner.send_and_wait("no", "Result:")
    return prompt


def list_todos(system):
    return [(todo["name"], todo["details"]) for todo in system.app.todos]


async def test_undo_walks_back_through_approvals_and_changes_lists_them(system, owner):
    path = f"/api/todos/{system.app.add_todo('Roll', details='ES')['id']}"
    await execute_calls(owner, make_write_call("PATCH", path, {"name": "Roll futures"}, final=True))
    receipt = await execute_calls(owner, make_write_call(body={"name": "Margin"}, final=True))
    await owner.send_and_wait("/new", "deleted")
    owner.press_button(receipt, "Undo")
    await approve_next_prompt(owner)
    assert list_todos(system) == [("Roll futures", "ES")]
    owner.send_text("/undo")
    await approve_next_prompt(owner)
    assert list_todos(system) == [("Roll", "ES")]
    await owner.send_and_wait("/undo", "nothing to undo")
    owner.press_button(receipt, "Undo")
    await owner.wait_for_text("already undone")

    lines = (await owner.send_and_wait("/changes 2", "Your changes")).text.splitlines()[1:]
    assert [line.rpartition(" (")[2] for line in lines] == ["undone)", "undone)", "an undo)", "an undo)"]
    assert "Margin" in lines[1]
    assert len(system.provider.model_requests) == 2
    await owner.send_and_wait("what did I do?")
    assert "DELETE" in str(system.provider.model_requests[-1].body)


@telegram_only
async def test_undo_is_declined_if_the_row_changes_before_or_during_its_prompt(system, owner):
    await execute_calls(owner, make_write_call(body={"name": "Margin"}, final=True))
    owner.send_text("/undo")
    prompt = await owner.wait_for_approval_prompt()
    system.app.todos[0]["details"] = "Edited in the browser"
    owner.press_button(prompt, "Approve")
    await owner.wait_until_idle()
    reason = owner.texts[-1]
    await owner.wait_for_text(reason)
    await owner.send_and_wait("/undo", reason)
    assert (owner.count_messages("🔐"), len(system.app.writes)) == (2, 1)


@telegram_only
async def test_undo_tool_reverses_only_the_named_writes_of_its_own_sender(system, owner):
    await execute_calls(owner, *(make_write_call(body={"name": name}, final=True) for name in "ABC"))
    first_id, _, third_id = (row["id"] for row in system.list_audit_rows("write"))
    other = await owner.bot.create_paired_user()
    for user, ids, expected_text in (
        (other, [first_id], "no stored change"),
        (owner, "1", "list of integers"),
    ):
        system.provider.enqueue_replies(make_tool_reply(("undo_write", {"ids": ids})))
        await user.send_and_wait("undo that", expected_text)
    await other.send_and_wait("/changes", "no changes")

    await execute_calls(owner, ("undo_write", {"ids": [first_id, third_id]}))
    assert list_todos(system) == [("B", "")]
    assert system.provider.model_requests[-1].messages[-1]["text"].count("DELETE /api/todos/") >= 2
    sql = "SELECT after ->> 'name' AS name FROM changes WHERE method = 'POST' AND NOT undone"
    system.provider.enqueue_replies(make_tool_reply(("query_rows", {"sql": sql})))
    assert '["B"]' in (await owner.send_and_wait("what is left?", "Rows: 1")).text
    await execute_calls(owner, ("undo_write", {"final": True}))
    assert list_todos(system) == []


@telegram_only
async def test_changes_follow_the_token_and_snapshots_leave_with_their_sender(system, owner):
    await execute_calls(owner, make_write_call(body={"name": "Margin"}, final=True))
    for argument in ("0", "-1", "week", "99999"):
        await owner.send_and_wait(f"/changes {argument}", "Give a number of days")
    await owner.send_and_wait("/changes", "Your changes")
    system.app.set_levels(owner.bot.bearer, {"journal": "r"})
    await owner.send_and_wait("/changes", "no changes")
    senders.remove_sender(system.database, owner.bot.name, owner.id)
    assert not system.database.fetch_all("SELECT * FROM writes")
    assert system.list_audit_rows("write")


@telegram_only
async def test_ask_again_is_void_after_use_a_later_prompt_new_or_a_day(system, owner):
    async def assert_void(prompt):
        owner.press_button(prompt, "Ask again")
        await owner.wait_for_text("works once")
        await owner.wait_until_idle()

    first_prompt, second_prompt = await refuse_write(owner), await refuse_write(owner)
    await assert_void(first_prompt)
    await owner.send_and_wait("/new", "deleted")
    await assert_void(second_prompt)
    prompt = await refuse_write(owner)
    system.database.execute_sql("UPDATE writes SET updated_at = updated_at - 86401")
    await assert_void(prompt)
    prompt = await refuse_write(owner)
    owner.press_button(prompt, "Ask again")
    await approve_next_prompt(owner)
    await assert_void(prompt)
    assert list_todos(system) == [("Margin", "")]


@telegram_only
async def test_ask_again_reads_the_row_again(system, owner):
    todo = system.app.add_todo("Roll")
    system.provider.enqueue_replies(
        make_tool_reply(make_write_call("PATCH", f"/api/todos/{todo['id']}", {"name": "X"}))
    )
    prompt = await refuse_write(owner)
    todo["details"] = "Edited in the browser"
    owner.press_button(prompt, "Ask again")
    prompt = await owner.wait_for_approval_prompt()
    assert "Edited in the browser" in prompt.text
    owner.press_button(prompt, "Refuse")
    await owner.wait_until_idle()
    system.app.todos.clear()
    owner.press_button(prompt, "Ask again")
    await owner.wait_for_text("I cannot ask about")
