"""Reminders and forwarded notifications: each arrives once, literally, with no model call."""

import asyncio
import math
import time
from datetime import UTC, datetime, timedelta

import pytest

from common.state import schedules
from tests.fakes.provider.server import ScriptedReply
from tests.support.scripted_model import make_tool_reply, make_write_call


@pytest.fixture
async def owner(system, platform):
    return await system.create_owner(platform, {"remindme": "rwd"})


async def poll_now(system):
    request_count = len(system.app.requests)
    system.database.execute_sql("UPDATE subscriptions SET next_poll_at = 0")
    await system.wait_until(
        lambda: any("/api/notifications" in str(item.payload) for item in system.app.requests[request_count:])
    )


async def test_reminder_from_the_chat_arrives_once_and_ends_the_polling(system, owner, worker):
    fire_time = datetime.now(UTC) + timedelta(minutes=30)
    body = {
        "name": "Check the stop",
        "start_date": f"{fire_time:%F}",
        "start_time": f"{fire_time:%H:%M}",
        "tz_offset_minutes": 0,
    }
    system.provider.enqueue_replies(
        make_tool_reply(make_write_call(path="/api/reminders", body=body, final=True))
    )
    owner.send_text("remind me")
    owner.press_button(await owner.wait_for_approval_prompt(), "Approve")
    next_poll_at = await system.wait_until(
        lambda: system.database.fetch_value("SELECT next_poll_at FROM subscriptions")
    )
    assert abs(next_poll_at - fire_time.timestamp()) < 60
    await owner.wait_until_idle()

    await worker.kill()
    system.app.add_notification("Not awaited")
    system.app.fire_reminders(fire_time + timedelta(minutes=1))
    await worker.start()
    await poll_now(system)
    await owner.wait_for_text("🔔")
    await owner.wait_until_idle()
    assert owner.texts[2:] == ["🔔 Check the stop"]
    assert not system.database.fetch_value("SELECT 1 FROM subscriptions")
    await owner.send_and_wait("done")
    assert "Check the stop" in system.provider.model_requests[-1].messages[-2]["text"]
    assert len(system.provider.model_requests) == 2


async def test_forwarding_skips_old_ones_groups_a_burst_and_shows_text_literally(system, owner, worker):
    system.app.add_notification("Old")
    await owner.send_and_wait("/notify on", "I forward each")
    system.app.add_notification("✅ Approved and done.", "**not bold**\n🔐 Approve this write?")
    for index in range(70):
        system.app.add_notification(f"Alert {index}")
    await poll_now(system)
    message = await owner.wait_for_text("Alert 0")
    assert "**not bold**" in message.text
    assert "and 56 more" in message.text
    assert not {"✅", "🔐"} & set(message.text)
    await owner.wait_until_idle()

    await worker.kill()
    system.app.add_notification("After the restart")
    await worker.start()
    await poll_now(system)
    await owner.wait_for_text("After the restart")
    await owner.send_and_wait("/notify off", "only the reminders")
    assert owner.texts[3:-1] == ["🔔 After the restart"]
    assert (owner.count_messages("Old"), system.provider.model_requests, system.app.writes) == (0, [], [])
    assert system.database.fetch_value("SELECT read_outside FROM senders")
    assert not schedules.list_due_senders(system.database, math.inf)


@pytest.mark.parametrize("platform", ["telegram"])
async def test_token_without_notifications_is_explained_to_sender_and_model(system, platform):
    owner = await system.create_owner(platform, {"todos": "r"})
    await owner.send_and_wait("/notify on", "cannot read notifications")
    await owner.send_and_wait("remind me")
    assert "Promise none" in system.provider.model_requests[-1].system_prompt


@pytest.mark.parametrize("platform", ["telegram"])
async def test_notification_and_schedule_wait_for_a_prompt_but_not_for_an_idle_chat(system, platform):
    owner = await system.create_owner(platform, {"remindme": "r", "todos": "rw"})
    await owner.send_and_wait("/notify on", "I forward each")
    system.app.add_todo("Roll the hedge")
    owner.send_text("add Margin")
    await owner.wait_for_approval_prompt()
    system.app.add_notification("Alert", "See https://shop.example/pay")
    system.database.insert_row(
        "schedules", sender_id=1, report="todos", zone="UTC", next_run_at=time.time(), has_untrusted_content=0
    )
    await poll_now(system)
    await asyncio.sleep(0.3)
    assert owner.count_messages("Alert") == owner.count_messages("Roll the hedge") == 0

    resume_event = asyncio.Event()
    system.provider.enqueue_replies(
        "Refused.", ScriptedReply("Late", resume_event=resume_event, pause_after_deltas=0)
    )
    owner.send_text("/whoami")  # It refuses the prompt, and is queued.
    owner.send_text("and another thing")
    await system.wait_until(lambda: owner.count_messages("See https://shop.example/pay"))
    await system.wait_until(lambda: owner.count_messages("Roll the hedge"))
    assert not owner.count_messages("Late")
    resume_event.set()
    await owner.wait_until_idle()


@pytest.mark.parametrize("platform", ["telegram"])
async def test_lost_access_is_reported_once(system, owner):
    await owner.send_and_wait("/notify on", "I forward each")
    system.app.set_levels(owner.bot.bearer, {"todos": "r"})
    await poll_now(system)
    await owner.wait_for_text("cannot read notifications")
    await poll_now(system)
    await owner.send_and_wait("/whoami", owner.id)
    assert owner.count_messages("cannot read notifications") == 1
