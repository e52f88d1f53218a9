"""The results of JSON-RPC requests and of tool calls."""

from dataclasses import dataclass

from common.net.json_values import JsonObject


@dataclass(frozen=True, slots=True)
class JsonRpcResponse:
    result: JsonObject
    error: JsonObject | None = None
    session_id: str | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    is_error: bool = False
