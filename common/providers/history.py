"""Normalises any stored history so that the strictest provider accepts it.

- It starts with a user message, and assistant messages alternate with user messages or tool results.
- No text is empty, and each tool call is followed by exactly one result.
- Call ids are unique. Those of another model are replaced by nine letters and digits.
- Provider data (`extra`) is sent back only to the model that produced it.
- A user message starts with its send time, so that no clock changes the prefix of a request.
"""

from collections.abc import Sequence

from common.conversation import (
    AssistantMessage,
    AttachmentRef,
    ModelMessage,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from common.providers.tool_schemas import to_wire_name

EMPTY_PLACEHOLDER = "(empty)"
INTERRUPTED_PLACEHOLDER = "(interrupted)"
# Some providers require an assistant message between a tool result and a user message.
NEW_MESSAGE_NOTE = "[The user wrote again before I could answer. I answer both messages together.]"


def normalise_history(messages: Sequence[ModelMessage], origin: str) -> list[ModelMessage]:
    """Return a normalised copy of `messages` for the model that `origin` identifies."""
    history: list[ModelMessage] = []
    used_ids: set[str] = set()
    # Placeholders for the results of the last assistant message, keyed by the stored call id.
    pending_results: dict[str, ToolResultMessage] = {}
    for message in messages:
        if message["role"] == "tool":
            if result := pending_results.pop(message["call_id"], None):
                result["text"], result["failed"] = _replace_blank_text(message["text"]), message["failed"]
        elif message["role"] == "user":
            _append_user_message(history, _format_user_text(message), message.get("attachments", ()))
        elif message["calls"] or message["text"].strip():
            copy = _copy_assistant_message(message, used_ids, is_same_model=message.get("origin") == origin)
            _append_assistant_message(history, copy)
            results = [
                ToolResultMessage(role="tool", call_id=call["id"], text=INTERRUPTED_PLACEHOLDER, failed=True)
                for call in copy["calls"]
            ]
            pending_results = dict(zip((call["id"] for call in message["calls"]), results, strict=True))
            history += results
    if not history or history[-1]["role"] == "assistant":
        _append_user_message(history, "")
    return history


def find_turn_start(history: Sequence[ModelMessage]) -> int:
    """Return the index of the last user message of a normalised `history`."""
    return max(index for index, message in enumerate(history) if message["role"] == "user")


def _replace_blank_text(text: str) -> str:
    return text if text and not text.isspace() else EMPTY_PLACEHOLDER


def _format_user_text(message: UserMessage) -> str:
    text = _replace_blank_text(message["text"])
    return f"[Sent {message['time']}]\n{text}" if "time" in message else text


def _append_user_message(
    history: list[ModelMessage], text: str, attachments: Sequence[AttachmentRef] = ()
) -> None:
    message = UserMessage(role="user", text=_replace_blank_text(text), attachments=[*attachments])
    if history and history[-1]["role"] == "user":
        history[-1]["text"] += f"\n\n{message['text']}"
        history[-1]["attachments"] += attachments
        return
    if history and history[-1]["role"] == "tool":
        history.append(AssistantMessage(role="assistant", text=NEW_MESSAGE_NOTE, calls=[]))
    history.append(message)


def _append_assistant_message(history: list[ModelMessage], message: AssistantMessage) -> None:
    if not history:
        _append_user_message(history, "")
    if history[-1]["role"] == "assistant":
        message["text"] = f"{history.pop()['text']}\n\n{message['text']}".rstrip()
    history.append(message)


def _copy_assistant_message(
    message: AssistantMessage, used_ids: set[str], *, is_same_model: bool
) -> AssistantMessage:
    text = message["text"] if message["text"].strip() else ""
    copy = AssistantMessage(role="assistant", text=text, calls=[])
    if is_same_model and "extra" in message:
        copy["extra"] = message["extra"]
    if is_same_model and "phase" in message:
        copy["phase"] = message["phase"]
    for call in message["calls"]:
        # A model's own ids are preserved: Kimi stops calling tools if they change.
        call_id, sequence_number = call["id"] if is_same_model else "", len(used_ids)
        while not call_id or call_id in used_ids:
            call_id, sequence_number = f"call{sequence_number:05}", sequence_number + 1
        used_ids.add(call_id)
        call_copy = ToolCall(id=call_id, name=to_wire_name(call["name"]), arguments=call["arguments"])
        if is_same_model and "extra" in call:
            call_copy["extra"] = call["extra"]
        copy["calls"].append(call_copy)
    return copy
