"""Classifies a message that arrives while an approval prompt is open.

A message approves only if it is an approval word that the sender typed, follows the whole prompt in the
platform's order, replies to no other message, and cannot have been meant for an earlier prompt.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto

from common.adapter import IncomingMessage

APPROVAL_WORDS = ("yes", "y", "ok", "okay", "approve", "oui", "go")
GUARD_SECONDS = 1
_REFUSAL_PATTERN = re.compile(r"(?i)(no?|nope|non|nein|não|cancel|refuse|不|否)\s?[.!]?")
_APPROVAL_PATTERN = re.compile(rf"({'|'.join(APPROVAL_WORDS)})\s?[.!]?", re.IGNORECASE | re.ASCII)


class ReplyKind(Enum):
    APPROVAL = auto()
    REFUSAL = auto()
    AMBIGUOUS = auto()  # An approval word that may refer to something else. The prompt stays open.
    EARLIER_MESSAGE = auto()  # An ordinary message from before the prompt, which is queued.


@dataclass(frozen=True, slots=True)
class PendingPrompt:
    message_ids: tuple[int, ...]
    shown_at: float
    needs_guard: bool  # It follows another prompt, or text that may imitate one.


def estimate_send_time(timestamp: float, received_at: float, resolution: float) -> float:
    """Return `received_at`, or `timestamp - resolution` if delivery took over `resolution` seconds.

    The earlier estimate stops a delayed "yes" from passing the guard interval of a later prompt.
    """
    return received_at if received_at - timestamp <= resolution else timestamp - resolution


def is_bare_refusal(text: str) -> bool:
    """Return whether `text` only refuses, and asks for nothing else."""
    return bool(_REFUSAL_PATTERN.fullmatch(text.strip()))


def classify_reply(message: IncomingMessage, prompt: PendingPrompt, sent_at: float) -> ReplyKind:
    if message.is_edited:
        return ReplyKind.REFUSAL
    is_approval_word = message.is_plain_text and _APPROVAL_PATTERN.fullmatch(
        " ".join((message.text or "").split())
    )
    if message.id < prompt.message_ids[-1]:
        return ReplyKind.AMBIGUOUS if is_approval_word else ReplyKind.EARLIER_MESSAGE
    if not is_approval_word:
        return ReplyKind.REFUSAL
    if message.reply_to_id is not None and message.reply_to_id not in prompt.message_ids:
        return ReplyKind.AMBIGUOUS
    if prompt.needs_guard and sent_at - prompt.shown_at < GUARD_SECONDS:
        return ReplyKind.AMBIGUOUS
    return ReplyKind.APPROVAL
