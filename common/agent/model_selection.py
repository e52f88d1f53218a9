"""Resolves a chat's model: the chat's choice, else the binding's, the persona's or the default provider's."""

from common.errors import UserFacingError
from common.i18n.messages import agent as messages
from common.providers.types import ModelEndpoint, ModelSource
from common.state import providers, senders
from common.state.database import Database
from common.state.providers import Provider


def require_providers(database: Database) -> list[Provider]:
    if stored_providers := providers.list_providers(database):
        return stored_providers
    raise UserFacingError(messages.NO_PROVIDER())


def resolve_provider(database: Database, sender_id: int) -> Provider:
    return _resolve_choice(database, sender_id)[0]


def resolve_endpoint(database: Database, sender_id: int) -> ModelEndpoint:
    return build_endpoint(database, *_resolve_choice(database, sender_id))


def resolve_fallback(database: Database, sender_id: int) -> ModelEndpoint | None:
    """Return the fallback of the chat's provider, unless the sender chose that provider with /provider."""
    if senders.is_provider_pinned(database, sender_id):
        return None
    fallback_id = resolve_provider(database, sender_id).fallback_id
    fallback = next(
        (provider for provider in require_providers(database) if provider.id == fallback_id), None
    )
    return build_endpoint(database, fallback) if fallback else None


def build_endpoint(
    database: Database, provider: Provider, model: str | None = None, source: ModelSource | None = None
) -> ModelEndpoint:
    """Return the endpoint of `model`, which `source` selected, or of the provider's own model."""
    api_key = database.load_secret(provider.secret, provider.secret_file)
    return ModelEndpoint(
        provider.name,
        provider.kind,
        provider.url,
        api_key,
        model or provider.model,
        provider.timeout_seconds,
        source or ModelSource(),
    )


def _resolve_choice(database: Database, sender_id: int) -> tuple[Provider, str | None, ModelSource | None]:
    providers_by_id = {provider.id: provider for provider in require_providers(database)}
    provider, model, source = providers.get_default_provider(database), None, None
    assert provider
    for choice in senders.list_model_choices(database, sender_id):
        if choice.provider_id:  # A model belongs to its provider, so a lower-priority model is dropped too.
            provider, model, source = providers_by_id[choice.provider_id], None, None
        if choice.model:
            model, source = choice.model, ModelSource(choice.level, choice.name)
    return provider, model, source
