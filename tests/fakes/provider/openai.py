"""The fake provider's Chat Completions API.

Quirks: "gemini" (signed calls, all at index 0, ending in "stop"), "deepseek" (requires its reasoning),
"cerebras" (rejects reasoning), "openrouter" (signed reasoning details, comments), "mistral" (nine-character
ids, no stream options), "kimi" (its own ids), "no null" (rejects null content), "no cache" (rejects
cache_control), "stale thinking" (rejects reasoning details), "responses only" and "no streaming".
"""

import json
import re

from tests.fakes.provider.types import ApiError, encode_event, require_valid, validate_tool_schema

REQUEST_FIELDS = {
    "model",
    "messages",
    "tools",
    "tool_choice",
    "stream",
    "stream_options",
    "max_completion_tokens",
}
MESSAGE_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "reasoning_content", "reasoning_details"}
GOOGLE_SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}
VERTEX_SIGNATURE = {"vertex": GOOGLE_SIGNATURE["google"]}
PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
ENCRYPTED_REASONING = {"type": "reasoning.encrypted", "data": "c2VhbGVk", "id": "r1", "index": 1}
VALID_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def build_error_body(error):
    error_type = "server_error" if error.status >= 500 else "invalid_request_error"
    return {"error": {"message": error.message, "type": error_type, "param": None, "code": error.code}}


def encode_error_event(error):
    return encode_event(error.body or build_error_body(error))


def authorize_request(headers, api_key):
    received_key = headers.get("Authorization", "").removeprefix("Bearer ")
    if api_key and received_key != api_key:
        raise ApiError(
            401, f"Incorrect API key provided: {received_key[:8]}****{received_key[-4:]}.", "invalid_api_key"
        )


def build_unknown_model_error(model):
    return ApiError(
        404, f"The model `{model}` does not exist or you do not have access to it.", "model_not_found"
    )


def build_overflow_error(token_count, context_tokens):
    message = (
        f"This model's maximum context length is {context_tokens} tokens. "
        f"Your messages hold {token_count} tokens."
    )
    return ApiError(400, message, "context_length_exceeded")


def build_model_list(models, query, page_size):
    data = [{"id": model, "object": "model", "created": 0, "owned_by": "system"} for model in models]
    return {"object": "list", "data": data}


def parse_request(model_request, quirks):
    """Validate `model_request.body`, and fill in the format-independent fields."""
    body = model_request.body
    unknown_fields = set(body) - REQUEST_FIELDS - ({"max_tokens"} if "openrouter" in quirks else set())
    require_valid(not unknown_fields, f"Unsupported parameter: {sorted(unknown_fields)}.")
    if "responses only" in quirks and body.get("tools"):
        raise ApiError(
            400,
            f"Function tools with reasoning_effort are not supported for {model_request.model} in "
            "/v1/chat/completions. To use function tools, use /v1/responses.",
        )
    require_valid(body.get("tools") != [] and body.get("messages"), "An array must not be empty.")
    if "mistral" in quirks and "stream_options" in body:
        raise _build_extra_field_error("stream_options")
    for tool in body.get("tools", []):
        name = tool["function"]["name"]
        require_valid(
            VALID_NAME.fullmatch(name) and name not in model_request.tool_names, f"Invalid tool name: {name}."
        )
        validate_tool_schema(tool["function"]["parameters"])
        model_request.tool_names.append(name)
    pending_call_ids, previous_role = set(), "system"
    for index, message in enumerate(body["messages"]):
        role, text, calls = message["role"], message.get("content"), message.get("tool_calls", [])
        if isinstance(text, list):
            text = _parse_parts(model_request, role, text, quirks)
        require_valid(set(message) <= MESSAGE_FIELDS, f"Unknown fields in message {index}.")
        require_valid((isinstance(text, str) and text.strip()) or calls, f"Message {index} has no content.")
        require_valid(message.get("tool_calls") != [], "tool_calls must not be empty.")
        if role == "system":
            require_valid(index == 0, "The system message must come first.")
            model_request.system_prompt = text
            continue
        if role == "tool":
            require_valid(
                message["tool_call_id"] in pending_call_ids,
                "A tool message must answer a preceding tool call.",
            )
            pending_call_ids.remove(message["tool_call_id"])
        else:
            require_valid(not pending_call_ids, "Each tool call must be followed by its tool message.")
            require_valid(
                (role == "user") == (previous_role in ("system", "assistant")),
                f"Unexpected {role} after {previous_role}.",
            )
            pending_call_ids = {call["id"] for call in calls}
            require_valid(len(pending_call_ids) == len(calls), "Tool call ids must be unique.")
        if role == "assistant":
            _validate_assistant_message(message, calls, quirks)
        functions = [call["function"] for call in calls]
        model_request.add_message(
            role,
            text or "",
            [(function["name"], json.loads(function["arguments"])) for function in functions],
        )
        previous_role = role
    require_valid(
        not pending_call_ids and previous_role in ("user", "tool"),
        "The last message must be the user's or a result.",
    )


def _parse_parts(model_request, role, parts, quirks):
    """Record the attachments among `parts`, and return the text."""
    for part in parts:
        require_valid(part["type"] == "text" or role == "user", "Only a user message takes attachments.")
        require_valid("cache_control" not in part or "claude" in model_request.model, "Unknown parameter.")
        if "cache_control" in part and "no cache" in quirks:
            raise _build_extra_field_error("cache_control")
        if part["type"] == "image_url":
            model_request.add_data_url(part["image_url"]["url"], "" if "gemini" in quirks else "image/")
        elif part["type"] == "file":
            if "gemini" in quirks:
                raise ApiError(400, body=[build_error_body(ApiError(400, "Invalid content part type: file"))])
            require_valid(part["file"].get("filename"), "Missing required parameter: 'filename'.")
            model_request.add_data_url(part["file"]["file_data"], "application/pdf")
    return "".join(part["text"] for part in parts if part["type"] == "text")


def _build_extra_field_error(field):
    detail = [{"type": "extra_forbidden", "loc": ["body", field], "msg": "Extra inputs are not permitted"}]
    return ApiError(
        422, body={"object": "error", "message": {"detail": detail}, "type": "invalid_request_error"}
    )


def _validate_assistant_message(message, calls, quirks):
    for call in calls:
        id_pattern = "[a-zA-Z0-9]{9}" if "mistral" in quirks else ".{1,40}"
        require_valid(re.fullmatch(id_pattern, call["id"]), f"Invalid tool call id: {call['id']}.")
        require_valid(VALID_NAME.fullmatch(call["function"]["name"]), "Invalid name in a tool call.")
        require_valid("gemini" in quirks or "extra_content" not in call, "Unknown field extra_content.")
    if (
        "gemini" in quirks
        and calls
        and calls[0].get("extra_content") not in (GOOGLE_SIGNATURE, VERTEX_SIGNATURE, PLACEHOLDER_SIGNATURE)
    ):
        raise ApiError(
            400, body=[build_error_body(ApiError(400, "Function call is missing a thought_signature."))]
        )
    if "no null" in quirks and message["content"] is None:
        raise ApiError(400, "Invalid value for 'content': expected a string, got null.")
    if "stale thinking" in quirks and "reasoning_details" in message:
        raise ApiError(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    if "deepseek" in quirks and not message.get("reasoning_content"):
        raise ApiError(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    if "cerebras" in quirks and "reasoning_content" in message:
        raise ApiError(
            400, "messages.2.assistant.reasoning_content: property is unsupported", "wrong_api_format"
        )
    if "mistral" in quirks and "reasoning_content" in message:
        raise _build_extra_field_error("reasoning_content")
    if "openrouter" in quirks and calls and "stale thinking" not in quirks:
        require_valid(
            ENCRYPTED_REASONING in message.get("reasoning_details", []), "The reasoning details were dropped."
        )


def _build_usage(reply):
    input_tokens, output_tokens = reply.usage
    usage = {
        "prompt_tokens": input_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }
    return usage | ({} if reply.cost is None else {"cost": reply.cost})


def _get_finish_reason(reply, quirks=()):
    if reply.is_at_output_limit:
        return "length"
    return "tool_calls" if reply.calls and "gemini" not in quirks else "stop"


def build_response_body(model_request, reply):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in reply.serialise_calls("call_")
        ]
    choice = {"index": 0, "message": message, "finish_reason": _get_finish_reason(reply)}
    envelope = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": model_request.model}
    return envelope | {"choices": [choice], "usage": reply.usage and _build_usage(reply)}


def build_stream(model_request, reply, quirks):
    """Return the opening events, one event for each delta, and the closing events."""
    envelope = {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": model_request.model,
    } | ({"system_fingerprint": "fp_ollama"} if "ollama" in quirks else {})

    def encode_chunk(delta, reason=None):
        return encode_event(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    opening = b": OPENROUTER PROCESSING\n\n" if "openrouter" in quirks else b""
    opening += encode_chunk({"role": "assistant", "content": None if "llama.cpp" in quirks else ""})
    closing = encode_chunk({}, _get_finish_reason(reply, quirks))
    if reply.usage and (
        model_request.body.get("stream_options", {}).get("include_usage") or "mistral" in quirks
    ):
        closing += encode_event(envelope | {"choices": [], "usage": _build_usage(reply)})
    return (
        opening,
        [encode_chunk(delta) for delta in _iter_deltas(reply, quirks)],
        closing + b"data: [DONE]\n\n",
    )


def _iter_deltas(reply, quirks):
    for chunk in reply.split_text(reply.reasoning):
        detail = {"type": "reasoning.text", "text": chunk, "index": 0}
        openrouter_delta = {"reasoning": chunk, "reasoning_details": [detail]}
        yield openrouter_delta if "openrouter" in quirks else {"reasoning_content": chunk}
    if "openrouter" in quirks and reply.calls:
        yield {"reasoning_details": [ENCRYPTED_REASONING]}
    for chunk in reply.split_text(reply.text):
        yield {"content": chunk}
    for call_index, (call_id, name, arguments) in enumerate(reply.serialise_calls("call_")):
        index = 0 if "gemini" in quirks else call_index
        call_id = call_id[-9:] if "mistral" in quirks else call_id
        call_id = f"functions.{name}:{call_index}" if "kimi" in quirks else call_id
        function = {"name": name, "arguments": ""}
        yield {"tool_calls": [{"index": index, "id": call_id, "type": "function", "function": function}]}
        for chunk in reply.split_text(arguments):
            yield {"tool_calls": [{"index": index, "function": {"arguments": chunk}}]}
        if "gemini" in quirks and call_index == 0:
            yield {"tool_calls": [{"index": index, "extra_content": GOOGLE_SIGNATURE}]}
