"""A tool call in the normalised form that is both displayed and sent."""

import json
from dataclasses import dataclass, replace
from typing import Any

from common.conversation import ToolDefinition
from common.errors import ToolCallError
from common.net.json_values import JsonSyntaxError, MalformedJsonError, get_depth, parse_json

READ_TOOL, COMPUTE_TOOL, WRITE_TOOL = "otw_read", "otw_compute", "otw_write"
APP_TOOLS = (READ_TOOL, COMPUTE_TOOL, WRITE_TOOL)
# An older app ignores `validate_only` and runs the write. An idempotency key would invite a second send.
RESERVED_ARGUMENTS = ("validate_only", "idempotency_key")
MAX_BODY_DEPTH = 64
MAX_TITLE_CHARS = 200


@dataclass(frozen=True, slots=True)
class ToolRequest:
    tool: str
    arguments: dict[str, Any]

    @property
    def path(self) -> str:
        path = self.arguments.get("path")
        return path if self.tool in APP_TOOLS and isinstance(path, str) else ""

    @property
    def method(self) -> str:
        method = {READ_TOOL: "GET", COMPUTE_TOOL: "POST"}.get(self.tool) or self.arguments.get("method")
        return method if self.path and isinstance(method, str) else ""

    @property
    def title(self) -> str:
        """One printable line for the audit trail and notices. Only a prompt shows the whole call."""
        title = f"{self.method} {self.path}" if self.method else self.tool
        return "".join(filter(str.isprintable, title))[:MAX_TITLE_CHARS]


def strip_reserved_arguments(tool: ToolDefinition) -> ToolDefinition:
    properties = tool.schema.get("properties")
    if tool.name not in APP_TOOLS or not isinstance(properties, dict):
        return tool
    offered = {name: schema for name, schema in properties.items() if name not in RESERVED_ARGUMENTS}
    return replace(tool, schema={**tool.schema, "properties": offered})


def normalise_request(tool: str, raw_arguments: dict[str, Any]) -> ToolRequest:
    """Return the call as the app will interpret it, or raise `ToolCallError`."""
    arguments = dict(raw_arguments)
    if isinstance(path := arguments.get("path"), str) and "#" in path:
        # The app checks the whole path, but routes by the part before the #.
        raise ToolCallError("Not run: a path cannot hold '#'. Write it as %23 if it is part of a value.")
    if tool in APP_TOOLS:
        for name in RESERVED_ARGUMENTS:
            arguments.pop(name, None)
        if isinstance(method := arguments.get("method"), str):
            arguments["method"] = method.upper()
        if "body" in arguments:
            arguments["body"] = _parse_body(arguments["body"])
    return ToolRequest(tool, arguments)


def _parse_body(body: Any) -> Any:
    """Decode a string that contains JSON, because the app passes it on verbatim and it acts as that JSON."""
    while isinstance(body, str):
        try:
            body = parse_json(body)
        except JsonSyntaxError:
            break
        except MalformedJsonError:
            raise ToolCallError(
                "Not run: the body is nested too deeply, or holds too long a number."
            ) from None
    if get_depth(body) > MAX_BODY_DEPTH:
        raise ToolCallError(f"Not run: the body is nested more than {MAX_BODY_DEPTH} levels deep.")
    try:
        json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ToolCallError("Not run: the body is not valid JSON.") from None
    return body
