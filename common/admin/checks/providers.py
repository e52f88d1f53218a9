"""Checks of a model provider."""

import re

from common.admin.checks.execution import InvalidValueError
from common.errors import UserFacingError
from common.net.http import CLEARTEXT_REASON, HttpClient
from common.providers import FailureReason, ModelClient, ModelEndpoint, ProviderError
from common.providers.limits import MIN_CONTEXT_TOKENS
from common.providers.types import ModelInfo

PROBE_TIMEOUT_SECONDS = 15  # A reasoning model or a local one takes seconds to its first token.
_NON_CHAT_MODEL = re.compile(
    "embed|whisper|tts|dall-e|moderation|transcribe|realtime|imagen|gpt-image|-audio|sora|veo-|rerank|davinci|babbage"
)

# These replace the messages of `ProviderError`, whose fixes are commands for an already stored provider.
_INVALID_VALUE_MESSAGES = {
    FailureReason.INVALID_KEY: "The provider {name} refused the key. Copy it again from your account there.",
    FailureReason.UNKNOWN_MODEL: "The provider {name} has no such model for this key. Pick another.",
    FailureReason.TOOLS_UNSUPPORTED: "That model of the provider {name} cannot use tools. Pick another.",
    FailureReason.REDIRECT: (
        "The provider {name} redirects elsewhere, and a key never follows a redirect. Give the final URL."
    ),
    FailureReason.NOT_AN_API: (
        "The provider {name} has a URL that leads to a web page, not to a model API. Give the API's base URL."
    ),
}


class InvalidApiKeyError(InvalidValueError):
    """The provider rejected the API key, so no other model would work either."""


async def check_provider(http: HttpClient, endpoint: ModelEndpoint) -> list[ModelInfo]:
    """Return the models, newest first. Some lists are public, so only `check_model` verifies the API key."""
    try:
        return await ModelClient(http).describe_models(endpoint)
    except ProviderError as error:
        raise _classify_error(error, endpoint.name) from None


async def check_model(http: HttpClient, endpoint: ModelEndpoint) -> None:
    """Request a short completion with a tool, which costs a few tokens."""
    try:
        await ModelClient(http).check_endpoint(endpoint)
    except ProviderError as error:
        raise _classify_error(error, endpoint.name) from None


def list_usable_models(models: list[ModelInfo]) -> list[str]:
    """Return the ids of the chat models with enough context, with the deprecated ones last."""
    return [
        model.id
        for model in sorted(models, key=lambda model: model.is_deprecated)
        if not _NON_CHAT_MODEL.search(model.id) and not _has_small_context(model)
    ]


def find_model_warning(models: list[ModelInfo], model_id: str) -> str | None:
    """Return what the provider's list says against `model_id`, which a short probe cannot show."""
    # Gemini lists `models/NAME` and Ollama `NAME:latest`, and both also accept the bare name.
    spellings = (model_id, f"models/{model_id}", f"{model_id}:latest")
    if not (model := next((model for model in models if model.id in spellings), None)):
        return None
    if _has_small_context(model):
        return (
            f"{model_id} has a context of {model.context_tokens:,} tokens, and a chat needs "
            f"{MIN_CONTEXT_TOKENS:,}. Raise it on the server, or pick another model."
        )
    if model.is_deprecated:
        end = f"shuts down on {model.shutdown_date}" if model.shutdown_date else "is deprecated"
        return f"{model_id} {end}. Pick a newer model."
    return None


def _has_small_context(model: ModelInfo) -> bool:
    return 0 < model.context_tokens < MIN_CONTEXT_TOKENS


def _classify_error(error: ProviderError, provider_name: str) -> UserFacingError:
    """Return an `InvalidValueError` if the API key, model or URL caused `error`, and otherwise `error`."""
    if error.is_cleartext_refusal:
        return InvalidValueError(f"The provider {provider_name} may not be reached: {CLEARTEXT_REASON}.")
    if error.reason is FailureReason.WORKSPACE_REQUIRED:
        return InvalidApiKeyError(
            f"The key for {provider_name} covers several workspaces, so each request would have to name one. "
            "Make a key inside one workspace."
        )
    if error.reason is FailureReason.CONTEXT_TOO_SMALL:
        return InvalidValueError(error.message)
    # An error status may come from a working API that has no model list.
    may_lack_model_list = error.reason is FailureReason.NOT_AN_API and error.http_status
    if error.reason not in _INVALID_VALUE_MESSAGES or may_lack_model_list:
        return error
    error_class = InvalidApiKeyError if error.reason is FailureReason.INVALID_KEY else InvalidValueError
    return error_class(_INVALID_VALUE_MESSAGES[error.reason].format(name=provider_name))
