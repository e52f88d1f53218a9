"""Repeats one model request at another provider when the first is unavailable."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from common.providers.errors import TRANSIENT_REASONS, FailureReason, ProviderError
from common.providers.types import Completion, CompletionRequest, ModelEndpoint, TokenUsage

if TYPE_CHECKING:
    from common.providers.client import ModelClient

OUTAGE_REASONS = {*TRANSIENT_REASONS, FailureReason.TIMEOUT, FailureReason.NO_CREDIT}


class FallbackClient:
    """Has the `complete` method of `ModelClient`, for one request and the caller's repetitions of it.

    `select_fallback` is given the outage, and returns the endpoint to use or None. It is called at most once,
    and never after text was emitted.
    """

    def __init__(
        self, client: "ModelClient", select_fallback: Callable[[ProviderError], ModelEndpoint | None]
    ) -> None:
        self.fallback: ModelEndpoint | None = None  # Set once it is in use.
        self.has_emitted_text = False
        self._client, self._select_fallback = client, select_fallback

    async def complete(
        self,
        endpoint: ModelEndpoint,
        request: CompletionRequest,
        on_text: Callable[[str], None],
        on_usage: Callable[[TokenUsage], None],
    ) -> Completion:
        def emit_text(text: str) -> None:
            self.has_emitted_text = True
            on_text(text)

        if not self.fallback:
            try:
                return await self._client.complete(endpoint, request, emit_text, on_usage)
            except ProviderError as error:
                if error.reason in OUTAGE_REASONS and not self.has_emitted_text:
                    self.fallback = self._select_fallback(error)
                if not self.fallback:
                    raise
        return await self._client.complete(self.fallback, request, emit_text, on_usage)
