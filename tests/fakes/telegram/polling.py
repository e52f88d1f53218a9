"""The fake Telegram's update queue and long polls."""

import asyncio
import math
import time
from itertools import islice

from tests.fakes.telegram.types import ApiError

MAX_UPDATE_AGE_SECONDS = 24 * 3600
POLLER_CONFLICT = (
    "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
)
WEBHOOK_CONFLICT = (
    "Conflict: can't use getUpdates method while webhook is active; "
    "use deleteWebhook to delete the webhook first"
)


class UpdatePolling:
    def __init__(self, server):
        self._server = server

    def push_update(self, bot, kind, content):
        is_expired = content.get("date", math.inf) < time.time() - MAX_UPDATE_AGE_SECONDS
        if not is_expired and (not bot.allowed_updates or kind in bot.allowed_updates):
            bot.pending_updates.append({"update_id": bot.next_update_id, kind: content})
            bot.next_update_id += 1
            self.end_poll(bot, "updates")

    async def get_updates(self, bot, fields):
        if bot.webhook_url:
            raise ApiError(409, WEBHOOK_CONFLICT)
        bot.allowed_updates = fields.get("allowed_updates", bot.allowed_updates)
        offset = fields.get("offset", 0)
        if offset < 0:
            offset += bot.next_update_id
        while bot.pending_updates and bot.pending_updates[0]["update_id"] < offset:
            bot.pending_updates.popleft()
        if not bot.pending_updates and fields.get("timeout", 0) > 0:
            await self.hold_poll(bot, min(fields["timeout"], self._server.max_poll_seconds))
        return list(islice(bot.pending_updates, max(1, min(fields.get("limit", 100), 100))))

    async def hold_poll(self, bot, timeout_seconds):
        """Replace the bot's open poll, and wait for `end_poll` or the timeout."""
        self.end_poll(bot, ApiError(409, POLLER_CONFLICT))
        loop = asyncio.get_running_loop()
        poll = bot.open_poll = loop.create_future()
        bot.listener_count = 1
        self._server.notify_waiters()
        timer = loop.call_later(
            timeout_seconds, lambda: bot.open_poll is poll and self.end_poll(bot, "timeout")
        )
        try:
            reason = await poll
        finally:
            timer.cancel()
            if bot.open_poll is poll:  # The client disconnected.
                self.end_poll(bot, "abort")
        if reason == "stall":
            await loop.create_future()
        if reason == "abort":
            raise ConnectionAbortedError
        if isinstance(reason, ApiError):
            raise reason

    def end_poll(self, bot, reason):
        """End the bot's open poll. `reason` is "updates", "timeout", "abort", "stall" or an `ApiError`."""
        poll, bot.open_poll, bot.listener_count = bot.open_poll, None, 0
        if poll:
            if not poll.done():
                poll.set_result(reason)
            self._server.notify_waiters()
