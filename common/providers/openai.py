"""The request body and stream parser of the Chat Completions API, for OpenAI and compatible servers."""

from collections.abc import Callable, Set

from common.conversation import AssistantMessage, AttachmentRef, ModelMessage, ToolCall
from common.net.json_values import JsonObject, dump_compact_json, get_field
from common.providers.attachments import get_data_url
from common.providers.completion import CompletionBuilder, ToolCallBuilder
from common.providers.errors import parse_error_response
from common.providers.history import find_turn_start, normalise_history
from common.providers.limits import CACHE_CONTROL
from common.providers.tool_schemas import describe_tool
from common.providers.types import CompletionRequest, ModelEndpoint, Quirk

COMPLETION_PATH = "/chat/completions"

QUIRK_PATTERNS = {
    Quirk.REQUIRES_RESPONSES: r"v1/responses|responses (api|endpoint)",
    Quirk.REJECTS_CACHE_CONTROL: r"cache_control|\bttl\b",
    Quirk.REJECTS_STREAM_OPTIONS: r"stream_options|include_usage",
    Quirk.REQUIRES_REASONING: r"reasoning_content\W.{0,40}(passed back|missing|required)|missing\W+reasoning",
    Quirk.REJECTS_REASONING: r"reasoning_(content|details)",
    Quirk.REQUIRES_SIGNATURES: r"thought.?signature",
    Quirk.REJECTS_THINKING: r"signature|thinking",
    Quirk.REJECTS_FILE_PARTS: r"content.part.type\W+file",
    Quirk.REJECTS_NULL_CONTENT: r"content\b(?!.(filter|policy|management|moderation))|\bnull\b|nonetype",
}
TRANSIENT_QUIRKS = {Quirk.REJECTS_THINKING}
REASONING_REJECTIONS = {Quirk.REJECTS_REASONING, Quirk.REJECTS_THINKING}
PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def build_headers(api_key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {api_key}"} if api_key else {}


def build_body(endpoint: ModelEndpoint, request: CompletionRequest, quirks: Set[Quirk]) -> JsonObject:
    """Build a body without an output limit or sampling options: those fields vary, and all have defaults."""
    messages: list[JsonObject] = []
    if request.system_prompt.strip():
        messages.append({"role": "system", "content": request.system_prompt})
    history = normalise_history(request.messages, endpoint.origin)
    is_claude = "claude" in endpoint.model.lower()
    # Claude's thinking signature covers the history, which may have been trimmed since an earlier turn.
    first_reasoning_index = find_turn_start(history) if is_claude else 0
    for index, message in enumerate(history):
        can_send_reasoning = index >= first_reasoning_index and not quirks & REASONING_REJECTIONS
        messages.append(_encode_message(message, quirks, can_send_reasoning))
    if is_claude and Quirk.REJECTS_CACHE_CONTROL not in quirks:
        _add_cache_markers(messages)
    body: JsonObject = {"model": endpoint.model, "stream": True}
    if Quirk.REJECTS_STREAM_OPTIONS not in quirks:
        body["stream_options"] = {"include_usage": True}
    if request.max_output_tokens:
        body["max_tokens"] = request.max_output_tokens
    if request.tools:
        body["tools"] = [
            {"type": "function", "function": describe_tool(tool, schema_key="parameters")}
            for tool in request.tools
        ]
    return body | {"messages": messages}


def _add_cache_markers(messages: list[JsonObject]) -> None:
    """Mark the first and the last message. Any that can be marked has parts, for a stable form."""
    for message in messages:
        if message["role"] != "assistant" and isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
    for message in (messages[0], messages[-1]):
        message["content"][-1]["cache_control"] = CACHE_CONTROL


def _encode_message(message: ModelMessage, quirks: Set[Quirk], can_send_reasoning: bool) -> JsonObject:
    if message["role"] == "user":
        parts = [_encode_attachment(attachment, quirks) for attachment in message["attachments"]]
        content = [*parts, {"type": "text", "text": message["text"]}] if parts else message["text"]
        return {"role": "user", "content": content}
    if message["role"] == "tool":
        return {"role": "tool", "tool_call_id": message["call_id"], "content": message["text"]}
    return _encode_assistant_message(message, quirks, can_send_reasoning)


def _encode_attachment(attachment: AttachmentRef, quirks: Set[Quirk]) -> JsonObject:
    data_url = get_data_url(attachment)
    if attachment["kind"] == "image" or Quirk.REJECTS_FILE_PARTS in quirks:  # Gemini takes a PDF this way.
        return {"type": "image_url", "image_url": {"url": data_url}}
    return {"type": "file", "file": {"filename": attachment["filename"], "file_data": data_url}}


def _encode_assistant_message(
    message: AssistantMessage, quirks: Set[Quirk], can_send_reasoning: bool
) -> JsonObject:
    empty_content = "" if Quirk.REJECTS_NULL_CONTENT in quirks else None
    encoded: JsonObject = {"role": "assistant", "content": message["text"] or empty_content}
    if can_send_reasoning:
        extra = message.get("extra", {})
        encoded |= {key: extra[key] for key in ("reasoning_content", "reasoning_details") if key in extra}
    if Quirk.REQUIRES_REASONING in quirks:
        encoded.setdefault("reasoning_content", " ")
    if message["calls"]:
        encoded["tool_calls"] = [_encode_call(call) for call in message["calls"]]
        if Quirk.REQUIRES_SIGNATURES in quirks:
            encoded["tool_calls"][0].setdefault("extra_content", PLACEHOLDER_SIGNATURE)
    return encoded


def _encode_call(call: ToolCall) -> JsonObject:
    function = {"name": call["name"], "arguments": dump_compact_json(call["arguments"])}
    return {"id": call["id"], "type": "function", "function": function, **call.get("extra", {})}


class StreamParser(CompletionBuilder):
    def __init__(self, on_text: Callable[[str], None], expects_missing_opening_tag: bool) -> None:
        super().__init__(on_text, expects_missing_opening_tag)
        self._reasoning_chunks: list[str] = []
        self._reasoning_details: list[tuple[JsonObject, list[str]]] = []  # An entry and its text chunks.
        self._calls_by_index: dict[int, ToolCallBuilder] = {}

    def handle_event(self, event: JsonObject) -> None:
        if usage := get_field(event, "usage", dict):
            self.read_usage(usage, "prompt_tokens", "completion_tokens")
        if event.get("error") or event.get("object") == "error":
            raise parse_error_response(event)
        for choice in get_field(event, "choices", list)[:1]:
            delta = get_field(choice, "delta", dict) or get_field(choice, "message", dict)
            if choice.get("error"):
                raise parse_error_response(choice)
            self._read_delta(delta)
            self.finish_reason = get_field(choice, "finish_reason", str) or self.finish_reason

    def build_extra(self) -> JsonObject:
        extra: JsonObject = {}
        if self._reasoning_chunks:
            extra["reasoning_content"] = "".join(self._reasoning_chunks)
        if self._reasoning_details:
            extra["reasoning_details"] = [
                detail | ({"text": "".join(chunks)} if "text" in detail else {})
                for detail, chunks in self._reasoning_details
            ]
        return extra

    def _read_delta(self, delta: JsonObject) -> None:
        if isinstance(content := delta.get("content"), list):  # Mistral's reasoning models.
            for part in content:
                self.add_text(get_field(part, "text", str))
                self.count_output(str(part.get("thinking", "")))
        else:
            self.add_text(get_field(delta, "content", str))
        if delta.keys() == {"content"}:  # The fast path for nearly every delta.
            return
        self.add_text(get_field(delta, "refusal", str))
        self.count_output(get_field(delta, "reasoning", str))
        if reasoning := get_field(delta, "reasoning_content", str):
            self._reasoning_chunks.append(self.count_output(reasoning))
        for detail in get_field(delta, "reasoning_details", list):
            self._read_reasoning_detail(detail)
        for call_delta in get_field(delta, "tool_calls", list):
            self._read_call_delta(call_delta)

    def _read_reasoning_detail(self, detail: JsonObject) -> None:
        """Merge consecutive entries: OpenRouter streams one signed text as many, and requires one back."""
        text = self.count_output(get_field(detail, "text", str))
        previous = self._reasoning_details[-1][0] if self._reasoning_details else {}
        is_continuation = previous.get("index") == detail.get("index") and not previous.get("signature")
        if is_continuation and previous.get("type") == detail.get("type") == "reasoning.text":
            previous |= {key: value for key, value in detail.items() if value}
            self._reasoning_details[-1][1].append(text)
        else:
            self.count_output(str(detail))
            self._reasoning_details.append((detail, [text]))

    def _read_call_delta(self, delta: JsonObject) -> None:
        function = get_field(delta, "function", dict)
        name, arguments = get_field(function, "name", str), function.get("arguments")
        chunk = arguments if isinstance(arguments, str) else ""
        call_id, index = get_field(delta, "id", str), get_field(delta, "index", int)
        continued_call = self._find_continued_call(call_id, index if "index" in delta else None, name, chunk)
        call = self._calls_by_index[index] = continued_call or self.add_call(call_id)
        if name != call.name:
            call.name += self.count_output(name)
        if chunk:
            call.argument_chunks.append(self.count_output(chunk))
        elif arguments not in (None, ""):
            self.count_output(str(arguments))
            call.parsed_arguments = arguments
        for vendor, content in get_field(delta, "extra_content", dict).items():
            if isinstance(content, dict) and content.get("thought_signature"):
                self.count_output(str(content))
                call.extra.setdefault("extra_content", {})[vendor] = content

    def _find_continued_call(
        self, call_id: str, index: int | None, name: str, chunk: str
    ) -> ToolCallBuilder | None:
        """Return the call that a delta extends. Servers omit, empty, reuse or repeat ids and indexes."""
        if name and index is not None and index not in self._calls_by_index:
            return None
        call = self._calls_by_index.get(index) if index is not None else None
        if call_id and not (call and call.id == call_id):
            call = next((candidate for candidate in reversed(self.calls) if candidate.id == call_id), None)
        elif not call and self.calls:
            call = self.calls[-1]
        is_closed = call and call.argument_chunks and call.argument_chunks[-1].rstrip().endswith("}")
        if call and is_closed and name and (name != call.name or chunk.startswith("{")):
            return None
        return call
