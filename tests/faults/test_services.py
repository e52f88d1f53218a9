"""The app or the provider is down."""


async def test_outage_is_reported_in_chat_and_status_and_the_next_message_runs(system, owner, worker):
    await worker.stop()
    await system.app.stop()
    await worker.start()
    await owner.send_and_wait("list", "The app is unreachable")
    await owner.bot.wait_for_status("connected", "The app is unreachable")
    assert not system.provider.model_requests
    await system.app.start()
    await owner.send_and_wait("list", "Result:")

    owner.send_text("add Never")
    prompt = await owner.wait_for_approval_prompt()
    await system.app.stop()
    owner.send_text("yes")
    await system.wait_until(lambda: not prompt.buttons)
    await owner.wait_until_idle()
    await system.app.start()
    assert "and done" not in prompt.text

    await system.provider.stop()
    await owner.send_and_wait("hello", "The provider main")
    await owner.bot.wait_for_status("connected", "The provider main")
    await system.provider.start()
    await owner.send_and_wait("hello again")
    assert owner.bot.status.reason == ""
    assert not system.app.writes
