"""Platform errors and outages. The bot recovers automatically, or `status` reports the reason."""

import asyncio

import pytest

from tests.fakes.provider.server import ScriptedReply
from tests.support.fault_injection import FakeClock, assert_idle, renew_credential

PARAGRAPHS = [f"§{index} " + "word " * 350 for index in range(6)]  # At least 3 messages on any platform.
RETRY_AFTER_SECONDS = 0.2


def list_paragraph_indexes(user):
    return [int(word[1:]) for text in user.texts for word in text.split() if word.startswith("§")]


async def test_rejected_part_is_retried_in_order(system, owner):
    server = owner.bot.platform
    for kind, part in (("429", 0), ("429", 2), ("429", 5), ("502", 3), ("lose", 3)):
        owner.messages.clear()
        system.provider.enqueue_replies("\n\n".join(PARAGRAPHS))

        def contains_part(payload, part=part):
            return f"§{part} " in str(payload).replace("\\", "")

        faults = [
            server.inject_fault(
                operation, kind, retry_after_seconds=RETRY_AFTER_SECONDS, predicate=contains_part
            )
            for operation in ("send", "edit")
        ]
        await owner.send_and_wait("all of it", "§5")
        assert any(fault.reached.is_set() for fault in faults)
        server.clear_faults()
        indexes = list_paragraph_indexes(owner)
        # A part whose response was lost may be duplicated, which is preferable to losing it.
        assert (list(dict.fromkeys(indexes)) if kind == "lose" else indexes) == list(range(6)), kind
        if kind == "429":
            rejected_at, retried_at, *_ = (
                request.timestamp for request in server.requests if contains_part(request.payload)
            )
            assert retried_at - rejected_at >= RETRY_AFTER_SECONDS
        server.requests.clear()


async def test_final_edit_of_a_stream_is_retried(system, owner):
    for kind in ("429", "502", "lose"):
        resume_event = asyncio.Event()
        system.provider.enqueue_replies(
            ScriptedReply(f"Start of {kind}, and then its end.", chunk_chars=14, resume_event=resume_event)
        )
        owner.send_text("go on")
        message = await owner.wait_for_text("Start of")
        fault = owner.bot.platform.inject_fault("edit", kind, retry_after_seconds=RETRY_AFTER_SECONDS)
        resume_event.set()
        await owner.wait_until_idle()
        assert fault.reached.is_set()
        assert message.text == f"Start of {kind}, and then its end."
        assert owner.count_messages(f"Start of {kind}") == 1


async def test_stream_completes_after_the_first_response_is_lost(system, owner, platform):
    resume_event, text = asyncio.Event(), "Start of it, and then its end."
    faults = [
        owner.bot.platform.inject_fault(
            operation, "lose", predicate=lambda payload: "Start of" in str(payload)
        )
        for operation in ("send", "edit")
    ]
    system.provider.enqueue_replies(ScriptedReply(text, chunk_chars=14, resume_event=resume_event))
    owner.send_text("go on")
    await system.wait_until(lambda: any(fault.reached.is_set() for fault in faults))
    await owner.wait_for_text("Start of")
    resume_event.set()
    await owner.wait_until_idle()
    assert owner.texts[-1] == text
    assert owner.count_messages("Start of") == (
        2 if platform == "telegram" else 1
    )  # Telegram cannot deduplicate.


async def test_prompt_is_retried_only_after_a_definite_failure(system, owner):
    def is_approval_prompt(payload):
        return "Reply yes to approve" in str(payload)

    owner.bot.platform.inject_fault(
        "send", "429", retry_after_seconds=RETRY_AFTER_SECONDS, predicate=is_approval_prompt
    )
    owner.send_text("add First")
    await owner.wait_for_approval_prompt()
    await owner.send_and_wait("yes", "Result:")

    owner.bot.platform.inject_fault("send", "lose", predicate=is_approval_prompt)
    await owner.send_and_wait("add Second", "My approval prompt may not have reached you")
    assert owner.count_messages('"Second"') == 1
    owner.press_button(await owner.wait_for_approval_prompt(), "Approve")
    await owner.send_and_wait("yes")
    assert [todo["name"] for todo in system.app.todos] == ["First"]


async def test_blocked_bot_is_reported_in_status_and_recovers(system, owner, worker):
    bot = owner.bot
    bot.platform.blocked_chats.add((bot.account.id, owner.id))
    owner.send_text("anyone there?")
    await bot.wait_for_status("connected", "not delivered")
    await assert_idle(worker)
    bot.platform.blocked_chats.clear()
    await owner.send_and_wait("and now?")
    assert bot.status.reason == ""


async def test_revoked_credential_stops_only_its_binding_until_replaced(system, owner, worker, platform):
    other_owner, bot = await system.create_owner(platform), owner.bot
    bot.platform.revoke_credential(bot.account)
    await bot.wait_for_status("stopped", "token")
    await other_owner.send_and_wait("still here?")
    await assert_idle(worker)
    owner.send_text("sent meanwhile")
    renew_credential(bot)
    await owner.wait_for_text("You said: sent meanwhile")
    await bot.wait_until_connected()


async def test_bot_recovers_from_outages_at_startup_and_during_a_run(system, owner, worker):
    bot = owner.bot
    await worker.stop()
    await bot.platform.stop()
    await worker.start()
    await bot.wait_for_status("retrying", "cannot be reached")
    await assert_idle(worker)
    owner.send_text("one")
    await bot.platform.start()
    await owner.wait_for_text("You said: one")
    await owner.wait_until_idle()

    fault = system.provider.inject_fault("complete", "hold")
    owner.send_text("two")
    await system.wait_until(fault.reached.is_set)
    await bot.platform.stop()
    await bot.wait_for_status("retrying")
    fault.release.set()
    owner.send_text("three")
    await bot.platform.start()
    await owner.wait_for_text("You said: three")
    assert [owner.count_messages(f"You said: {word}") for word in ("one", "two", "three")] == [1, 1, 1]


async def test_connection_errors_lose_no_message(system, owner, worker):
    server = owner.bot.platform
    await worker.kill()
    owner.send_text("sent meanwhile")
    server.inject_fault("open", "429", retry_after_seconds=RETRY_AFTER_SECONDS)
    server.inject_fault("listen", "502")
    server.inject_fault("missed", "502")
    await worker.start()
    await owner.wait_for_text("You said: sent meanwhile")
    await owner.send_and_wait("and now?")
    assert owner.count_messages("sent meanwhile") == 1


@pytest.mark.parametrize("platform", ["telegram"])
async def test_competing_poller_is_reported_and_the_bot_recovers(system, worker, platform):
    clock = FakeClock(system, affects_timers=True)
    owner = await system.create_owner(platform)
    bot = owner.bot
    poller_task = asyncio.create_task(bot.platform.run_competing_poller(bot.account))
    await bot.wait_for_status("retrying", "Another program")
    await assert_idle(worker)
    poller_task.cancel()
    await clock.advance_until(lambda: bot.status.state == "connected")
    await owner.send_and_wait("mine again")
