"""`otw-chat schedule` and `otw-chat note`."""

import click

from common.admin.cli import options, output
from common.admin.cli.base import CliGroup
from common.admin.operations import notes, schedules
from common.state.database import open_database

MAX_CELL_CHARS = 60
_complete_binding_name = options.build_name_completer("binding")


@click.group("schedule", cls=CliGroup, epilog="otw-chat schedule list phone\notw-chat schedule remove 3")
def schedule_group() -> None:
    """Manage the schedules that senders created in the chat."""


@schedule_group.command("list", epilog="otw-chat schedule list phone")
@click.argument("binding", required=False, shell_complete=_complete_binding_name)
@options.json_option
def list_schedules(binding: str | None, as_json: bool) -> None:
    """List the schedules of one binding, or of all. `--json` has each whole prompt."""
    with open_database() as database:
        records = schedules.list_schedules(database, binding)
    if as_json:
        return output.print_json(records)
    rows = (
        (
            item.id,
            item.binding,
            item.sender,
            item.cron or "once",
            "paused" if item.paused else output.format_to_minute(item.next_run_at or ""),
            item.last_outcome,
            _shorten_text(item.prompt or f"/{item.report}"),
        )
        for item in records
    )
    headers = ("id", "binding", "sender", "cron", "next run", "last outcome", "task")
    return output.print_table(headers, rows, "There are no schedules. A sender creates one in the chat.")


@schedule_group.command("remove", epilog="otw-chat schedule remove 3")
@click.argument("schedule_id", metavar="ID")
def remove_schedule(schedule_id: str) -> None:
    """Delete a schedule. Its sender is not told."""
    with open_database() as database:
        output.print_line(f"Removed the schedule {schedules.remove_schedule(database, schedule_id)}.")


@click.group(
    "note", cls=CliGroup, epilog="otw-chat note list phone\notw-chat note remove phone 123456789 currency"
)
def note_group() -> None:
    """Manage the notes that senders asked the agent to remember."""


@note_group.command("list", epilog="otw-chat note list phone")
@click.argument("binding", required=False, shell_complete=_complete_binding_name)
@options.json_option
def list_notes(binding: str | None, as_json: bool) -> None:
    """List the notes of one binding, or of all."""
    with open_database() as database:
        records = notes.list_notes(database, binding)
    if as_json:
        return output.print_json(records)
    rows = ((note.binding, note.sender, note.slug, note.content) for note in records)
    headers = ("binding", "sender", "slug", "content")
    return output.print_table(headers, rows, "There are no notes. A sender creates one in the chat.")


@note_group.command("remove", epilog="otw-chat note remove phone 123456789 currency")
@click.argument("binding", shell_complete=_complete_binding_name)
@click.argument("user_id", metavar="ID")
@click.argument("slug")
def remove_note(binding: str, user_id: str, slug: str) -> None:
    """Delete a note of the sender ID, who is not told."""
    with open_database() as database:
        output.print_line(f"Removed the note {notes.remove_note(database, binding, user_id, slug)}.")


def _shorten_text(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= MAX_CELL_CHARS else f"{line[:MAX_CELL_CHARS]}…"
