"""The gate. A message must pass these checks, in order:

1. the global switch is on;
2. the binding is enabled;
3. its token is external and has not expired;
4. the chat is a direct one with a human;
5. the sender is paired;
6. the binding has had fewer than `rate-limit` such messages in the last minute.

Checks 1, 2, 3 and 5 are repeated throughout a run.
"""

from array import array
from bisect import bisect_left, bisect_right, insort
from enum import StrEnum

from common.adapter import IncomingMessage
from common.state.bindings import Binding

RATE_WINDOW_SECONDS = 60
MAX_MESSAGE_AGE_SECONDS = 600


class DenialReason(StrEnum):
    """The values are stored in `audit.action`, and are a released format."""

    SWITCHED_OFF = "switched off"
    BINDING_DISABLED = "binding disabled"
    TOKEN_NOT_EXTERNAL = "token not external"
    TOKEN_EXPIRED = "token expired"
    NOT_DIRECT = "not a direct message"
    UNPAIRED = "not paired"
    RATE_LIMITED = "rate limit"
    QUEUE_FULL = "queue full"
    SENT_WHILE_OFF = "sent while switched off"
    SENT_BEFORE_RESTORE = "sent before a restore"
    TOO_OLD = "too old"
    TOKEN_REJECTED = "token refused by the app"


TOKEN_DENIALS = (DenialReason.TOKEN_NOT_EXTERNAL, DenialReason.TOKEN_EXPIRED)


def check_switches(binding: Binding | None) -> DenialReason | None:
    """Apply checks 1 and 2."""
    if binding and binding.on_since is None:
        return DenialReason.SWITCHED_OFF
    if not binding or binding.enabled_since is None:
        return DenialReason.BINDING_DISABLED
    return None


def check_token(binding: Binding, now: float) -> DenialReason | None:
    """Apply check 3."""
    if not binding.is_token_external:
        return DenialReason.TOKEN_NOT_EXTERNAL
    if binding.token_expires_at is not None and binding.token_expires_at <= now:
        return DenialReason.TOKEN_EXPIRED
    return None


def is_direct_message(message: IncomingMessage) -> bool:
    """Apply check 4."""
    return message.is_direct and message.is_human


def check_access(
    binding: Binding | None, now: float, *, is_direct: bool, is_paired: bool
) -> DenialReason | None:
    """Apply checks 1 to 5."""
    if reason := check_switches(binding) or (binding and check_token(binding, now)):
        return reason
    if not is_direct:
        return DenialReason.NOT_DIRECT
    return None if is_paired else DenialReason.UNPAIRED


def get_active_since(binding: Binding) -> float:
    """Return when checks 1 and 2 last began to pass."""
    return max(binding.on_since or 0, binding.enabled_since or 0)


def check_message_age(binding: Binding, latest_sent_at: float, now: float) -> DenialReason | None:
    """Deny a message whose latest possible send time, `latest_sent_at`, is too early."""
    active_since = get_active_since(binding)
    # An `active_since` in the future was written by a clock that has since been corrected.
    if latest_sent_at < active_since <= now:
        return DenialReason.SENT_WHILE_OFF
    return DenialReason.TOO_OLD if now - latest_sent_at > MAX_MESSAGE_AGE_SECONDS else None


class RateLimiter:
    """Check 6. It uses the platform's clock, so a backlog counts by send time and not by arrival."""

    def __init__(self) -> None:
        self._send_times = array("d")  # Sorted. Senders' backlogs arrive one after another, not in order.

    def try_acquire(self, sent_at: float, limit: int) -> bool:
        """Count a message, unless that would put more than `limit` of them within one minute."""
        times = self._send_times
        del times[: bisect_left(times, sent_at - MAX_MESSAGE_AGE_SECONDS - RATE_WINDOW_SECONDS)]
        first_index = bisect_right(times, sent_at - RATE_WINDOW_SECONDS)
        end_index = bisect_left(times, sent_at + RATE_WINDOW_SECONDS)
        for index in range(first_index, end_index - limit + 1):
            if max(times[index + limit - 1], sent_at) - min(times[index], sent_at) < RATE_WINDOW_SECONDS:
                return False
        insort(times, sent_at)
        return True
