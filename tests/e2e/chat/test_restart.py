"""A worker can be stopped or killed at any time, and follows configuration changes."""

import asyncio
import signal
import time

from common import health
from common.admin.operations import bindings
from common.agent.history import ENDED_EARLY_NOTE
from tests.fakes.provider.server import ScriptedReply
from tests.support.harness import WorkerProcess


async def test_history_persists_and_missed_messages_run_once_in_order(system, owner, worker):
    await owner.send_and_wait("before")
    assert await worker.stop() == 0
    for index in range(3):
        owner.send_text(f"missed {index}")
    await worker.start()
    await owner.wait_for_text("missed 2")
    await owner.send_and_wait("new")
    await worker.kill()
    await worker.start()
    await owner.send_and_wait("last")
    expected_texts = ["before", "missed 0\n\nmissed 1\n\nmissed 2", "new", "last"]
    assert owner.texts[1:] == [f"You said: {text}" for text in expected_texts]
    assert [message["text"] for message in system.provider.model_requests[-1].messages[::2]] == expected_texts


async def test_messages_over_ten_minutes_old_are_skipped_with_one_notice(system, platform, worker):
    bot = system.add_binding(platform)
    hour_ago = time.time() - 3600
    system.database.execute_sql("UPDATE instance SET on_since = ?", hour_ago)
    system.database.execute_sql("UPDATE bindings SET enabled_since = ?", hour_ago)
    await worker.start()
    await bot.wait_until_connected()
    owner = bot.create_unpaired_user()
    await owner.send_and_wait(bot.issue_pairing_code(), "You are paired", age_seconds=1000)
    await worker.kill()
    owner.send_text("add Stale", age_seconds=700)
    owner.send_text("stale too", age_seconds=650)
    owner.send_text("fresh", age_seconds=500)
    await worker.start()
    await owner.wait_for_text("You said: fresh")
    assert "add Stale" in (await owner.wait_for_text("over ten minutes old")).text
    assert (len(owner.messages), len(system.provider.model_requests)) == (3, 1)


async def test_interrupted_run_is_reported_and_the_queued_message_runs(system, owner, worker):
    system.provider.enqueue_replies(
        ScriptedReply("Half of an answer", chunk_chars=8, resume_event=asyncio.Event())
    )
    owner.send_text("slow work")
    await owner.wait_for_text("Half of")
    owner.send_text("waiting")
    assert await worker.stop() == 0
    await worker.start()
    assert "slow work" in (await owner.wait_for_text("I was restarted")).text
    await owner.wait_for_text("You said: waiting")
    await owner.wait_until_idle()
    assert not owner.count_messages("Half of")
    assert len(system.provider.model_requests) == 2
    assert [message["text"] for message in system.provider.model_requests[-1].messages] == [
        "slow work",
        ENDED_EARLY_NOTE,
        "waiting",
    ]


async def test_restart_replaces_the_open_prompt_with_no_model_call(system, owner, worker):
    owner.send_text("add Margin")
    prompt = await owner.wait_for_approval_prompt()
    old_button_data = prompt.buttons["Approve"]
    await system.wait_until(lambda: system.database.fetch_value("SELECT 1 FROM approval_prompts"))
    await worker.kill()
    await worker.start()
    new_prompt = await owner.wait_for_approval_prompt()
    assert "Margin" in new_prompt.text
    await system.wait_until(lambda: "Dropped" in prompt.text and not prompt.buttons)

    owner.bot.platform.press_button(owner.bot.account, owner.id, prompt.id, old_button_data)
    owner.press_button(new_prompt, "Refuse")
    await owner.wait_until_idle()
    assert (system.app.writes, len(system.provider.model_requests)) == ([], 1)
    await owner.send_and_wait("what happened?")
    assert "The user refused this write" in str(system.provider.model_requests[-1].messages)


async def test_prompt_keeps_ask_again_if_the_app_is_down_after_a_restart(system, owner, worker):
    owner.send_text("add Margin")
    prompt = await owner.wait_for_approval_prompt()
    await system.wait_until(lambda: system.database.fetch_value("SELECT 1 FROM approval_prompts"))
    await worker.kill()
    await system.app.stop()
    await worker.start()
    await owner.wait_for_text("I was restarted")
    await owner.wait_until_idle()
    await system.app.start()
    owner.press_button(prompt, "Ask again")
    owner.press_button(await owner.wait_for_approval_prompt(), "Approve")
    await owner.wait_until_idle()
    assert [todo["name"] for todo in system.app.todos] == ["Margin"]


async def test_idle_worker_logs_once_and_follows_binding_changes(system, worker, platform):
    await worker.start()
    await system.wait_until(lambda: health.is_healthy(system.paths, platform))
    system.set_setting("keep-days", 30)
    await asyncio.sleep(1.3)
    assert worker.log.count("otw-chat setup") == 1
    owner, other = await system.create_owner(platform), await system.create_owner(platform)

    owner.bot.platform.revoke_credential(owner.bot.account)
    owner.bot.platform.drop_connections(owner.bot.account)
    await owner.bot.wait_for_status("stopped", "token")
    await other.send_and_wait("undisturbed")
    await system.wait_until(lambda: not health.is_healthy(system.paths, platform))

    owner.bot.platform.rotate_credential(owner.bot.account)
    bindings.update_binding(system.database, "bot1", secret=owner.bot.account.credential)
    await owner.bot.wait_until_connected()
    await owner.send_and_wait("still paired")
    await system.wait_until(lambda: health.is_healthy(system.paths, platform))


async def test_linked_secret_file_is_reloaded(system, owner):
    account, credential_file = owner.bot.account, system.directory / "credential"
    credential_file.write_text(f"\ufeff{account.credential}\r\n")
    bindings.update_binding(system.database, "bot1", secret=credential_file)
    await owner.send_and_wait("linked")
    credential_file.unlink()
    await owner.bot.wait_for_status("stopped", "cannot be read")
    owner.bot.platform.rotate_credential(account)
    credential_file.write_text(account.credential)
    await owner.bot.wait_until_connected()
    await owner.send_and_wait("renewed")


async def test_second_worker_refuses_to_start(system, owner, worker, platform):
    second_worker = WorkerProcess(system, platform)
    await second_worker.start()
    assert await second_worker.process.wait() == 1
    assert f"Another {platform} worker already runs" in second_worker.log
    await owner.send_and_wait("undisturbed")
    assert await worker.stop(signal.SIGINT) == 0


async def test_missed_reply_to_an_earlier_message_runs(system, owner, worker):
    earlier = await owner.send_and_wait("first")
    await owner.send_and_wait("second")
    await worker.stop()
    owner.send_text("in reply", reply_to_id=earlier.id)
    await worker.start()
    await owner.wait_for_text("in reply")
    await owner.send_and_wait("new")
    assert len(owner.texts[3:]) == 2
