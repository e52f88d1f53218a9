"""The buttons that start a job. Their data is `ACTION:ARGUMENT`, which a client can forge."""

from collections.abc import Awaitable, Callable

from common.agent.context import RunContext
from common.agent.input_queue import RunAction
from common.approval.receipt import ASK_AGAIN_ACTION, UNDO_ACTION
from common.commands import writes

BUTTON_HANDLERS: dict[str, Callable[[RunContext, str], Awaitable[None]]] = {
    ASK_AGAIN_ACTION: writes.ask_again,
    UNDO_ACTION: writes.undo_approval,
}


def find_button_action(data: str) -> RunAction | None:
    name, _, argument = data.partition(":")
    handler = BUTTON_HANDLERS.get(name)
    return (lambda run: handler(run, argument)) if handler else None
