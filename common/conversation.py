"""Provider-neutral conversation messages.

The keys of these dictionaries are the stored format of `turns.steps`: renaming one needs a migration.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict


class ToolCall(TypedDict):
    id: str
    name: str  # As the MCP server spells it.
    arguments: dict[str, Any]
    extra: NotRequired[dict[str, Any]]  # Opaque provider data, sent back only to the model that produced it.


class AttachmentRef(TypedDict):
    """An image or a PDF. Its bytes are stored outside the conversation."""

    id: int
    kind: Literal["image", "document"]
    media_type: str
    filename: str


class UserMessage(TypedDict):
    role: Literal["user"]
    text: str
    time: NotRequired[str]  # When it was sent, formatted in the owner's time zone.
    attachments: NotRequired[list[AttachmentRef]]


class AssistantMessage(TypedDict):
    role: Literal["assistant"]
    text: str
    calls: list[ToolCall]
    origin: NotRequired[str]  # The endpoint and model that wrote it. Absent if otw-chat wrote it.
    extra: NotRequired[dict[str, Any]]
    phase: NotRequired[str]  # The Responses format's label: "commentary" or "final_answer".


class ToolResultMessage(TypedDict):
    role: Literal["tool"]
    call_id: str
    text: str
    failed: bool


ModelMessage = UserMessage | AssistantMessage | ToolResultMessage


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    name: str
    description: str
    schema: dict[str, Any]
    is_read_only: bool


def omit_attachments(
    message: UserMessage, reason: str, omitted: Sequence[AttachmentRef] | None = None
) -> UserMessage:
    """Return `message` with a note in place of each of `omitted`, or of all its attachments."""
    attachments = message.get("attachments", [])
    if not (omitted := attachments if omitted is None else omitted):
        return message
    notes = [f"[The attached {attachment['kind']} is left out: {reason}.]" for attachment in omitted]
    return {
        **message,
        "text": "\n".join([message["text"], *notes]).strip(),
        "attachments": [attachment for attachment in attachments if attachment not in omitted],
    }
