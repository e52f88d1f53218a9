"""`otw-chat doctor`, as a process, while real workers run."""

import json
import os
import re
import sqlite3
from contextlib import closing

from common import health
from common.admin.operations import providers, tokens
from tests.fakes.app.server import OLDEST_RELEASE, FakeApp
from tests.support.harness import SystemHarness


async def run_doctor(system):
    exit_status, stdout, _ = await system.run_cli("doctor", "--json")
    return parse_problems(exit_status, stdout)


def parse_problems(exit_status, stdout):
    """Return the warnings and failures, keyed by "CHECK NAME"."""
    report = json.loads(stdout)
    assert list(report) == ["ok", "checks"]
    assert all(list(entry) == ["check", "name", "verdict", "message"] for entry in report["checks"])
    assert (
        report["ok"] == (exit_status == 0) == all(entry["verdict"] != "failed" for entry in report["checks"])
    )
    return {
        f"{entry['check']} {entry['name']}".strip(): f"{entry['verdict']}: {entry['message']}"
        for entry in report["checks"]
        if entry["verdict"] != "ok"
    }


def assert_problems(problems, expected):
    assert problems.keys() == expected.keys()
    for subject, text in expected.items():
        assert text in problems[subject]


async def test_healthy_setup_passes_without_affecting_worker(system, platform):
    bot, worker = (await system.create_owner(platform)).bot, system.workers[platform]
    await system.wait_until(lambda: health.is_healthy(system.paths, platform))

    exit_status, stdout, _ = await system.run_cli("doctor")
    assert (exit_status, stdout.splitlines()[-1]) == (0, "All is well.")
    assert [line.split()[1] for line in stdout.splitlines() if "✓" in line] == (
        ["state", "key", "switch", "app", "mcp", "token", "provider", "bot", "worker", "binding"]
    )
    assert [bool(request.body["tools"]) for request in system.provider.model_requests] == [True]
    await worker.stop()
    assert re.findall(r"bot1: (\w+)\.", worker.log) == ["connected"]
    secrets = bot.bearer, system.provider.api_key, bot.account.credential
    assert not any(secret[-12:] in stdout for secret in secrets)


async def test_each_failure_names_its_fix(system):
    webhook_bot, provider = system.add_binding("telegram"), system.provider
    webhook_bot.platform.set_webhook(webhook_bot.account, f"{system.app.origin}/hook")
    system.app.revoke_token(webhook_bot.bearer)
    system.add_binding("slack", url=f"{system.app.origin}/settings").account.scopes.remove("im:history")
    system.platforms["discord"].revoke_credential(system.add_binding("discord").account)
    for table in ("tokens", "bindings"):
        for row_id, name in enumerate(("webhook", "scope", "my bot"), 1):
            system.database.update_row(table, row_id, name=name)
    secret_file = system.directory / "secret"
    secret_file.write_text(provider.api_key)
    tokens.update_token(system.database, "my bot", expires="2020-01-01")
    for name, api_key, model in (
        ("key", "sk-wrong-key", "small"),
        ("model", provider.api_key, "x"),
        ("file", secret_file, "small"),
    ):
        providers.add_provider(
            system.database, name, api_key, kind="anthropic", url=provider.url, model=model
        )
    secret_file.unlink()
    system.paths.key_file.chmod(0o644)
    assert_problems(
        await run_doctor(system),
        {
            "key": "chmod 600",
            "token webhook": "`otw-chat token set webhook --secret`",
            "token scope": "web page",
            "token my bot": "`otw-chat token set 'my bot' --secret --expires DATE`",
            "provider key": "`otw-chat provider set key --secret`",
            "provider model": "has no model x",
            "provider file": "Restore the file",
            "bot webhook": "deleteWebhook",
            "bot scope": "lacks im:history",
            "bot my bot": "`otw-chat binding set 'my bot' --secret`",
            "worker telegram": "failed: Not running. Start it with `otw-chat start`",
            "worker slack": "Not running",
            "worker discord": "Not running",
        },
    )
    assert not any(platform.get_requests("listen") for platform in system.platforms.values())


async def test_app_failure_is_reported_once(system):
    system.add_binding("telegram")
    system.add_binding("telegram")
    system.set_switch(False)
    baseline_problems = {"switch": "warning: Off", "worker telegram": "warning: Not running"}
    system.app.is_enabled = False
    assert_problems(await run_doctor(system), baseline_problems | {"mcp": "Switch it on there"})
    system.app.is_demo = True
    assert_problems(await run_doctor(system), baseline_problems | {"app": "demo mode"})
    await system.app.stop()
    assert_problems(await run_doctor(system), baseline_problems | {"app": "unreachable"})


async def test_second_poller_is_reported_from_worker_status(system):
    bot = system.add_binding("telegram")
    bot.platform.inject_fault("listen", "409", count=float("inf"))
    await system.workers["telegram"].start()
    await system.wait_until(lambda: "Another program" in bot.status.reason)
    assert_problems(await run_doctor(system), {"binding bot1": "failed: Another program"})


async def test_hung_checks_do_not_block_other_checks(system):
    for platform in ("slack", "slack", "telegram"):
        system.add_binding(platform)
    fifo_path = system.directory / "secret"
    fifo_path.write_text(system.provider.api_key)
    system.set_switch(False)
    providers.add_provider(
        system.database, "file", fifo_path, kind="openai", url=system.provider.url, model="small"
    )
    fifo_path.unlink()
    os.mkfifo(fifo_path)
    system.app.inject_fault("initialize", "hold")
    system.provider.inject_fault("models", "hold")
    system.platforms["telegram"].inject_fault("open", "hold")
    problems = await run_doctor(system)
    timed_out_checks = sorted(subject.split()[0] for subject, text in problems.items() if "in time" in text)
    assert timed_out_checks == ["bot", "provider", "provider", "token"]


async def test_many_invalid_tokens_do_not_trigger_lockout(tmp_path):
    app = FakeApp(OLDEST_RELEASE)
    async with SystemHarness(tmp_path, ["telegram"], app=app) as system:
        for _ in range(12):
            app.revoke_token(system.add_binding("telegram").bearer)
        for _ in range(2):
            exit_status, stdout, _ = await system.run_cli("doctor")
            assert exit_status == 1
            assert "does not know the token" in stdout
            assert "Not tried" in stdout
            assert "bot1 and 11 more: All passed." in stdout
        assert 1 <= len(app.get_requests("initialize")) <= 5


def test_missing_locked_or_damaged_state_and_missing_key_are_reported(empty_host):
    host = empty_host

    def find_problems():
        result = host.run_cli("doctor --json")
        return parse_problems(result.returncode, result.stdout)

    assert_problems(find_problems(), {"state": "Run `otw-chat setup`"})
    assert list(host.directory.iterdir()) == []
    host.environment["PYTHONIOENCODING"] = "latin-1"
    assert host.run_cli("doctor").stdout.startswith("  ? state")

    with host.open_database() as database:
        root_page = database.fetch_value("SELECT rootpage FROM sqlite_master WHERE name = 'audit'")
        page_size = database.fetch_value("PRAGMA page_size")
    assert_problems(find_problems(), {"switch": "otw-chat on", "binding": "Run `otw-chat setup`"})
    with closing(sqlite3.connect(host.paths.state_file)) as connection:
        connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        assert_problems(find_problems(), {"state": "holds it locked"})

    with host.paths.state_file.open("r+b") as file:
        file.seek((root_page - 1) * page_size)
        file.write(b"\xff" * page_size)
    assert "otw-chat restore FILE" in find_problems()["state"]

    host.paths.key_file.unlink()
    assert_problems(find_problems(), {"key": "Restore the key file"})


async def test_optional_slack_scopes_are_mentioned_and_not_required(system):
    system.add_binding("slack").account.scopes.remove("files:read")
    report = json.loads((await system.run_cli("doctor", "--json"))[1])
    [result] = [entry for entry in report["checks"] if entry["check"] == "bot"]
    assert result["verdict"] == "ok"
    assert "Optional: add files:read" in result["message"]
