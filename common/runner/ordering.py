"""Holds a chat's messages and button presses, and returns them in the platform's order."""

from typing import NamedTuple

from common.adapter import ButtonPress
from common.commands.registry import ChatCommand
from common.state.jobs import MessageJob

MAX_HELD_PRESSES = 50


class ParsedMessage(NamedTuple):
    job: MessageJob
    command: ChatCommand | None

    def is_command(self, name: str) -> bool:
        """Return whether this is the command `name`. An edited command never runs."""
        return self.command is not None and self.command.name == name and not self.job.message.is_edited


class HeldPress(NamedTuple):
    press: ButtonPress
    position: int  # It follows the messages with ids up to this one.


Event = ParsedMessage | HeldPress


class EventBuffer:
    def __init__(self) -> None:
        self._events: list[tuple[int, Event]] = []
        self._latest_position = 0

    def add_message(self, parsed: ParsedMessage) -> None:
        message = parsed.job.message
        self._latest_position = max(self._latest_position, message.id)
        # An edit keeps the id of its message, but it happened after everything that arrived before it.
        self._events.append((self._latest_position if message.is_edited else message.id, parsed))

    def add_press(self, press: ButtonPress) -> None:
        if sum(isinstance(event, HeldPress) for _, event in self._events) < MAX_HELD_PRESSES:
            self.restore_event(HeldPress(press, max(press.order_id, self._latest_position)))

    def restore_event(self, event: Event) -> None:
        if isinstance(event, HeldPress):
            self._events.append((event.position, event))
        else:
            self.add_message(event)

    def pop_events(self) -> list[Event]:
        # The sort is stable, so events at one position stay in their order of arrival.
        events, self._events = sorted(self._events, key=lambda item: item[0]), []
        return [event for _, event in events]
