"""The system under test: real worker processes and a real state file, connected to fake servers.

On exit, `SystemHarness` checks the invariants of every test: no fake server received a malformed request, no
worker logged a traceback, and no secret appears in a log, a chat, a model request or the state directory.
"""

import asyncio
import os
import signal
import sys
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from common.admin.operations import bindings, config, providers, senders, status, tokens
from common.state.database import Database
from common.state.paths import StatePaths
from tests.fakes.app.server import FakeApp
from tests.fakes.provider.server import FakeProvider
from tests.support.forked_process import ForkedProcess
from tests.support.scripted_model import respond_to_script

ROOT = Path(__file__).resolve().parents[2]
PLATFORMS = ("telegram", "slack", "discord")
TIMEOUT_SECONDS = 30
DEFAULT_LEVELS = {"todos": "rwd"}


async def wait_until(condition, get_diagnostics=lambda: "", timeout=TIMEOUT_SECONDS):
    """Return the first truthy value of `condition()`, or fail with `get_diagnostics()` after `timeout`."""
    deadline, interval_seconds = time.monotonic() + timeout, 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s: {get_diagnostics()}"
        await asyncio.sleep(interval_seconds)
        interval_seconds = min(interval_seconds * 1.5, 0.03)
    return value


class WorkerProcess:
    def __init__(self, system, platform):
        self.system, self.platform = system, platform
        self.module = f"{platform}_worker"
        self.command = [sys.executable, "-m", self.module]
        self.log_path = system.directory / f"{platform}.log"
        self.process = None

    @property
    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    async def start(self):
        system = self.system
        if (
            system.can_fork_workers
            and not system.extra_environment
            and self.command[1:] == ["-m", self.module]
        ):
            self.process = ForkedProcess(self.module, system.environment, self.log_path)
            return
        with self.log_path.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *self.command, env=self.system.environment, cwd=self.system.cwd, stdout=log, stderr=log
            )

    async def stop(self, signal_number=signal.SIGTERM):
        """Send `signal_number` and return the exit status, or None if the worker was never started."""
        if not self.process:
            return None
        with suppress(ProcessLookupError):
            self.process.send_signal(signal_number)
        return await asyncio.wait_for(self.process.wait(), TIMEOUT_SECONDS)

    async def kill(self):
        return await self.stop(signal.SIGKILL)


@dataclass(eq=False)
class BoundBot:
    """A binding, with its account on the fake platform and its token in the fake app."""

    system: "SystemHarness"
    name: str
    platform: object
    account: object
    bearer: str

    @property
    def status(self):
        entries = status.get_status(self.system.database).bindings
        return next(entry for entry in entries if entry.name == self.name)

    async def wait_for_status(self, state, reason=""):
        """Wait until `status` reports `state`, with a reason that contains `reason`."""
        await self.system.wait_until(lambda: (entry := self.status).state == state and reason in entry.reason)

    async def wait_until_connected(self):
        await self.system.wait_until(lambda: self.account.listener_count and self.status.state == "connected")

    def create_unpaired_user(self):
        return ChatUser(self, self.platform.create_user())

    def issue_pairing_code(self):
        return senders.issue_pairing_code(self.system.database, self.name).code

    async def create_paired_user(self):
        user = self.create_unpaired_user()
        await user.send_and_wait(self.issue_pairing_code(), "You are paired")
        return user


@dataclass(eq=False)
class ChatUser:
    """A platform user in a direct chat with `bot`."""

    bot: BoundBot
    id: str
    _matched_keys: set = field(default_factory=set)

    @property
    def messages(self):
        """The bot's messages, as the chat currently displays them."""
        return self.bot.platform.transcripts[self.bot.account.id, self.id]

    @property
    def texts(self):
        return [message.text for message in self.messages]

    @property
    def reactions(self):
        """Every operation that the user could observe, including typing indicators."""
        return self.bot.platform.bot_actions[self.bot.account.id, self.id]

    def count_messages(self, expected_text):
        return sum(expected_text in text for text in self.texts)

    def send_text(self, text, **options):
        return self.bot.platform.send_text(self.bot.account, self.id, text, **options)

    def send_input(self, kind, *arguments, **options):
        """Call `send_<kind>` of the fake platform, such as `send_files`, as this user."""
        return getattr(self.bot.platform, f"send_{kind}")(self.bot.account, self.id, *arguments, **options)

    def edit_text(self, message_id, text):
        self.bot.platform.edit_text(self.bot.account, self.id, message_id, text)

    def press_button(self, prompt, label):
        self.bot.platform.press_button(self.bot.account, self.id, prompt.id, prompt.buttons[label])

    async def wait_for_text(self, expected_text):
        """Return the first message that contains `expected_text` and that no earlier call returned."""
        return await self._wait_for_message("text", lambda message: expected_text in message.text)

    async def wait_for_approval_prompt(self):
        """Return the first open approval prompt that no earlier call returned."""
        return await self._wait_for_message("buttons", lambda message: "Refuse" in message.buttons)

    async def send_and_wait(self, text, expected_text="", **options):
        """Send `text`, wait until the chat is idle, and return the reply that contains `expected_text`."""
        self.send_text(text, **options)
        reply = await self.wait_for_text(expected_text or f"You said: {text}")
        await self.wait_until_idle()
        return reply

    async def wait_until_idle(self):
        """Wait until this user has no job and no undelivered output."""
        await self.bot.system.wait_until(lambda: not (self.count_jobs() or self.count_outbox_entries()))

    def count_jobs(self):
        sql = "SELECT count(*) FROM jobs JOIN senders s ON s.id = sender_id WHERE user = ?"
        return self.bot.system.database.fetch_value(sql, self.id)

    def count_outbox_entries(self):
        sql = "SELECT count(*) FROM outbox JOIN senders s ON s.id = sender_id WHERE user = ?"
        return self.bot.system.database.fetch_value(sql, self.id)

    def is_job_finished(self, message_id):
        """Return whether the worker has recorded `message_id` and has ended its job."""
        sql = """SELECT 1 FROM inbox JOIN senders s ON s.id = sender_id WHERE user = ? AND message_id = ?
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE sender_id = s.id AND message_id = inbox.message_id)"""
        return bool(self.bot.system.database.fetch_value(sql, self.id, message_id))

    def is_message_processed(self, message_id):
        """Return whether the job of `message_id` has ended and its reply is delivered."""
        return self.is_job_finished(message_id) and not self.count_outbox_entries()

    async def _wait_for_message(self, category, predicate):
        def find_message():
            unmatched = (
                message for message in self.messages if (category, message.id) not in self._matched_keys
            )
            return next(filter(predicate, unmatched), None)

        message = await self.bot.system.wait_until(find_message)
        self._matched_keys.add((category, message.id))
        return message


class SystemHarness:
    """Starts with the switch on, one provider, a very high rate limit, no binding and no running worker."""

    def __init__(self, directory, platforms=PLATFORMS, *, provider_kind="openai", app=None):
        self.directory, self.cwd, self.provider_kind = Path(directory), ROOT, provider_kind
        self.paths = StatePaths(self.directory / "state" / "state.db", self.directory / "key" / "key")
        self.app, self.provider = app or FakeApp(), FakeProvider()
        self.provider.responder = respond_to_script
        self.platforms = {
            name: getattr(import_module(f"tests.fakes.{name}.server"), f"Fake{name.title()}")()
            for name in platforms
        }
        self.workers = {name: WorkerProcess(self, name) for name in platforms}
        self.bots = []
        self.extra_environment = {}
        self.can_fork_workers = False
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        for server in self.servers:
            await self._stack.enter_async_context(server)
        self.database = self._stack.enter_context(Database(self.paths))
        for worker in self.workers.values():
            self._stack.push_async_callback(worker.kill)
        provider = self.provider
        providers.add_provider(
            self.database, "main", provider.api_key, kind=self.provider_kind, url=provider.url, model="small"
        )
        self.set_setting("rate-limit", 1_000_000)
        self.set_switch(True)
        self.database.execute_sql("UPDATE instance SET on_since = on_since - 1")  # See `add_binding`.
        return self

    async def __aexit__(self, error_type, *_):
        await self._stack.aclose()
        if not error_type:
            self._check_invariants()

    @property
    def servers(self):
        return self.app, self.provider, *self.platforms.values()

    @property
    def environment(self):
        """The variables of a child process. A platform without a fake server gets a closed loopback port."""
        inherited = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        origins = {f"OTW_CHAT_{name.upper()}_API": "http://127.0.0.1:9" for name in PLATFORMS}
        for platform in self.platforms.values():
            origins |= platform.environment
        locations = {
            "OTW_CHAT_STATE": str(self.paths.state_file),
            "OTW_CHAT_KEY_FILE": str(self.paths.key_file),
            "OTW_CHAT_APP_URL": self.app.url,
        }
        return inherited | origins | locations | self.extra_environment

    def set_setting(self, key, value):
        config.update_setting(self.database, key, str(value))

    def set_switch(self, is_on):
        config.set_switch(self.database, is_on)

    def add_binding(self, platform, levels=DEFAULT_LEVELS, *, bearer=None, url=None, **options):
        """Create a bot, a token and a binding. The token and the binding are both named bot1, bot2, ..."""
        name, server = f"bot{len(self.bots) + 1}", self.platforms[platform]
        bot = BoundBot(self, name, server, server.add_bot(), bearer or self.app.add_token(levels))
        tokens.add_token(self.database, name, bot.bearer, url=url or self.app.url, is_external=True)
        bindings.add_binding(
            self.database, name, bot.account.credential, token=name, platform=platform, **options
        )
        # Telegram's timestamps are whole seconds, so a backlog from the binding's first second would count
        # as sent while it was disabled.
        self.database.execute_sql(
            "UPDATE bindings SET enabled_since = enabled_since - 1 WHERE name = ?", name
        )
        self.bots.append(bot)
        return bot

    async def create_owner(self, platform, levels=DEFAULT_LEVELS, **options):
        """Add a binding, start the worker of `platform` if it was never started, and return a paired user."""
        bot, worker = self.add_binding(platform, levels, **options), self.workers[platform]
        if not worker.process:
            await worker.start()
        await bot.wait_until_connected()
        return await bot.create_paired_user()

    async def run_cli(self, *arguments, stdin=""):
        """Run `otw-chat` and return its exit status, standard output and standard error."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        command = sys.executable, "-m", "common.admin.cli", *map(str, arguments)
        process = await asyncio.create_subprocess_exec(*command, env=self.environment, cwd=self.cwd, **pipes)
        stdout, stderr = await process.communicate(stdin.encode())
        return process.returncode, stdout.decode(), stderr.decode()

    def list_audit_rows(self, kind):
        rows = self.database.fetch_all("SELECT * FROM audit WHERE kind = ? ORDER BY id", kind)
        return [dict(row) for row in rows]

    def has_waiting_job(self):
        return bool(self.database.fetch_value("SELECT 1 FROM jobs WHERE phase = 'waiting'"))

    async def wait_until(self, condition, timeout=TIMEOUT_SECONDS):
        return await wait_until(condition, self.format_diagnostics, timeout)

    def format_diagnostics(self):
        """Return the latest messages of the first five chats, and the end of each worker's log."""
        excerpts = [[message.text[:300] for message in chat[-6:]] for chat in self._list_chats()[:5]]
        return "\n".join([*map(str, excerpts), *(worker.log[-3000:] for worker in self.workers.values())])

    def find_secrets(self, text):
        credentials = [part for bot in self.bots for part in (bot.bearer, *bot.account.credential.split())]
        return [secret for secret in (self.provider.api_key, *credentials) if secret and secret in text]

    def _list_chats(self):
        return [
            chat for platform in self.platforms.values() for chat in platform.transcripts.values() if chat
        ]

    def _check_invariants(self):
        for server in self.servers:
            assert not getattr(server, "violations", None), server.violations
        logs = "\n".join(worker.log for worker in self.workers.values())
        assert "Traceback" not in logs, logs[logs.find("Traceback") - 200 :][:4000]
        chat_texts = [text for chat in self._list_chats() for message in chat for _, text in message.versions]
        file_texts = [path.read_bytes().decode("latin-1") for path in self.paths.state_file.parent.iterdir()]
        request_texts = [str(request.body) for request in self.provider.model_requests]
        assert not self.find_secrets("\n".join([logs, *chat_texts, *file_texts, *request_texts]))
