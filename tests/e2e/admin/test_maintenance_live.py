"""Backup, key rotation and restore with a real worker process and a paired user."""

import subprocess


async def test_worker_survives_a_rotation_and_restore_reruns_nothing(system):
    async def run_command(*arguments):
        exit_status, stdout, stderr = await system.run_cli(*arguments)
        assert exit_status == 0, stderr
        return stdout

    bot, worker = system.add_binding("telegram"), system.workers["telegram"]
    backup_path = system.directory / "saved"
    await worker.start()
    await bot.wait_until_connected()
    code, user = bot.issue_pairing_code(), bot.create_unpaired_user()
    await run_command("key", "rotate")
    await user.send_and_wait(code, "You are paired")
    await user.send_and_wait("hello")

    user.send_text("add check margin")
    prompt = await user.wait_for_approval_prompt()
    approve_data = prompt.buttons["Approve"]
    await run_command("backup", backup_path)
    assert "A worker runs" in (await system.run_cli("restore", backup_path))[2]
    await worker.stop()

    user.send_text("yes", age_seconds=5)
    bot.platform.press_button(bot.account, user.id, prompt.id, approve_data)
    assert user.id in await run_command("restore", backup_path)
    system.set_switch(True)
    request_count = len(system.provider.model_requests)
    await worker.start()
    await bot.wait_until_connected()
    await user.send_and_wait("and now?")
    assert len(system.provider.model_requests) == request_count + 1
    assert {row["outcome"] for row in system.list_audit_rows("write")} <= {"not sent"}


async def test_write_after_the_backup_is_not_reported_as_not_run(system, owner, worker, platform):
    backup_path = system.directory / "saved"
    assert (await system.run_cli("backup", backup_path))[0] == 0
    owner.send_text("add Since the backup")
    await owner.wait_for_approval_prompt()
    await owner.send_and_wait("yes", "Result:")
    await worker.stop()
    assert (await system.run_cli("restore", backup_path))[0] == 0
    system.set_switch(True)
    await worker.start()
    await owner.bot.wait_until_connected()
    if platform != "telegram":  # Telegram has no history to fetch.
        await owner.wait_for_text("starting with add Since the backup. It may already have run")
    await owner.send_and_wait("and now?")
    assert not owner.count_messages("did not run")
    assert len(system.app.writes) == 1


async def test_new_conversation_erases_the_text_while_the_worker_runs(system):
    def is_text_on_disk():
        """Search in another process: closing a file in this one would drop SQLite's locks on it."""
        return not subprocess.run(["grep", "-rqF", "private plan", system.paths.state_file.parent]).returncode

    owner = await system.create_owner("telegram")
    owner.send_text("my private plan")
    await owner.wait_for_text("You said: my private plan")
    await owner.wait_until_idle()
    assert is_text_on_disk()
    owner.send_text("/new")
    await system.wait_until(lambda: not is_text_on_disk())
