"""What the commands print: the installation's own command, failures, and long listings."""

import json
import shlex
import sysconfig
import tracemalloc
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from common.admin.cli import output
from common.admin.operations import audit as audit_operations
from common.admin.operations import credentials
from common.errors import UserFacingError
from common.health import write_heartbeat
from common.i18n import MessageTemplate
from common.secrets import redact_secrets
from common.state import audit, bindings, settings
from tests.support.cli_host import BOT_CREDENTIALS

COMPOSE_COMMAND = "docker compose run --rm admin"


def test_advice_names_the_commands_of_compose(host):
    host.environment |= {
        "OTW_CHAT_COMMAND": COMPOSE_COMMAND,
        "OTW_CHAT_START_COMMAND": "docker compose up -d",
    }
    assert f"`{COMPOSE_COMMAND} on`" in host.run_ok("status").stdout
    assert "`docker compose up -d`" in host.run_ok("on").stderr
    assert "`docker compose up -d`" in host.run_failing("start")
    assert "run --rm -T admin pair phone > code.txt" in host.run_ok("pair --help").stdout
    for command_line in (
        "status",
        "status --json",
        "doctor",
        "binding list --help",
        "token set desk",
        "pair",
    ):
        result = host.run_cli(command_line)
        assert "docker compose" in result.stdout + result.stderr
        assert "otw-chat " not in result.stdout + result.stderr


def test_script_outside_path_is_named_by_its_path(host):
    script_path = Path(sysconfig.get_path("scripts"), "otw-chat")
    host.command, host.environment["PATH"] = [script_path], str(host.directory)
    assert f"`{shlex.quote(str(script_path))} on`" in host.run_ok("status").stdout


def test_template_command_is_rewritten_and_a_value_is_not(monkeypatch):
    monkeypatch.setenv("OTW_CHAT_COMMAND", "/{opt}/run")
    message = MessageTemplate("Run `otw-chat pair {name}`, not `{value}`.")(name="a", value="otw-chat on")
    assert str(message) == "Run `/{opt}/run pair a`, not `otw-chat on`."


def test_status_shows_why_the_last_message_failed(host):
    with host.open_database() as database:
        settings.set_switch(database, True)
        bindings.set_connection_state(database, 1, bindings.ConnectionState.CONNECTED)
        bindings.set_last_error(database, 1, "The app refused the token.")
    with host.paths.hold_worker_lock("telegram"):
        write_heartbeat(host.paths, "telegram", True)
        stdout = host.run_ok("status").stdout
    assert "connected, but the last message failed\n  The app refused the token." in stdout


def test_audit_export_is_streamed(host):
    with host.open_database() as database:
        with database.begin_transaction():
            for _ in range(2000):
                audit.record_event(database, audit.AuditKind.READ, "GET /api/todos", detail="x" * 5000)
        with (host.directory / "rows").open("w") as file, redirect_stdout(file):
            tracemalloc.start()
            output.print_json_array(audit_operations.iter_events(database, before=None, limit=1999))
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    event_ids = [event["id"] for event in json.loads((host.directory / "rows").read_text())]
    assert event_ids == list(range(2003, 4, -1))
    assert peak_bytes < 4e6  # The rows are 10 MB.
    assert len(host.run_ok("audit --limit 5000").stdout.splitlines()) == 1 + 2003


@pytest.mark.parametrize("text", ["Telegram", "otw-chat setup", "anthropic"])
def test_words_typed_at_a_secret_prompt_are_not_redacted_later(text):
    with pytest.raises(UserFacingError):
        credentials.parse_bot_credential(text)
    credentials.parse_token(text.split()[0])
    assert redact_secrets(text) == text


def test_token_is_found_in_the_whole_botfather_message():
    token = BOT_CREDENTIALS["telegram"]
    message = (
        f"Done! You’ll find it at t.me/desk_bot. 🎉\n\nUse this token:\n{token}\nKeep your token secure."
    )
    assert credentials.get_missing_token_prefix(message) is None
    assert credentials.parse_bot_credential(message) == ("telegram", credentials.Secret(token))
