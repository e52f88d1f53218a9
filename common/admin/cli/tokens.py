"""`otw-chat token`."""

import shlex
from pathlib import Path

import click

from common.admin.cli import options, output, secret_input
from common.admin.cli.base import CliGroup
from common.admin.operations import tokens
from common.state.database import open_database

_EXTERNAL_HELP = "Whether a chat may use it. It grants no extra permission."
_name_argument = click.argument("name", shell_complete=options.build_name_completer("token"))
_expires_option = click.option(
    "--expires", metavar="DATE", help="Its last valid day, such as 2030-12-31, or `never`."
)


@click.group("token", cls=CliGroup, epilog="otw-chat token add desk --external\notw-chat token list")
def token_group() -> None:
    """Manage the app's MCP tokens, which limit what a chat can do."""


@token_group.command(
    "add",
    epilog="otw-chat token add desk --external\n"
    "otw-chat token add nas --url https://otw.example.com --secret-file /run/secrets/otw",
)
@click.argument("name")
@click.option(
    "--url",
    metavar="URL",
    default=tokens.get_default_app_url,
    help=f"The app's URL. Default: OTW_CHAT_APP_URL, else {tokens.DEFAULT_APP_URL}",
)
@click.option("--external", "is_external", is_flag=True, help=_EXTERNAL_HELP)
@_expires_option
@options.secret_file_option
@options.no_check_option
def add_token(
    name: str,
    url: str,
    is_external: bool,
    expires: str | None,
    secret_file: Path | None,
    should_skip_check: bool,
) -> None:
    """Store a token, from a hidden prompt or standard input."""
    source = secret_input.select_source(secret_input.TOKEN_LABEL, secret_file)
    with open_database() as database:
        result = tokens.add_token(
            database,
            name,
            source,
            url=url,
            is_external=is_external,
            expires=expires or "",
            should_check=not should_skip_check,
        )
    token = result.record
    output.print_result(f"Added the token {token.name}, for {token.url}.", result.warnings)
    if not is_external:
        output.print_note(
            f"No chat may use it until `otw-chat token set {shlex.quote(token.name)} --external`."
        )


@token_group.command("list", epilog="otw-chat token list --json")
@options.json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    with open_database() as database:
        records = tokens.list_tokens(database)
    if as_json:
        return output.print_json(records)
    rows = (
        (
            token.name,
            output.format_boolean(token.external),
            (token.expires or "never") + (" (past)" if token.expired else ""),
            token.binding,
            token.url,
            token.secret_file or "encrypted",
        )
        for token in records
    )
    headers = ("name", "external", "expires", "binding", "url", "secret")
    return output.print_table(headers, rows, "There is no token yet. Add one with `otw-chat token add NAME`.")


@token_group.command(
    "set",
    epilog="otw-chat token set desk --secret --expires 2030-12-31\notw-chat token set desk --no-external",
)
@_name_argument
@click.option("--url", metavar="URL", help="The app's URL.")
@click.option("--external/--no-external", "is_external", default=None, help=_EXTERNAL_HELP)
@_expires_option
@options.secret_option
@options.secret_file_option
@options.no_check_option
def update_token(
    name: str,
    url: str | None,
    is_external: bool | None,
    expires: str | None,
    should_read_secret: bool,
    secret_file: Path | None,
    should_skip_check: bool,
) -> None:
    """Change a token. Pairings are kept."""
    source = secret_input.select_replacement_source(secret_input.TOKEN_LABEL, should_read_secret, secret_file)
    with open_database() as database:
        result = tokens.update_token(
            database,
            name,
            secret=source,
            url=url,
            is_external=is_external,
            expires=expires,
            should_check=not should_skip_check,
        )
    output.print_result(f"Changed the token {result.record.name}.", result.warnings)


@token_group.command("remove", epilog="otw-chat token remove desk")
@_name_argument
def remove_token(name: str) -> None:
    """Delete a token that no binding uses."""
    with open_database() as database:
        removed_name = tokens.remove_token(database, name)
    output.print_line(f"Removed the token {removed_name}. It works in the app until revoked there.")
