"""The request and result types of a model call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from common.conversation import AssistantMessage, ModelMessage, ToolDefinition

AttachmentLoader = Callable[[int], bytes | None]  # Returns None for an attachment that has expired.


@dataclass(frozen=True, slots=True)
class ModelSource:
    """The setting that selected a model, which is the one that an error advises changing."""

    level: Literal["provider", "persona", "binding", "chat"] = "provider"
    name: str = ""  # Of the persona or the binding.


@dataclass(frozen=True, slots=True)
class ModelEndpoint:
    name: str
    kind: str  # "openai" or "anthropic"
    url: str  # The base URL, such as https://host/v1, without a trailing slash.
    api_key: str = field(repr=False)  # Empty for a local server that requires none.
    model: str
    timeout_seconds: float | None = None  # For the first token. None for the default.
    model_source: ModelSource = field(default_factory=ModelSource)

    @property
    def origin(self) -> str:
        """The identifier that is stored with each message that this model writes."""
        return f"{self.kind} {self.url} {self.model}"


@dataclass(frozen=True, slots=True)
class CompletionRequest:
    system_prompt: str  # Constant between requests, so that providers can cache it.
    tools: Sequence[ToolDefinition]
    messages: Sequence[ModelMessage]  # Whole turns. The current turn starts at the last user message.
    load_attachment: AttachmentLoader | None = None
    max_output_tokens: int | None = None  # None for the wire format's default.


@dataclass(frozen=True, slots=True)
class ModelInfo:
    id: str
    created_at: float = 0  # Unix time. 0 if unknown.
    shutdown_date: str = ""  # YYYY-MM-DD, if one is announced.
    is_deprecated: bool = False
    context_tokens: int = 0  # 0 if unknown.


@dataclass(frozen=True, slots=True)
class TokenUsage:
    tokens: int  # Input, cached input and output. Estimated if the provider reports no usage.
    cost: float | None = None
    cached_tokens: int = 0  # The part of `tokens` that was read from the prompt cache.


@dataclass(frozen=True, slots=True)
class Completion:
    message: AssistantMessage  # May have neither text nor tool calls.
    is_truncated: bool = False  # The text reached the model's output limit.


class Quirk(Enum):
    """A deviation of one model from its wire format, learned from its errors or its output."""

    REQUIRES_RESPONSES = auto()
    REJECTS_RESPONSES = auto()
    REJECTS_STREAM_OPTIONS = auto()
    REJECTS_NULL_CONTENT = auto()
    REJECTS_FILE_PARTS = auto()
    REQUIRES_REASONING = auto()
    REJECTS_REASONING = auto()
    REQUIRES_SIGNATURES = auto()
    REJECTS_CACHE_CONTROL = auto()
    REJECTS_THINKING = auto()
    HAS_LOW_OUTPUT_LIMIT = auto()
    OMITS_OPENING_TAG = auto()  # Of a reasoning block.
