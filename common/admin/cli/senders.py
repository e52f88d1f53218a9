"""`otw-chat pair` and `otw-chat sender`."""

from collections.abc import Sequence

import click

from common.admin.cli import options, output
from common.admin.cli.base import CliCommand, CliGroup
from common.admin.operations import senders
from common.admin.operations.status import BindingState, get_status
from common.platforms import get_platform
from common.state.database import open_database

_complete_binding_name = options.build_name_completer("binding")


@click.command("pair", cls=CliCommand, epilog="otw-chat pair phone\notw-chat pair phone > code.txt")
@click.argument("binding", shell_complete=_complete_binding_name)
def issue_pairing_code(binding: str) -> None:
    """Issue a six-digit code that pairs whoever sends it to the bot.

    It works once and replaces any earlier code. Standard output contains only the code.
    """
    with open_database() as database:
        issued_code = senders.issue_pairing_code(database, binding)
        binding_statuses = get_status(database).bindings
    output.print_line(issued_code.code)
    bot_label = (
        issued_code.bot_name or f"the {get_platform(issued_code.platform).title} bot of {issued_code.binding}"
    )
    expiry = output.format_to_minute(issued_code.until)
    output.print_note(f"Send this code to {bot_label} in a direct message. It works once, until {expiry}.")
    if issued_code.link:
        output.print_note(f"Or open {issued_code.link}")
    for status in binding_statuses:
        if status.name == issued_code.binding and status.state != BindingState.CONNECTED:
            output.print_warning(f"The bot is not connected now ({status.state}). {status.reason}".strip())


@click.group(
    "sender", cls=CliGroup, epilog="otw-chat sender list phone\notw-chat sender remove phone 123456789"
)
def sender_group() -> None:
    """Manage paired senders."""


@sender_group.command("list", epilog="otw-chat sender list phone")
@click.argument("binding", required=False, shell_complete=_complete_binding_name)
@options.json_option
def list_senders(binding: str | None, as_json: bool) -> None:
    """List the senders of one binding, or of all."""
    with open_database() as database:
        records = senders.list_senders(database, binding)
    return output.print_json(records) if as_json else print_sender_table(records)


@sender_group.command("remove", epilog="otw-chat sender remove phone 123456789")
@click.argument("binding", shell_complete=_complete_binding_name)
@click.argument("user_id", metavar="ID")
def remove_sender(binding: str, user_id: str) -> None:
    """Unpair a sender immediately, and delete their conversation."""
    with open_database() as database:
        removed_id = senders.remove_sender(database, binding, user_id)
    output.print_line(f"Removed the sender {removed_id}, with their conversation.")


def print_sender_table(records: Sequence[senders.SenderInfo]) -> None:
    rows = (
        (sender.binding, sender.id, sender.name, output.format_to_minute(sender.paired_at))
        for sender in records
    )
    output.print_table(
        ("binding", "id", "name", "paired"), rows, "Nobody is paired. `otw-chat pair BINDING` makes a code."
    )
