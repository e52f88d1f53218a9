"""The messages that show a section of a reply before its text is final. Updating them is best effort."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from common.adapter import DeliveryUnknownError, OutgoingMessage, PlatformError
from common.delivery.channel import OutboundChannel
from common.gate.authorizer import AccessRevokedError
from common.state.outbox import create_idempotency_key
from common.tasks import BackgroundTasks

# How long final output waits for an update that is in flight. After that, the draft is replaced.
SETTLE_TIMEOUT_SECONDS = 1


class Draft:
    def __init__(
        self, channel: OutboundChannel, tasks: BackgroundTasks, on_message_sent: Callable[[], None]
    ) -> None:
        self.displayed: list[tuple[int, OutgoingMessage]] = []  # Each message's id and content.
        # A send whose response was lost. No later send is made, so that a draft never appears twice.
        self.unconfirmed_send: tuple[OutgoingMessage, str] | None = None
        self.update_task: asyncio.Task[bool] | None = None
        self._channel, self._tasks, self._on_message_sent = channel, tasks, on_message_sent
        self._is_closed = False
        self._discarded_ids: set[int] = set()

    @property
    def message_ids(self) -> list[int]:
        return [message_id for message_id, _ in self.displayed]

    def discard_messages(self, start_index: int = 0) -> list[int]:
        """Return the ids to delete, from `start_index` on. Each id is returned once."""
        message_ids = [item for item in self.message_ids[start_index:] if item not in self._discarded_ids]
        self._discarded_ids.update(message_ids)
        return message_ids

    async def display_messages(self, messages: Sequence[OutgoingMessage]) -> bool:
        """Return whether `messages` are now displayed. The platform call outlives a cancelled caller."""
        self.update_task = self._tasks.start_task(self._apply_update(messages), (AccessRevokedError,))
        return await asyncio.shield(self.update_task)

    def close(self) -> None:
        """Make no platform call after the one in flight."""
        self._is_closed = True

    async def wait_until_settled(self, timeout_seconds: float | None = SETTLE_TIMEOUT_SECONDS) -> bool:
        """Return whether the call in flight, if any, has ended within `timeout_seconds`."""
        if self.update_task and not self.update_task.done():
            await asyncio.wait([self.update_task], timeout=timeout_seconds)
        return not self.update_task or self.update_task.done()

    async def _apply_update(self, messages: Sequence[OutgoingMessage]) -> bool:
        with suppress(PlatformError):
            for index, message in enumerate(messages):
                if self._is_closed or (index == len(self.displayed) and self.unconfirmed_send):
                    break
                if index == len(self.displayed):
                    await self._send_message(message)
                elif message != self.displayed[index][1]:
                    message_id = self.displayed[index][0]
                    self.displayed[index] = message_id, OutgoingMessage("")  # Unknown if the edit fails.
                    await self._channel.edit_message(message_id, message)
                    self.displayed[index] = message_id, message
            return True
        return False

    async def _send_message(self, message: OutgoingMessage) -> None:
        idempotency_key = create_idempotency_key()
        try:
            self.displayed.append((await self._channel.send_message(message, (), idempotency_key), message))
        except DeliveryUnknownError:
            self.unconfirmed_send = message, idempotency_key
            raise
        self._on_message_sent()
