"""What to leave out of a request that a provider rejected, so that no chat stays broken. No I/O.

An error seldom says which message caused it. The candidates are therefore tried in order of how little they
lose, and only the one that the provider accepts is stored.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from common.agent.history import ContextWindow, list_attachment_names, strip_attachments
from common.conversation import ModelMessage
from common.i18n import MessageTemplate
from common.i18n.messages import providers as messages
from common.providers import (
    AttachmentRejectedError,
    ContextOverflowError,
    FailureReason,
    RequestRejectedError,
)
from common.state.turns import Compaction


@dataclass(frozen=True, slots=True)
class RequestContent:
    system_prompt: str
    window: ContextWindow
    current_turn: list[ModelMessage]
    omission: MessageTemplate | None = None  # Tells the sender what was left out.
    omitted_filenames: tuple[str, ...] = ()

    def list_messages(self) -> list[ModelMessage]:
        return self.window.list_messages(self.current_turn)


def shrink_content(
    content: RequestContent, error: ContextOverflowError, full_window: ContextWindow, short_system_prompt: str
) -> RequestContent | None:
    """Halve the messages. If none can shrink, start again from `full_window` with `short_system_prompt`."""
    if window := content.window.shrink_window(content.current_turn):
        return replace(content, window=window)
    # One variable enlarges Ollama's context, which the error names.
    if error.reason is FailureReason.CONTEXT_TOO_SMALL or content.system_prompt == short_system_prompt:
        return None
    return replace(content, system_prompt=short_system_prompt, window=full_window)


def iter_reductions(
    content: RequestContent, error: RequestRejectedError, *, is_history_suspect: bool
) -> Iterator[RequestContent]:
    """Yield the distinct candidates. Without `is_history_suspect`, they leave out only attachments."""
    candidates = list(_iter_attachment_reductions(content))
    if is_history_suspect and not isinstance(error, AttachmentRejectedError):
        candidates += _iter_history_reductions(content)
    tried_messages = [content.list_messages()]
    for candidate in candidates:
        if (candidate_messages := candidate.list_messages()) not in tried_messages:
            tried_messages.append(candidate_messages)
            yield candidate


def _iter_attachment_reductions(content: RequestContent) -> Iterator[RequestContent]:
    earlier_names = tuple(list_attachment_names(content.window.list_messages([])))
    current_names = tuple(list_attachment_names(content.current_turn))
    window = content.window.compact_turns(
        Compaction.SHORT_RESULTS, lambda turn: bool(list_attachment_names(turn.messages))
    )
    current_turn = strip_attachments(
        content.current_turn, "this model cannot read it. The user has been told"
    )
    content = replace(content, omission=messages.ATTACHMENTS_OMITTED)
    yield replace(content, window=window, omitted_filenames=earlier_names)
    yield replace(content, current_turn=current_turn, omitted_filenames=current_names)
    yield replace(
        content, window=window, current_turn=current_turn, omitted_filenames=earlier_names + current_names
    )


def _iter_history_reductions(content: RequestContent) -> Iterator[RequestContent]:
    """Try the latest turn first at each level, because the provider has accepted the earlier ones."""
    window, latest_turns = content.window, content.window.visible_turns[-1:]
    for compaction, latest_omission, full_omission in (
        (Compaction.TEXT_ONLY, messages.LATEST_RESULTS_OMITTED, messages.ALL_RESULTS_OMITTED),
        (Compaction.OMITTED, messages.LATEST_TURN_OMITTED, messages.ALL_TURNS_OMITTED),
    ):
        latest_window = window.compact_turns(compaction, lambda turn: turn in latest_turns)
        yield replace(content, window=latest_window, omission=latest_omission)
        yield replace(content, window=window.compact_turns(compaction), omission=full_omission)
