"""The settings web UI. It is reachable from the host's loopback only, and only while `run_console` runs."""

import asyncio
import html
import os
import signal
import sys
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from common.admin.console.network import get_published_port
from common.admin.console.server import ConsoleServer
from common.invocation import rewrite_commands
from common.state.database import open_database
from common.state.paths import StatePaths

IDLE_TIMEOUT_MINUTES = 15


def run_console(port: int, *, should_open_browser: bool) -> None:
    """Print the one-time link, and serve until closed, interrupted or idle. Port 0 selects a free port."""
    with open_database() as database:
        paths = database.paths
    asyncio.run(_serve_console(paths, port, should_open_browser))


async def _serve_console(paths: StatePaths, port: int, should_open_browser: bool) -> None:
    async with ConsoleServer(paths, port, idle_timeout_seconds=60 * IDLE_TIMEOUT_MINUTES) as console:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, console.close)
        print(console.link, flush=True)
        _print_note(
            "This link works once. The console closes on Ctrl-C, "
            f"or after {IDLE_TIMEOUT_MINUTES} idle minutes."
        )
        if get_published_port():
            _print_note("The browser reaches it only if it was started as `otw-chat console`.")
        with TemporaryDirectory(prefix="otw-chat-") as private_directory:
            if should_open_browser and _has_desktop():
                _open_browser(console.link, Path(private_directory, "console.html"))
            await console.wait_until_closed()
    _print_note("The console has closed.")


def _has_desktop() -> bool:
    """Return whether a graphical browser is likely. Otherwise `webbrowser` would run one in the terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _open_browser(link: str, redirect_file: Path) -> None:
    """Open `link` through the private `redirect_file`, because any local user can read process arguments."""
    redirect_file.write_text(
        f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(link)}">'
    )
    Thread(target=webbrowser.open, args=[redirect_file.as_uri()], daemon=True).start()


def _print_note(text: str) -> None:
    print(rewrite_commands(text), file=sys.stderr, flush=True)
