"""Options, parameter types and shell completers that several commands share."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from common.admin.operations.validation import normalise_name
from common.errors import UserFacingError
from common.state.database import open_database
from common.state.entities import EntityKind, list_names
from common.state.paths import StatePaths

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


class ExpandedPath(click.Path):
    """A path with `~` expanded. It is not validated here, because the operations give better errors."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # A shell does not expand `--secret-file=~/x`. `Path.expanduser` would raise for an unknown `~user`.
        return Path(os.path.expanduser(value))  # noqa: PTH111


FILE_PATH = ExpandedPath()


def build_choice_completer(choices: Iterable[str]) -> Completer:
    return lambda _context, _parameter, prefix: _filter_by_prefix(choices, prefix)


def build_name_completer(kind: EntityKind) -> Completer:
    """Return a completer of the stored names of `kind`. It never creates a state file."""

    def complete_name(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list[str]:
        if StatePaths.from_environment().state_file.exists():
            with suppress(UserFacingError), open_database() as database:
                return _filter_by_prefix(list_names(database, kind), prefix)
        return []

    return complete_name


def _filter_by_prefix(candidates: Iterable[str], prefix: str) -> list[str]:
    return [
        candidate for candidate in candidates if normalise_name(candidate).startswith(normalise_name(prefix))
    ]


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
secret_option = click.option(
    "--secret",
    "should_read_secret",
    is_flag=True,
    help="Prompt for a new secret, or read it from standard input.",
)
secret_file_option = click.option(
    "--secret-file",
    type=FILE_PATH,
    metavar="PATH",
    help="Link a file that contains the secret, read when needed.",
)
no_check_option = click.option(
    "--no-check", "should_skip_check", is_flag=True, help="Store it without a live check against the service."
)
provider_option = click.option(
    "--provider",
    metavar="NAME",
    shell_complete=build_name_completer("provider"),
    help='Its own provider; "" for none.',
)
model_option = click.option("--model", metavar="ID", help='Its own model; "" for none.')
