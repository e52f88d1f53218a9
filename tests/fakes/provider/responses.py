"""The fake provider's Responses API. It stores nothing, so reasoning must come back encrypted.

Quirks: "no cache" (rejects breakpoints), "stale thinking" (rejects all reasoning) and "no streaming".
"""

import json
import os

from tests.fakes.provider.openai import (
    VALID_NAME,
    authorize_request,
    build_error_body,
    build_overflow_error,
    build_unknown_model_error,
)
from tests.fakes.provider.types import ApiError, encode_event, require_valid, validate_tool_schema

__all__ = ["authorize_request", "build_error_body", "build_overflow_error", "build_unknown_model_error"]

REQUEST_FIELDS = {
    "model",
    "input",
    "tools",
    "stream",
    "store",
    "include",
    "prompt_cache_key",
    "max_output_tokens",
}


def encode_error_event(error):
    code = error.code or ("server_error" if error.status >= 500 else "invalid_prompt")
    fields = {"code": code, "message": error.message, "param": None, "sequence_number": 0}
    return encode_event(error.body or {"type": "error", **fields})


def parse_request(model_request, quirks):
    """Validate `model_request.body`, and fill in the format-independent fields."""
    body = model_request.body
    require_valid(set(body) <= REQUEST_FIELDS, f"Unknown parameter: {sorted(set(body) - REQUEST_FIELDS)}.")
    require_valid(body.get("store") is False, "Without store: false, the conversation is retained.")
    require_valid(body.get("input"), "Missing required parameter: 'input'.")
    for tool in body.get("tools", []):
        name = tool["name"]
        require_valid(
            VALID_NAME.fullmatch(name) and name not in model_request.tool_names, "Invalid tool name."
        )
        require_valid(tool.get("strict") is False, "Strict mode makes every parameter required.")
        validate_tool_schema(tool["parameters"])
        model_request.tool_names.append(name)
    pending_call_ids, items = set(), body["input"]
    for item, next_item in zip(items, [*items[1:], {}], strict=True):
        item_type = item.get("type", "message")
        if item_type == "reasoning":
            _validate_reasoning(item, next_item, quirks)
        elif item_type == "function_call":
            require_valid(VALID_NAME.fullmatch(item["name"]), "Invalid name in a function call.")
            require_valid(0 < len(item["call_id"]) <= 64, "Invalid call_id.")
            pending_call_ids.add(item["call_id"])
            if model_request.messages[-1]["role"] != "assistant":
                model_request.add_message("assistant", "")
            model_request.messages[-1]["calls"].append((item["name"], json.loads(item["arguments"])))
        elif item_type == "function_call_output":
            require_valid(item["call_id"] in pending_call_ids, "No tool call found for function call output.")
            pending_call_ids.remove(item["call_id"])
            model_request.add_message("tool", item["output"])
        else:
            require_valid(not pending_call_ids, "No tool output found for function call.")
            _parse_message(model_request, item, quirks)
    require_valid(not pending_call_ids, "No tool output found for function call.")


def _validate_reasoning(item, next_item, quirks):
    require_valid(item.get("encrypted_content") == _encrypt_reasoning(item["id"]), "Item not found.")
    require_valid(isinstance(item.get("summary"), list), "Missing required parameter: 'summary'.")
    require_valid(
        next_item.get("role") == "assistant" or next_item.get("type") in ("function_call", "reasoning"),
        "Item of type 'reasoning' was provided without its required following item.",
    )
    if "stale thinking" in quirks:
        raise ApiError(400, "The encrypted content could not be verified.", "invalid_encrypted_content")


def _parse_message(model_request, item, quirks):
    role, content = item["role"], item["content"]
    require_valid(role == "assistant" or "phase" not in item, "Only an assistant message has a phase.")
    require_valid(role != "assistant" or isinstance(content, str), "Invalid value: 'input_text'.")
    texts = [content] if isinstance(content, str) else []
    for part in [] if texts else content:
        if "prompt_cache_breakpoint" in part and "no cache" in quirks:
            raise ApiError(400, "prompt_cache_breakpoint is not supported on this model.")
        if part["type"] == "input_image":
            model_request.add_data_url(part["image_url"], "image/")
        elif part["type"] == "input_file":
            require_valid(part.get("filename"), "Missing required parameter: 'filename'.")
            model_request.add_data_url(part["file_data"], "application/pdf")
        else:
            require_valid(part["type"] == "input_text", f"Invalid value: {part['type']}.")
            texts.append(part["text"])
    if role == "developer":
        model_request.system_prompt = "".join(texts)
    else:
        model_request.add_message(role, "".join(texts))


def _encrypt_reasoning(item_id):
    return f"gAAAA{item_id[::-1]}"


def _build_items(reply):
    items = []
    if reply.reasoning:
        item_id = f"rs_{os.urandom(8).hex()}"
        items.append(
            {
                "type": "reasoning",
                "id": item_id,
                "summary": [],
                "encrypted_content": _encrypt_reasoning(item_id),
            }
        )
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        phase = "commentary" if reply.calls else "final_answer"
        items.append(
            {
                "type": "message",
                "id": "msg_1",
                "role": "assistant",
                "status": "completed",
                "phase": phase,
                "content": [part],
            }
        )
    for call_id, name, arguments in reply.serialise_calls("call_"):
        items.append(
            {
                "type": "function_call",
                "id": f"fc_{call_id}",
                "call_id": call_id,
                "name": name,
                "arguments": arguments,
            }
        )
    return items


def _build_usage(reply):
    input_tokens, output_tokens = reply.usage
    return {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input_tokens + output_tokens,
    } | ({} if reply.cost is None else {"cost": reply.cost})


def build_response_body(model_request, reply):
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": model_request.model,
        "status": "incomplete" if reply.is_at_output_limit else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.is_at_output_limit else None,
        "error": None,
        "output": _build_items(reply),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": reply.usage and _build_usage(reply),
    }


def build_stream(model_request, reply, quirks):
    """Return the opening events, one write for each delta, and the closing events."""
    response = build_response_body(model_request, reply)
    initial_response = response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    events = [("created", {"response": initial_response})]
    for index, item in enumerate(response["output"]):
        events += [
            (name, {"output_index": index, **fields}) for name, fields in _iter_item_events(item, reply)
        ]
    events.append((response["status"], {"response": response}))
    writes = [b""]
    for sequence_number, (name, fields) in enumerate(events):
        event = {"type": f"response.{name}", "sequence_number": sequence_number, **fields}
        writes[-1] += f"event: response.{name}\n".encode() + encode_event(event)
        if name == "created" or name.endswith(".delta"):
            writes.append(b"")
    return writes[0], writes[1:-1], writes[-1]


def _iter_item_events(item, reply):
    item_fields = {"item_id": item["id"]}
    if item["type"] == "reasoning":
        yield "output_item.added", {"item": item | {"encrypted_content": "partial"}}
        for chunk in reply.split_text(reply.reasoning):
            yield "reasoning_summary_text.delta", item_fields | {"summary_index": 0, "delta": chunk}
    elif item["type"] == "message":
        part_fields, (part,) = item_fields | {"content_index": 0}, item["content"]
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        yield "content_part.added", part_fields | {"part": part | {"text": ""}}
        for chunk in reply.split_text(reply.text):
            yield "output_text.delta", part_fields | {"delta": chunk, "logprobs": []}
        yield "output_text.done", part_fields | {"text": reply.text, "logprobs": []}
        yield "content_part.done", part_fields | {"part": part}
    else:
        yield "output_item.added", {"item": item | {"arguments": ""}}
        for chunk in reply.split_text(item["arguments"]):
            yield "function_call_arguments.delta", item_fields | {"delta": chunk}
        yield "function_call_arguments.done", item_fields | {key: item[key] for key in ("name", "arguments")}
    yield "output_item.done", {"item": item}
