"""Assembles and validates a streamed completion, independently of the wire format."""

import codecs
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from common.conversation import AssistantMessage, ToolCall, ToolDefinition
from common.net.json_values import (
    JsonObject,
    MalformedJsonError,
    get_quantity,
    parse_json,
    repair_surrogates,
    sanitize_json,
)
from common.providers.errors import FailureReason, RawProviderError
from common.providers.limits import MAX_OUTPUT_CHARS, MAX_TOOL_CALLS
from common.providers.reasoning import ReasoningFilter
from common.providers.text_calls import TextCallFilter
from common.providers.tool_schemas import to_wire_name
from common.providers.types import Completion, TokenUsage

BYTES_PER_TOKEN = 4
OUTPUT_LIMIT_FINISH_REASONS = {
    "length",
    "model_length",
    "max_tokens",
    "max_output_tokens",
    "model_context_window_exceeded",
}
ABNORMAL_FINISH_REASON = re.compile(
    "error|filter|refusal|safety|sensitive|abort|insufficient|malformed|failed", re.IGNORECASE
)


@dataclass(slots=True)
class ToolCallBuilder:
    id: str
    name: str = ""
    argument_chunks: list[str] = field(default_factory=list)  # Of JSON text.
    parsed_arguments: Any = None  # Arguments that arrived as a JSON value. Used only if there is no chunk.
    extra: JsonObject = field(default_factory=dict)


class CompletionBuilder(ABC):
    """The state of one response. Each wire format has a subclass that parses its events."""

    def __init__(self, on_text: Callable[[str], None], expects_missing_opening_tag: bool) -> None:
        self.reasoning_filter = ReasoningFilter(expects_missing_opening_tag)
        self.calls: list[ToolCallBuilder] = []
        self.output_chars = 0  # All output, including reasoning and arguments.
        self.finish_reason = self.phase = ""
        self.has_last_event = False
        self.token_count = self.input_token_count = self.cached_token_count = 0
        self.is_text_withheld = False  # Set before the first text, to emit nothing until `build_completion`.
        self.cost: float | None = None
        self._on_text = on_text
        self._call_filter = TextCallFilter()
        self._text_chunks: list[str] = []
        # A surrogate pair may span two deltas.
        self._surrogate_decoder = codecs.getincrementaldecoder("utf-16-le")("replace")

    @abstractmethod
    def handle_event(self, event: JsonObject) -> None:
        """Process one event, or the whole response of a server that does not stream."""

    @abstractmethod
    def build_extra(self) -> JsonObject:
        """Return the provider data that must be sent back to the model with this message."""

    @property
    def is_complete(self) -> bool:
        return self.has_last_event or bool(self.finish_reason)

    @property
    def is_truncated(self) -> bool:
        return self.finish_reason in OUTPUT_LIMIT_FINISH_REASONS

    @property
    def has_emitted_text(self) -> bool:
        return bool(self._text_chunks) and not self.is_text_withheld

    @property
    def has_started_answer(self) -> bool:
        """Whether the response has anything but reasoning."""
        return bool(self._text_chunks or self.calls)

    def read_usage(self, usage: JsonObject, input_key: str, output_key: str) -> None:
        """Read the usage object of either of OpenAI's formats."""
        self.input_token_count = int(get_quantity(usage, input_key) or 0)
        token_sum = self.input_token_count + (get_quantity(usage, output_key) or 0)
        self.token_count = int(get_quantity(usage, "total_tokens") or token_sum)
        details = usage.get(f"{input_key}_details")
        cached_tokens = get_quantity(details, "cached_tokens") if isinstance(details, dict) else None
        # DeepSeek has a field of its own.
        self.cached_token_count = int(cached_tokens or get_quantity(usage, "prompt_cache_hit_tokens") or 0)
        self.cost = get_quantity(usage, "cost")

    def count_output(self, output: str) -> str:
        """Count `output` towards `MAX_OUTPUT_CHARS`, and return it."""
        self.output_chars += len(output)
        if self.output_chars > MAX_OUTPUT_CHARS:
            raise RawProviderError(FailureReason.RESPONSE_TOO_LARGE)
        return output

    def add_text(self, text: str) -> None:
        if self.count_output(text):
            text = self._surrogate_decoder.decode(text.encode("utf-16-le", "surrogatepass"))
            self._emit_text(self._call_filter.feed_text(self.reasoning_filter.feed_text(text)))

    def add_call(self, call_id: str) -> ToolCallBuilder:
        if len(self.calls) == MAX_TOOL_CALLS:
            raise RawProviderError(FailureReason.RESPONSE_TOO_LARGE)
        self.calls.append(ToolCallBuilder(self.count_output(call_id)))
        return self.calls[-1]

    def get_usage(self, request_bytes: int) -> TokenUsage | None:
        """Return the reported or estimated usage, or None if nothing indicates a billed request."""
        if not (self.token_count or self.output_chars or self.is_complete):
            return None
        estimated_tokens = (request_bytes + self.output_chars) // BYTES_PER_TOKEN
        return TokenUsage(
            self.token_count or estimated_tokens, self.cost, min(self.cached_token_count, self.token_count)
        )

    def build_completion(self, origin: str, tools: Sequence[ToolDefinition]) -> Completion:
        """Validate the response, emit any buffered text, and return the result."""
        if ABNORMAL_FINISH_REASON.search(self.finish_reason):
            raise RawProviderError(FailureReason.STOPPED_EARLY, self.finish_reason)
        remainder = self.reasoning_filter.feed_text(self._surrogate_decoder.decode(b"", final=True))
        remainder = self._call_filter.feed_text(remainder + self.reasoning_filter.flush_text())
        try:
            trailing_text, text_calls = self._call_filter.flush_text()
            for name, arguments in [] if self.calls else text_calls:  # A server may report a call both ways.
                call = self.add_call("")
                call.name, call.parsed_arguments = name, arguments
            extra = sanitize_json(self.build_extra())
            calls = self._build_calls(tools) if self.calls else []
        except MalformedJsonError:
            raise RawProviderError(
                FailureReason.TRUNCATED_TOOL_CALL if self.is_truncated else FailureReason.INVALID_TOOL_CALL
            ) from None
        self._emit_text(remainder + trailing_text)
        text = "".join(self._text_chunks)
        if self.is_truncated and not (text or calls):
            raise RawProviderError(FailureReason.REASONING_LIMIT)
        if self.is_text_withheld and text:
            self._on_text(text)
        message = AssistantMessage(role="assistant", text=text, calls=calls, origin=origin)
        if extra:
            message["extra"] = extra
        if self.phase:
            message["phase"] = self.phase
        return Completion(message, self.is_truncated)

    def _build_calls(self, tools: Sequence[ToolDefinition]) -> list[ToolCall]:
        tool_names = {to_wire_name(tool.name): tool.name for tool in tools}
        calls_by_id: dict[str, ToolCall] = {}
        for call in self.calls:
            call_id = repair_surrogates(call.id)
            if not call_id or call_id in calls_by_id:
                call_id = os.urandom(5).hex()[:9]
            name = tool_names.get(call.name, repair_surrogates(call.name))
            calls_by_id[call_id] = ToolCall(id=call_id, name=name, arguments=self._parse_arguments(call))
            if call.extra:
                calls_by_id[call_id]["extra"] = sanitize_json(call.extra)
        return [*calls_by_id.values()]

    def _parse_arguments(self, call: ToolCallBuilder) -> JsonObject:
        if text := "".join(call.argument_chunks).strip():
            value = parse_json(text)
        elif self.is_truncated and not call.parsed_arguments:
            raise MalformedJsonError
        else:
            value = {} if call.parsed_arguments is None else call.parsed_arguments
        if not call.name or not isinstance(value, dict):
            raise MalformedJsonError
        arguments: JsonObject = sanitize_json(value)
        return arguments

    def _emit_text(self, text: str) -> None:
        if text:
            self._text_chunks.append(text)
            if not self.is_text_withheld:
                self._on_text(text)
