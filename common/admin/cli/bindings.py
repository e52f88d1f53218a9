"""`otw-chat binding`."""

import shlex
from pathlib import Path

import click

from common.admin.cli import options, output, secret_input
from common.admin.cli.base import CliGroup
from common.admin.operations import bindings
from common.platforms import PLATFORM_NAMES, PLATFORMS, get_platform
from common.state.database import open_database

_TOKEN_HELP = "The stored MCP token that it uses."
_CREDENTIAL_HELP = "\n".join(f"{platform.title}: {platform.credential_description}" for platform in PLATFORMS)
_ADD_EXAMPLE = f"otw-chat binding add phone --platform {PLATFORM_NAMES[0]} --token desk"
_complete_token_name = options.build_name_completer("token")
_name_argument = click.argument("name", shell_complete=options.build_name_completer("binding"))
_persona_option = click.option(
    "--persona",
    metavar="NAME",
    shell_complete=options.build_name_completer("persona"),
    help="Default: the built-in persona.",
)


@click.group("binding", cls=CliGroup, epilog=f"{_ADD_EXAMPLE}\notw-chat binding list")
def binding_group() -> None:
    """Manage bots, each bound to one token and one persona."""


@binding_group.command(
    "add",
    help="Bind a bot, with its credential from a hidden prompt or standard input.\n\n"
    f"\b\n{_CREDENTIAL_HELP}\n\nA bot that is bound here must not also be bound in the app.",
    epilog=f"{_ADD_EXAMPLE}\notw-chat binding add work --token office --secret-file /run/secrets/work-bot",
)
@click.argument("name")
@click.option(
    "--platform",
    metavar="|".join(PLATFORM_NAMES),
    shell_complete=options.build_choice_completer(PLATFORM_NAMES),
    help="Default: detected from the credential.",
)
@click.option("--token", required=True, metavar="NAME", shell_complete=_complete_token_name, help=_TOKEN_HELP)
@_persona_option
@options.provider_option
@options.model_option
@options.secret_file_option
@options.no_check_option
def add_binding(
    name: str, token: str, secret_file: Path | None, should_skip_check: bool, **fields: str | None
) -> None:
    source = secret_input.select_source(secret_input.BOT_CREDENTIAL_LABEL, secret_file)
    with open_database() as database:
        result = bindings.add_binding(
            database, name, source, token=token, should_check=not should_skip_check, **fields
        )
    binding = result.record
    output.print_result(
        f"Added the binding {binding.name}, on {get_platform(binding.platform).title}.", result.warnings
    )
    output.print_note(f"It answers nobody until you pair: `otw-chat pair {shlex.quote(binding.name)}`.")


@binding_group.command("list", epilog="otw-chat binding list --json")
@options.json_option
def list_bindings(as_json: bool) -> None:
    """List the bindings. `otw-chat status` shows whether they are connected."""
    with open_database() as database:
        records = bindings.list_bindings(database)
    if as_json:
        return output.print_json(records)
    headers = ("name", "platform", "token", "persona", "provider", "model", "bot", "enabled")
    rows = (
        (
            binding.name,
            binding.platform,
            binding.token,
            binding.persona,
            binding.provider,
            binding.model,
            binding.bot_name,
            output.format_boolean(binding.enabled),
        )
        for binding in records
    )
    return output.print_table(headers, rows, "There is no binding yet. Run `otw-chat setup`.")


@binding_group.command(
    "set", epilog="otw-chat binding set phone --persona coach\notw-chat binding set phone --secret"
)
@_name_argument
@click.option("--token", metavar="NAME", shell_complete=_complete_token_name, help=_TOKEN_HELP)
@_persona_option
@options.provider_option
@options.model_option
@options.secret_option
@options.secret_file_option
@options.no_check_option
def update_binding(
    name: str,
    should_read_secret: bool,
    secret_file: Path | None,
    should_skip_check: bool,
    **fields: str | None,
) -> None:
    """Change a binding. Its pairings are kept."""
    source = secret_input.select_replacement_source(
        secret_input.BOT_CREDENTIAL_LABEL, should_read_secret, secret_file
    )
    with open_database() as database:
        result = bindings.update_binding(
            database, name, secret=source, should_check=not should_skip_check, **fields
        )
    output.print_result(f"Changed the binding {result.record.name}.", result.warnings)


@binding_group.command("enable", epilog="otw-chat binding enable phone")
@_name_argument
def enable_binding(name: str) -> None:
    """Let a binding connect again."""
    with open_database() as database:
        result = bindings.set_binding_enabled(database, name, is_enabled=True)
    output.print_line(f"Enabled the binding {result.record.name}.")


@binding_group.command("disable", epilog="otw-chat binding disable phone")
@_name_argument
def disable_binding(name: str) -> None:
    """Disconnect a binding, and keep its pairings."""
    with open_database() as database:
        result = bindings.set_binding_enabled(database, name, is_enabled=False)
    output.print_line(f"Disabled the binding {result.record.name}.")


@binding_group.command("remove", epilog="otw-chat binding remove phone")
@_name_argument
def remove_binding(name: str) -> None:
    """Delete a binding, with its senders and their conversations."""
    with open_database() as database:
        removed_name = bindings.remove_binding(database, name)
    output.print_line(f"Removed the binding {removed_name}, with its senders and conversations.")
