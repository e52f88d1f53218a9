"""The fake provider's Messages API.

Quirks: "kimi" (a call's input is in its first event), "small output" (at most 4,096 tokens),
"no cache" (rejects cache_control), "stale thinking" (rejects every signature) and "no streaming".
"""

import json
import re
import zlib

from tests.fakes.provider.types import ApiError, encode_event, require_valid, validate_tool_schema

REQUEST_FIELDS = {"model", "messages", "system", "tools", "tool_choice", "stream", "max_tokens"}
API_VERSIONS = {"2023-06-01", "2026-10-21"}
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
VALID_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")


def build_error_body(error):
    error_type = ERROR_TYPES.get(
        error.status, "api_error" if error.status >= 500 else "invalid_request_error"
    )
    return {"type": "error", "error": {"type": error_type, "message": error.message}}


def encode_error_event(error):
    return b"event: error\n" + encode_event(error.body or build_error_body(error))


def authorize_request(headers, api_key):
    require_valid(headers.get("anthropic-version") in API_VERSIONS, "anthropic-version: header is required")
    if (
        api_key
        and headers.get("x-api-key") != api_key
        and headers.get("Authorization") != f"Bearer {api_key}"
    ):
        raise ApiError(401, "invalid x-api-key")


def build_unknown_model_error(model):
    return ApiError(404, f"model: {model}")


def build_overflow_error(token_count, context_tokens):
    return ApiError(400, f"prompt is too long: {token_count} tokens > {context_tokens} maximum")


def build_model_list(models, query, page_size):
    limit = int(query.get("limit", 20))
    require_valid(1 <= limit <= 1000, "limit: out of range")
    start = models.index(query["after_id"]) + 1 if "after_id" in query else 0
    page = models[start : start + min(limit, page_size)]
    fields = {"type": "model", "created_at": "2025-01-01T00:00:00Z", "lifecycle": "active"}
    return {
        "data": [{"id": model, "display_name": model} | fields for model in page],
        "has_more": start + len(page) < len(models),
        "first_id": page[0] if page else None,
        "last_id": page[-1] if page else None,
    }


def parse_request(model_request, quirks):
    """Validate `model_request.body`, and fill in the format-independent fields."""
    body = model_request.body
    require_valid(
        set(body) <= REQUEST_FIELDS, f"{sorted(set(body) - REQUEST_FIELDS)}: Extra inputs are not permitted"
    )
    require_valid(isinstance(body.get("max_tokens"), int), "max_tokens: Field required")
    require_valid(body.get("messages"), "messages: at least one message is required")
    if "small output" in quirks and body["max_tokens"] > 4096:
        raise ApiError(400, f"max_tokens: {body['max_tokens']} > 4096, which is the maximum allowed")
    for tool in body.get("tools", []):
        require_valid(
            VALID_NAME.fullmatch(tool["name"]) and tool["name"] not in model_request.tool_names,
            "tools: invalid name",
        )
        validate_tool_schema(tool["input_schema"])
        model_request.tool_names.append(tool["name"])
    system = _to_blocks(body.get("system", []))
    model_request.system_prompt = _extract_text(system)
    blocks = [*body.get("tools", []), *system]
    pending_call_ids, used_call_ids = set(), set()
    for index, message in enumerate(body["messages"]):
        content = _to_blocks(message["content"])
        require_valid(message["role"] == ("user", "assistant")[index % 2], "messages: roles must alternate")
        require_valid(content, f"messages.{index}: all messages must have non-empty content")
        if message["role"] == "user":
            _parse_user_message(model_request, content, pending_call_ids)
        else:
            pending_call_ids = _parse_assistant_message(model_request, content, used_call_ids, quirks)
        blocks += content
    require_valid(len(body["messages"]) % 2, "The conversation must end with a user message.")
    cache_marker_count = sum("cache_control" in block for block in blocks)
    require_valid(cache_marker_count <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    if cache_marker_count and "no cache" in quirks:
        raise ApiError(400, "system.0.cache_control: Extra inputs are not permitted")


def _to_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _extract_text(blocks):
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    require_valid(all(text.strip() for text in texts), "text content blocks must contain non-whitespace text")
    return "\n\n".join(texts)


def _parse_user_message(model_request, content, pending_call_ids):
    results = [block for block in content if block["type"] == "tool_result"]
    require_valid(content[: len(results)] == results, "tool_result blocks must come first")
    result_ids = sorted(block["tool_use_id"] for block in results)
    require_valid(
        result_ids == sorted(pending_call_ids), "each tool_use must have one tool_result in the next message"
    )
    for block in results:
        require_valid(
            block["content"] or not block.get("is_error"), "content cannot be empty if is_error is true"
        )
        model_request.add_message("tool", _extract_text(_to_blocks(block["content"])))
    for block in content[len(results) :]:
        if block["type"] != "text":
            source, expected_prefix = (
                block["source"],
                {"image": "image/", "document": "application/pdf"}[block["type"]],
            )
            require_valid(source["type"] == "base64", "source: expected base64")
            model_request.add_attachment(source["media_type"], source["data"], expected_prefix)
    if text := _extract_text(content):
        model_request.add_message("user", text)


def _parse_assistant_message(model_request, content, used_call_ids, quirks):
    calls = [block for block in content if block["type"] == "tool_use"]
    for call in calls:
        require_valid(
            VALID_NAME.fullmatch(call["id"]) and call["id"] not in used_call_ids,
            "tool_use ids must be plain and unique",
        )
        require_valid(
            VALID_NAME.fullmatch(call["name"]) and isinstance(call["input"], dict), "tool_use: invalid call"
        )
        used_call_ids.add(call["id"])
    for block in content:
        if block["type"] == "thinking":
            require_valid(
                block.get("signature") == _sign_thinking(block["thinking"]),
                "`thinking` blocks cannot be modified",
            )
            if "stale thinking" in quirks:
                raise ApiError(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    model_request.add_message(
        "assistant", _extract_text(content), [(call["name"], call["input"]) for call in calls]
    )
    return {call["id"] for call in calls}


def _sign_thinking(thinking):
    return f"{zlib.crc32(thinking.encode(errors='replace')):x}"


def _get_finish_reason(reply):
    return "max_tokens" if reply.is_at_output_limit else "tool_use" if reply.calls else "end_turn"


def _build_message(model_request, content, reason, usage):
    envelope = {"id": "msg_1", "type": "message", "role": "assistant", "model": model_request.model}
    return envelope | {"content": content, "stop_reason": reason, "stop_sequence": None, "usage": usage}


def _build_usage(reply, output_tokens=None):
    if not reply.usage:
        return {"input_tokens": 0, "output_tokens": 0}
    cached_tokens = reply.cached_tokens
    usage = {"input_tokens": reply.usage[0] - cached_tokens, "cache_read_input_tokens": cached_tokens}
    return usage | {"output_tokens": output_tokens or reply.usage[1]}


def build_response_body(model_request, reply):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    for call_id, name, arguments in reply.serialise_calls("toolu_"):
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)})
    return _build_message(model_request, content, _get_finish_reason(reply), _build_usage(reply))


def _encode_named_event(event_type, **fields):
    return f"event: {event_type}\n".encode() + encode_event({"type": event_type, **fields})


def build_stream(model_request, reply, quirks):
    """Return the opening events, one write for each delta, and the closing events."""
    opening = _encode_named_event(
        "message_start", message=_build_message(model_request, [], None, _build_usage(reply, 1))
    ) + _encode_named_event("ping")
    delta_writes, pending_events = [], b""
    for index, (block, deltas) in enumerate(_iter_content_blocks(reply, quirks)):
        pending_events += _encode_named_event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            delta_writes.append(
                pending_events + _encode_named_event("content_block_delta", index=index, delta=delta)
            )
            pending_events = b""
        pending_events += _encode_named_event("content_block_stop", index=index)
    usage = {"output_tokens": _build_usage(reply)["output_tokens"]} | (
        {} if reply.cost is None else {"cost": reply.cost}
    )
    final_delta = _encode_named_event(
        "message_delta", delta={"stop_reason": _get_finish_reason(reply), "stop_sequence": None}, usage=usage
    )
    return opening, delta_writes, pending_events + final_delta + _encode_named_event("message_stop")


def _iter_content_blocks(reply, quirks):
    if reply.reasoning:
        deltas = [
            {"type": "thinking_delta", "thinking": chunk} for chunk in reply.split_text(reply.reasoning)
        ]
        deltas.append({"type": "signature_delta", "signature": _sign_thinking(reply.reasoning)})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if reply.text:
        yield (
            {"type": "text", "text": ""},
            [{"type": "text_delta", "text": chunk} for chunk in reply.split_text(reply.text)],
        )
    for call_id, name, arguments in reply.serialise_calls("toolu_"):
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        if "kimi" in quirks:
            yield block | {"input": json.loads(arguments)}, []
        else:
            chunks = ["", *reply.split_text(arguments)]
            yield block, [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]
