"""The inputs from which a write is completed, validated and summarised."""

from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from common.approval.plan import Action
from common.approval.values import Row
from common.net.json_values import JsonObject
from common.resources import ResourceProfile


@dataclass(slots=True)
class WriteDraft:
    action: Action
    timezone: tzinfo | None  # The owner's. None is the machine's.
    now: datetime  # In `timezone`.
    profile: ResourceProfile | None = None
    body_fields: JsonObject = field(default_factory=dict)  # The schema of each field that the body can set.
    before: Row | None = None
    changes: Row = field(default_factory=dict)  # The fields that the write sets. Completion adds to them.
    defaulted_fields: set[str] = field(default_factory=set)  # The summary marks these as defaults.
    parent_row: Row = field(default_factory=dict)
    names_by_id: dict[str, str] = field(default_factory=dict)  # Keyed by `normalise_id`.

    @property
    def resource(self) -> str:
        return self.profile.name if self.profile else ""

    @property
    def stored(self) -> Row:
        return self.before or {}

    @property
    def after(self) -> Row:
        return self.stored | self.changes

    def set_default(self, name: str, value: object) -> None:
        self.changes[name] = value
        self.defaulted_fields.add(name)
