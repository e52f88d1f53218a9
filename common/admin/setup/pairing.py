"""The pairing step: connects the bot, shows a pairing code, and waits for a sender to redeem it."""

import io
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import click
import segno

from common.admin import processes
from common.admin.operations import config, records, senders
from common.admin.operations.status import BindingState, BindingStatus, get_status
from common.admin.setup import prompts
from common.admin.terminal import output
from common.errors import UserFacingError
from common.invocation import get_service_start_command
from common.platforms import BotInfo, get_platform
from common.state import bindings, settings
from common.state.database import Database

POLL_INTERVAL_SECONDS = 0.2
WELCOME_TIMEOUT_SECONDS = 5
_FATAL_STATES = (BindingState.OFF, BindingState.DISABLED, BindingState.BLOCKED, BindingState.STOPPED)

MissingWorkerExplainer = Callable[[], str]  # Returns why no worker is running yet, or "" while one starts.


def pair_sender(database: Database, binding_name: str, bot_info: BotInfo) -> None:
    """Pair one sender with the binding. If its platform has no worker, run one until the pairing ends."""
    binding = records.find_binding(database, binding_name)
    _ensure_switch_on(database)
    needs_worker = not database.paths.is_worker_running(binding.platform)
    if needs_worker:  # The state that an earlier worker stored is stale.
        bindings.set_connection_state(database, binding.id, bindings.ConnectionState.IDLE)
    with _run_temporary_worker(binding.platform) if needs_worker else nullcontext() as explain_missing_worker:
        monitor = BindingStatusMonitor(database, binding_name, explain_missing_worker)
        # Slack and Discord do not replay an unpaired user's message, so connect before showing the code.
        output.print_wrapped(f"Connecting to {get_platform(binding.platform).title}…")
        monitor.wait_until(lambda status: status.state == BindingState.CONNECTED)
        _print_code(senders.issue_pairing_code(database, binding_name), bot_info)
        status = monitor.wait_until(lambda status: bool(status.senders) or not _has_open_code(status))
        if not status.senders:
            cause = "Too many wrong codes cancelled the code" if status.pairing else "The code has expired"
            raise UserFacingError(f"{cause}. Run `otw-chat setup` for a new one.")
        _wait_for_welcome_message(database, binding.id)
    sender = status.senders[0]
    output.print_verdict("ok", f"Paired with {sender.name} (id {sender.id}).")
    remove_command = f"otw-chat sender remove {shlex.quote(binding_name)} {sender.id}"
    output.print_wrapped(f"Not you? Run `{remove_command}`", " " * 4)
    output.print_heading("Done")
    if needs_worker:
        output.print_wrapped("The bot answers while its worker runs: `otw-chat start`.")
    output.print_wrapped('Ask it "what is on my todo list?". `otw-chat setup` adds another bot.')
    click.echo()


@contextmanager
def _run_temporary_worker(platform_name: str) -> Iterator[MissingWorkerExplainer]:
    """Run a worker for the duration of the block, if the platform's library is installed."""
    if not processes.is_library_installed(platform_name):
        installation = "" if get_service_start_command() else f"install `otw-chat[{platform_name}]` and "
        message = (
            f"The {platform_name} worker is not installed here. Leave this open, and in another terminal "
            f"{installation}run `otw-chat start {platform_name}`."
        )
        yield lambda: message
        return
    with tempfile.TemporaryFile() as log_file, processes.open_process_group() as process_group:
        worker = process_group.start_worker(platform_name, log_file)

        def explain_missing_worker() -> str:
            if worker.poll() is None:
                return ""
            log_file.seek(0)
            last_log_line = log_file.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise UserFacingError(f"The {platform_name} worker exited early. {last_log_line}")

        yield explain_missing_worker


class BindingStatusMonitor:
    """Polls the status of one binding, and prints once each reason why it is not connected."""

    def __init__(
        self, database: Database, binding_name: str, explain_missing_worker: MissingWorkerExplainer | None
    ) -> None:
        self._database = database
        self._binding_name = binding_name
        self._explain_missing_worker = explain_missing_worker
        self._printed_reasons: set[str] = set()

    def wait_until(self, condition: Callable[[BindingStatus], bool]) -> BindingStatus:
        while not condition(status := self._get_binding_status()):
            if status.state in _FATAL_STATES:
                raise UserFacingError(f"{status.reason} Then run `otw-chat setup` to resume.")
            if (reason := self._get_reason(status)) and reason not in self._printed_reasons:
                self._printed_reasons.add(reason)
                output.print_verdict("warning", reason)
            time.sleep(POLL_INTERVAL_SECONDS)
        return status

    def _get_binding_status(self) -> BindingStatus:
        for status in get_status(self._database).bindings:
            if status.name == self._binding_name:
                return status
        raise UserFacingError(
            f"The binding {self._binding_name} was removed meanwhile. Run `otw-chat setup` again."
        )

    def _get_reason(self, status: BindingStatus) -> str:
        if status.state == BindingState.NO_WORKER and self._explain_missing_worker:
            return self._explain_missing_worker()
        return status.reason


def _ensure_switch_on(database: Database) -> None:
    if settings.is_switch_on(database):
        return
    # A paired sender may have turned it off on purpose, for example after losing a phone.
    if senders.list_senders(database):
        output.print_verdict(
            "warning", "The switch is off. Turning it on also lets in everyone who is already paired."
        )
        if not prompts.ask_confirmation("Turn it on?", default=False):
            raise UserFacingError("Pairing needs the switch on. Run `otw-chat on`, then `otw-chat setup`.")
    config.set_switch(database, True)
    output.print_verdict("ok", "The switch is on. The bot answers nobody until they pair.")


def _has_open_code(status: BindingStatus) -> bool:
    return status.pairing is not None and status.pairing.state == "open"


def _print_code(issued_code: senders.IssuedCode, bot_info: BotInfo) -> None:
    code, expiry_time = issued_code.code, issued_code.until[11:16]  # HH:MM of an ISO 8601 timestamp.
    click.echo()
    if bot_info.invite_link:
        output.print_wrapped(f"Add the bot to a server that you are in: {bot_info.invite_link}")
    output.print_wrapped(
        f"Send this code to {bot_info.name} in a direct message. It works once, until {expiry_time}."
    )
    click.echo(f"\n      {click.style(f'{code[:3]} {code[3:]}', bold=True, fg='cyan')}\n")
    if issued_code.link:
        output.print_wrapped(f"Or open {issued_code.link} or scan this, and press Start:")
        _print_qr_code(issued_code.link)
    else:
        output.print_wrapped(f"The chat is at {bot_info.chat_link}")
    output.print_wrapped("Waiting for the code…")


def _print_qr_code(link: str) -> None:
    buffer = io.StringIO()
    segno.make_qr(link).terminal(buffer, border=2, compact=True)
    click.echo()
    for line in buffer.getvalue().splitlines():  # Without explicit colours, a light theme would invert it.
        click.echo(" " * 6 + click.style(line, fg="bright_white", bg="black"))
    click.echo()


def _wait_for_welcome_message(database: Database, binding_id: int) -> None:
    """Wait until the binding has no job, so that a temporary worker sends the welcome before it stops."""
    deadline = time.monotonic() + WELCOME_TIMEOUT_SECONDS
    while bindings.has_pending_jobs(database, binding_id) and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
