"""End-to-end tests of the CLI commands."""

import re
import shlex
import subprocess
import sys
import termios
from itertools import product

import pytest
from click.testing import CliRunner

from common.admin.cli import main
from common.admin.operations import providers, tokens
from common.admin.operations.audit import list_events
from common.state import audit, bindings, usage
from tests.support.cli_host import API_KEY, BOT_CREDENTIALS, MCP_TOKEN, UNREACHABLE_URL, CliHost


def load_stored_secret(host, table, name):
    with host.open_database() as database:
        return database.load_secret(
            *database.fetch_one(f"SELECT secret, secret_file FROM {table} WHERE name = ?", name)
        )


def test_entities_are_added_changed_and_removed(empty_host):
    host = empty_host
    assert host.run_json("status") == {"on": False, "workers": {}, "bindings": []}
    assert (
        "token set desk --external"
        in host.run_ok("token add desk --no-check", f"Bearer {MCP_TOKEN}\r\n").stderr
    )
    host.run_ok(
        f"provider add local --kind OpenAI --url {UNREACHABLE_URL}/ --model small --no-check", API_KEY
    )
    host.run_ok("persona add coach --prompt 'Be blunt.' --provider LOCAL --model large")
    add_command = "binding add phone --platform Telegram --token Desk --persona coach --no-check"
    assert "not external" in host.run_failing(add_command, BOT_CREDENTIALS["telegram"])
    host.run_ok("token set desk --external --expires '31 Dec 2999'")
    host.run_ok(add_command, BOT_CREDENTIALS["telegram"])

    [token] = host.run_json("token list")
    assert (token["url"], token["expires"], token["binding"]) == (
        f"{UNREACHABLE_URL}/api/mcp",
        "2999-12-31",
        "phone",
    )
    assert [load_stored_secret(host, *row) for row in (("tokens", "desk"), ("providers", "local"))] == [
        MCP_TOKEN,
        API_KEY,
    ]
    pair_result = host.run_ok("pair PHONE")
    assert re.fullmatch(r"\d{6}\n", pair_result.stdout)
    assert "otw-chat on" in pair_result.stderr
    assert "otw-chat start" in host.run_ok("on").stderr
    assert "phone (telegram): no worker" in host.run_ok("status").stdout
    host.run_ok("binding disable phone")
    assert host.run_json("status")["bindings"][0]["state"] == "disabled"
    host.run_ok("binding enable phone")

    host.add_sender("42")
    host.run_ok("binding set phone --secret --persona '' --no-check", "700100200:Renewed")
    assert load_stored_secret(host, "bindings", "phone") == "700100200:Renewed"
    assert [sender["id"] for sender in host.run_json("sender list phone")] == ["42"]
    assert host.run_ok("config set Daily_Tokens 500,000").stdout == "Set daily-tokens to 500000.\n"
    for command_line in ("sender remove phone 42", "off", "binding remove phone", "persona remove coach"):
        host.run_ok(command_line)
    host.run_ok("provider remove local")
    host.run_ok("token remove desk")
    assert [row["action"] for row in host.run_json("audit --binding phone")] == [
        "binding remove phone",
        "sender removed",
        "binding set phone",
        "binding enable phone",
        "binding disable phone",
        "code issued",
        "binding add phone",
    ]


# Each case runs in a new process, in which no earlier command has registered the secret for redaction.
MISPLACED_SECRET_CASES = [
    (f"token add two {MCP_TOKEN}", "", "never an argument"),
    ("token set desk --secret hunter2", "", "never an argument"),
    (MCP_TOKEN, "", "never an argument"),
    (f"token add {MCP_TOKEN}", "", "looks like a secret"),
    (f"token add two --secret-file {MCP_TOKEN}", "", "not the secret itself"),
    (f"persona import {MCP_TOKEN}", "", "cannot be read"),
    (f"restore {API_KEY}", "", "There is no file"),
]
INVALID_INPUT_CASES = [
    (f"token add two --secret={API_KEY}", "", "never an argument"),
    ("persona import ~nobody-at-all", "", "cannot be read"),
    ("restore ~nobody-at-all", "", "There is no file"),
    ("token add two --secret-file=~nobody-at-all", "", "not a file"),
    ("persona remove --skill recap", "", "None has been imported"),
    ("token add two", "", "No token was given"),
    ("token add two", "x" * 100_000, "longer than"),
    ("token add two --no-check", MCP_TOKEN, "stored already, as desk"),
    ("token add DESK", "other", "exists already"),
    ("token add two --expires 01/02/2031", "other", "2031-01-02 or 2031-02-01"),
    ("token add two --url ftp://nas", "other", "not an http or https URL"),
    ("token add \udcff", "other", "not UTF-8"),
    ("token set desk", "", "Nothing to change"),
    ("token set desk --secret --secret-file x", "", "Choose one"),
    ("token remove desk", "", "used by the binding phone"),
    (f"provider add two --kind openai --url {UNREACHABLE_URL} --model m", MCP_TOKEN, "no provider may see"),
    (f"provider add two --kind gemini --url {UNREACHABLE_URL} --model m", "", "openai, anthropic"),
    ("provider add two", "", "Missing option '--kind'"),
    ("provider remove local", "", "only provider"),
    ("binding add two --token desk", BOT_CREDENTIALS["discord"], "serves the binding phone"),
    ("binding set phone --secret", BOT_CREDENTIALS["slack"], "That is a Slack credential"),
    ("persona remove default", "", "built in"),
    ("pair tablet", "", "Choose from: phone"),
    ("sender remove phone 7", "", "no senders"),
    ("config set pairing-minutes -1", "", "from 5 to 1,440"),
    ("config set colour blue", "", "Choose from: pairing-minutes"),
    ("config set timezone Mars/Olympus", "", "Europe/Paris"),
    ("audit --limit 0", "", "A page holds"),
    ("start signal", "", "telegram, slack, discord"),
    (f"backup {'x' * 300}", "", "too long"),
    ("stats", "", "status"),
]


@pytest.fixture(scope="module")
def read_only_host(tmp_path_factory):
    return CliHost(tmp_path_factory.mktemp("host")).seed_state()


@pytest.mark.parametrize(
    ("command_line", "stdin", "expected_text"), MISPLACED_SECRET_CASES, ids=range(len(MISPLACED_SECRET_CASES))
)
def test_misplaced_secret_is_not_echoed(read_only_host, command_line, stdin, expected_text):
    error = read_only_host.run_failing(command_line, stdin)
    assert expected_text in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    ("command_line", "stdin", "expected_text"), INVALID_INPUT_CASES, ids=range(len(INVALID_INPUT_CASES))
)
def test_invalid_input_reports_its_cause_and_changes_nothing(
    read_only_host, command_line, stdin, expected_text
):
    initial_dump = read_only_host.dump_database()
    result = CliRunner().invoke(main, shlex.split(command_line), stdin, read_only_host.environment)
    assert (result.exit_code in (1, 2), result.stdout) == (True, "")
    assert re.fullmatch(r"Error: .*\n(.*\n)?", result.stderr)
    assert expected_text in result.stderr
    assert read_only_host.dump_database() == initial_dump


async def test_rejected_secret_is_an_error_and_unreachable_service_is_a_warning(system):
    provider, bot = system.provider, system.platforms["telegram"].add_bot()
    providers.remove_provider(system.database, "main")
    secrets_by_command = {
        "token add desk --external": (system.app.add_token({"todos": "r"}), MCP_TOKEN),
        f"provider add local --kind openai --url {provider.url} --model small": (provider.api_key, API_KEY),
        "binding add phone --token desk": (bot.credential, BOT_CREDENTIALS["telegram"]),
    }
    for command_line, (valid_secret, invalid_secret) in secrets_by_command.items():
        exit_status, _, stderr = await system.run_cli(*command_line.split(), stdin=invalid_secret)
        assert (exit_status, stderr.count("\n"), invalid_secret in stderr) == (1, 1, False)
        exit_status, _, stderr = await system.run_cli(*command_line.split(), stdin=valid_secret)
        assert (exit_status, "Warning" in stderr) == (0, False)
    await system.app.stop()
    exit_status, _, stderr = await system.run_cli("token", "set", "desk", "--secret", stdin=MCP_TOKEN)
    assert (exit_status, "Warning: The app is unreachable" in stderr) == (0, True)
    assert (
        system.database.load_secret(system.database.fetch_value("SELECT secret FROM tokens"), None)
        == MCP_TOKEN
    )


def test_linked_secret_file_is_read_on_each_use(host):
    secret_file = host.directory / "token.txt"
    secret_file.write_bytes(b"\xef\xbb\xbffirst-secret\r\n")
    host.run_ok("token set desk --secret-file=~/token.txt --no-check")
    assert load_stored_secret(host, "tokens", "desk") == "first-secret"
    secret_file.write_text("second-secret")
    assert load_stored_secret(host, "tokens", "desk") == "second-secret"
    assert str(secret_file) in host.run_ok("token list").stdout


async def test_secret_prompt_hides_slack_tokens_and_restores_echo_after_ctrl_c(host, start_terminal):
    with host.open_database() as database:
        tokens.add_token(database, "office", "another-token", url=UNREACHABLE_URL, is_external=True)
    app_token, bot_token = BOT_CREDENTIALS["slack"].split()

    async def start_at_secret_prompt(command_line):
        terminal = start_terminal(host, f"binding {command_line} --no-check")
        await terminal.wait_for_text(r"\(hidden\):")
        return terminal

    interrupted = await start_at_secret_prompt("add work --token office")
    interrupted.child.sendintr()
    await interrupted.wait_for_text("\n")
    assert termios.tcgetattr(interrupted.child.child_fd)[3] & termios.ECHO
    assert await interrupted.wait_for_exit() == 130

    single_paste = await start_at_secret_prompt("add work --token office")
    single_paste.child.send(f"{bot_token}\n{app_token}\n")
    assert await single_paste.wait_for_exit() == 0
    assert load_stored_secret(host, "bindings", "work") == BOT_CREDENTIALS["slack"]

    separate_pastes = await start_at_secret_prompt("set work --secret")
    separate_pastes.child.send(f"{app_token}2\n")
    await separate_pastes.wait_for_text("Now the xoxb- token")
    separate_pastes.child.send(f"{bot_token}\n")
    assert await separate_pastes.wait_for_exit() == 0
    assert load_stored_secret(host, "bindings", "work") == f"{app_token}2 {bot_token}"
    assert not [
        token for token in (app_token, bot_token) if token in single_paste.output + separate_pastes.output
    ]


def test_unencodable_characters_print_as_question_marks(host):
    host.add_sender("42", "Ада")
    host.environment["PYTHONIOENCODING"] = "latin-1"
    assert "42  ???" in host.run_ok("sender list").stdout


def test_control_characters_in_untrusted_content_are_escaped(host):
    untrusted_text = "Eve\x1b]0;owned\x07\u202e\nphone (telegram): connected"
    sender_id = host.add_sender("42", untrusted_text)
    with host.open_database() as database:
        database.update_row("bindings", 1, bot_name=untrusted_text)
        bindings.set_last_error(database, 1, untrusted_text)
        actor = audit.Actor("phone", "telegram", "42")
        audit.record_event(
            database, "write", untrusted_text, actor, detail=untrusted_text, decision="approved", outcome="ok"
        )
        usage.add_usage(database, 1, sender_id, 1200, 0.25)
    for command_line in (
        "status",
        "sender list",
        "binding list",
        "audit --kind write --sender 42",
        "pair phone",
    ):
        result = host.run_ok(command_line)
        assert r"Eve\x1b]0;owned\x07\u202e\nphone" in result.stdout + result.stderr
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    assert host.run_json("sender list")[0]["name"] == untrusted_text
    assert host.run_ok("usage").stdout.splitlines()[-1].split() == ["total", "1,200", "0.2500"]


def test_audit_trail_is_paginated(host):
    assert "--before 2" in host.run_ok("audit --limit 2").stderr
    assert [row["action"] for row in host.run_json("audit --before 2")] == ["token add desk"]


def test_audit_filters_combine(host):
    with host.open_database() as database:
        for binding, kind, sender in product(("phone", "gone"), ("read", "write"), ("42", "U7", "42")):
            audit.record_event(database, kind, "GET /api/todos", audit.Actor(binding, "slack", sender))
        rows = list_events(database)
        for binding, kind, sender in product((None, "gone"), (None, "write"), (None, "42", "U7", "9")):
            filters = {"binding": binding, "kind": kind, "sender": sender}
            expected_rows = [
                row
                for row in rows
                if all(value in (None, getattr(row, key)) for key, value in filters.items())
            ]
            swapped_case_filters = {key: value and value.swapcase() for key, value in filters.items()}
            assert (
                list_events(database, **swapped_case_filters, before=15, limit=3)
                == [row for row in expected_rows if row.id < 15][:3]
            )


def test_bash_completes_commands_and_stored_names(host):
    program = host.directory / "otw-chat"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m common.admin.cli "$@"\n')
    program.chmod(0o700)
    script = """
        eval "$(./otw-chat completion bash)"
        COMP_WORDS=(otw-chat bi); COMP_CWORD=1; _otw_chat_completion ./otw-chat
        COMP_WORDS=(otw-chat pair P); COMP_CWORD=2; _otw_chat_completion ./otw-chat
        echo "${COMPREPLY[@]}"
    """
    output = subprocess.check_output(["bash", "-c", script], env=host.environment, cwd=host.directory)
    assert output == b"binding phone\n"


@pytest.mark.parametrize("command_line", ["token set desk --expires never", "pair phone"])
def test_offline_commands_import_no_network_modules(host, command_line):
    host.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    imported_modules = set(re.findall(r"\| +(\w+)$", host.run_ok(command_line).stderr, re.MULTILINE))
    assert "click" in imported_modules
    assert not imported_modules & {"aiohttp", "asyncio", "ssl", "jinja2", "markdown_it"}
