"""`otw-chat provider`."""

from pathlib import Path

import click

from common.admin.cli import options, output, secret_input
from common.admin.cli.base import CliGroup
from common.admin.operations import providers
from common.state.database import open_database

_KIND_METAVAR = "|".join(providers.PROVIDER_KINDS)
_KIND_HELP = "`openai` is any OpenAI-compatible API."
_URL_HELP = "The API's base URL, such as https://host/v1."
_MODEL_HELP = "Its default model."
_complete_kind = options.build_choice_completer(providers.PROVIDER_KINDS)
_name_argument = click.argument("name", shell_complete=options.build_name_completer("provider"))
_fallback_option = click.option(
    "--fallback",
    metavar="NAME",
    shell_complete=options.build_name_completer("provider"),
    help='The provider that gets a request when this one fails; "" for none.',
)
_timeout_option = click.option(
    "--timeout", metavar="SECONDS", help='The wait for the first token; "" for the default.'
)
_transcription_option = click.option(
    "--transcription-model", metavar="ID", help='Its model for voice notes; "" for none.'
)


@click.group(
    "provider",
    cls=CliGroup,
    epilog="otw-chat provider add ollama --kind openai --url localhost:11434 --model qwen3\n"
    "otw-chat provider list",
)
def provider_group() -> None:
    """Manage model endpoints and their fallbacks."""


@provider_group.command(
    "add",
    epilog="otw-chat provider add claude --kind anthropic --url https://api.anthropic.com/v1 --model MODEL\n"
    "otw-chat provider add ollama --kind openai --url localhost:11434 --model qwen3 < /dev/null",
)
@click.argument("name")
@click.option("--kind", required=True, metavar=_KIND_METAVAR, shell_complete=_complete_kind, help=_KIND_HELP)
@click.option("--url", required=True, metavar="URL", help=_URL_HELP)
@click.option("--model", required=True, metavar="ID", help=_MODEL_HELP)
@_fallback_option
@_timeout_option
@_transcription_option
@options.secret_file_option
@options.no_check_option
def add_provider(
    name: str,
    kind: str,
    url: str,
    model: str,
    secret_file: Path | None,
    should_skip_check: bool,
    **fields: str | None,
) -> None:
    """Store a provider, with its key from a hidden prompt or standard input."""
    source = secret_input.select_source(secret_input.API_KEY_LABEL, secret_file)
    with open_database() as database:
        result = providers.add_provider(
            database,
            name,
            source,
            kind=kind,
            url=url,
            model=model,
            should_check=not should_skip_check,
            **fields,
        )
    provider = result.record
    key_note = "" if provider.has_key else ", with no key"
    output.print_result(f"Added the provider {provider.name}, at {provider.url}{key_note}.", result.warnings)


@provider_group.command("list", epilog="otw-chat provider list --json")
@options.json_option
def list_providers(as_json: bool) -> None:
    """List the providers, without their keys."""
    with open_database() as database:
        records = providers.list_providers(database)
    if as_json:
        return output.print_json(records)
    rows = (
        (
            provider.name + (" (default)" if provider.default else ""),
            provider.kind,
            provider.model,
            provider.url,
            provider.secret_file or ("encrypted" if provider.has_key else "none"),
            provider.fallback,
            provider.timeout_seconds,
            provider.transcription_model,
        )
        for provider in records
    )
    headers = ("name", "kind", "model", "url", "key", "fallback", "timeout", "transcription")
    return output.print_table(
        headers, rows, "There is no provider yet. `otw-chat provider add --help` shows how."
    )


@provider_group.command(
    "set",
    epilog="otw-chat provider set ollama --model llama3.3\notw-chat provider set claude --secret\n"
    "otw-chat provider set ollama --timeout 60 --fallback claude",
)
@_name_argument
@click.option("--kind", metavar=_KIND_METAVAR, shell_complete=_complete_kind, help=_KIND_HELP)
@click.option("--url", metavar="URL", help=_URL_HELP)
@click.option("--model", metavar="ID", help=_MODEL_HELP)
@_fallback_option
@_timeout_option
@_transcription_option
@options.secret_option
@options.secret_file_option
@options.no_check_option
def update_provider(
    name: str,
    should_read_secret: bool,
    secret_file: Path | None,
    should_skip_check: bool,
    **fields: str | None,
) -> None:
    """Change a provider."""
    source = secret_input.select_replacement_source(
        secret_input.API_KEY_LABEL, should_read_secret, secret_file
    )
    with open_database() as database:
        result = providers.update_provider(
            database, name, secret=source, should_check=not should_skip_check, **fields
        )
    key_note = "" if result.record.has_key else " It has no key."
    output.print_result(f"Changed the provider {result.record.name}.{key_note}", result.warnings)


@provider_group.command("remove", epilog="otw-chat provider remove ollama")
@_name_argument
def remove_provider(name: str) -> None:
    """Delete a provider that no binding or persona uses."""
    with open_database() as database:
        removed_name = providers.remove_provider(database, name)
    output.print_line(f"Removed the provider {removed_name}.")
