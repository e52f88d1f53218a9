"""The model step: adds a provider, and selects one of its models that responds."""

from dataclasses import replace
from functools import partial

from common.admin import checks
from common.admin.checks.providers import find_model_warning, list_usable_models
from common.admin.operations import credentials, providers, records, validation
from common.admin.setup import presets, prompts
from common.admin.terminal import output
from common.errors import UserFacingError
from common.providers import ModelEndpoint, ProviderError, urls
from common.providers.types import ModelInfo
from common.state.database import Database

PROVIDER_TITLES = [
    *(preset.title for preset in presets.PRESETS),
    "Other (Azure, or any OpenAI-compatible server)",
]
# An API key is often shown only once, so the provider is stored with this value before a model is selected.
MODEL_PLACEHOLDER = "(not picked yet)"
MAX_LISTED_MODELS = 15
_BACK_WORD = "back"
_BACK_HINT = f"Type `{_BACK_WORD}` for another provider."


def configure_provider(database: Database) -> None:
    """Ensure that a provider with a model is stored."""
    stored_providers = providers.list_providers(database)
    if stored_providers and stored_providers[0].model == MODEL_PLACEHOLDER:
        _resume_model_selection(database, stored_providers[0].name)
    while not (provider := providers.select_provider(database, None)):
        output.print_wrapped("The provider sees your messages, and what the agent reads in the app.")
        prompts.print_numbered_list(PROVIDER_TITLES)
        endpoint, models = prompts.retry_until_valid(partial(_add_provider, database))
        _configure_model(database, endpoint, models)
    output.print_verdict("ok", f"The model is {provider.model}, from the provider {provider.name}.")


def _add_provider(database: Database) -> tuple[ModelEndpoint, list[ModelInfo]]:
    """Store a provider without a model, and return its endpoint and its models."""
    endpoint, models = _ask_endpoint(), None
    while models is None:
        try:
            models = _fetch_models(endpoint)
        except checks.InvalidApiKeyError as error:
            output.print_verdict("failed", f"{error} {_BACK_HINT}")
            endpoint = _ask_api_key(endpoint)
        except ProviderError as error:
            output.print_verdict("failed", _format_cause(error))
            if not prompts.ask_confirmation("Continue without its list of models?", default=False):
                raise prompts.InputCancelledError from None
            models = []
    exact_url = f"{endpoint.url}/models"  # `add_provider` would append a version to a base URL without one.
    providers.add_provider(
        database, endpoint.name, endpoint.api_key, kind=endpoint.kind, url=exact_url, model=MODEL_PLACEHOLDER
    )
    return endpoint, models


def _resume_model_selection(database: Database, provider_name: str) -> None:
    provider, models = records.find_provider(database, provider_name), []
    api_key = database.load_secret(provider.secret, provider.secret_file)
    endpoint = ModelEndpoint(provider_name, provider.kind, provider.url, api_key, "")
    output.print_verdict("ok", f"The provider {provider_name} is saved. {_BACK_HINT}")
    try:
        models = _fetch_models(endpoint)
    except UserFacingError as error:
        output.print_verdict("warning", _format_cause(error))
    _configure_model(database, endpoint, models)


def _configure_model(database: Database, endpoint: ModelEndpoint, models: list[ModelInfo]) -> None:
    """Store the selected model, or remove the provider if none is selected."""
    try:
        model = _select_model(database, endpoint, list_usable_models(models))
    except prompts.InputCancelledError:
        providers.remove_provider(database, endpoint.name)
        return
    providers.update_provider(database, endpoint.name, model=model)
    if warning := find_model_warning(models, model):
        output.print_verdict("warning", warning)
    if transcription_model := _find_transcription_model(endpoint, models):
        label = f"Send voice notes to {endpoint.name}, to transcribe them with {transcription_model}?"
        if prompts.ask_confirmation(label, default=True):
            providers.update_provider(database, endpoint.name, transcription_model=transcription_model)


def _find_transcription_model(endpoint: ModelEndpoint, models: list[ModelInfo]) -> str | None:
    listed_ids = (
        model.id
        for model in models
        if not model.is_deprecated and ("whisper" in model.id.lower() or "transcribe" in model.id.lower())
    )
    if endpoint.kind != "openai":
        return None
    return urls.suggest_transcription_model(endpoint.url) or next(listed_ids, None)


def _ask_endpoint() -> ModelEndpoint:
    matches = prompts.match_options(prompts.ask_text("Provider"), PROVIDER_TITLES, PROVIDER_TITLES)
    if len(matches) != 1:
        raise UserFacingError(f"Give a number from 1 to {len(PROVIDER_TITLES)}, or a name.")
    preset = next((preset for preset in presets.PRESETS if preset.title == matches[0]), None)
    if preset and preset.api_keys_url:
        output.print_wrapped(f"Make a key at {preset.api_keys_url}")
        return _ask_api_key(ModelEndpoint(preset.name, preset.kind, preset.url, "", ""))
    url = prompts.retry_until_valid(
        lambda: validation.parse_provider_url(prompts.ask_text("Its URL", preset.url if preset else ""))
    )
    if preset:
        return ModelEndpoint(preset.name, preset.kind, url, "", "")
    return _ask_api_key(ModelEndpoint("azure" if urls.is_azure(url) else "custom", "openai", url, "", ""))


def _ask_api_key(endpoint: ModelEndpoint) -> ModelEndpoint:
    """Return `endpoint` with a new API key. Raise `InputCancelledError` for `_BACK_WORD`."""
    preset = next(
        (preset for preset in presets.PRESETS if preset.api_keys_url and preset.url == endpoint.url), None
    )

    def read_api_key() -> str:
        raw_input = prompts.ask_secret("API key" if preset else "API key (Enter for none)")
        api_key = credentials.parse_provider_key(raw_input).text
        if preset and not api_key:
            raise UserFacingError(f"No key was given, and {preset.title} needs one. {_BACK_HINT}")
        if preset and (issuer := presets.find_key_issuer(api_key)) and issuer != preset:
            raise UserFacingError(
                f"That key is from {issuer.title}, so it was not sent to {preset.title}. {_BACK_HINT}"
            )
        return api_key

    if (api_key := prompts.retry_until_valid(read_api_key)).lower() == _BACK_WORD:
        raise prompts.InputCancelledError
    return replace(endpoint, api_key=api_key)


def _fetch_models(endpoint: ModelEndpoint) -> list[ModelInfo]:
    if urls.is_azure(endpoint.url):
        output.print_wrapped("Azure does not list deployments. As the model, type your deployment's name.")
        return []
    return checks.run_check(lambda http: checks.check_provider(http, endpoint))


def _select_model(database: Database, endpoint: ModelEndpoint, models: list[str]) -> str:
    """Return a model that responds. Raise `InputCancelledError` for `_BACK_WORD`."""
    numbered_models = _print_models(models)
    while True:
        raw_input = prompts.ask_text("Model", models[0] if len(models) == 1 else "")
        if raw_input.lower() == _BACK_WORD:
            raise prompts.InputCancelledError
        matches = prompts.match_options(raw_input, numbered_models, models)
        if len(matches) > 1:
            numbered_models = _print_models(matches)
            continue
        try:
            # A provider may serve models that it does not list, so an unlisted id is tested too.
            endpoint = replace(endpoint, model=matches[0] if matches else validation.parse_model(raw_input))
            while key_error := _probe_model(endpoint):
                output.print_verdict("failed", f"{key_error} {_BACK_HINT}")
                endpoint = _ask_api_key(endpoint)
                providers.update_provider(database, endpoint.name, secret=endpoint.api_key)
        except UserFacingError as error:
            output.print_verdict("failed", f"{_format_cause(error)} {_BACK_HINT}")
        else:
            return endpoint.model


def _probe_model(endpoint: ModelEndpoint) -> checks.InvalidApiKeyError | None:
    """Return the error if the API key is rejected, and raise any other."""
    output.print_wrapped(f"Sending a test request with a tool to {endpoint.model}…")
    try:
        checks.run_check(partial(checks.check_model, endpoint=endpoint))
    except checks.InvalidApiKeyError as error:
        return error
    return None


def _print_models(models: list[str]) -> list[str]:
    """Print the first `MAX_LISTED_MODELS` as a numbered list, and return those."""
    listed_models = models[:MAX_LISTED_MODELS]
    output.print_wrapped(
        "Pick a model that can use tools." if models else "Type the id of a model that can use tools."
    )
    prompts.print_numbered_list(listed_models)
    if omitted_count := len(models) - len(listed_models):
        output.print_wrapped(f"… and {omitted_count} more. Type part of a name to search.", " " * 7)
    return listed_models


def _format_cause(error: UserFacingError) -> str:
    """Omit the last sentence of a `ProviderError`: its fix applies to a chat or to a finished setup."""
    return f"{str(error).rpartition('. ')[0]}." if isinstance(error, ProviderError) else str(error)
