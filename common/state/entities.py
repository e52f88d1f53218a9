"""Queries common to the four tables whose rows have a name: tokens, providers, personas and bindings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypedDict

from common.state.database import Database

EntityKind = Literal["token", "provider", "persona", "binding"]
KINDS_WITH_SECRET: tuple[EntityKind, ...] = ("token", "provider", "binding")


class SecretColumns(TypedDict, total=False):
    secret: bytes | None
    secret_file: str | None


class ModelColumns(TypedDict, total=False):
    provider_id: int | None
    model: str | None


@dataclass(frozen=True, slots=True)
class StoredSecret:
    entity_id: int
    entity_name: str
    encrypted: bytes | None
    file: str | None


def get_names_by_id(database: Database, kind: EntityKind) -> dict[int, str]:
    rows = database.get_table(f"{kind}s").rows_where(select="id, name", order_by="id")
    return {row["id"]: row["name"] for row in rows}


def list_names(database: Database, kind: EntityKind) -> list[str]:
    """Return the names, oldest entity first."""
    return list(get_names_by_id(database, kind).values())


def list_referencing_names(
    database: Database, kind: EntityKind, entity_id: int, referencing_kind: EntityKind
) -> list[str]:
    """Return the names of the entities of `referencing_kind` that refer to the given entity."""
    rows = database.get_table(f"{referencing_kind}s").rows_where(f"{kind}_id = ?", [entity_id], select="name")
    return [row["name"] for row in rows]


def list_secrets(database: Database, kind: EntityKind) -> list[StoredSecret]:
    rows = database.get_table(f"{kind}s").rows_where(select="id, name, secret, secret_file", order_by="id")
    return [StoredSecret(*row.values()) for row in rows]


def insert_entity(database: Database, kind: EntityKind, name: str, columns: Mapping[str, object]) -> None:
    with database.begin_transaction():
        database.get_table(f"{kind}s").insert({"name": name, **columns})


def update_entity(
    database: Database, kind: EntityKind, entity_id: int, columns: Mapping[str, object]
) -> dict[str, object]:
    """Store `columns`, and return those whose value changed."""
    with database.begin_transaction():
        table = database.get_table(f"{kind}s")
        row = table.get(entity_id)
        changed_columns = {column: value for column, value in columns.items() if row[column] != value}
        table.update(entity_id, changed_columns)
    return changed_columns


def delete_entity(database: Database, kind: EntityKind, entity_id: int) -> None:
    with database.begin_transaction():
        database.get_table(f"{kind}s").delete(entity_id)
        database.request_erasure()


def list_all_secrets(database: Database) -> list[tuple[bytes | None, str | None]]:
    """Return the encrypted value and the linked file of every stored secret."""
    sql = " UNION ALL ".join(f"SELECT secret, secret_file FROM {kind}s" for kind in KINDS_WITH_SECRET)
    return [(encrypted, file) for encrypted, file in database.fetch_all(sql)]
