"""Fits a conversation to the context window. Only whole turns are dropped, so no call loses its result.

A request extends the previous one, so that the provider's prompt cache hits. Earlier turns therefore change
only when they exceed `MAX_HISTORY_CHARS`, and are then trimmed to well below it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from common.conversation import ModelMessage, omit_attachments
from common.mcp import truncate_result
from common.state.turns import Compaction, StoredTurn

MAX_HISTORY_CHARS = 16_000
TRIMMED_HISTORY_CHARS = 6_000  # What a trim keeps before the latest turn.
RECENT_TURN_COUNT = 3
MAX_RECENT_HISTORY_CHARS = 32_000  # The same, while it has kept fewer than `RECENT_TURN_COUNT` turns.
MAX_EARLIER_TURN_CHARS = 16_000  # A trim reduces a larger turn to its text.
MAX_LOADED_TURNS = 200  # More than fit `MAX_HISTORY_CHARS`.
MESSAGE_OVERHEAD_CHARS = 70  # The JSON around a message, and its send time.
ATTACHMENT_CHARS = 1_000  # A nominal size, so that attachments are trimmed too.
MAX_RESULT_CHARS = 30_000  # In the current turn.
MAX_STORED_RESULT_CHARS = 6_000  # In a later turn's requests.
MAX_OLD_RESULT_CHARS = 600  # After a trim.
MAX_OLD_TEXT_CHARS = 16_000
MAX_CURRENT_TURN_CHARS = 150_000
MIN_RESULT_CHARS = 300
MAX_RAW_TURN_CHARS = 2_000_000  # Before truncation. The run ends past this, which bounds the worker's memory.
ENDED_EARLY_NOTE = "[This run ended early. I take it up again only if the user asks me to.]"
TEXT_TRUNCATED_NOTE = "\n[cut for length]\n"
CALLS_OMITTED_NOTE = "[My tool calls and their results are left out here.]\n"


def truncate_results(messages: Sequence[ModelMessage], max_result_chars: int) -> list[ModelMessage]:
    def truncate_message(message: ModelMessage) -> ModelMessage:
        if message["role"] != "tool" or len(message["text"]) <= max_result_chars:
            return message
        return {**message, "text": truncate_result(message["text"], max_result_chars)}

    return list(map(truncate_message, messages))


def compact_turn(messages: Sequence[ModelMessage], max_result_chars: int) -> list[ModelMessage]:
    """Return a turn as later turns see it. Reasoning is signed, so it is kept whole or dropped."""
    messages = [message.copy() for message in truncate_results(messages, max_result_chars)]
    for message in messages:
        if message["role"] != "tool" and len(text := message["text"]) > MAX_OLD_TEXT_CHARS:
            half_chars = (MAX_OLD_TEXT_CHARS - len(TEXT_TRUNCATED_NOTE)) // 2  # “Continue” needs the end.
            message["text"] = text[:half_chars] + TEXT_TRUNCATED_NOTE + text[-half_chars:]
        if (
            message["role"] == "assistant"
            and "extra" in message
            and len(str(message["extra"])) > max_result_chars
        ):
            del message["extra"]
    return messages


def count_chars(messages: Sequence[ModelMessage]) -> int:
    char_count = MESSAGE_OVERHEAD_CHARS * len(messages)
    for message in messages:
        char_count += len(message["text"])
        if message["role"] == "user":
            char_count += ATTACHMENT_CHARS * len(message.get("attachments", ()))
        elif message["role"] == "assistant":
            char_count += len(str((message["calls"], message.get("extra"))))
    return char_count


def render_turn(turn: StoredTurn) -> list[ModelMessage]:
    """Return the messages of `turn` at its compaction level."""
    if turn.compaction is Compaction.OMITTED:
        return []
    messages = list(turn.messages)
    if messages[-1]["role"] != "assistant":  # The model would resume an unfinished turn.
        messages.append({"role": "assistant", "text": ENDED_EARLY_NOTE, "calls": []})
    if turn.compaction >= Compaction.SHORT_RESULTS:
        messages = strip_attachments(
            compact_turn(messages, MAX_OLD_RESULT_CHARS), "it is no longer available"
        )
    if turn.compaction is Compaction.TEXT_ONLY:
        note = CALLS_OMITTED_NOTE if any(message["role"] == "tool" for message in messages) else ""
        answer: ModelMessage = {"role": "assistant", "text": note + messages[-1]["text"], "calls": []}
        messages = [*(message for message in messages if message["role"] == "user"), answer]
    return messages


def strip_attachments(messages: Sequence[ModelMessage], reason: str) -> list[ModelMessage]:
    return [
        omit_attachments(message, reason) if message["role"] == "user" else message for message in messages
    ]


def list_attachment_names(messages: Sequence[ModelMessage]) -> list[str]:
    user_messages = (message for message in messages if message["role"] == "user")
    return [
        attachment["filename"] for message in user_messages for attachment in message.get("attachments", ())
    ]


def _raise_compaction(turn: StoredTurn, compaction: Compaction) -> StoredTurn:
    return replace(turn, compaction=max(turn.compaction, compaction))


def _count_turn_chars(*turns: StoredTurn) -> int:
    return sum(count_chars(render_turn(turn)) for turn in turns)


@dataclass(frozen=True, slots=True)
class ContextWindow:
    """Selects the messages of a request. Each method that reduces them returns a new window."""

    earlier_turns: tuple[StoredTurn, ...]  # Oldest first.
    max_turn_chars: int = MAX_CURRENT_TURN_CHARS

    @property
    def visible_turns(self) -> list[StoredTurn]:
        return [turn for turn in self.earlier_turns if turn.compaction is not Compaction.OMITTED]

    def list_messages(self, current_turn: Sequence[ModelMessage]) -> list[ModelMessage]:
        history = [message for turn in self.earlier_turns for message in render_turn(turn)]
        return history + self._fit_turn(current_turn)

    def compact_turns(
        self, compaction: Compaction, is_selected: Callable[[StoredTurn], bool] = lambda _: True
    ) -> "ContextWindow":
        turns = (
            _raise_compaction(turn, compaction) if is_selected(turn) else turn for turn in self.earlier_turns
        )
        return replace(self, earlier_turns=tuple(turns))

    def trim_history(self) -> "ContextWindow":
        """Past `MAX_HISTORY_CHARS`, shorten the results before the latest turn, and omit the oldest turns."""
        if _count_turn_chars(*self.earlier_turns) <= MAX_HISTORY_CHARS:
            return self
        turns, older_chars = [], 0
        for age, turn in enumerate(reversed(self.earlier_turns)):
            if age or _count_turn_chars(turn) > MAX_EARLIER_TURN_CHARS:
                turn = _raise_compaction(turn, Compaction.SHORT_RESULTS)
            if _count_turn_chars(turn) > MAX_EARLIER_TURN_CHARS:
                turn = _raise_compaction(turn, Compaction.TEXT_ONLY)
            older_chars += _count_turn_chars(turn) if age else 0
            is_kept = older_chars <= (
                MAX_RECENT_HISTORY_CHARS if age < RECENT_TURN_COUNT else TRIMMED_HISTORY_CHARS
            )
            turns.append(turn if is_kept else _raise_compaction(turn, Compaction.OMITTED))
        return replace(self, earlier_turns=tuple(reversed(turns)))

    def shrink_window(self, current_turn: Sequence[ModelMessage]) -> "ContextWindow | None":
        """Halve the larger of the history and `current_turn`. Return None if neither can shrink."""
        turn_chars = count_chars(self._fit_turn(current_turn))
        if turn_chars > _count_turn_chars(*self.earlier_turns):
            window = replace(self, max_turn_chars=turn_chars // 2)
            if count_chars(window.list_messages(current_turn)) < count_chars(
                self.list_messages(current_turn)
            ):
                return window
        if not (turns := self.visible_turns):
            return None
        last_omitted_id = turns[(len(turns) - 1) // 2].id
        return self.compact_turns(Compaction.OMITTED, lambda turn: turn.id <= last_omitted_id)

    def _fit_turn(self, turn: Sequence[ModelMessage]) -> list[ModelMessage]:
        """Truncate the results that the model has already seen first, then the newest ones."""
        split_index = max(
            (index for index, message in enumerate(turn) if message["role"] != "tool"), default=0
        )
        seen, unseen = list(turn[:split_index]), list(turn[split_index:])
        for messages in (seen, unseen):
            max_chars = MAX_RESULT_CHARS
            while (
                count_chars(seen) + count_chars(unseen) > self.max_turn_chars and max_chars > MIN_RESULT_CHARS
            ):
                max_chars = max(max_chars // 2, MIN_RESULT_CHARS)
                messages[:] = truncate_results(messages, max_chars)
        return seen + unseen
