"""The typed form of `profiles.toml`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from common.net.json_values import JsonObject

ColumnType = Literal["text", "real", "integer", "boolean", "timestamp", "date", "json"]

CURRENCIES = ("USD", "EUR", "GBP", "JPY", "CNY", "CHF", "CAD", "AUD", "HKD", "SEK", "NOK", "DKK")
_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_TIME = r"([01]\d|2[0-3]):[0-5]\d"
# The app reads an empty date or time as none.
FORMAT_PATTERNS = {
    "date": rf"^({_DATE})?$",
    "time": rf"^({_TIME}(:00)?)?$",
    "date-time": rf"^{_DATE}T{_TIME}:[0-5]\d(\.\d+)?(Z|[+-]{_TIME})$",
    "uuid": r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldProfile:
    """A body field, a field of a list's items, or a query parameter."""

    type: Literal["string", "number", "integer", "boolean", "array"] = "string"
    format: Literal["", "date", "time", "date-time", "uuid", "currency"] = ""
    enum: Sequence[str] = ()
    # More values, each accepted only by a release whose endpoint has the field that is its key.
    enum_by_field: Mapping[str, Sequence[str]] = field(default_factory=dict)
    default: Any = None
    is_default_shown: bool = False  # An approval prompt states the default.
    is_required: bool = False
    is_positive: bool = False
    is_in_prompt: bool = True
    is_inclusive_end: bool = False  # An upper bound: a bare date means the last instant of that day.
    is_exclusive_end: bool = False  # An upper bound: a bare date means the start of the next day.
    reference: str = ""  # The profile whose id the field holds.
    hint: str = ""  # A unit or a meaning, for the model.
    items: Mapping[str, "FieldProfile"] = field(default_factory=dict)

    def list_values(self, field_names: Collection[str] | None = None) -> list[str]:
        """List the enum of a release whose endpoint has `field_names`. None means any release."""
        values = list(CURRENCIES if self.format == "currency" else self.enum)
        for field_name, extra_values in self.enum_by_field.items():
            if field_names is None or field_name in field_names:
                values += extra_values
        return values

    def build_schema(self, field_names: Collection[str] | None = None) -> JsonObject:
        schema: JsonObject = {}
        if values := self.list_values(field_names):
            schema["enum"] = [*values, None]
        if pattern := FORMAT_PATTERNS.get(self.format):
            schema |= {"format": self.format, "pattern": pattern}
        if self.is_positive:
            schema["exclusiveMinimum"] = 0
        if self.items:
            schema["items"] = {
                "type": "object",
                "properties": {name: item.build_schema() for name, item in self.items.items()},
                "required": [name for name, item in self.items.items() if item.is_required],
            }
        return schema


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """A combination of fields that the app accepts and ignores. It applies if every condition holds."""

    message: str
    set: Sequence[str] = ()
    unset: Sequence[str] = ()
    changed: Sequence[str] = ()
    unchanged: Sequence[str] = ()
    not_equal: Mapping[str, str] = field(default_factory=dict)

    def is_violated(self, body: JsonObject, stored_row: JsonObject) -> bool:
        def is_changed(name: str) -> bool:
            return (body.get(name) or None) != (stored_row.get(name) or None)

        return (
            any(map(is_changed, (*self.set, *self.unset, *self.not_equal)))
            and all(body.get(name) for name in self.set)
            and not any(body.get(name) for name in self.unset)
            and all(map(is_changed, self.changed))
            and not any(map(is_changed, self.unchanged))
            and all(body.get(name) != value for name, value in self.not_equal.items())
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Cascade:
    """The rows that a DELETE also deletes or unlinks. A GET of `path` lists them under `key`."""

    name: str
    path: str
    key: str
    effect: Literal["delete", "unlink"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ResourceProfile:
    name: str  # Also the SQL table name.
    module: str
    singular_name: str
    plural_name: str
    guidance: str = ""
    write_guidance: str = ""  # Only for a token that can write the resource.

    list_path: str  # With `list_parent`, it has a {parent_id} placeholder.
    list_key: str  # The dotted path of the rows in the response.
    list_parent: str = ""
    nested_row_key: str = ""  # Each list element holds the row under this key, beside extra columns.
    row_limit: int | None = None  # The most rows that a list returns by default.
    create_path: str = ""  # With `parent`, it has a {parent_id} placeholder.
    parent: str = ""
    parent_field: str = ""
    row_path: str = ""
    row_key: str = ""  # The key of the row in the response to a POST, or to a GET of `row_path`.
    has_row_get: bool = False
    actions: Sequence[str] = ()  # A PATCH of `row_path`/action merges its body into the row.
    label_fields: Sequence[str] = ()
    has_ids_in_prompt: bool = False

    update_mode: Literal["replace", "merge", "none"] = "none"
    nullable_fields: Sequence[str] = ()  # In a merge, null clears these and keeps any other field.
    upsert_fields: Sequence[str] = ()  # A POST returns the existing row in which these are equal.
    create_drops: Sequence[str] = ()  # A POST ignores these, and a PATCH sets them.
    volatile_fields: Sequence[str] = ()  # These change without a write.
    receipt_fields: Sequence[str] = ()  # Computed fields that show a write's effect.
    fields: Mapping[str, FieldProfile] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    cascades: Sequence[Cascade] = ()

    filters: Mapping[str, FieldProfile] = field(default_factory=dict)  # These work on every release.
    same_filters_as: str = ""  # The loader adds that profile's filters and aliases.
    filter_aliases: Mapping[str, str] = field(default_factory=dict)  # Ignored name -> working name.
    paired_filters: Sequence[str] = ()  # Each is ignored without the others.
    partition_filters: Sequence[str] = ()  # Inclusive bounds whose ranges cover every row.
    columns: Mapping[str, ColumnType] = field(default_factory=dict)
    amount_columns: Sequence[str] = ()  # These hold money.
    optional_columns: Sequence[str] = ()  # Older releases lack these, which are then null.

    @property
    def references(self) -> dict[str, str]:
        references = {name: item.reference for name, item in self.fields.items() if item.reference}
        return references | ({self.parent_field: self.parent} if self.parent else {})

    @property
    def required_fields(self) -> list[str]:
        return [name for name, item in self.fields.items() if item.is_required]

    def format_list_path(self, parent_id: str = "") -> str:
        return self.list_path.format(parent_id=parent_id)

    def format_create_path(self, parent_id: str = "") -> str:
        return self.create_path.format(parent_id=parent_id)

    def format_row_path(self, row_id: str) -> str:
        return self.row_path.format(id=row_id)

    def format_label(self, row: JsonObject) -> str:
        return " ".join(str(row[name]) for name in self.label_fields if row.get(name))

    def extract_rows(self, response: Any) -> list[JsonObject] | None:
        """Return the rows in the JSON of `list_path`, or None if it has another shape."""
        for key in self.list_key.split("."):
            response = response.get(key) if isinstance(response, dict) else None
        if not isinstance(response, list) or not all(isinstance(row, dict) for row in response):
            return None
        return [self._flatten_row(row) for row in response] if self.nested_row_key else response

    def extract_row(self, response: Any) -> JsonObject | None:
        row = response.get(self.row_key) if isinstance(response, dict) else None
        return row if isinstance(row, dict) else None

    def build_schema(self, field_names: Collection[str] | None = None) -> JsonObject:
        """Return the constraints that the catalog's schema, which has `field_names`, lacks."""
        schemas = {name: item.build_schema(field_names) for name, item in self.fields.items()}
        return {"properties": {name: schema for name, schema in schemas.items() if schema}}

    def list_violations(self, body: JsonObject, stored_row: JsonObject | None = None) -> list[str]:
        """List the rules that the completed `body` violates, except in values that it leaves unchanged."""
        return [rule.message for rule in self.rules if rule.is_violated(body, stored_row or {})]

    def _flatten_row(self, element: JsonObject) -> JsonObject:
        columns = dict(element)
        row: JsonObject = columns.pop(self.nested_row_key, {})
        return row | {name: value for name, value in columns.items() if row.get(name) is None}
