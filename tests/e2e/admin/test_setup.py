"""The guided setup, in a real pseudo-terminal, with real workers."""

import asyncio
import re
import signal
import termios
from pathlib import Path

import psutil
import pytest
import segno

from common.admin.operations import bindings, providers, senders, tokens
from common.admin.setup import presets
from common.platforms import PLATFORM_NAMES
from common.state import settings
from common.state.paths import StatePaths
from tests.support.cli_host import UNREACHABLE_URL, build_cli_without
from tests.support.harness import ROOT

CODE_PATTERN = r"(\d{3}) (\d{3})\x1b"


@pytest.fixture
def system(system):
    """Return the harness without a provider, and with the switch off."""
    providers.remove_provider(system.database, "main")
    system.set_switch(False)
    return system


def add_binding_without_setup(system, platform):
    provider = system.provider
    providers.add_provider(
        system.database, "main", provider.api_key, kind="openai", url=provider.url, model="small"
    )
    system.set_switch(True)
    return system.add_binding(platform)


async def enter_token(system, terminal):
    token = system.app.add_token({"todos": "r", "journal": "r"})
    await terminal.answer_prompt("MCP token", token)
    await terminal.answer_prompt("Mark it external")
    return token


async def enter_provider(system, terminal):
    await terminal.answer_prompt("Provider", "other")
    await terminal.answer_prompt("Its URL", system.provider.url)
    await terminal.answer_prompt("API key", system.provider.api_key)


async def send_code(terminal, platform, bot):
    user = platform.create_user()
    platform.send_text(bot, user, "".join((await terminal.wait_for_text(CODE_PATTERN)).groups()))
    await terminal.wait_for_text(rf"Paired with .* \(id {user}\)")
    return user


def count_records(system, *list_functions):
    return [len(list_records(system.database)) for list_records in list_functions]


def parse_qr_code(output):
    """Return the QR code's rows, with 1 for a dark module. A block character is a light module."""
    lines = [line[6:] for line in output.splitlines() if "█" in line or "▀" in line]
    rows = (
        [int(cell not in light_chars) for cell in line[2:-2]]
        for line in lines
        for light_chars in ("█▀", "█▄")
    )
    return list(rows)[2:-3]


@pytest.mark.parametrize("platform_name", PLATFORM_NAMES)
async def test_setup_from_empty_state_reaches_first_reply(system, start_terminal, platform_name):
    platform, terminal = system.platforms[platform_name], start_terminal(system, "start")
    bot, export_file = platform.add_bot(), system.directory / "my export.json"
    export_file.write_text('{"personas": [{"name": "coach", "system_prompt": "Be blunt."}]}')
    system.provider.models.append("whisper-large")
    token = await enter_token(system, terminal)
    await enter_provider(system, terminal)
    await terminal.answer_prompt("Model", "LAR")
    await terminal.answer_prompt("voice notes")
    await terminal.answer_prompt("Bot token", bot.credential)
    await terminal.answer_prompt("exported file", f"'{export_file}'")
    await terminal.answer_prompt("persona", "coach")
    user = await send_code(terminal, platform, bot)
    transcript = platform.transcripts[bot.id, user]
    assert len(transcript) == 1, "the welcome message is sent before the temporary worker stops"

    await terminal.wait_for_text(f"Started the {platform_name} worker")
    await asyncio.sleep(1)  # On Telegram, a backlog from the second of `on` counts as sent while off.
    platform.send_text(bot, user, "hello")
    await platform.wait_until(lambda: any("You said: hello" in message.text for message in transcript), 60)
    assert system.provider.model_requests[-1].model == "large"
    assert "Be blunt." in str(system.provider.model_requests[-1].body)
    assert providers.list_providers(system.database)[0].transcription_model == "whisper-large"
    terminal.child.sendintr()
    assert await terminal.wait_for_exit() == 0

    output = terminal.output
    assert re.search(r"read +todos, journal|read +journal, todos", output)
    assert f"The bot is {bot.name} on {platform_name.title()}" in output
    assert (f"client_id={bot.id}&scope=bot" in output) == (platform_name == "discord")
    assert not any(
        secret[-12:] in output for secret in (token, system.provider.api_key, *bot.credential.split())
    )
    if platform_name == "telegram":
        link = re.search(rf"https://t.me/{bot.name}\?start=\d{{6}}", output)[0]
        assert parse_qr_code(output) == [list(row) for row in segno.make_qr(link).matrix]
    assert settings.get_value(system.database, "timezone") == "Europe/Paris"


async def test_interrupt_keeps_progress_and_stops_child_processes(system, start_terminal):
    async def interrupt_and_restart(terminal, expected_text):
        await terminal.wait_for_text(expected_text)
        child_processes = psutil.Process(terminal.child.pid).children(recursive=True)
        terminal.child.sendintr()
        await terminal.wait_for_text("resumes from there")
        assert termios.tcgetattr(terminal.child.child_fd)[3] & termios.ECHO
        assert await terminal.wait_for_exit() == 130
        assert not any(process.is_running() for process in child_processes)
        return start_terminal(system)

    telegram, terminal = system.platforms["telegram"], start_terminal(system)
    bot = telegram.add_bot()
    await terminal.answer_prompt("MCP token", system.app.add_token({"todos": "r"}))
    terminal = await interrupt_and_restart(terminal, "Mark it external")
    assert [token.external for token in tokens.list_tokens(system.database)] == [False]

    await terminal.answer_prompt("Mark it external", "Y")
    await enter_provider(system, terminal)
    terminal = await interrupt_and_restart(terminal, "Model:")

    await terminal.answer_prompt("Use it for this bot")
    await terminal.answer_prompt("Model", "2")
    terminal = await interrupt_and_restart(terminal, "Bot token:")

    await terminal.answer_prompt("Use it for this bot")
    await terminal.answer_prompt("Bot token", bot.credential)
    await terminal.answer_prompt("exported file")
    terminal = await interrupt_and_restart(terminal, "Waiting for the code")

    await terminal.answer_prompt("Pair now")
    await terminal.wait_for_text("Waiting for the code")
    assert system.paths.is_worker_running("telegram")
    terminal.child.kill(signal.SIGKILL)
    await system.wait_until(lambda: not system.paths.is_worker_running("telegram"))

    terminal = start_terminal(system)
    await terminal.answer_prompt("Pair now")
    await send_code(terminal, telegram, bot)
    assert await terminal.wait_for_exit() == 0
    assert not system.paths.is_worker_running("telegram")
    record_counts = count_records(system, tokens.list_tokens, bindings.list_bindings, senders.list_senders)
    assert record_counts == [1, 1, 1]
    assert [provider.model for provider in providers.list_providers(system.database)] == ["small"]


async def test_second_run_uses_running_worker_and_asks_before_switching_on(system, start_terminal):
    telegram, slack = system.platforms["telegram"], system.platforms["slack"]
    first_bot = add_binding_without_setup(system, "telegram").account
    terminal = start_terminal(system)
    await terminal.answer_prompt("Pair now")
    await send_code(terminal, telegram, first_bot)
    assert await terminal.wait_for_exit() == 0
    system.set_switch(False)

    worker = system.workers["slack"]
    await worker.start()
    await system.wait_until(lambda: system.paths.is_worker_running("slack"))
    terminal, bot = start_terminal(system), slack.add_bot()
    await enter_token(system, terminal)
    await terminal.answer_prompt("Bot token", first_bot.credential)
    await terminal.wait_for_text("already serves the binding bot1")
    await terminal.answer_prompt("Bot token", "Slack")
    await terminal.wait_for_text(r"https://api.slack.com/apps\?new_app=1&manifest_json=\S+im:history")
    app_token, bot_token = bot.credential.split()
    await terminal.answer_prompt("Bot token", bot_token)
    await terminal.answer_prompt("Now the xapp- token", app_token)
    await terminal.answer_prompt("Turn it on")
    assert await terminal.wait_for_exit() == 1
    assert not settings.is_switch_on(system.database)

    terminal = start_terminal(system)
    await terminal.answer_prompt("Pair now")
    await terminal.answer_prompt("Turn it on", "yes")
    await terminal.wait_for_text("Connecting")
    assert psutil.Process(terminal.child.pid).children() == []
    await send_code(terminal, slack, bot)
    assert await terminal.wait_for_exit() == 0
    assert worker.process.returncode is None
    assert [(binding.name, binding.token) for binding in bindings.list_bindings(system.database)] == [
        ("bot1", "bot1"),
        ("slack", "chat"),
    ]


async def test_pasted_input_is_normalised(system, start_terminal):
    slack, provider = system.platforms["slack"], system.provider
    system.extra_environment |= {"OTW_CHAT_APP_URL": UNREACHABLE_URL, "TZ": "UTC"}
    terminal, bot, token = start_terminal(system), slack.add_bot(), system.app.add_token({"todos": "r"})
    app_token, bot_token = bot.credential.split()
    await terminal.wait_for_text("unreachable")
    await terminal.answer_prompt("address", f" <127.0.0.1:{system.app.port}/settings/mcp/> ")
    await terminal.answer_prompt("MCP token", f'oops\x15\ufeff "Bearer {token}x\x7f"\x1b[D \r\n\r\n')
    await terminal.answer_prompt("Mark it external", " YES ")
    await terminal.answer_prompt("Provider", " 6 ")
    await terminal.answer_prompt("Its URL", f"'{provider.origin}/'")
    await terminal.answer_prompt("API key", f"\x1b[200~\n“{provider.api_key}”\n\x1b[201~")
    await terminal.answer_prompt("Model", '"Small"')
    await terminal.answer_prompt("Bot token", f"{bot_token}\r\n{app_token}")
    await terminal.answer_prompt("exported file")
    await terminal.answer_prompt("time zone", "Mars")
    await terminal.answer_prompt("time zone", "america/new york")
    await terminal.wait_for_text("The time zone is America/New_York")
    await send_code(terminal, slack, bot)
    assert await terminal.wait_for_exit() == 0
    assert terminal.output.count("✗") == 2
    assert not any(
        secret[-12:] in terminal.output for secret in (token, provider.api_key, app_token, bot_token)
    )


async def test_invalid_input_reports_cause_and_repeats_prompt(system, start_terminal):
    app, provider, telegram = system.app, system.provider, system.platforms["telegram"]
    provider.models = [f"vendor/model-{number:02}" for number in range(40)] + ["text-embedding-3"]
    terminal, bot, revoked_bot = start_terminal(system), telegram.add_bot(), telegram.add_bot()
    telegram.revoke_credential(revoked_bot)
    telegram.set_webhook(bot, f"{app.origin}/hook")

    async def submit_and_expect(prompt_pattern, raw_input, expected_text):
        await terminal.answer_prompt(prompt_pattern, raw_input)
        await terminal.wait_for_text(expected_text)

    await submit_and_expect("MCP token", "", "No token was given")
    await submit_and_expect("MCP token", bot.credential, "a bot's credential")
    await submit_and_expect("MCP token", "otw_mcp_unknown", "revoked or mistyped")
    await submit_and_expect("MCP token", "otw_mcp_unknown", "just refused")
    assert len(app.get_requests("initialize")) == 1
    app.is_enabled = False
    await submit_and_expect("MCP token", app.add_token({"todos": "rwd"}), "MCP is switched off")
    app.is_enabled = True
    await submit_and_expect("Try it again", "", "full todos")
    await submit_and_expect("Mark it external", "", "was deleted")
    await enter_token(system, terminal)

    await submit_and_expect("Provider", "open", "Give a number")
    await terminal.answer_prompt("Provider", "ollama")
    await submit_and_expect("Its URL", app.origin, "web page")
    await terminal.answer_prompt("Provider", "other")
    await terminal.answer_prompt("Its URL", provider.url)
    await submit_and_expect("API key", "sk-wrong-key", "refused the key")
    provider.quirks.add("llama.cpp")  # Its list is public, so only a completion request rejects the key.
    await terminal.answer_prompt("API key", "sk-wrong-key")
    await submit_and_expect("Model", "1", "refused the key")
    await submit_and_expect("API key", "sk-other-key", "refused the key")
    await terminal.answer_prompt("API key", "back")
    provider.quirks.clear()
    provider.inject_fault("models", "404")
    await enter_provider(system, terminal)
    await terminal.answer_prompt("without its list", "y")
    await submit_and_expect("Model", "nonesuch", "no such model")
    await terminal.answer_prompt("Model", "back")
    await enter_provider(system, terminal)
    await terminal.wait_for_text("and 25 more")
    await terminal.answer_prompt("Model", "model-3")
    provider.inject_fault("complete", "402")
    await submit_and_expect("Model", "2", r"no credit left \(HTTP 402: An injected fault\)\. Type")
    await submit_and_expect("Model", "2", "The model is vendor/model-31")

    await submit_and_expect("Bot token", "Telegram", "BotFather")
    await submit_and_expect("Bot token", "hello", "not a Telegram, Slack or Discord")
    await submit_and_expect("Bot token", revoked_bot.credential, "Telegram refuses")
    await submit_and_expect("Bot token", f"bot{bot.credential}", "webhook")
    telegram.set_webhook(bot, "")
    await terminal.answer_prompt("Try it again")
    await submit_and_expect("exported file", "missing.json", "cannot be read")
    await terminal.answer_prompt("exported file")
    code = "".join((await terminal.wait_for_text(CODE_PATTERN)).groups())
    for _ in range(50):
        telegram.send_text(bot, telegram.create_user(), f"{(int(code) + 1) % 10**6:06}")
    await terminal.wait_for_text("Too many wrong codes")
    assert await terminal.wait_for_exit() == 1
    assert not system.paths.is_worker_running("telegram")
    record_counts = count_records(
        system, tokens.list_tokens, providers.list_providers, bindings.list_bindings
    )
    assert record_counts == [1, 1, 1]


async def test_missing_platform_library_waits_for_external_worker(system, start_terminal):
    """Reproduce the admin image, which has no platform library."""
    bot = add_binding_without_setup(system, "telegram")
    terminal = start_terminal(system, command=build_cli_without("telegram", system.directory))
    await terminal.answer_prompt("Pair now")
    await terminal.wait_for_text("otw-chat start telegram")
    await system.workers["telegram"].start()
    await send_code(terminal, bot.platform, bot.account)
    assert await terminal.wait_for_exit() == 0


async def test_new_bot_token_reconnects_binding_stopped_by_old_token(system, start_terminal):
    bot, worker = add_binding_without_setup(system, "telegram"), system.workers["telegram"]
    bot.platform.rotate_credential(bot.account)
    await worker.start()
    await bot.wait_for_status("stopped", "refuse")
    terminal = start_terminal(system)
    await terminal.answer_prompt("Pair now")
    await terminal.answer_prompt("Bot token", bot.account.credential)
    await send_code(terminal, bot.platform, bot.account)
    assert await terminal.wait_for_exit() == 0


@pytest.mark.parametrize("command", ["setup", "start"])
def test_missing_terminal_error_names_command(empty_host, command):
    assert "needs a terminal. Run `otw-chat setup` in one" in empty_host.run_failing(command)


def test_systemd_unit_uses_default_paths_of_its_user(monkeypatch):
    unit = (ROOT / "deploy/otw-chat@.service").read_text()
    for variable in ("OTW_CHAT_STATE", "OTW_CHAT_KEY_FILE", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", "/var/lib/otw-chat")
    configured_paths = re.findall(r"(?m)^Environment=OTW_CHAT_\w+=(.+)", unit)
    assert [Path(path).resolve() for path in configured_paths] == list(StatePaths.from_environment())
    module = re.search(r"(?m)^ExecStart=.* -m (.+)", unit)[1]
    assert all((ROOT / f"{module.replace('%i', name)}.py").exists() for name in PLATFORM_NAMES)


def test_presets_match_docs_and_identify_key_issuer():
    manual = (ROOT / "docs/models.md").read_text()
    for preset in presets.PRESETS:
        assert f"| {preset.title} | `{preset.kind}` | `{preset.url}` |" in manual
    issuers = [
        presets.find_key_issuer(api_key) for api_key in ("sk-ant-api03-a", "sk-or-v1-a", "sk-plain", "AQ.Ab8")
    ]
    assert [issuer and issuer.name for issuer in issuers] == ["anthropic", "openrouter", None, "gemini"]
