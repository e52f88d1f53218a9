"""`otw-chat config` and `otw-chat completion`."""

import os

import click

from common.admin.cli import options, output
from common.admin.cli.base import CliCommand, CliGroup
from common.admin.operations import config, validation
from common.state import settings
from common.state.database import open_database

SHELLS = ("bash", "zsh", "fish")
_COMPLETION_VARIABLE = "_OTW_CHAT_COMPLETE"


@click.group("config", cls=CliGroup, epilog="otw-chat config list\notw-chat config set timezone Europe/Paris")
def config_group() -> None:
    """Manage limits, the default provider and the time zone."""


@config_group.command("list", epilog="otw-chat config list --json")
@options.json_option
def list_settings(as_json: bool) -> None:
    """List the settings, with their values and meanings."""
    with open_database() as database:
        records = config.list_settings(database)
    if as_json:
        return output.print_json(records)
    rows = ((setting.name, setting.value, setting.default, setting.meaning) for setting in records)
    return output.print_table(("name", "value", "default", "meaning"), rows)


@config_group.command(
    "set",
    epilog="otw-chat config set timezone Europe/Paris\notw-chat config set daily-tokens 500,000",
    help="Change a setting. Running workers apply it.\n\n"
    f"\b\nKEY is one of:\n  {', '.join(settings.SETTINGS)}",
    context_settings={"ignore_unknown_options": True},  # Parses -1 as a value, whose error gives the range.
)
@click.argument("key", shell_complete=options.build_choice_completer(settings.SETTINGS))
@click.argument("value")
def update_setting(key: str, value: str) -> None:
    with open_database() as database:
        name = settings.resolve_name(key)
        stored_value = config.update_setting(database, key, value)
    output.print_line(f"Set {name} to {stored_value}.")


@click.command(
    "completion",
    cls=CliCommand,
    epilog="otw-chat completion bash >> ~/.bashrc\n"
    "otw-chat completion zsh >> ~/.zshrc\n"
    "otw-chat completion fish > ~/.config/fish/completions/otw-chat.fish",
)
@click.argument("shell", metavar="|".join(SHELLS), shell_complete=options.build_choice_completer(SHELLS))
@click.pass_context
def print_completion_script(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and stored names."""
    # With this variable set, click prints the script and exits instead of running a command.
    os.environ[_COMPLETION_VARIABLE] = f"{validation.parse_choice(shell, SHELLS, 'shell')}_source"
    try:
        context.find_root().command.main([])
    finally:
        del os.environ[_COMPLETION_VARIABLE]
