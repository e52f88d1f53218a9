"""`otw-chat setup`. Each step stores its result immediately, and a later run resumes from what is stored."""

import sys

import click

from common.admin.operations.status import get_status
from common.admin.setup import bot, pairing, persona, prompts, provider, timezone, token
from common.admin.terminal import output
from common.errors import UserFacingError
from common.state.database import Database

_NO_TERMINAL_MESSAGE = (
    "Setup is interactive, so it needs a terminal. Run `otw-chat setup` in one. "
    "In a script, use `token add`, `provider add` and `binding add`."
)


def run_setup(database: Database) -> None:
    """Run the setup wizard, and return once a sender has paired."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserFacingError(_NO_TERMINAL_MESSAGE)
    try:
        _run_steps(database)
    except (KeyboardInterrupt, EOFError):
        output.print_wrapped(
            "Stopped. What was checked is saved, and `otw-chat setup` resumes from there.", "\n\n"
        )
        raise click.Abort from None


def _run_steps(database: Database) -> None:
    click.secho("otw-chat setup", bold=True)
    output.print_wrapped("Each answer is checked and saved, so after Ctrl-C you can resume later.")
    if binding_name := _select_unpaired_binding(database):
        bot_info = bot.verify_stored_bot(database, binding_name)
    else:
        output.print_heading("1/4  The app")
        token_name = token.configure_token(database)
        output.print_heading("2/4  The model")
        provider.configure_provider(database)
        output.print_heading("3/4  The bot")
        binding_name, bot_info = bot.configure_bot(database, token_name)
        persona.configure_persona(database, binding_name)
    output.print_heading("4/4  Pairing")
    timezone.configure_timezone(database)
    pairing.pair_sender(database, binding_name, bot_info)


def _select_unpaired_binding(database: Database) -> str | None:
    """Return the name of the newest enabled binding without a sender, if the owner chooses to pair it."""
    bindings = get_status(database).bindings
    for binding in reversed(bindings):
        if binding.enabled and not binding.senders:
            click.echo()
            if prompts.ask_confirmation(f"Nobody is paired with {binding.name} yet. Pair now?", default=True):
                return binding.name
            break
    if bindings:
        output.print_wrapped(
            f"You have {output.pluralise(len(bindings), 'bot')}. This adds another, with its own token."
        )
    return None
