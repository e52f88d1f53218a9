"""An installation with its own state and key, and no reachable service. `SystemHarness` has those."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

from common.admin.operations import bindings, providers, tokens
from common.platforms import PLATFORM_NAMES
from common.state.database import open_database
from common.state.paths import StatePaths
from tests.support.harness import ROOT

CLI_COMMAND = [sys.executable, "-m", "common.admin.cli"]
UNREACHABLE_URL = "http://127.0.0.1:1"
MCP_TOKEN = "otw_mcp_" + "5f3a9c1e" * 8
API_KEY = "sk-proj-Zq81mXw02LkPa7Vn44RtYe"
BOT_CREDENTIALS = {
    "telegram": "700100200:AAH-k3Jd9sLq0_Zx8Vb2Nm5Tg7Yh1Uw4Ec6",
    "slack": "xapp-1-A0AAAAAAA-111-c0ffee77c0ffee xoxb-222-333-Kd83jfLs92mz",
    "discord": "MTAwMDAwMDAwMDAwMDAwMDAx.Gh7kLm.q8Rt2Wx5Zc1Vb4Nm7Kj0Hg3Fd6Sa9Po",
}
SECRETS = [MCP_TOKEN, API_KEY, *" ".join(BOT_CREDENTIALS.values()).split()]


class CliHost:
    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self.directory = directory
        self.command = CLI_COMMAND
        self.paths = StatePaths(directory / "data" / "state.db", directory / "config" / "key")
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "PYTHONPATH": str(ROOT),
            "OTW_CHAT_STATE": str(self.paths.state_file),
            "OTW_CHAT_KEY_FILE": str(self.paths.key_file),
            "OTW_CHAT_APP_URL": UNREACHABLE_URL,
            **{f"OTW_CHAT_{platform.upper()}_API": UNREACHABLE_URL for platform in PLATFORM_NAMES},
        }

    def open_database(self):
        return open_database(self.paths)

    def seed_state(self):
        """Add the token `desk`, the provider `local` and the Telegram binding `phone`, and return `self`."""
        with self.open_database() as database:
            tokens.add_token(database, "desk", MCP_TOKEN, url=UNREACHABLE_URL, is_external=True)
            providers.add_provider(
                database, "local", API_KEY, kind="openai", url=UNREACHABLE_URL, model="small"
            )
            bindings.add_binding(database, "phone", BOT_CREDENTIALS["telegram"], token="desk")
        return self

    def add_sender(self, user_id, user_name="Ada"):
        with self.open_database() as database:
            return database.insert_row(
                "senders", binding_id=1, user=user_id, name=user_name, paired_at=time.time()
            )

    def dump_database(self):
        with self.open_database() as database:
            return list(database.connection.iterdump())

    def run_cli(self, command_line, stdin=""):
        """Run `command_line`, and assert that its output contains no traceback and no secret."""
        result = subprocess.run(
            [*self.command, *shlex.split(command_line)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env=self.environment,
            cwd=self.directory,
        )
        output = result.stdout + result.stderr
        assert "Traceback" not in output, output
        assert not [secret for secret in SECRETS if secret in output]
        return result

    def run_ok(self, command_line, stdin=""):
        result = self.run_cli(command_line, stdin)
        assert result.returncode == 0, result.stderr
        return result

    def run_json(self, command_line):
        return json.loads(self.run_ok(f"{command_line} --json").stdout)

    def run_failing(self, command_line, stdin=""):
        """Return the error message, after asserting that it has at most two lines and stdout is empty."""
        result = self.run_cli(command_line, stdin)
        assert (result.returncode in (1, 2), result.stdout) == (True, ""), result
        assert result.stderr.startswith("Error: ")
        assert len(result.stderr.splitlines()) <= 2
        return result.stderr

    def start_python(self, code, **options):
        return subprocess.Popen([sys.executable, "-c", code], env=self.environment, text=True, **options)


def build_cli_without(library, directory):
    """Create a virtual environment in `directory` that lacks `library`, and return its CLI command."""
    venv.create(directory / "venv", symlinks=True)
    [site_packages] = directory.glob("venv/lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith(library):
            (site_packages / package.name).symlink_to(package)
    return [directory / "venv/bin/python", *CLI_COMMAND[1:]]
