"""`otw-chat persona`."""

import sys
import textwrap
from pathlib import Path

import click

from common.admin.cli import options, output
from common.admin.cli.base import CliGroup
from common.admin.operations import persona_export, personas
from common.state.database import open_database

_PROMPT_HELP = "Its system prompt."
_name_argument = click.argument("name", shell_complete=options.build_name_completer("persona"))


@click.group(
    "persona", cls=CliGroup, epilog="otw-chat persona import otw-agent-shelf.json\notw-chat persona list"
)
def persona_group() -> None:
    """Manage system prompts and their skills."""


@persona_group.command("add", epilog='otw-chat persona add coach --prompt "You review my trades, bluntly."')
@click.argument("name")
@click.option("--prompt", required=True, help=_PROMPT_HELP)
@options.provider_option
@options.model_option
@options.no_check_option
def add_persona(name: str, prompt: str, should_skip_check: bool, **fields: str | None) -> None:
    """Create a persona."""
    with open_database() as database:
        result = personas.add_persona(
            database, name, prompt=prompt, should_check=not should_skip_check, **fields
        )
    output.print_result(f"Added the persona {result.record.name}.", result.warnings)


@persona_group.command("import", epilog="otw-chat persona import ~/Downloads/otw-agent-shelf.json")
@click.argument("file", type=options.FILE_PATH)
def import_personas(file: Path) -> None:
    """Import the app's export of personas and skills.

    It may be the full persona export or one item, and `-` is standard input. Importing again updates by name.
    """
    if file == Path("-"):
        data = sys.stdin.buffer.read(persona_export.MAX_EXPORT_BYTES + 1)
    else:
        data = personas.read_export_file(file)
    with open_database() as database:
        result = personas.import_personas(database, data)
    output.print_result(result.summary, result.warnings)


@persona_group.command("list", epilog="otw-chat persona list --json")
@options.json_option
def list_personas(as_json: bool) -> None:
    """List the personas. The JSON contains each full prompt."""
    with open_database() as database:
        records, skill_names = personas.list_personas(database), personas.list_skill_names(database)
    if as_json:
        return output.print_json(records)
    rows = (
        (
            persona.name,
            persona.provider,
            persona.model,
            "all" if "*" in persona.skills else len(persona.skills),
            textwrap.shorten(persona.prompt[:200], 50, placeholder=" …"),
        )
        for persona in records
    )
    output.print_table(("name", "provider", "model", "skills", "prompt"), rows)
    return output.print_line(f"Skills stored: {', '.join(skill_names)}.") if skill_names else None


@persona_group.command("set", epilog='otw-chat persona set default --prompt "$(cat prompt.txt)"')
@_name_argument
@click.option("--prompt", help=_PROMPT_HELP)
@options.provider_option
@options.model_option
@options.no_check_option
def update_persona(name: str, should_skip_check: bool, **fields: str | None) -> None:
    """Change a persona."""
    with open_database() as database:
        result = personas.update_persona(database, name, should_check=not should_skip_check, **fields)
    output.print_result(f"Changed the persona {result.record.name}.", result.warnings)


@persona_group.command(
    "remove", epilog="otw-chat persona remove coach\notw-chat persona remove --skill friday-recap"
)
@_name_argument
@click.option(
    "--skill", "is_skill", is_flag=True, help="NAME is an imported skill, to remove from every persona."
)
def remove_persona(name: str, is_skill: bool) -> None:
    """Delete a persona that no binding uses, or a skill."""
    with open_database() as database:
        if is_skill:
            output.print_line(f"Removed the skill {personas.remove_skill(database, name)}.")
        else:
            output.print_line(f"Removed the persona {personas.remove_persona(database, name)}.")
