"""Which messages pass the gate, and when a settings change takes effect."""

import asyncio

import pytest

from common.admin.operations import bindings, senders, tokens
from tests.fakes.provider.server import ScriptedReply
from tests.support.scripted_model import make_read_call, make_tool_reply


def get_denial_counts(system):
    return {row["action"]: row["count"] for row in system.list_audit_rows("refusal")}


async def test_unpaired_user_gets_no_reaction_and_causes_no_model_or_app_call(system, owner):
    system.set_setting("rate-limit", 2)
    system.app.requests.clear()
    unpaired_user = owner.bot.create_unpaired_user()
    for text in ("list", "/help", "/lock", "yes", "000000"):
        unpaired_user.send_text(text)
    unpaired_user.send_text("a caption", kind="photo")
    await system.wait_until(lambda: get_denial_counts(system).get("not paired") == 6)
    assert not system.provider.model_requests
    assert {request.operation for request in system.app.requests} <= {"demo"}
    await owner.send_and_wait("mine")
    assert unpaired_user.reactions == []
    assert all(row["detail"] is None and row["sender"] is None for row in system.list_audit_rows("refusal"))


async def test_only_direct_human_messages_run(system, owner):
    await owner.send_and_wait("first")
    for kind in ("group", "bot"):
        owner.send_text(f"by {kind}", kind=kind)
    await owner.send_and_wait("last")
    assert [request.messages[-1]["text"] for request in system.provider.model_requests] == ["first", "last"]
    assert len(owner.messages) == 3


async def test_non_text_message_gets_one_notice(system, owner):
    owner.send_input("unreadable")
    await owner.wait_for_text("cannot read that kind")
    await owner.wait_until_idle()
    assert not system.provider.model_requests


async def test_redelivered_message_runs_once(system, owner):
    message_id = owner.send_text("once")
    await owner.wait_for_text("You said: once")
    owner.bot.platform.redeliver_message(owner.bot.account, owner.id, message_id)
    await owner.send_and_wait("next")
    assert len(system.provider.model_requests) == 2


@pytest.mark.parametrize("switch", ["global", "binding"])
async def test_message_sent_while_off_never_runs(system, owner, switch):
    def set_enabled(is_enabled):
        system.set_switch(is_enabled) if switch == "global" else bindings.set_binding_enabled(
            system.database, "bot1", is_enabled
        )

    set_enabled(False)
    await system.wait_until(lambda: not owner.bot.account.listener_count)
    for text in ("add Too late", "/lock", "more"):
        owner.send_text(text)
    set_enabled(True)
    await owner.wait_for_text("I was switched off")
    await owner.send_and_wait("back")
    assert owner.count_messages("I was switched off") == 1
    assert len(system.provider.model_requests) == 1


@pytest.mark.parametrize(
    ("blocking_options", "restoring_options", "expected_text"),
    [
        ({"is_external": False}, {"is_external": True}, "--external"),
        ({"expires": "2020-01-01"}, {"expires": ""}, "expired"),
    ],
)
async def test_blocked_token_is_reported_once_and_affects_only_its_binding(
    system, owner, platform, blocking_options, restoring_options, expected_text
):
    other = await system.create_owner(platform)
    tokens.update_token(system.database, "bot1", **blocking_options)
    await owner.send_and_wait("one", expected_text)
    owner.send_text("two")
    await system.wait_until(lambda: sum(get_denial_counts(system).values()) == 2)
    await other.send_and_wait("unharmed")
    tokens.update_token(system.database, "bot1", **restoring_options)
    await owner.send_and_wait("three")
    assert owner.count_messages(expected_text) == 1
    assert [request.messages[-1]["text"] for request in system.provider.model_requests] == [
        "unharmed",
        "three",
    ]


async def test_token_is_validated_by_the_app_before_the_model_is_called(system, owner):
    await owner.send_and_wait("one")
    system.app.set_levels(owner.bot.bearer, {"todos": "r"})
    await owner.send_and_wait("two")
    assert ["otw_write" in request.tool_names for request in system.provider.model_requests] == [True, False]

    system.app.revoke_token(owner.bot.bearer)
    await owner.send_and_wait("three", "I stay silent")
    reaction_count = len(owner.reactions)
    for _ in range(12):
        owner.send_text("more")
    await system.wait_until(lambda: get_denial_counts(system).get("token refused by the app") == 13)
    assert len(owner.reactions) == reaction_count
    assert len(system.provider.model_requests) == 2
    assert "token" in owner.bot.status.reason

    tokens.update_token(system.database, "bot1", secret=system.app.add_token({"todos": "r"}))
    await owner.send_and_wait("with a new token")  # The rejected token did not trigger the app's lockout.
    assert owner.bot.status.reason == ""


async def test_rate_limit_is_reported_once_and_exempts_approvals_and_stop(system, owner):
    system.set_setting("rate-limit", 3)  # The pairing code was the first message.
    await owner.send_and_wait("two")
    owner.send_text("add Three")
    await owner.wait_for_approval_prompt()
    await owner.send_and_wait("yes", "Result:")
    await owner.send_and_wait("four", "3 messages a minute")
    owner.send_text("five")
    await owner.send_and_wait("/stop", "Nothing is running")
    assert owner.count_messages("a minute") == 1
    assert len(system.provider.model_requests) == 3


@pytest.mark.parametrize("change", ["off", "disabled", "removed", "not external"])
async def test_run_ends_when_access_is_revoked(system, owner, change):
    resume_event = asyncio.Event()
    system.provider.enqueue_replies(
        ScriptedReply(calls=[make_read_call()], resume_event=resume_event, pause_after_deltas=0)
    )
    owner.send_text("work")
    await system.wait_until(lambda: system.provider.model_requests)
    {
        "off": lambda: system.set_switch(False),
        "disabled": lambda: bindings.set_binding_enabled(system.database, "bot1", False),
        "removed": lambda: senders.remove_sender(system.database, "bot1", owner.id),
        "not external": lambda: tokens.update_token(system.database, "bot1", is_external=False),
    }[change]()
    resume_event.set()
    if change == "not external":
        await owner.wait_for_text("--external")
    await system.wait_until(lambda: system.provider.model_requests[0].is_finished)
    await asyncio.sleep(0.7)
    assert not system.app.get_requests("otw_read")
    assert len(system.provider.model_requests) == 1
    assert len([text for text in owner.texts if text != "…"]) == 1 + (change == "not external")


async def test_approval_from_a_removed_sender_is_ignored(system, owner):
    owner.send_text("add Too late")
    prompt = await owner.wait_for_approval_prompt()
    senders.remove_sender(system.database, "bot1", owner.id)
    reaction_count = len(owner.reactions)
    owner.press_button(prompt, "Approve")
    owner.send_text("yes")
    await system.wait_until(lambda: get_denial_counts(system).get("not paired") == 2)
    assert (system.app.writes, len(owner.reactions)) == ([], reaction_count)


async def test_no_bot_connects_in_demo_mode(system, platform, worker):
    system.app.is_demo = True
    bot = system.add_binding(platform)
    await worker.start()
    await bot.wait_for_status("demo", "demo mode")
    assert not bot.platform.requests
    system.app.is_demo = False
    await bot.wait_until_connected()
    owner = await bot.create_paired_user()
    system.provider.enqueue_replies(make_tool_reply(make_read_call()))
    system.app.is_demo = True
    owner.send_text("list")
    await owner.wait_for_text("demo")
    await system.wait_until(lambda: not bot.account.listener_count)
    assert not system.provider.model_requests


async def test_denials_are_counted_per_sender(system, owner):
    other = await owner.bot.create_paired_user()
    system.set_setting("rate-limit", 1)
    for user in (owner, other):
        await user.send_and_wait("one more", "The limit is 1")
    await system.wait_until(lambda: sum(row["count"] for row in system.list_audit_rows("refusal")) == 2)
    assert {row["sender"] for row in system.list_audit_rows("refusal")} == {owner.id, other.id}
