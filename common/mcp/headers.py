"""The routing headers of MCP revision 2026-07-28, which repeat parts of a tool call for proxies."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from common.net.json_values import JsonObject

KeyPath = tuple[str, ...]
HeaderMapping = dict[str, KeyPath]  # For each header name, the key path of its argument.

HEADER_ANNOTATION = "x-mcp-header"
HEADER_NAME_PATTERN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
DATA_KEYWORDS = ("const", "default", "enum", "examples")  # Their values are data, not subschemas.


def parse_header_mapping(schema: JsonObject) -> HeaderMapping | None:
    """Collect the header annotations of `schema`. Return None if one is invalid, which excludes the tool."""
    mapping: HeaderMapping = {}
    for key_path, subschema in _iter_annotated_schemas(schema, ()):
        name = subschema[HEADER_ANNOTATION]
        if not key_path or subschema.get("type") not in ("string", "integer", "boolean"):
            return None
        if not isinstance(name, str) or not HEADER_NAME_PATTERN.fullmatch(name):
            return None
        if (header_name := f"mcp-param-{name.lower()}") in mapping:
            return None
        mapping[header_name] = key_path
    return mapping


def build_call_headers(tool_name: str, arguments: JsonObject, mapping: HeaderMapping) -> dict[str, str]:
    headers = {"Mcp-Name": _encode_header_value(tool_name)}
    for header_name, key_path in mapping.items():
        value: Any = arguments
        for key in key_path:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str | int | float):
            headers[header_name] = _encode_header_value(
                value if isinstance(value, str) else json.dumps(value)
            )
    return headers


def _iter_annotated_schemas(
    node: Any, key_path: KeyPath | None
) -> Iterator[tuple[KeyPath | None, JsonObject]]:
    """Yield each annotated subschema with its key path, which is None below any keyword but `properties`."""
    if isinstance(node, list):
        for child in node:
            yield from _iter_annotated_schemas(child, None)
    elif isinstance(node, dict):
        if HEADER_ANNOTATION in node:
            yield key_path, node
        for keyword, child in node.items():
            if keyword == "properties" and isinstance(child, dict):
                for key, subschema in child.items():
                    yield from _iter_annotated_schemas(
                        subschema, None if key_path is None else (*key_path, key)
                    )
            elif keyword not in DATA_KEYWORDS:
                yield from _iter_annotated_schemas(child, None)


def _encode_header_value(value: str) -> str:
    has_base64_markers = value.startswith("=?base64?") and value.endswith("?=")
    if value.isascii() and value.isprintable() and value == value.strip() and not has_base64_markers:
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="
