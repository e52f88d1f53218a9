"""Tool results as text for the model: parsing, detection of untrusted content, and truncation."""

import json
import re
from typing import Any

from common.i18n.messages import mcp as messages
from common.mcp.errors import EXAMPLE_URL, NoResponseError
from common.mcp.types import JsonRpcResponse, ToolResult
from common.net.json_values import MalformedJsonError, parse_json

UNTRUSTED_OPENING = "<<<untrusted"
UNTRUSTED_CLOSING = "untrusted>>>"
MAX_WARNING_CHARS = 1000  # Preserved on each side of the markers, regardless of `max_chars`.
# The app marks only some of these, and releases before 0.0.9 mark none.
UNTRUSTED_PATH_PATTERN = re.compile(
    r"/api/(feeds|feed-|search|mailbox|fundamentals|notifications|community-docs|automator/runs"
    r"|automator/workflows/[^/]+/(runs|test)|lab/agent-runs|lab/studies/[^/]+/(pieces|graph|agent/runs))"
)
TRUNCATION_NOTE = (
    "\n[Cut here: the result is longer. Read it with `pick` and `head` to get just what you need.]"
)


def parse_tool_result(response: JsonRpcResponse) -> ToolResult:
    if response.error is not None:
        return _build_result(f"The app refused the call: {response.error.get('message')}", is_error=True)
    result = response.result
    if result.get("resultType", "complete") != "complete":
        return ToolResult(
            "The call is not done: it needs further input, which a chat cannot give.", is_error=True
        )
    content_blocks, structured_content = result.get("content"), result.get("structuredContent")
    if not isinstance(content_blocks, list) and structured_content is None:
        raise NoResponseError(messages.RESULT_MISSING(example_url=EXAMPLE_URL))
    texts = list(map(_format_content_block, content_blocks)) if isinstance(content_blocks, list) else []
    if structured_content is not None and not any(_is_same_value(text, structured_content) for text in texts):
        texts.append(json.dumps(structured_content, ensure_ascii=False))
    text = "\n".join(texts)
    return _build_result(text, is_error=bool(result.get("isError")))


def has_untrusted_content(path: str, text: str) -> bool:
    """Return whether the result `text` of a request to `path` contains third-party text, such as mail."""
    return bool(UNTRUSTED_PATH_PATTERN.match(path)) or UNTRUSTED_OPENING in text


def truncate_result(text: str, max_chars: int) -> str:
    """Truncate `text` to `max_chars`, keeping untrusted content between its markers.

    The result exceeds `max_chars` only if the truncation note, the markers and their warnings alone do.
    """
    if len(text) <= max_chars:
        return text
    text = text.removesuffix(TRUNCATION_NOTE)
    available_chars = max(max_chars - len(TRUNCATION_NOTE), 0)
    # Untrusted content can imitate the markers, so only the outermost pair is the app's.
    opening_index, closing_index = text.find(f"{UNTRUSTED_OPENING}\n"), text.rfind(f"\n{UNTRUSTED_CLOSING}")
    if not 0 <= opening_index < closing_index or opening_index > max(available_chars, MAX_WARNING_CHARS):
        return text[:available_chars] + TRUNCATION_NOTE
    suffix = text[closing_index : closing_index + MAX_WARNING_CHARS]
    content_index = opening_index + len(UNTRUSTED_OPENING) + 1
    end_index = min(max(available_chars - len(suffix), content_index), closing_index)
    return text[:end_index] + suffix + TRUNCATION_NOTE


def _is_same_value(text: str, structured_content: Any) -> bool:
    """Return whether `text` repeats `structured_content`, as the MCP specification recommends."""
    try:
        value = parse_json(text)
    except MalformedJsonError:
        value = text
    return structured_content in (value, {"result": value}, {"result": text})


def _format_content_block(block: Any) -> str:
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"uri": str(uri)}:
            return f"[A link to {uri}]"
    return "[Content that is not text was left out.]"


def _build_result(text: str, *, is_error: bool) -> ToolResult:
    # JSON can carry a lone surrogate, which neither the state file nor a platform accepts.
    return ToolResult(text.encode(errors="replace").decode(), is_error)
