"""The table of chat commands, and their parser. `!new` equals `/new`, because Slack intercepts the slash."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from common.adapter import CommandMenu, IncomingMessage
from common.agent.context import RunContext
from common.agent.input_queue import RunAction
from common.commands import examples, language, models, reports, session, writes
from common.commands.memory import manage_notes
from common.commands.notify import set_forwarding
from common.commands.schedules import manage_schedules
from common.delivery.rendering import MessagePart, join_lines
from common.i18n import ENGLISH, Locale, MessageTemplate
from common.i18n.messages import approval, scheduling
from common.i18n.messages import commands as messages
from common.i18n.messages.language import LANGUAGE_DESCRIPTION
from common.query.report_modules import REPORT_MODULES

STOP, LOCK = "stop", "lock"
_COMMAND_PATTERN = re.compile(r"([/!])([a-z]+)[.!]?(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class CommandSpec:
    description: MessageTemplate | None  # None hides the command from `/help` and the menu.
    # None for a command that the session handles on arrival, ahead of the queue.
    handler: Callable[[RunContext, str], Awaitable[list[MessagePart]]] | None
    accepts_argument: bool = False
    module: str | None = None  # `/help` lists the command only if the token reads this module.


@dataclass(frozen=True, slots=True)
class ChatCommand:
    name: str
    argument: str


async def _show_help(run: RunContext, _argument: str) -> list[MessagePart]:
    levels = await examples.fetch_levels(run)
    lines = [
        messages.HELP_LINE(name=name, description=spec.description())
        for name, spec in COMMANDS.items()
        if spec.description and spec.module in (None, *(levels or ()))
    ]
    return join_lines([*lines, "", *examples.format_examples(levels)])


COMMANDS = {
    "start": CommandSpec(None, session.show_welcome, accepts_argument=True),
    **{
        name: CommandSpec(
            spec.description, partial(reports.handle_report_command, name), module=REPORT_MODULES[name]
        )
        for name, spec in reports.REPORT_SPECS.items()
    },
    "new": CommandSpec(messages.NEW_DESCRIPTION, session.reset_conversation),
    STOP: CommandSpec(messages.STOP_DESCRIPTION, None),
    "undo": CommandSpec(approval.UNDO_DESCRIPTION, writes.undo_latest_approval),
    "changes": CommandSpec(approval.CHANGES_DESCRIPTION, writes.show_changes, accepts_argument=True),
    "schedules": CommandSpec(scheduling.SCHEDULES_DESCRIPTION, manage_schedules, accepts_argument=True),
    "notify": CommandSpec(scheduling.NOTIFY_DESCRIPTION, set_forwarding, accepts_argument=True),
    "memory": CommandSpec(scheduling.MEMORY_DESCRIPTION, manage_notes, accepts_argument=True),
    "model": CommandSpec(messages.MODEL_DESCRIPTION, models.select_model, accepts_argument=True),
    "provider": CommandSpec(messages.PROVIDER_DESCRIPTION, models.select_provider, accepts_argument=True),
    "language": CommandSpec(LANGUAGE_DESCRIPTION, language.choose_language, accepts_argument=True),
    "usage": CommandSpec(messages.USAGE_DESCRIPTION, session.show_usage),
    "whoami": CommandSpec(messages.WHOAMI_DESCRIPTION, session.show_identity),
    # Locking only removes access, so any text may follow it.
    LOCK: CommandSpec(messages.LOCK_DESCRIPTION, None, accepts_argument=True),
    "help": CommandSpec(messages.HELP_DESCRIPTION, _show_help),
}


def list_menu_entries(locale: Locale = ENGLISH) -> CommandMenu:
    return [
        (name, spec.description().localize(locale)) for name, spec in COMMANDS.items() if spec.description
    ]


def parse_command(message: IncomingMessage) -> ChatCommand | None:
    match = None if message.is_forwarded else _COMMAND_PATTERN.fullmatch((message.text or "").strip())
    if not match:
        return None
    command = ChatCommand(match[2].lower(), " ".join((match[3] or "").split()))
    spec = COMMANDS.get(command.name)
    # Only a known name is a command: "/ES long at 5900" is a message, and so is "!stop loss at 50".
    return command if spec and (match[1] == "/" or spec.accepts_argument or not command.argument) else None


def get_command_action(command: ChatCommand) -> RunAction:
    """Return the action that runs `command`, and sends what its handler returns."""
    handler = COMMANDS[command.name].handler
    assert handler

    async def execute_command(run: RunContext) -> None:
        run.authorizer.authorize_tool_call()
        run.reply.enqueue_notice(*await handler(run, command.argument))

    return execute_command
