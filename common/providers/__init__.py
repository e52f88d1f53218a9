"""Model providers of two kinds, behind one interface."""

from typing import TYPE_CHECKING

from common.providers.errors import (
    AttachmentRejectedError,
    ContextOverflowError,
    FailureReason,
    ProviderError,
    RequestRejectedError,
)
from common.providers.types import (
    Completion,
    CompletionRequest,
    ModelEndpoint,
    ModelInfo,
    ModelSource,
    TokenUsage,
)

if TYPE_CHECKING:
    from common.providers.client import ModelClient
else:

    def __getattr__(name):
        # Imported lazily, so that a command that needs only the types does not load aiohttp.
        if name != "ModelClient":
            raise AttributeError(name)
        from common.providers.client import ModelClient

        return ModelClient


__all__ = [
    "AttachmentRejectedError",
    "Completion",
    "CompletionRequest",
    "ContextOverflowError",
    "FailureReason",
    "ModelClient",
    "ModelEndpoint",
    "ModelInfo",
    "ModelSource",
    "ProviderError",
    "RequestRejectedError",
    "TokenUsage",
]
