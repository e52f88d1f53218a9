"""The demo's input loop."""

import asyncio
import os
import signal
import sys
import tempfile
import threading
from contextlib import suppress

import click

from common.state import settings
from tests.demo import model
from tests.demo.scenario import create_demo_user, submit_line
from tests.demo.terminal_output import TerminalPrinter
from tests.support.harness import SystemHarness

BANNER = """\
otw-chat demo. The worker is the real one. Telegram, the app and the model are fake servers on this machine,
the trades are generated, and the model is a small script. Nothing is sent anywhere, and nothing is kept.
"""
MAX_MESSAGE_CHARS = 4096
COMMAND_EXAMPLES = {
    "/undo": "reverses your latest approval",
    "/month, /positions, /equity, /todos": "reports, which need no model",
    "/help": "every command",
}


def start_input_reader():
    """Return a queue of input lines that ends with None. A thread reads, as asyncio cannot poll a file."""
    lines, loop = asyncio.Queue(), asyncio.get_running_loop()

    def read_lines():
        with suppress(RuntimeError):  # The loop has closed.
            # With sys.stdin, the interpreter would wait for that object's lock at exit.
            for line in os.fdopen(os.dup(0), encoding="utf-8-sig", errors="replace"):
                loop.call_soon_threadsafe(lines.put_nowait, line.strip())
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read_lines, daemon=True).start()
    return lines


def print_examples():
    for line, description in (model.EXAMPLES | COMMAND_EXAMPLES).items():
        click.echo(f"  {click.style(line.ljust(38), fg='cyan')}{description}")
    click.echo("\nType a button's label to press it. Ctrl-D or `quit` ends the demo.\n")


async def run_chat(system):
    owner = await create_demo_user(system)
    printer, lines = TerminalPrinter(owner, system.directory), start_input_reader()
    owner.messages.clear()  # The welcome message has examples that the scripted model does not know.
    print_examples()
    while True:
        click.secho("you> ", fg="cyan", nl=False)
        line = await lines.get()
        if line is None or line.lower() in ("quit", "exit"):
            return
        if not sys.stdin.isatty():
            click.echo(line)
        if len(line) > MAX_MESSAGE_CHARS:
            click.echo(f"\n(Telegram accepts at most {MAX_MESSAGE_CHARS} characters.)\n")
        elif line:
            click.echo()
            await submit_line(owner, line)
            printer.print_updates()
        if not settings.is_switch_on(system.database):
            await restore_switch(owner.bot)


async def restore_switch(bot):
    click.echo("(The demo now runs `otw-chat on` for you.)\n")
    await bot.system.wait_until(lambda: not bot.account.listener_count)
    bot.system.set_switch(True)
    await asyncio.sleep(1)  # Telegram's timestamps are whole seconds.
    await bot.wait_until_connected()


async def main():
    for signal_number in (signal.SIGHUP, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, asyncio.current_task().cancel)
    with tempfile.TemporaryDirectory(prefix="otw-chat-demo-") as directory:
        async with SystemHarness(directory, ["telegram"]) as system:
            await run_chat(system)


if sys.argv[1:]:
    sys.exit("The demo takes no arguments. Run `./run demo`.")
click.secho(BANNER, bold=True)
with suppress(KeyboardInterrupt, asyncio.CancelledError):
    asyncio.run(main())
click.echo("\nTo set up a real bot, run `./run`.")
