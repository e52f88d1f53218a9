"""The `providers` table: model endpoints and their API keys."""

from dataclasses import dataclass

from common.state import settings
from common.state.database import Database
from common.state.entities import SecretColumns

MIN_TIMEOUT_SECONDS = 1
MAX_TIMEOUT_SECONDS = 1200


@dataclass(frozen=True, slots=True)
class Provider:
    id: int
    name: str
    kind: str
    url: str
    model: str
    secret: bytes | None
    secret_file: str | None
    fallback_id: int | None
    timeout_seconds: int | None  # For the first token. None for the default.
    transcription_model: str | None


class ProviderColumns(SecretColumns, total=False):
    kind: str
    url: str
    model: str
    fallback_id: int | None
    timeout_seconds: int | None
    transcription_model: str | None


def list_providers(database: Database) -> list[Provider]:
    """Return all providers, oldest first."""
    rows = database.fetch_all(
        "SELECT id, name, kind, url, model, secret, secret_file, fallback_id, timeout_seconds,"
        " transcription_model FROM providers ORDER BY id"
    )
    return [Provider(*row) for row in rows]


def get_default_provider(database: Database) -> Provider | None:
    """Return the provider that `default-provider` names, or else the oldest."""
    return next(iter(_list_default_first(database)), None)


def get_transcription_provider(database: Database) -> Provider | None:
    """Return a provider that has a transcription model, preferring the default."""
    return next(
        (provider for provider in _list_default_first(database) if provider.transcription_model), None
    )


def clear_default(database: Database, provider: Provider) -> None:
    """Reset `default-provider` if it names `provider`."""
    database.execute_sql("DELETE FROM settings WHERE name = 'default-provider' AND value = ?", provider.name)


def _list_default_first(database: Database) -> list[Provider]:
    is_set = settings.is_stored(database, "default-provider")
    default_name = settings.get_value(database, "default-provider") if is_set else None
    return sorted(list_providers(database), key=lambda provider: provider.name != default_name)
