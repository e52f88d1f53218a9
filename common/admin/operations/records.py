"""What tokens, providers, personas and bindings share: lookup by name, audited changes, and results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Any, Generic, Protocol, TypeVar

from common.admin.operations import validation
from common.errors import UserFacingError
from common.state import audit, bindings, entities, personas, providers, tokens
from common.state.audit import Actor, AuditKind
from common.state.bindings import StoredBinding
from common.state.database import Database
from common.state.entities import EntityKind, ModelColumns
from common.state.personas import StoredPersona
from common.state.providers import Provider
from common.state.tokens import Token

MAX_LISTED_NAMES = 8
# The audit trail shows a value only for these columns, for `external` and for references.
_AUDITED_VALUE_COLUMNS = ("url", "kind", "model", "platform", "timeout_seconds", "transcription_model")
_REFERENCED_KINDS: dict[str, EntityKind] = {
    "token_id": "token",
    "provider_id": "provider",
    "persona_id": "persona",
    "fallback_id": "provider",
}


class Entity(Protocol):
    @property
    def id(self) -> int: ...

    @property
    def name(self) -> str: ...


EntityT = TypeVar("EntityT", bound=Entity)


@dataclass(frozen=True)
class ChangeResult(Generic[EntityT]):
    """An entity after it was added or updated."""

    record: EntityT
    warnings: list[str]


def build_change_result(
    kind: EntityKind, candidates: Sequence[EntityT], name: str, *warnings: str | None
) -> ChangeResult[EntityT]:
    return ChangeResult(_select_by_name(kind, candidates, name), list(filter(None, warnings)))


def to_json_value(value: object) -> Any:
    """Convert a result, or a list of results, to dictionaries and lists.

    `dataclasses.asdict` copies every value, which is slow for a page of 100,000 audit rows.
    """
    if isinstance(value, list):
        return [to_json_value(item) for item in value]
    value_type: type = type(value)
    if field_names := _list_field_names(value_type):
        return {name: to_json_value(getattr(value, name)) for name in field_names}
    return value


@cache
def _list_field_names(value_type: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(value_type)) if is_dataclass(value_type) else ()


def format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def find_token(database: Database, name: str) -> Token:
    return _select_by_name("token", tokens.list_tokens(database), name)


def find_provider(database: Database, name: str) -> Provider:
    return _select_by_name("provider", providers.list_providers(database), name)


def find_persona(database: Database, name: str) -> StoredPersona:
    return _select_by_name("persona", personas.list_personas(database), name)


def find_binding(database: Database, name: str) -> StoredBinding:
    return _select_by_name("binding", bindings.list_bindings(database), name)


def parse_new_name(database: Database, kind: EntityKind, raw_input: str) -> str:
    """Return a valid name that no entity of `kind` has in any letter case."""
    name = validation.parse_name(raw_input)
    if validation.normalise_name(name) in map(validation.normalise_name, entities.list_names(database, kind)):
        raise UserFacingError(f"The {kind} {name} exists already. Pick another name, or change that {kind}.")
    return name


def build_model_columns(
    database: Database, provider: str | None, model: str | None, current_provider_id: int | None = None
) -> ModelColumns:
    """Return the columns for an optional `provider` and `model`. A new provider clears the old model."""
    columns: ModelColumns = {}
    if provider is not None:
        columns["provider_id"] = find_provider(database, provider).id if provider.strip() else None
        if columns["provider_id"] != current_provider_id:
            columns["model"] = None
    if model is not None:
        columns["model"] = validation.parse_model(model) if model.strip() else None
    return columns


def insert_entity(database: Database, kind: EntityKind, name: str, columns: Mapping[str, object]) -> None:
    name = parse_new_name(database, kind, name)
    entities.insert_entity(database, kind, name, columns)
    actor = Actor(name, str(columns["platform"])) if kind == "binding" else audit.HOST_ACTOR
    filled_columns = {column: value for column, value in columns.items() if value is not None}
    _record_change(database, f"{kind} add {name}", actor, filled_columns)


def update_entity(
    database: Database, kind: EntityKind, entity: Entity, columns: Mapping[str, object], verb: str = "set"
) -> None:
    """Store `columns`, and write an audit row if a value changed. Find `entity` in the same transaction."""
    if not columns:
        raise UserFacingError(f"Nothing to change was given. `otw-chat {kind} set --help` lists what can be.")
    if changed_columns := entities.update_entity(database, kind, entity.id, columns):
        _record_change(database, f"{kind} {verb} {entity.name}", _get_actor(entity), changed_columns)


def delete_entity(
    database: Database, kind: EntityKind, entity: Entity, used_by: Sequence[EntityKind] = ()
) -> str:
    """Delete `entity` and return its name, unless an entity of a kind in `used_by` refers to it."""
    references = [
        f"the {referencing_kind} {name}"
        for referencing_kind in used_by
        for name in entities.list_referencing_names(database, kind, entity.id, referencing_kind)
    ]
    if references:
        raise UserFacingError(
            f"The {kind} {entity.name} is used by {format_names(references)}. Change or remove that first."
        )
    entities.delete_entity(database, kind, entity.id)
    _record_change(database, f"{kind} remove {entity.name}", _get_actor(entity), {})
    return entity.name


def _select_by_name(kind: EntityKind, candidates: Sequence[EntityT], name: str) -> EntityT:
    """Compare the names in Python, because SQLite's NOCASE folds only ASCII."""
    query = validation.normalise_name(name)
    for candidate in candidates:
        if validation.normalise_name(candidate.name) == query:
            return candidate
    if candidates:
        names = format_names([candidate.name for candidate in candidates])
        raise UserFacingError(f"There is no {kind} by that name. Choose from: {names}.")
    raise UserFacingError(
        f"There is no {kind} yet. Add one with `otw-chat {kind} add`, or run `otw-chat setup`."
    )


def _get_actor(entity: Entity) -> Actor:
    return Actor(entity.name, entity.platform) if isinstance(entity, StoredBinding) else audit.HOST_ACTOR


def _record_change(database: Database, action: str, actor: Actor, columns: Mapping[str, object]) -> None:
    descriptions = (
        _describe_column(database, column, value)
        for column, value in columns.items()
        if column != "enabled_since"  # The action already says "enable" or "disable".
    )
    detail = ", ".join(dict.fromkeys(descriptions)) or None
    audit.record_event(database, AuditKind.SETTING, action, actor, detail=detail)


def _describe_column(database: Database, column: str, value: object) -> str:
    if referenced_kind := _REFERENCED_KINDS.get(column):
        names = entities.get_names_by_id(database, referenced_kind)
        return f"{column.removesuffix('_id')} {names[value] if isinstance(value, int) else 'none'}"
    if column == "external":
        return "external" if value else "not external"
    return f"{column} {value or 'none'}" if column in _AUDITED_VALUE_COLUMNS else column.partition("_")[0]
