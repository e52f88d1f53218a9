"""The writes of one response: one prompt, their order, their receipt, and `final`."""

import pytest

from tests.fakes.app.server import FakeApp
from tests.invariants.prompt_parser import parse_tool_calls
from tests.support.harness import SystemHarness
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call

telegram_only = pytest.mark.parametrize("platform", ["telegram"])


def make_add_calls(count, **arguments):
    return [make_write_call(body={"name": f"Todo {number}"}, **arguments) for number in range(1, count + 1)]


async def request_writes(owner, *calls):
    owner.bot.system.provider.enqueue_replies(make_tool_reply(*calls))
    owner.send_text("Please do it.")
    return await owner.wait_for_approval_prompt()


def list_sent_calls(system):
    return [("otw_write", request.payload) for request in system.app.get_requests("otw_write")]


def list_audit_states(system):
    return [(row["decision"], row["outcome"]) for row in system.list_audit_rows("write")]


async def test_final_batch_takes_one_approval_and_one_model_call(system, owner):
    prompt = await request_writes(owner, *make_add_calls(3, final=True))
    assert list(prompt.buttons) == ["Approve all", "One by one", "Refuse"]
    assert parse_tool_calls([prompt]) == make_add_calls(3)
    owner.send_text("yes")
    await owner.wait_for_text("✅ Approved and done.")
    await owner.wait_until_idle()
    assert list_sent_calls(system) == make_add_calls(3)
    assert list_audit_states(system) == [("approved", "ok")] * 3
    assert (len(system.provider.model_requests), owner.messages[-1], list(prompt.buttons)) == (
        1,
        prompt,
        ["Undo"],
    )
    await owner.send_and_wait("thanks")
    assert "ended early" not in str(system.provider.model_requests[-1].messages)


async def test_refusal_in_one_by_one_drops_the_rest_and_ask_again_offers_them(system, owner):
    owner.press_button(await request_writes(owner, *make_add_calls(4)), "One by one")
    owner.press_button(await owner.wait_for_approval_prompt(), "Approve")
    second_prompt = await owner.wait_for_approval_prompt()
    assert "2 of 4" in second_prompt.text
    await owner.send_and_wait("no wait, wrong account", "They said: no wait, wrong account")
    assert "2 later writes were not sent either." in second_prompt.text
    assert list_audit_states(system) == [
        ("approved", "ok"),
        ("refused", "not sent"),
        *[("blocked", "not sent")] * 2,
    ]

    owner.press_button(second_prompt, "Ask again")
    owner.press_button(await owner.wait_for_approval_prompt(), "Approve all")
    await owner.wait_until_idle()
    assert list_sent_calls(system) == make_add_calls(4)
    assert len(system.provider.model_requests) == 2


async def test_writes_past_the_limit_get_another_prompt(system, owner):
    first_prompt = await request_writes(owner, *make_add_calls(27, final=True))
    owner.press_button(first_prompt, "Approve all")
    second_prompt = await owner.wait_for_approval_prompt()
    assert "26 to 27 of 27" in second_prompt.text
    assert list_sent_calls(system) == make_add_calls(25)
    owner.press_button(second_prompt, "Approve all")
    await owner.wait_until_idle()
    assert list_sent_calls(system) == make_add_calls(27)
    assert all("✅ Approved and done." in prompt.text for prompt in (first_prompt, second_prompt))


@telegram_only
async def test_invalid_write_costs_no_tap_and_a_read_prevents_final(system, owner):
    system.provider.enqueue_replies(make_tool_reply(*make_add_calls(1), make_write_call(body={"title": "x"})))
    prompt = await request_writes(
        owner, *make_add_calls(1, final=True), make_read_call(), *make_add_calls(2)[1:]
    )
    assert "title" in system.provider.model_requests[1].messages[-1]["text"]
    assert (owner.count_messages("🔐"), parse_tool_calls([prompt])) == (1, make_add_calls(2))
    await owner.send_and_wait("yes", "Result:")


@telegram_only
async def test_later_write_to_a_row_builds_on_the_earlier_one(system, owner):
    path = f"/api/todos/{system.app.add_todo('Roll')['id']}"
    calls = (make_write_call("PATCH", path, body) for body in ({"details": "ES"}, {"name": "Roll futures"}))
    await request_writes(owner, *calls)
    await owner.send_and_wait("yes", "Result:")
    assert [(todo["name"], todo["details"]) for todo in system.app.todos] == [("Roll futures", "ES")]


@telegram_only
async def test_changed_row_within_a_batch_is_prompted_again_with_the_rest(system, owner):
    todo, (first_call, last_call) = system.app.add_todo("Roll"), make_add_calls(2)
    update_call = make_write_call("PATCH", f"/api/todos/{todo['id']}", {"name": "Roll futures"})
    prompt = await request_writes(owner, first_call, update_call, last_call)
    todo["details"] = "Edited in the browser"
    owner.press_button(prompt, "Approve all")
    second_prompt = await owner.wait_for_approval_prompt()
    assert list_sent_calls(system) == [first_call]
    await owner.wait_for_text("✅ No. 1: done.\n↩️ No. 2-3: not sent, because a row changed meanwhile.")
    owner.press_button(second_prompt, "Approve all")
    await owner.wait_until_idle()
    assert list_sent_calls(system) == [first_call, *parse_tool_calls([second_prompt])]


@telegram_only
async def test_stop_within_a_batch_leaves_a_true_receipt(system, owner):
    prompt = await request_writes(owner, *make_add_calls(3))
    fault = system.app.inject_fault("otw_write", "hold", skip_count=1)
    owner.press_button(prompt, "Approve all")
    await fault.reached.wait()
    owner.send_text("/stop")
    await owner.wait_for_text("Stopping.")
    fault.release.set()
    await owner.wait_until_idle()
    assert prompt.text.endswith("✅ No. 1-2: done.\n🚫 No. 3: not sent.")
    assert list_sent_calls(system) == make_add_calls(2)


@telegram_only
async def test_restart_within_a_batch_offers_only_the_unsent_writes(system, owner, worker):
    prompt = await request_writes(owner, *make_add_calls(4))
    fault = system.app.inject_fault("otw_write", "hold-answer", skip_count=1)
    owner.press_button(prompt, "Approve all")
    await fault.reached.wait()
    await worker.kill()
    await worker.start()
    new_prompt = await owner.wait_for_approval_prompt()
    assert (parse_tool_calls([new_prompt]), list_sent_calls(system)) == (
        make_add_calls(4)[2:],
        make_add_calls(2),
    )
    owner.press_button(new_prompt, "Approve all")
    await owner.wait_until_idle()
    assert (
        "✅ No. 1: done.\n❓ No. 2: sent, and may or may not have run.\n🚫 No. 3-4: not sent." in prompt.text
    )
    assert list_sent_calls(system) == make_add_calls(4)


@telegram_only
async def test_empty_answer_after_a_write_gives_no_advice_to_repeat_it(system, owner):
    prompt = await request_writes(owner, *make_add_calls(1))
    system.provider.responder = lambda _: ""
    owner.press_button(prompt, "Approve")
    await owner.wait_until_idle()
    assert ("Approved and done" in prompt.text, owner.count_messages("again")) == (True, 0)


class FaultyApp(FakeApp):
    """Fails in the way that `defect` names on the todo "Todo 2", after storing it."""

    defect = ""

    def _call_tool(self, name, arguments, bearer):
        result = super()._call_tool(name, arguments, bearer)
        if arguments.get("body") != {"name": "Todo 2"}:
            return result
        if self.defect == "500":
            return {
                "result": {
                    "content": [{"type": "text", "text": "HTTP 500 Internal Server Error: x"}],
                    "isError": True,
                }
            }
        next(todo for todo in self.todos if todo["name"] == "Todo 2")["name"] = "Something else"
        return result


@pytest.mark.parametrize(
    ("defect", "expected_line"),
    [("500", "sent, and may or may not have run"), ("different", "sent, but the app stored something else")],
)
async def test_batch_stops_at_a_server_error_or_a_failed_verification(tmp_path, defect, expected_line):
    async with SystemHarness(tmp_path, ["telegram"], app=FaultyApp()) as system:
        owner, system.app.defect = await system.create_owner("telegram"), defect
        prompt = await request_writes(owner, *make_add_calls(3, final=True))
        await owner.send_and_wait("yes", "Result: Not sent")
        assert f"✅ No. 1: done.\n❓ No. 2: {expected_line}.\n🚫 No. 3: not sent." in prompt.text
        assert list_sent_calls(system) == make_add_calls(2)


@pytest.mark.parametrize("second_platform", ["telegram", "slack"])  # In the same worker, and in another.
async def test_concurrent_updates_of_one_row_prompt_the_second_sender_again(tmp_path, second_platform):
    async with SystemHarness(tmp_path, {"telegram", second_platform}) as system:
        first, second = await system.create_owner("telegram"), await system.create_owner(second_platform)
        path = f"/api/todos/{system.app.add_todo('Roll')['id']}"
        first_prompt = await request_writes(first, make_write_call("PATCH", path, {"details": "ES"}))
        second_prompt = await request_writes(second, make_write_call("PATCH", path, {"name": "Roll futures"}))
        fault = system.app.inject_fault("otw_write", "hold")
        first.press_button(first_prompt, "Approve")
        await fault.reached.wait()
        second.press_button(second_prompt, "Approve")
        await system.wait_until(lambda: "Approved" in second_prompt.text)
        fault.release.set()
        await system.wait_until(lambda: "The row changed" in second_prompt.text)
        second.press_button(await second.wait_for_approval_prompt(), "Approve")
        await second.wait_until_idle()
        assert [(todo["name"], todo["details"]) for todo in system.app.todos] == [("Roll futures", "ES")]
