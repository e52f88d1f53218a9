"""Displays a run's reply: the typing indicator at once, then the text as it arrives.

A section is one model response or one notice. While it streams, it is a best-effort `Draft`. Once it is
final, it goes to the outbox. No method but `flush` waits for the platform.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress

from common.adapter import Button, OutgoingFile, OutgoingMessage
from common.delivery.channel import OutboundChannel
from common.delivery.draft import Draft
from common.delivery.outbox import Outbox
from common.delivery.rendering import MessagePart
from common.gate.authorizer import AccessRevokedError
from common.markup import StreamingRenderer
from common.markup.links import UrlFilter
from common.tasks import BackgroundTasks

UPDATE_INTERVAL_SECONDS = 1.5
# The interval grows to this share of the section's age, since a platform penalises hundreds of edits.
UPDATE_INTERVAL_RATIO = 0.1
FIRST_TEXT_DELAY_SECONDS = 0.003  # A response that arrives in one burst is then sent once.
STATUS_DELAY_SECONDS = 0.25  # A faster read ends before its status line could be read.


class ReplyStream:
    def __init__(
        self,
        *,
        channel: OutboundChannel,
        outbox: Outbox,
        background_tasks: BackgroundTasks,
        store_draft_ids: Callable[[Sequence[int]], None],
    ) -> None:
        self._channel, self._outbox, self._background_tasks = channel, outbox, background_tasks
        self._store_draft_ids = store_draft_ids
        self.is_muted = False  # If True, only final output is displayed.
        self._loop = asyncio.get_running_loop()
        self._renderer: StreamingRenderer | None = None  # Of the section that is streaming.
        self._placeholder: list[OutgoingMessage] = []  # Displayed until that section has text.
        self._draft: Draft | None = None
        self._draft_text: list[OutgoingMessage] = []  # The latest model text that was passed to `_draft`.
        self._first_text_at: float | None = None
        self._update_due_at: float | None = None
        self._earliest_update_at = 0.0
        self._wake_event = asyncio.Event()
        self._update_task: asyncio.Task[None] | None = None
        self._typing_timer: asyncio.TimerHandle | None = None

    def start_typing(self, delay_seconds: float = 0) -> None:
        """Show the typing indicator, or a placeholder message, until the next `flush`."""
        self._stop_typing()
        if self.is_muted:
            return
        if delay_seconds:
            self._typing_timer = self._loop.call_later(delay_seconds, self.start_typing)
        elif typing_seconds := self._channel.holder.platform.typing_seconds:
            self._background_tasks.start_task(self._channel.send_typing(), (AccessRevokedError,))
            self._typing_timer = self._loop.call_later(typing_seconds - 1, self.start_typing)
        elif self._first_text_at is None:
            self._placeholder = self._channel.holder.placeholder
            self._schedule_update(0)

    def show_status(self, *parts: MessagePart) -> None:
        self._placeholder = self._channel.render_parts(*parts)[:1]
        self._schedule_update(max(self._loop.time() + STATUS_DELAY_SECONDS, self._earliest_update_at))

    def begin_section(self, url_filter: UrlFilter) -> None:
        """Start a section of model text, in which `url_filter` selects the URLs that become links."""
        self.end_section()
        self._renderer = StreamingRenderer(self._channel.holder.renderer, url_filter, self._channel.locale)

    def append_text(self, text: str) -> None:
        assert self._renderer
        self._renderer.append_text(text)
        due_at = self._loop.time() + FIRST_TEXT_DELAY_SECONDS
        self._schedule_update(
            due_at if self._first_text_at is None else max(due_at, self._earliest_update_at)
        )

    async def render_backlog(self) -> None:
        """Render a large section in steps, so that `end_section` does not block other chats."""
        if self._renderer:
            await self._renderer.render_backlog()

    def end_section(self) -> bool:
        """Pass the section's text to the outbox, and return whether it has any."""
        renderer, self._renderer = self._renderer, None
        if messages := renderer.render_messages(is_final=True) if renderer else []:
            self._finish_section(messages)
        return bool(messages)

    def enqueue_notice(self, *parts: MessagePart, buttons: Sequence[Button] = ()) -> None:
        self.end_section()
        self._finish_section(self._channel.render_parts(*parts), buttons)

    def enqueue_file(self, file: OutgoingFile, *caption: MessagePart) -> None:
        self.end_section()
        self._finish_section([])
        self._outbox.enqueue_file(file, *caption)

    def finish(self) -> None:
        """Stop the typing indicator, and pass everything to the outbox."""
        self._stop_typing()
        self.end_section()
        self._finish_section([])

    async def flush(self) -> None:
        """Wait until everything is displayed."""
        self.finish()
        await self._outbox.wait_until_delivered()

    def discard_pending(self) -> None:
        """Drop the text that is not yet displayed. Displayed text stays."""
        self._renderer = None
        displayed_count = len(self._draft.displayed) if self._draft else 0
        self._finish_section(self._draft_text[: displayed_count + 1])  # One more may be in flight.
        self._stop_typing()

    def close(self) -> None:
        self._stop_typing()
        self._stop_updates()

    def _stop_typing(self) -> None:
        if self._typing_timer:
            self._typing_timer.cancel()

    def _stop_updates(self) -> None:
        if self._update_task:
            self._update_task.cancel()
        self._update_task = self._update_due_at = self._first_text_at = None

    def _finish_section(self, messages: list[OutgoingMessage], buttons: Sequence[Button] = ()) -> None:
        self._stop_updates()
        draft, self._draft, self._placeholder, self._draft_text = self._draft, None, [], []
        self._outbox.enqueue_messages(messages, draft, buttons)
        if draft and draft.displayed:
            self._record_draft()

    def _record_draft(self) -> None:
        with suppress(sqlite3.Error):  # At worst a crash leaves the draft in the chat.
            self._store_draft_ids(self._draft.message_ids if self._draft else [])

    def _schedule_update(self, due_at: float) -> None:
        if not self.is_muted and (self._update_due_at is None or due_at < self._update_due_at):
            self._update_due_at = due_at
            self._wake_event.set()
            if not self._update_task or self._update_task.done():
                self._update_task = self._background_tasks.start_task(
                    self._flush_updates(), (AccessRevokedError,)
                )

    async def _flush_updates(self) -> None:
        while self._update_due_at is not None:
            if self._update_due_at > self._loop.time():
                self._wake_event.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(self._update_due_at):
                        await self._wake_event.wait()
            else:
                await self._outbox.wait_until_delivered()  # A draft follows all earlier output.
                await self.render_backlog()
                await self._update_draft()

    async def _update_draft(self) -> None:
        now, self._update_due_at = self._loop.time(), None
        messages = self._renderer.render_messages() if self._renderer else []
        if messages and self._first_text_at is None:
            self._first_text_at = now
        if not (messages or self._placeholder):
            return
        self._draft = draft = self._draft or Draft(self._channel, self._background_tasks, self._record_draft)
        if messages or draft.displayed:
            age_seconds = now - (self._first_text_at or now)
            self._earliest_update_at = now + max(UPDATE_INTERVAL_SECONDS, age_seconds * UPDATE_INTERVAL_RATIO)
        has_budget = not draft.displayed or self._channel.holder.rate_limits.try_acquire_stream_update()
        if has_budget and messages:
            self._draft_text = messages
        if not (has_budget and await draft.display_messages(messages or self._placeholder)) and messages:
            self._schedule_update(self._earliest_update_at)
