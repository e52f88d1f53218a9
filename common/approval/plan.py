"""A planned write and its verification, as data that can be stored and loaded."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import NamedTuple, Self

from common.approval.request import ToolRequest
from common.approval.row_lookup import RowLookup
from common.approval.values import Row
from common.i18n import Message
from common.i18n.serialization import dump_message, load_message
from common.net.json_values import JsonObject


class RowUnreadableError(Exception):
    """The row could not be read, so it is unknown whether it changed."""


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    OTHER = "other"


class VerificationStatus(StrEnum):
    VERIFIED = "verified"
    DIFFERENT = "different"
    UNVERIFIED = "unverified"  # There is no row to read, or the read failed.


@dataclass(frozen=True, slots=True)
class PlannedWrite:
    original: ToolRequest  # The model's own fields.
    request: ToolRequest  # Exactly what is displayed and sent.
    action: Action
    headline: Message
    details: tuple[Message, ...] = ()  # The summary's lines under the headline.
    before: Row | None = None  # The row after the earlier writes of the batch.
    row_key: str | None = None  # The same for every write to one row.
    compared_fields: tuple[str, ...] = ()  # A change to one of these in `before` voids the approval.
    dependents: dict[str, int] = field(default_factory=dict)  # Row counts, for a delete.
    needs_own_prompt: bool = False
    resource: str = ""  # The profile's name. Without a profile, `lookup` locates the row.
    row_id: str = ""
    parent_id: str = ""
    lookup: RowLookup | None = None
    planned_at: float = 0  # The Unix time that omitted times default to, also in a repeated prompt.
    undone_write: "CompletedWrite | None" = None

    @classmethod
    def for_local_tool(cls, request: ToolRequest, headline: Message, details: Sequence[Message] = ()) -> Self:
        return cls(request, request, Action.OTHER, headline, tuple(details), needs_own_prompt=True)

    @property
    def is_undo(self) -> bool:
        return self.undone_write is not None

    @property
    def body(self) -> Row:
        body = self.request.arguments.get("body")
        return body if isinstance(body, dict) else {}

    def to_json(self) -> JsonObject:
        return {item.name: getattr(self, item.name) for item in fields(self)} | {
            "original": asdict(self.original),
            "request": asdict(self.request),
            "headline": dump_message(self.headline),
            "details": list(map(dump_message, self.details)),
            "lookup": self.lookup and asdict(self.lookup),
            "undone_write": self.undone_write and [part.to_json() for part in self.undone_write],
        }

    @classmethod
    def from_json(cls, data: JsonObject) -> Self:
        undone = data["undone_write"]
        decoded: JsonObject = {
            "original": ToolRequest(**data["original"]),
            "request": ToolRequest(**data["request"]),
            "action": Action(data["action"]),
            "headline": load_message(data["headline"]),
            "details": tuple(map(load_message, data["details"])),
            "compared_fields": tuple(data["compared_fields"]),
            "lookup": data["lookup"] and RowLookup(**data["lookup"]),
            "undone_write": undone
            and CompletedWrite(cls.from_json(undone[0]), Verification.from_json(undone[1])),
        }
        return cls(**data | decoded)


@dataclass(frozen=True, slots=True)
class Verification:
    status: VerificationStatus
    after: Row | None = None
    receipt: tuple[Message, ...] = ()  # The lines under the outcome.
    model_text: str = ""

    def to_json(self) -> JsonObject:
        return {
            "status": self.status,
            "after": self.after,
            "receipt": list(map(dump_message, self.receipt)),
            "model_text": self.model_text,
        }

    @classmethod
    def from_json(cls, data: JsonObject) -> Self:
        receipt = tuple(map(load_message, data["receipt"]))
        return cls(VerificationStatus(data["status"]), data["after"], receipt, data["model_text"])


class CompletedWrite(NamedTuple):
    plan: PlannedWrite
    verification: Verification
