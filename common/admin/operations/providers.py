"""Model providers, each with an optional fallback, timeout and transcription model."""

from dataclasses import dataclass

from common.admin.operations import credentials, records, validation
from common.admin.operations.records import ChangeResult
from common.errors import UserFacingError
from common.state import entities, providers, senders
from common.state.database import Database
from common.state.providers import ProviderColumns
from common.state.settings import IntegerSetting

PROVIDER_KINDS = ("openai", "anthropic")
_TIMEOUT_SETTING = IntegerSetting(0, providers.MIN_TIMEOUT_SECONDS, providers.MAX_TIMEOUT_SECONDS, "")


@dataclass(frozen=True, slots=True)
class ProviderInfo:
    id: int
    name: str
    kind: str
    url: str
    model: str
    secret_file: str | None
    has_key: bool
    default: bool
    fallback: str | None
    timeout_seconds: int | None
    transcription_model: str | None


def list_providers(database: Database) -> list[ProviderInfo]:
    names = entities.get_names_by_id(database, "provider")
    default_provider = providers.get_default_provider(database)
    return [
        ProviderInfo(
            id=provider.id,
            name=provider.name,
            kind=provider.kind,
            url=provider.url,
            model=provider.model,
            secret_file=provider.secret_file,
            has_key=provider.secret is not None or provider.secret_file is not None,
            default=provider == default_provider,
            fallback=names.get(provider.fallback_id or 0),
            timeout_seconds=provider.timeout_seconds,
            transcription_model=provider.transcription_model,
        )
        for provider in providers.list_providers(database)
    ]


def add_provider(
    database: Database,
    name: str,
    secret: credentials.SecretSource,
    *,
    kind: str,
    url: str,
    model: str,
    fallback: str | None = None,
    timeout: str | None = None,
    transcription_model: str | None = None,
    should_check: bool = False,
) -> ChangeResult[ProviderInfo]:
    name = records.parse_new_name(database, "provider", name)
    if name.isdecimal():
        raise UserFacingError(
            "In a chat, a number picks a provider by its position. Put a letter in the name."
        )
    columns = _build_columns(kind, url, model) | _build_optional_columns(timeout, transcription_model)
    _require_transcription_support(columns)
    _build_fallback_columns(database, name, fallback)
    api_key = credentials.parse_provider_key(secret)
    warning = _check_provider(name, columns, api_key.text) if should_check else None
    with database.begin_transaction(durable=True):
        columns |= _build_fallback_columns(database, name, fallback)
        records.insert_entity(database, "provider", name, {**columns, **api_key.build_columns(database)})
    return _build_result(database, name, columns, warning)


def update_provider(
    database: Database,
    name: str,
    *,
    secret: credentials.SecretSource | None = None,
    kind: str | None = None,
    url: str | None = None,
    model: str | None = None,
    fallback: str | None = None,
    timeout: str | None = None,
    transcription_model: str | None = None,
    should_check: bool = False,
) -> ChangeResult[ProviderInfo]:
    provider = records.find_provider(database, name)
    columns = _build_columns(kind, url, model)
    # A form resubmits the URL, and parsing would add /v1 to a base without a version.
    if url == provider.url:
        columns["url"] = provider.url
    current_columns = ProviderColumns(kind=provider.kind, url=provider.url, model=provider.model)
    is_endpoint_changed = current_columns | columns != current_columns
    columns |= _build_optional_columns(timeout, transcription_model)
    current_columns["transcription_model"] = provider.transcription_model
    _require_transcription_support(current_columns | columns)
    _build_fallback_columns(database, provider.name, fallback)
    api_key = None if secret is None else credentials.parse_provider_key(secret)
    warning = None
    if should_check and (api_key or is_endpoint_changed):
        key_text = api_key.text if api_key else database.load_secret(provider.secret, provider.secret_file)
        warning = _check_provider(provider.name, current_columns | columns, key_text)
    with database.begin_transaction(durable=True):
        secret_columns = api_key.build_columns(database) if api_key else {}
        provider = records.find_provider(database, name)
        columns |= _build_fallback_columns(database, provider.name, fallback)
        records.update_entity(database, "provider", provider, {**columns, **secret_columns})
    return _build_result(database, name, columns, warning)


def check_model_choice(database: Database, provider_id: int | None, model: str | None) -> str | None:
    """Probe the own `model` of a persona or a binding, if it has one, and return any warning."""
    if not (model and (provider := select_provider(database, provider_id))):
        return None
    columns = ProviderColumns(kind=provider.kind, url=provider.url, model=model)
    return _check_provider(
        provider.name, columns, database.load_secret(provider.secret, provider.secret_file)
    )


def select_provider(database: Database, provider_id: int | None) -> providers.Provider | None:
    """Return the provider with `provider_id`, or the default one for None."""
    if provider_id is None:
        return providers.get_default_provider(database)
    return next(
        (provider for provider in providers.list_providers(database) if provider.id == provider_id), None
    )


def remove_provider(database: Database, name: str) -> str:
    with database.begin_transaction(durable=True):
        provider = records.find_provider(database, name)
        binding_names = entities.list_names(database, "binding")
        if binding_names and len(entities.list_names(database, "provider")) == 1:
            raise UserFacingError(
                f"{provider.name} is the only provider, and these bindings need one: "
                f"{records.format_names(binding_names)}. Add another first."
            )
        senders.clear_model_choices(database, provider.id)
        providers.clear_default(database, provider)
        return records.delete_entity(database, "provider", provider, used_by=["binding", "persona"])


def _build_columns(kind: str | None, url: str | None, model: str | None) -> ProviderColumns:
    columns: ProviderColumns = {}
    if kind is not None:
        columns["kind"] = validation.parse_choice(kind, PROVIDER_KINDS, "kind of provider")
    if url is not None:
        columns["url"] = validation.parse_provider_url(url)
    if model is not None:
        columns["model"] = validation.parse_model(model)
    return columns


def _build_optional_columns(timeout: str | None, transcription_model: str | None) -> ProviderColumns:
    columns: ProviderColumns = {}
    if timeout is not None:
        seconds = timeout.strip().removesuffix("s")
        columns["timeout_seconds"] = (
            _TIMEOUT_SETTING.parse_value("The timeout in seconds", seconds) if timeout.strip() else None
        )
    if transcription_model is not None:
        columns["transcription_model"] = (
            validation.parse_model(transcription_model) if transcription_model.strip() else None
        )
    return columns


def _build_fallback_columns(database: Database, name: str, fallback: str | None) -> ProviderColumns:
    if fallback is None:
        return {}
    if validation.normalise_name(fallback) == validation.normalise_name(name):
        raise UserFacingError(f"The provider {name} cannot be its own fallback. Name another provider.")
    return {"fallback_id": records.find_provider(database, fallback).id if fallback.strip() else None}


def _require_transcription_support(columns: ProviderColumns) -> None:
    if columns.get("transcription_model") and columns["kind"] != "openai":
        raise UserFacingError(
            f"A provider of kind {columns['kind']} takes no audio. "
            "Set the transcription model on one of kind openai."
        )


def _build_result(
    database: Database, name: str, columns: ProviderColumns, warning: str | None
) -> ChangeResult[ProviderInfo]:
    result = records.build_change_result("provider", list_providers(database), name, warning)
    if (fallback_id := columns.get("fallback_id")) and (fallback := select_provider(database, fallback_id)):
        result.warnings.append(
            f"When {result.record.name} fails, the whole request is sent to {fallback.name}, "
            f"at {fallback.url}: the system prompt, the conversation with its attachments, "
            "and what the agent has read in the app."
        )
    return result


def _check_provider(name: str, columns: ProviderColumns, api_key: str) -> str | None:
    from common.admin import checks  # Imports aiohttp, which would slow down the offline commands.

    return checks.validate_provider(name, columns["kind"], columns["url"], api_key, columns["model"])
