"""The request body and stream parser of Anthropic's Messages API."""

from collections.abc import Callable, Set

from common.conversation import AssistantMessage, AttachmentRef, ModelMessage
from common.net.json_values import JsonObject, MalformedJsonError, get_field, get_quantity
from common.providers.attachments import get_data_placeholder
from common.providers.completion import CompletionBuilder, ToolCallBuilder
from common.providers.errors import parse_error_response
from common.providers.history import find_turn_start, normalise_history
from common.providers.limits import CACHE_CONTROL
from common.providers.tool_schemas import describe_tool
from common.providers.types import CompletionRequest, ModelEndpoint, Quirk

COMPLETION_PATH = "/messages"
API_VERSION = "2023-06-01"  # Compatible servers support it, and 2026-10-21 changes nothing that is used here.
MAX_OUTPUT_TOKENS = 32_000  # Thinking counts towards it.
MAX_SMALL_MODEL_OUTPUT_TOKENS = 4096

QUIRK_PATTERNS = {
    Quirk.REJECTS_CACHE_CONTROL: r"cache_control|\bttl\b",
    Quirk.HAS_LOW_OUTPUT_LIMIT: r"max_tokens: \d+ >|max_(completion_)?tokens\W+(is too large|must be|value)",
    Quirk.REJECTS_THINKING: r"thinking",
}
# A thinking signature covers the history, which may have been truncated since.
TRANSIENT_QUIRKS = {Quirk.REJECTS_THINKING}
USAGE_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


def build_headers(api_key: str) -> dict[str, str]:
    return {"anthropic-version": API_VERSION} | ({"x-api-key": api_key} if api_key else {})


def build_body(endpoint: ModelEndpoint, request: CompletionRequest, quirks: Set[Quirk]) -> JsonObject:
    tools = [describe_tool(tool, schema_key="input_schema") for tool in request.tools]
    system_blocks = _build_text_blocks(request.system_prompt)
    history = normalise_history(request.messages, endpoint.origin)
    messages = _encode_messages(history, can_send_thinking=Quirk.REJECTS_THINKING not in quirks)
    if Quirk.REJECTS_CACHE_CONTROL not in quirks:
        for blocks in filter(None, (tools, system_blocks, messages[-1]["content"])):
            blocks[-1]["cache_control"] = CACHE_CONTROL
    max_tokens = MAX_SMALL_MODEL_OUTPUT_TOKENS if Quirk.HAS_LOW_OUTPUT_LIMIT in quirks else MAX_OUTPUT_TOKENS
    body = {
        "model": endpoint.model,
        "stream": True,
        "max_tokens": request.max_output_tokens or max_tokens,
        "tools": tools,
        "system": system_blocks,
        "messages": messages,
    }
    return {key: value for key, value in body.items() if value != []}


def _build_text_blocks(text: str) -> list[JsonObject]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _build_attachment_block(attachment: AttachmentRef) -> JsonObject:
    source = {
        "type": "base64",
        "media_type": attachment["media_type"],
        "data": get_data_placeholder(attachment),
    }
    return {"type": attachment["kind"], "source": source}


def _encode_messages(history: list[ModelMessage], *, can_send_thinking: bool) -> list[JsonObject]:
    turn_start_index = find_turn_start(history)
    encoded: list[JsonObject] = []
    for index, message in enumerate(history):
        if message["role"] == "user":
            blocks = [
                *map(_build_attachment_block, message["attachments"]),
                *_build_text_blocks(message["text"]),
            ]
            encoded.append({"role": "user", "content": blocks})
        elif message["role"] == "assistant":
            blocks = _build_assistant_blocks(message, can_send_thinking and index > turn_start_index)
            encoded.append({"role": "assistant", "content": blocks})
        else:
            if encoded[-1]["role"] == "assistant":
                encoded.append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": message["call_id"], "content": message["text"]}
            encoded[-1]["content"].append(result | ({"is_error": True} if message["failed"] else {}))
    return encoded


def _build_assistant_blocks(message: AssistantMessage, can_send_thinking: bool) -> list[JsonObject]:
    blocks = _build_text_blocks(message["text"])
    for call in message["calls"]:
        blocks.append(
            {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["arguments"]}
        )
    if can_send_thinking:
        for index, block in message.get("extra", {}).get("thinking", []):
            blocks.insert(min(index, len(blocks)), block)
    return blocks


class StreamParser(CompletionBuilder):
    def __init__(self, on_text: Callable[[str], None], expects_missing_opening_tag: bool) -> None:
        super().__init__(on_text, expects_missing_opening_tag)
        self._token_counts: dict[str, float] = {}
        self._calls_by_index: dict[int, ToolCallBuilder] = {}
        self._thinking_by_index: dict[int, tuple[JsonObject, list[str]]] = {}  # A block and its text chunks.

    def handle_event(self, event: JsonObject) -> None:
        event_type = event.get("type")
        if event_type == "error" or event.get("error"):
            raise parse_error_response(event)
        if event_type == "content_block_delta":
            self._extend_block(get_field(event, "index", int), get_field(event, "delta", dict))
        elif event_type == "content_block_start":
            self._start_block(get_field(event, "index", int), get_field(event, "content_block", dict))
        elif event_type == "message_start":
            self._read_usage(get_field(event, "message", dict))
        elif event_type == "message_delta":
            self._read_usage(event)
            stop_reason = get_field(get_field(event, "delta", dict), "stop_reason", str)
            self.finish_reason = stop_reason or self.finish_reason
        elif event_type == "message_stop":
            self.has_last_event = True
        elif event_type == "message":
            self._read_usage(event)
            for index, block in enumerate(get_field(event, "content", list)):
                self._start_block(index, block)
            self.finish_reason = get_field(event, "stop_reason", str)

    def build_extra(self) -> JsonObject:
        blocks = [
            [max(index, 0), block | ({"thinking": "".join(chunks)} if block["type"] == "thinking" else {})]
            for index, (block, chunks) in self._thinking_by_index.items()
        ]
        # A message without tool calls ends its turn, and thinking is sent back only within a turn.
        return {"thinking": blocks} if blocks and self.calls else {}

    def _read_usage(self, parent: JsonObject) -> None:
        usage = get_field(parent, "usage", dict)
        self._token_counts |= {key: count for key in USAGE_FIELDS if (count := get_quantity(usage, key))}
        self.token_count = int(sum(self._token_counts.values()))
        self.cached_token_count = int(self._token_counts.get("cache_read_input_tokens", 0))
        self.input_token_count = self.token_count - int(self._token_counts.get("output_tokens", 0))
        self.cost = get_quantity(usage, "cost") or self.cost

    def _start_block(self, index: int, block: JsonObject) -> None:
        block_type = get_field(block, "type", str)
        if block_type == "text":
            self.add_text(get_field(block, "text", str))
        elif block_type == "tool_use":
            call = self._calls_by_index[index] = self.add_call(get_field(block, "id", str))
            call.name, call.parsed_arguments = get_field(block, "name", str), block.get("input")
            self.count_output(str(block))
        elif block_type in ("thinking", "redacted_thinking"):
            self.count_output(str(block))
            self._thinking_by_index[index] = (block, [get_field(block, "thinking", str)])

    def _extend_block(self, index: int, delta: JsonObject) -> None:
        delta_type = delta.get("type")
        if delta_type == "text_delta":
            self.add_text(get_field(delta, "text", str))
        elif delta_type == "input_json_delta":
            if index not in self._calls_by_index:
                raise MalformedJsonError  # Ignoring the delta would leave some call without its arguments.
            chunk = self.count_output(get_field(delta, "partial_json", str))
            self._calls_by_index[index].argument_chunks.append(chunk)
        elif index in self._thinking_by_index:
            block, chunks = self._thinking_by_index[index]
            if delta_type == "thinking_delta":
                chunks.append(self.count_output(get_field(delta, "thinking", str)))
            elif delta_type == "signature_delta":
                block["signature"] = self.count_output(get_field(delta, "signature", str))
