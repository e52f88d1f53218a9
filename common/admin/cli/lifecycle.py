"""`otw-chat start`, `setup`, `on`, `off` and `console`."""

import click

from common.admin.cli import options, output
from common.admin.cli.base import CliCommand
from common.admin.operations import bindings, config, status, validation
from common.errors import UserFacingError
from common.invocation import get_service_start_command
from common.platforms import PLATFORM_NAMES
from common.state.database import open_database


@click.command(
    "start", cls=CliCommand, epilog=f"otw-chat start\notw-chat start {' '.join(PLATFORM_NAMES[:2])}"
)
@click.argument(
    "platforms",
    nargs=-1,
    metavar="[PLATFORM...]",
    shell_complete=options.build_choice_completer(PLATFORM_NAMES),
)
def start_workers(platforms: tuple[str, ...]) -> None:
    """Keep one worker running per platform in use.

    It runs the guided setup first if nothing is set up. Name platforms to run only those.
    Ctrl-C stops it.
    """
    from common.admin.supervisor import Reporter, supervise_workers

    requested_platforms = sorted(
        {validation.parse_choice(platform, PLATFORM_NAMES, "platform") for platform in platforms}
    )
    with open_database() as database:
        if not bindings.list_platforms_in_use(database):
            from common.admin.setup import run_setup

            run_setup(database)
            if get_service_start_command():
                return
        if get_service_start_command():
            raise UserFacingError("The workers of this installation are services. Run `otw-chat start`.")
        reporter = Reporter(print_note=output.print_note, print_warning=output.print_warning)
        supervise_workers(database, requested_platforms, reporter)


@click.command("setup", cls=CliCommand, epilog="otw-chat setup")
def run_setup_wizard() -> None:
    """Set up a bot step by step, ending with a pairing code.

    Each answer is checked live. Run it again to add another platform.
    """
    from common.admin.setup import run_setup

    with open_database() as database:
        run_setup(database)


@click.command("on", cls=CliCommand, epilog="otw-chat on")
def turn_switch_on() -> None:
    """Turn the global switch on: workers connect."""
    with open_database() as database:
        config.set_switch(database, is_on=True)
        workers = status.get_status(database).workers
    output.print_line("The switch is on.")
    if not workers:
        output.print_note("Nothing is set up yet. Run `otw-chat setup`.")
    elif stopped_platforms := [platform for platform, is_running in workers.items() if not is_running]:
        output.print_note(f"No worker runs yet for {', '.join(stopped_platforms)}. Run `otw-chat start`.")


@click.command("off", cls=CliCommand, epilog="otw-chat off")
def turn_switch_off() -> None:
    """Turn the global switch off: workers disconnect."""
    with open_database() as database:
        config.set_switch(database, is_on=False)
    output.print_line("The switch is off. What is sent to a bot from now on is never run.")


@click.command(
    "console", cls=CliCommand, epilog="otw-chat console\notw-chat console --port 8765 --no-browser"
)
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", default=0, help="Default: any free port.")
@click.option("--no-browser", "should_skip_browser", is_flag=True, help="Only print the one-time link.")
def open_console(port: int, should_skip_browser: bool) -> None:
    """Open the settings page, on loopback, until Ctrl-C."""
    from common.admin.console import run_console

    run_console(port, should_open_browser=not should_skip_browser)
