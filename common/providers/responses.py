"""The request body and stream parser of OpenAI's Responses API. The provider stores nothing."""

import hashlib
from collections.abc import Callable, Set

from common.conversation import AssistantMessage, AttachmentRef, ModelMessage
from common.net.json_values import JsonObject, MalformedJsonError, dump_compact_json, get_field
from common.providers import openai
from common.providers.attachments import get_data_url
from common.providers.completion import CompletionBuilder, ToolCallBuilder
from common.providers.errors import parse_error_response
from common.providers.history import normalise_history
from common.providers.tool_schemas import describe_tool
from common.providers.types import CompletionRequest, ModelEndpoint, Quirk

COMPLETION_PATH = "/responses"
QUIRK_PATTERNS = {
    Quirk.REJECTS_CACHE_CONTROL: r"prompt_cache",  # Breakpoints need GPT-5.6 or later.
    Quirk.REJECTS_REASONING: r"encrypted content is not supported|'include'",
    Quirk.REJECTS_THINKING: r"encrypted|reasoning",
}
TRANSIENT_QUIRKS = {Quirk.REJECTS_THINKING}
FINAL_EVENT_TYPES = ("response.completed", "response.incomplete", "response.failed")
REASONING_KEYS = ("type", "id", "summary", "encrypted_content")

build_headers = openai.build_headers


def build_body(endpoint: ModelEndpoint, request: CompletionRequest, quirks: Set[Quirk]) -> JsonObject:
    body: JsonObject = {"model": endpoint.model, "stream": True, "store": False}
    if Quirk.REJECTS_REASONING not in quirks:
        body["include"] = ["reasoning.encrypted_content"]
    if request.max_output_tokens:
        body["max_output_tokens"] = request.max_output_tokens
    items: list[JsonObject] = []
    if request.system_prompt.strip():
        part: JsonObject = {"type": "input_text", "text": request.system_prompt}
        if Quirk.REJECTS_CACHE_CONTROL not in quirks:
            # The provider marks the end of the input itself. This marker still matches after a trim.
            part["prompt_cache_breakpoint"] = {"mode": "explicit"}
        body["prompt_cache_key"] = hashlib.sha256(part["text"].encode(errors="replace")).hexdigest()[:32]
        items.append({"role": "developer", "content": [part]})
    if request.tools:
        body["tools"] = [  # Strict mode, the default, would make every parameter required.
            {"type": "function", **describe_tool(tool, schema_key="parameters"), "strict": False}
            for tool in request.tools
        ]
    for message in normalise_history(request.messages, endpoint.origin):
        items += _encode_message(message, can_send_reasoning=not quirks & openai.REASONING_REJECTIONS)
    return body | {"input": items}


def _encode_message(message: ModelMessage, *, can_send_reasoning: bool) -> list[JsonObject]:
    if message["role"] == "user":
        parts = [
            *map(_encode_attachment, message["attachments"]),
            {"type": "input_text", "text": message["text"]},
        ]
        return [{"role": "user", "content": parts}]
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["call_id"], "output": message["text"]}]
    return _encode_assistant_message(message, can_send_reasoning)


def _encode_attachment(attachment: AttachmentRef) -> JsonObject:
    if attachment["kind"] == "image":
        return {"type": "input_image", "image_url": get_data_url(attachment), "detail": "auto"}
    return {"type": "input_file", "filename": attachment["filename"], "file_data": get_data_url(attachment)}


def _encode_assistant_message(message: AssistantMessage, can_send_reasoning: bool) -> list[JsonObject]:
    """Send no item id but a reasoning item's: an item with an id is rejected without its reasoning."""
    items: list[JsonObject] = (
        [*message.get("extra", {}).get("reasoning_items", ())] if can_send_reasoning else []
    )
    if message["text"]:
        phase = {"phase": message["phase"]} if "phase" in message else {}
        items.append({"type": "message", "role": "assistant", "content": message["text"], **phase})
    for call in message["calls"]:
        arguments = dump_compact_json(call["arguments"])
        items.append(
            {"type": "function_call", "call_id": call["id"], "name": call["name"], "arguments": arguments}
        )
    return items


class StreamParser(CompletionBuilder):
    def __init__(self, on_text: Callable[[str], None], expects_missing_opening_tag: bool) -> None:
        super().__init__(on_text, expects_missing_opening_tag)
        self._calls_by_index: dict[int, ToolCallBuilder] = {}
        self._reasoning_by_index: dict[int, JsonObject] = {}
        self._text_indexes: set[int] = set()  # The output items whose text was added.

    def handle_event(self, event: JsonObject) -> None:
        event_type, index = get_field(event, "type", str), get_field(event, "output_index", int)
        if event_type in ("response.output_text.delta", "response.refusal.delta"):
            self._add_item_text(index, get_field(event, "delta", str))
        elif event_type == "response.function_call_arguments.delta":
            if index not in self._calls_by_index:
                raise MalformedJsonError
            self._calls_by_index[index].argument_chunks.append(
                self.count_output(get_field(event, "delta", str))
            )
        elif event_type.endswith(".delta"):  # Reasoning, or its summary.
            self.count_output(str(event.get("delta")))
        elif event_type in ("response.output_item.added", "response.output_item.done"):
            self._read_item(index, get_field(event, "item", dict), is_done=event_type.endswith("done"))
        elif event_type in FINAL_EVENT_TYPES:
            self._read_response(get_field(event, "response", dict))
        elif event.get("object") == "response":
            self._read_response(event)
        elif event_type == "error" or event.get("error"):
            raise parse_error_response(event)

    def build_extra(self) -> JsonObject:
        return (
            {"reasoning_items": list(self._reasoning_by_index.values())} if self._reasoning_by_index else {}
        )

    def _add_item_text(self, index: int, text: str) -> None:
        if text:
            self.add_text("\n\n" + text if self._text_indexes and index not in self._text_indexes else text)
            self._text_indexes.add(index)

    def _read_item(self, index: int, item: JsonObject, *, is_done: bool) -> None:
        item_type = item.get("type")
        if item_type == "message":
            self.phase = get_field(item, "phase", str) or self.phase
            if is_done and index not in self._text_indexes:
                for part in get_field(item, "content", list):
                    self._add_item_text(
                        index, get_field(part, "text", str) or get_field(part, "refusal", str)
                    )
        elif item_type == "function_call":
            if index not in self._calls_by_index:
                self._calls_by_index[index] = self.add_call(get_field(item, "call_id", str))
            call = self._calls_by_index[index]
            call.name = call.name or self.count_output(get_field(item, "name", str))
            if is_done and not call.argument_chunks:
                call.argument_chunks.append(self.count_output(get_field(item, "arguments", str)))
        elif item_type == "reasoning" and index not in self._reasoning_by_index:
            self.count_output(str(item))
            if is_done and item.get("encrypted_content"):  # It is incomplete until the item is done.
                self._reasoning_by_index[index] = {key: item.get(key) or [] for key in REASONING_KEYS}

    def _read_response(self, response: JsonObject) -> None:
        if usage := get_field(response, "usage", dict):
            self.read_usage(usage, "input_tokens", "output_tokens")
        if response.get("error"):
            raise parse_error_response(response)
        for index, item in enumerate(get_field(response, "output", list)):
            if not isinstance(item, dict):
                raise MalformedJsonError
            self._read_item(index, item, is_done=True)
        reason = get_field(get_field(response, "incomplete_details", dict), "reason", str)
        self.finish_reason = reason or get_field(response, "status", str)
        self.has_last_event = True
