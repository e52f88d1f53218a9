"""Delivers a chat's final output in order, through outages and restarts. This is the only delivery policy.

- A failure that had no effect, and a 5xx, is retried until it passes.
- A send that timed out while the platform was responding is repeated once.
- Final text replaces its draft in place, or is sent as a new message if that edit keeps failing.
- Edits and deletions have their own queue, so that their rate limits never delay a message.

The queues are in memory, and the `outbox` table mirrors them, so a failing disk does not stop delivery.
"""

import asyncio
import logging
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress

from common.adapter import (
    Button,
    DeliveryUnknownError,
    FeatureUnavailableError,
    OutgoingFile,
    OutgoingMessage,
    PlatformConnection,
    PlatformError,
    PlatformServerError,
    RateLimitError,
    UndeliverableError,
)
from common.delivery.channel import OutboundChannel
from common.delivery.draft import Draft
from common.delivery.rendering import MessagePart
from common.gate.authorizer import AccessRevokedError, SenderIdentity
from common.i18n.messages import notices
from common.state import bindings, outbox
from common.state.database import Database
from common.state.outbox import OutboxAction, OutboxEntry
from common.tasks import BackgroundTasks, iter_backoff_delays

log = logging.getLogger(__name__)
MAX_TIMEOUTS = 2
MAX_HOLD_SECONDS = 3600
MAX_RETRY_DELAY_SECONDS = 15
MAX_DRAFT_EDIT_ATTEMPTS = 3
MAX_DRAFT_EDIT_DELAY_SECONDS = 2  # The longest rate limit that the edit of a draft waits for.


class Outbox:
    def __init__(self, database: Database, identity: SenderIdentity, channel: OutboundChannel) -> None:
        self.last_message_id = 0  # Of the latest message that was delivered.
        self._database, self._identity, self._channel = database, identity, channel
        self._sends: deque[OutboxEntry] = deque()
        self._updates: deque[OutboxEntry] = deque()  # Edits and deletions.
        self._drafts: dict[OutboxEntry, tuple[Draft, list[OutboxEntry]]] = {}  # By a section's first entry.
        self._undeleted_entries: list[OutboxEntry] = []  # Delivered while the state file was failing.
        self._has_unstored_entries = False
        self._send_lock = asyncio.Lock()
        self._send_task: asyncio.Task[None] | None = None
        self._update_task: asyncio.Task[None] | None = None
        self._tasks = BackgroundTasks()

    @property
    def has_pending_messages(self) -> bool:
        return bool(self._sends)

    def load_entries(self, gate_opened_at: float) -> None:
        """Resume the entries of an earlier session, and report any that a closed gate held for too long."""
        database, sender_id, was_dropped = self._database, self._identity.sender_id, False
        if database_entries := outbox.list_entries(database, sender_id):
            with database.begin_transaction():
                was_dropped = outbox.release_entries(database, sender_id, gate_opened_at, MAX_HOLD_SECONDS)
            database_entries = outbox.list_entries(database, sender_id)
        self._enqueue(database_entries)
        if was_dropped:
            self.enqueue_notice(notices.OUTPUT_DROPPED())

    def enqueue_notice(self, *parts: MessagePart, chat_id: str = "") -> None:
        """Deliver `parts` to the topic `chat_id`, or to that of the current job."""
        messages = self._channel.render_parts(*parts)
        self._enqueue(
            [OutboxEntry(action=OutboxAction.SEND, message=item, chat_id=chat_id) for item in messages]
        )

    def enqueue_messages(
        self, messages: Sequence[OutgoingMessage], draft: Draft | None = None, buttons: Sequence[Button] = ()
    ) -> None:
        """Deliver `messages`, in place of `draft` if there is one. The last of them gets `buttons`."""
        entries = [OutboxEntry(action=OutboxAction.SEND, message=message) for message in messages]
        if entries:
            entries[-1].buttons = buttons
        if draft:
            draft.close()
            self.enqueue_deletions(draft.discard_messages(len(entries)))
            for entry, message_id in zip(entries, draft.message_ids, strict=False):
                entry.message_id = message_id
            if entries:
                self._drafts[entries[0]] = draft, entries
            else:
                self._tasks.start_task(self._delete_draft(draft))
        self._enqueue(entries)

    def enqueue_file(self, file: OutgoingFile, *caption: MessagePart) -> None:
        message = next(iter(self._channel.render_parts(*caption)), OutgoingMessage(""))
        self._enqueue([OutboxEntry(action=OutboxAction.SEND, message=message, file=file)])

    def enqueue_edit(self, message_id: int, message: OutgoingMessage, buttons: Sequence[Button] = ()) -> None:
        """Replace a message's content and buttons. If it was deleted, `message` is sent as a new one."""
        self._enqueue(
            [OutboxEntry(action=OutboxAction.EDIT, message=message, message_id=message_id, buttons=buttons)]
        )

    def enqueue_deletions(self, message_ids: Sequence[int]) -> None:
        self._enqueue(
            [OutboxEntry(action=OutboxAction.DELETE, message_id=message_id) for message_id in message_ids]
        )

    def store_entries(self) -> None:
        """Store everything enqueued, in the caller's transaction if there is one.

        Otherwise that happens before the next delivery.
        """
        if self._sends or self._updates:
            with self._database.begin_transaction():
                outbox.store_entries(self._database, self._identity.sender_id, [*self._sends, *self._updates])
        self._has_unstored_entries = False

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Commit the block's changes durably with the messages that it enqueues. A rollback drops both.

        The block must not await, or its messages could be sent before the commit.
        """
        earlier_count = len(self._sends)
        try:
            with self._database.begin_transaction(durable=True):
                yield
                self.store_entries()
        except BaseException:
            while len(self._sends) > earlier_count:
                self._sends.pop()
            raise

    async def wait_until_delivered(self) -> None:
        """Wait until every enqueued message is delivered or abandoned. Edits may still be pending."""
        while self._send_task and (self._sends or not self._send_task.done()):
            await asyncio.wait([self._send_task])
            self._send_task.result()  # Raises if the gate has closed.

    @asynccontextmanager
    async def hold_delivery(self) -> AsyncIterator[None]:
        """Deliver all earlier messages, then hold later ones for the duration of the block."""
        await self.wait_until_delivered()
        async with self._send_lock:
            yield

    async def close(self, is_gate_closed: bool) -> None:
        await self._tasks.close()
        self._try_writing(self._delete_delivered_entries)
        if self._sends or self._updates:
            with suppress(sqlite3.Error), self._database.begin_transaction():
                self.store_entries()
                if is_gate_closed:
                    outbox.hold_entries(self._database, self._identity.sender_id)

    def _enqueue(self, entries: Sequence[OutboxEntry]) -> None:
        for entry in entries:
            entry.chat_id = entry.chat_id or self._channel.chat_id
            (self._sends if entry.action is OutboxAction.SEND else self._updates).append(entry)
            self._has_unstored_entries = True
        if self._sends and (not self._send_task or self._send_task.done()):
            self._send_task = self._tasks.start_task(self._drain_queue(self._sends), (AccessRevokedError,))
        if self._updates and (not self._update_task or self._update_task.done()):
            self._update_task = self._tasks.start_task(
                self._drain_queue(self._updates), (AccessRevokedError,)
            )

    async def _drain_queue(self, queue: deque[OutboxEntry]) -> None:
        while queue:
            self._store_changes()
            entry = queue[0]
            if entry.action is OutboxAction.SEND:
                async with self._send_lock:
                    if entry not in self._drafts or await self._adopt_draft(*self._drafts.pop(entry)):
                        await self._deliver_entry(entry)
            else:
                await self._deliver_entry(entry)
            self._remove_entry(queue, entry)

    def _store_changes(self) -> None:
        if self._has_unstored_entries:
            self._try_writing(self.store_entries)

    def _remove_entry(self, queue: deque[OutboxEntry], entry: OutboxEntry) -> None:
        queue.remove(entry)
        self._undeleted_entries.append(entry)
        self._try_writing(self._delete_delivered_entries)
        if self._undeleted_entries == [entry]:
            self._tasks.start_task(self._retry_deletions())

    def _delete_delivered_entries(self) -> None:
        while self._undeleted_entries:
            outbox.delete_entry(self._database, self._undeleted_entries[-1])
            self._undeleted_entries.pop()

    async def _retry_deletions(self) -> None:
        """Delete delivered entries once the state file works, or a restart would deliver them again."""
        delays = iter_backoff_delays(max_seconds=5)
        while self._undeleted_entries:
            await asyncio.sleep(next(delays))
            self._try_writing(self._delete_delivered_entries)

    async def _adopt_draft(self, draft: Draft, entries: list[OutboxEntry]) -> bool:
        """Point `entries` at the draft's messages, and return whether the first still needs delivery."""
        if not await draft.wait_until_settled():  # A late update would overwrite the final text.
            self._tasks.start_task(self._delete_draft(draft))
            for entry in entries:
                entry.message_id = None
            self.enqueue_deletions(draft.discard_messages())
            return True
        if draft.unconfirmed_send and len(draft.displayed) < len(entries):
            await self._confirm_draft_send(draft, *draft.unconfirmed_send, entries[len(draft.displayed)])
        self.enqueue_deletions(draft.discard_messages(len(entries)))
        is_first_pending = True
        for entry, (message_id, message) in zip(entries, draft.displayed, strict=False):
            self._has_unstored_entries |= entry.message_id != message_id
            entry.message_id = message_id
            if message == entry.message and not entry.buttons:
                self.last_message_id = max(self.last_message_id, message_id)
                if entry is entries[0]:
                    is_first_pending = False
                else:
                    self._remove_entry(self._sends, entry)
        return is_first_pending

    async def _confirm_draft_send(
        self, draft: Draft, message: OutgoingMessage, key: str, entry: OutboxEntry
    ) -> None:
        """Learn the id of a draft message whose response was lost, if the platform deduplicates sends."""
        if self._channel.holder.platform.deduplicates_sends:
            try:
                draft.displayed.append((await self._channel.send_message(message, (), key), message))
            except PlatformError:
                if message == entry.message and not entry.buttons:  # Its retries must not add a copy.
                    entry.draft_key = key
        elif message == entry.message:
            entry.timeout_count += 1
            self._has_unstored_entries = True

    async def _delete_draft(self, draft: Draft) -> None:
        await draft.wait_until_settled(None)
        self.enqueue_deletions(draft.discard_messages())

    async def _deliver_entry(self, entry: OutboxEntry) -> None:
        delays = iter_backoff_delays(max_seconds=MAX_RETRY_DELAY_SECONDS)
        attempt_count = 0
        while True:
            attempt_count += 1
            self._store_changes()
            connection = await self._channel.holder.wait_for_connection()
            try:
                return await self._attempt_entry(entry)
            except PlatformError as error:
                is_draft_edit = entry.action is OutboxAction.SEND and entry.message_id is not None
                if is_draft_edit and _is_draft_unusable(error, attempt_count):
                    self._replace_drafts()
                elif isinstance(error, UndeliverableError):
                    return self._abandon_entry(entry, error)
                elif entry.message_id is None and _is_timeout(error):
                    await self._handle_timeout(entry, error, connection)
                    if entry.timeout_count >= MAX_TIMEOUTS:
                        return self._abandon_entry(entry, error)
                    await self._channel.wait_before_retry(error, next(delays))
                else:
                    await self._channel.wait_before_retry(error, next(delays))
            except AccessRevokedError:
                raise
            except sqlite3.Error:  # The gate could not be read.
                await asyncio.sleep(next(delays))
            except Exception:  # The entry is stored, so it would block this chat even after a restart.
                log.exception("%s: a platform call failed.", self._identity.actor.binding_name)
                return self._abandon_entry(entry, UndeliverableError("The worker's log has the details."))

    async def _attempt_entry(self, entry: OutboxEntry) -> None:
        channel = self._channel.for_chat(entry.chat_id)
        if entry.file:
            await channel.send_file(entry.file, entry.message, entry.idempotency_key)
        elif entry.message_id is None:
            self.last_message_id = await channel.send_message(
                entry.message, entry.buttons, entry.draft_key or entry.idempotency_key
            )
        elif entry.action is OutboxAction.DELETE:
            await channel.delete_message(entry.message_id)
        else:
            await channel.edit_message(entry.message_id, entry.message, entry.buttons)
            self.last_message_id = max(self.last_message_id, entry.message_id)

    async def _handle_timeout(
        self, entry: OutboxEntry, error: PlatformError, connection: PlatformConnection
    ) -> None:
        """Count the timeout if `connection` still works, since the send then probably arrived. Else wait."""
        if await self._channel.is_platform_responding():
            if await self._channel.holder.wait_for_connection() is connection:
                entry.timeout_count += 1
                self._try_writing(self.store_entries)
            return
        for delay_seconds in iter_backoff_delays(max_seconds=MAX_RETRY_DELAY_SECONDS):
            await self._channel.wait_before_retry(error, delay_seconds)
            if await self._channel.is_platform_responding():
                return

    def _replace_drafts(self) -> None:
        """Send every pending message as a new one, which keeps their order, and delete their drafts."""
        for entry in list(self._sends):
            if entry.message_id is not None:
                self.enqueue_deletions([entry.message_id])
                entry.message_id = None

    def _abandon_entry(self, entry: OutboxEntry, error: PlatformError) -> None:
        if entry.action is OutboxAction.EDIT:
            self.enqueue_messages([entry.message], buttons=entry.buttons)
        if entry.action is not OutboxAction.SEND:
            return
        last_error = f"A reply was not delivered. {error}"
        log.warning("%s: %s", self._identity.actor.binding_name, last_error)
        self._try_writing(
            lambda: bindings.set_last_error(self._database, self._identity.binding_id, last_error)
        )
        cause = error.message if isinstance(error, FeatureUnavailableError) else notices.UNDELIVERED()
        (notice, *_) = self._channel.render_parts(notices.FAILURE(cause=cause))
        if all(queued.message != notice for queued in self._sends):  # The queue still includes `entry`.
            self.enqueue_messages([notice])

    @staticmethod
    def _try_writing(write: Callable[[], None]) -> None:
        with suppress(sqlite3.Error):  # The supervisor reports a failing state file.
            write()


def _is_timeout(error: PlatformError) -> bool:
    return isinstance(error, DeliveryUnknownError) and not isinstance(error, PlatformServerError)


def _is_draft_unusable(error: PlatformError, attempt_count: int) -> bool:
    if attempt_count >= MAX_DRAFT_EDIT_ATTEMPTS:
        return True
    if isinstance(error, RateLimitError):
        return error.retry_after_seconds > MAX_DRAFT_EDIT_DELAY_SECONDS
    return isinstance(error, UndeliverableError)  # The sender has deleted it.
