"""The chat commands."""

import asyncio

from common.admin.operations import bindings, personas, providers
from common.commands.registry import COMMANDS, list_menu_entries
from common.state import settings
from tests.fakes.provider.server import ApiError, ScriptedReply


def add_provider(system, name="Second", kind="anthropic", model="large"):
    providers.add_provider(
        system.database, name, system.provider.api_key, kind=kind, url=system.provider.url, model=model
    )


async def probe_model(system, user):
    """Send a message, and return the provider kind and the model that received it."""
    await user.send_and_wait("who answers?")
    return system.provider.model_requests[-1].kind, system.provider.model_requests[-1].model


async def test_only_known_commands_bypass_the_model(system, owner, platform):
    prefix = "!" if platform == "slack" else "/"
    for spelling in ("/help", "!help", " /HELP "):
        reply = await owner.send_and_wait(spelling, "List the commands")
        for name, _ in list_menu_entries():
            assert (f"{prefix}{name} " in reply.text) == (COMMANDS[name].module in (None, "todos"))
    await owner.send_and_wait("/whoami", owner.id)
    assert not system.provider.model_requests
    await owner.send_and_wait("/ES long at 5900, log it")
    await owner.send_and_wait("!important news")
    await owner.send_and_wait("!stop loss at 50")
    system.provider.enqueue_replies(ApiError(402))
    await owner.send_and_wait("hi", f"switch with {prefix}provider")
    if platform == "telegram":
        assert len(owner.bot.account.menu) == len(list_menu_entries())


async def test_model_choice_applies_to_one_chat_until_new(system, owner):
    add_provider(system)
    other = await owner.bot.create_paired_user()
    listing = await owner.send_and_wait("/provider", "In use: main")
    assert "2. Second" in listing.text
    await owner.send_and_wait("list", "Result:")

    await owner.send_and_wait("/provider second", "now uses large")
    assert await probe_model(system, owner) == ("anthropic", "large")
    assert [message["role"] for message in system.provider.model_requests[-1].messages].count("tool") == 1
    await owner.send_and_wait("/model 2", "now uses small")
    assert await probe_model(system, owner) == ("anthropic", "small")
    assert await probe_model(system, other) == ("openai", "small")
    await owner.send_and_wait("/provider 2", "now uses large")

    await owner.send_and_wait("/new", "deleted")
    assert await probe_model(system, owner) == ("openai", "small")
    assert len(system.provider.model_requests[-1].messages) == 1


async def test_default_model_is_the_bindings_then_the_personas(system, owner):
    add_provider(system)
    personas.add_persona(system.database, "coach", prompt="Be a coach.", provider="Second")
    bindings.update_binding(system.database, "bot1", persona="coach")
    assert await probe_model(system, owner) == ("anthropic", "large")
    assert system.provider.model_requests[-1].system_prompt.startswith("Be a coach.")
    bindings.update_binding(system.database, "bot1", provider="main")
    assert await probe_model(system, owner) == ("openai", "small")


async def test_model_command_handles_400_models(system, owner):
    system.provider.models += [f"vendor/model-{index:03}" for index in range(398)] + [
        "haiku-4",
        "haiku-4-fast",
    ]
    listing = await owner.send_and_wait("/model", "In use: small")
    assert "372 more" in listing.text
    matches = await owner.send_and_wait("/model haiku", "Several match")
    assert "haiku-4-fast" in matches.text
    await owner.send_and_wait("/model opus", "Nothing matches")
    assert await probe_model(system, owner) == ("openai", "small")
    for query, model in (
        ("haiku-4", "haiku-4"),
        ("FAST", "haiku-4-fast"),
        ("model-123", "vendor/model-123"),
    ):
        await owner.send_and_wait(f"/model {query}", f"now uses {model} ")
    assert await probe_model(system, owner) == ("openai", "vendor/model-123")


async def test_usage_is_counted_and_the_daily_budget_is_enforced(system, owner):
    system.set_setting("daily-tokens", 2000)
    system.provider.enqueue_replies(
        ScriptedReply("One", usage=(1000, 200), cost=0.0125), ScriptedReply("Two", usage=(700, 100))
    )
    await owner.send_and_wait("a", "One")
    await owner.send_and_wait("/new", "deleted")
    await owner.send_and_wait("b", "Two")
    reply = await owner.send_and_wait("/usage", "This chat: 800 tokens\n")
    assert "Today: 2,000 tokens, $0.0125" in reply.text
    await owner.send_and_wait("c", "budget of 2,000 tokens is used up")
    assert len(system.provider.model_requests) == 2
    system.set_setting("daily-tokens", 0)
    await owner.send_and_wait("d")


async def test_stop_cancels_the_run_and_the_queued_message_runs(system, owner):
    system.provider.enqueue_replies(
        ScriptedReply("Once upon a time", chunk_chars=5, resume_event=asyncio.Event())
    )
    owner.send_text("a story")
    await owner.wait_for_text("Once")
    owner.send_text("next")
    owner.send_text("/stop")
    await owner.wait_for_text("Stopped.")
    await owner.wait_for_text("You said: next")
    assert system.provider.model_requests[0].is_finished
    await owner.wait_until_idle()
    assert (
        system.database.fetch_value("SELECT tokens FROM usage")
        > sum(ScriptedReply().usage) + system.provider.model_requests[0].size_bytes // 10
    )


async def test_stop_drops_a_prompt_and_waits_for_a_sent_write(system, owner):
    owner.send_text("add One")
    prompt = await owner.wait_for_approval_prompt()
    await owner.send_and_wait("/stop", "Stopped.")
    assert "Nothing was sent" in prompt.text
    assert not prompt.buttons

    fault = system.app.inject_fault("otw_write", "hold")
    owner.send_text("add Two")
    prompt = await owner.wait_for_approval_prompt()
    owner.send_text("yes")
    await fault.reached.wait()
    assert system.list_audit_rows("write")[-1]["outcome"] == "unknown"  # Stored before the write is sent.
    owner.send_text("/stop")
    await owner.wait_for_text("Stopping.")
    assert not prompt.buttons
    owner.send_text("waiting")
    owner.send_text("/stop")
    await owner.wait_for_text("already ending")
    assert owner.count_messages("Stopped.") == 1
    fault.release.set()
    assert "POST /api/todos was done" in (await owner.wait_for_text("Stopped.")).text
    assert "Approved and done" in prompt.text
    await owner.wait_for_text("You said: waiting")
    await owner.send_and_wait("list", "Two")


async def test_command_refuses_the_open_prompt_and_then_runs(system, owner):
    owner.send_text("add One")
    prompt = await owner.wait_for_approval_prompt()
    await owner.send_and_wait("/whoami", owner.id)
    assert "Refused" in prompt.text


async def test_lock_turns_the_switch_off_even_during_a_prompt(system, owner, platform):
    other = await system.create_owner(platform)
    owner.send_text("add One")
    await owner.wait_for_approval_prompt()
    owner.bot.platform.inject_fault("send", "429", retry_after_seconds=1)
    owner.send_text("/lock")
    await owner.wait_for_text("Locked")
    assert not settings.is_switch_on(system.database)
    await system.wait_until(
        lambda: not owner.bot.account.listener_count and not other.bot.account.listener_count
    )
    assert system.list_audit_rows("setting")[-1]["sender"] == owner.id
    owner.send_text("yes")
    system.set_switch(True)
    await owner.wait_for_text("I was restarted or cut off")
    await owner.send_and_wait("back")
    assert system.app.writes == []


async def test_forwarded_command_is_treated_as_text(system, owner):
    await owner.send_and_wait("/lock", "You said:", kind="forward")
    assert settings.is_switch_on(system.database)
