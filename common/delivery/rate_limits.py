"""One bot's rate limits, tracked in the scopes in which its platform counts them."""

import time

from common.adapter import RateLimitError
from common.platforms.types import Operation, PlatformSpec

Scope = tuple[Operation | None, str | None]  # An operation and a chat id. None stands for all of them.
GLOBAL_SCOPE: Scope = (None, None)


class RateLimitTracker:
    def __init__(self, platform: PlatformSpec) -> None:
        self._platform = platform
        self._resume_times: dict[Scope, float] = {}
        self._budget_empty_at = float("-inf")  # The time at which the streaming budget was, or will be, zero.

    def check_operation(self, operation: Operation, chat_id: str) -> None:
        """Raise `RateLimitError` while an earlier response's delay applies to this call."""
        scopes = (GLOBAL_SCOPE, self._get_scope(operation, chat_id))
        remaining_seconds = max(self._resume_times.get(scope, 0) for scope in scopes) - time.monotonic()
        if remaining_seconds > 0:
            raise RateLimitError(remaining_seconds)

    def record_error(self, operation: Operation, chat_id: str, error: RateLimitError) -> None:
        now = time.monotonic()
        self._resume_times = {
            scope: resume_at for scope, resume_at in self._resume_times.items() if resume_at > now
        }
        scope = GLOBAL_SCOPE if error.is_global else self._get_scope(operation, chat_id)
        self._resume_times[scope] = now + error.retry_after_seconds

    def try_acquire_stream_update(self) -> bool:
        """Take one update from the token bucket that all of the bot's streaming replies share."""
        now = time.monotonic()
        # The bucket holds half a minute's updates, so that no minute has more than 1.5 times the rate.
        empty_at = max(self._budget_empty_at, now - 30) + 60 / self._platform.stream_updates_per_minute
        if empty_at > now:
            return False
        self._budget_empty_at = empty_at
        return True

    def _get_scope(self, operation: Operation, chat_id: str) -> Scope:
        if self._platform.has_chat_wide_rate_limit:
            return None, chat_id
        return operation, None if operation in self._platform.bot_wide_operations else chat_id
