"""The optional persona step: imports the app's export, and gives the new binding one of its personas."""

import shlex
from contextlib import suppress
from functools import partial

from common.admin.operations import bindings, personas
from common.admin.setup import prompts
from common.admin.terminal import output
from common.errors import UserFacingError
from common.invocation import get_service_start_command
from common.state.database import Database
from common.state.entities import list_names
from common.state.paths import resolve_path


def configure_persona(database: Database, binding_name: str) -> None:
    """Offer the import for the first binding, and the choice of a persona whenever there are several."""
    if len(list_names(database, "persona")) == len(list_names(database, "binding")) == 1:
        output.print_wrapped("To use the app's personas and skills here, export them in the app.")
        if get_service_start_command():  # A container cannot read the host's files.
            output.print_wrapped("Import the file at any time: `otw-chat persona import - < FILE`.")
        else:
            prompts.retry_until_valid(partial(_import_export_file, database))
    if len(names := list_names(database, "persona")) > 1:
        prompts.print_numbered_list(names)
        persona_name = prompts.retry_until_valid(partial(_ask_persona_name, names))
        bindings.update_binding(database, binding_name, persona=persona_name)
        output.print_verdict("ok", f"The bot uses the persona {persona_name}.")


def _import_export_file(database: Database) -> None:
    if not (raw_input := prompts.ask_text("The exported file (Enter to skip)")):
        return
    path = resolve_path(raw_input)
    if not path.exists():  # A terminal quotes or escapes the path of a dropped file.
        with suppress(ValueError):
            path = resolve_path(" ".join(shlex.split(raw_input)))
    result = personas.import_personas(database, personas.read_export_file(path))
    output.print_verdict("ok", result.summary)
    for warning in result.warnings:
        output.print_verdict("warning", warning)


def _ask_persona_name(names: list[str]) -> str:
    matches = prompts.match_options(prompts.ask_text("This bot's persona", names[0]), names, names)
    if len(matches) != 1:
        raise UserFacingError(f"Give a number from 1 to {len(names)}, or a name.")
    return matches[0]
