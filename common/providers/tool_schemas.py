"""Converts tool names and schemas to the subset that every provider accepts."""

import json
import re
import zlib
from functools import lru_cache
from typing import Any

from common.conversation import ToolDefinition
from common.net.json_values import JsonObject

VALID_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")
UNION_KEYWORDS = ("anyOf", "oneOf", "allOf")
REMOVED_KEYWORDS = {"$schema", "$id", "$comment", "$defs", "definitions", "$ref"}
JSON_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
MAX_SCHEMA_DEPTH = 32
MAX_SCHEMA_NODES = 2000  # Inlining can grow a schema exponentially. Later references are not resolved.


def describe_tool(tool: ToolDefinition, *, schema_key: str) -> JsonObject:
    """Return the tool's entry for a request body, with its schema under `schema_key`."""
    return {
        "name": to_wire_name(tool.name),
        "description": tool.description,
        schema_key: to_wire_schema(tool.schema),
    }


def to_wire_name(name: str) -> str:
    """Return a valid name that does not depend on the other tools, and so is stable between requests."""
    if VALID_NAME.fullmatch(name):
        return name
    checksum = zlib.crc32(name.encode(errors="replace"))
    return f"_{re.sub('[^a-zA-Z0-9_-]', '_', name)[:54]}_{checksum:08x}"


def to_wire_schema(schema: JsonObject) -> JsonObject:
    """Return an object schema with properties, no root union, no references, and a type for every value."""
    return _rewrite_serialised_schema(json.dumps(schema))


@lru_cache(maxsize=256)  # Every request has the same few schemas.
def _rewrite_serialised_schema(schema_json: str) -> JsonObject:
    schema = json.loads(schema_json)
    root = _flatten_unions(_SchemaRewriter(schema).rewrite_node(schema, ("#",), 0))
    return {key: value for key, value in root.items() if key not in ("enum", "not")} | {"type": "object"}


def _flatten_unions(schema: JsonObject) -> JsonObject:
    properties = dict(schema.get("properties", {}))
    required = list(schema.get("required", []))
    for keyword in UNION_KEYWORDS:
        branches = [_flatten_unions(branch) for branch in schema.pop(keyword, [])]
        variants_by_name: dict[str, list[JsonObject]] = {}
        for branch in branches:
            for name, variant in branch["properties"].items():
                if variant not in variants_by_name.setdefault(name, []):
                    variants_by_name[name].append(variant)
        for name, variants in variants_by_name.items():
            properties.setdefault(name, variants[0] if len(variants) == 1 else {"anyOf": variants})
        if required_sets := [set(branch.get("required", [])) for branch in branches]:
            combine_sets = set.union if keyword == "allOf" else set.intersection
            required += sorted(combine_sets(*required_sets))
    return (
        schema | {"properties": properties} | ({"required": [*dict.fromkeys(required)]} if required else {})
    )


class _SchemaRewriter:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._node_count = 0

    def rewrite_node(self, schema: Any, visited_references: tuple[str, ...], depth: int) -> JsonObject:
        self._node_count += 1
        if not isinstance(schema, dict) or depth > MAX_SCHEMA_DEPTH:
            return {"type": "object"}
        result = {key: value for key, value in schema.items() if key not in REMOVED_KEYWORDS}
        reference = schema.get("$ref")
        if (
            isinstance(reference, str)
            and reference not in visited_references
            and self._node_count < MAX_SCHEMA_NODES
        ):
            target = self._resolve_reference(reference)
            return self.rewrite_node(target | result, (*visited_references, reference), depth + 1)

        def rewrite_child(child: Any) -> JsonObject:
            return self.rewrite_node(child, visited_references, depth + 1)

        if isinstance(properties := result.pop("properties", None), dict):
            result["properties"] = {name: rewrite_child(child) for name, child in properties.items()}
        if isinstance(required := result.pop("required", None), list):
            result["required"] = [name for name in required if isinstance(name, str)]
        for keyword in (*UNION_KEYWORDS, "prefixItems"):
            if isinstance(children := result.pop(keyword, None), list) and children:
                result[keyword] = [rewrite_child(child) for child in children]
        for keyword in ("items", "additionalProperties", "not"):
            if result.get(keyword) and isinstance(result[keyword], dict):
                result[keyword] = rewrite_child(result[keyword])
        if not any(keyword in result for keyword in UNION_KEYWORDS):
            result["type"] = _infer_type(result)
        if depth and result.get("type") == "object" and not result.get("properties"):
            result.setdefault("additionalProperties", True)  # Gemini otherwise always sends {}.
        if result.get("type") == "array":
            result.setdefault("items", {})
        return result

    def _resolve_reference(self, reference: str) -> JsonObject:
        node: Any = self._root
        for key in reference.split("/")[1:]:
            node = node.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}


def _infer_type(schema: JsonObject) -> Any:
    """Return the declared or inferred type. An unconstrained value, such as a request body, is an object."""
    declared_type = schema.get("type")
    if isinstance(declared_type, list):
        non_null_types = [name for name in declared_type if name != "null"]
        if len(non_null_types) == 1:
            return non_null_types[0]
    if declared_type:
        return declared_type
    options = schema.get("enum")
    example = (
        options[0] if isinstance(options, list) and options else schema.get("const", schema.get("default"))
    )
    return "array" if "items" in schema else JSON_TYPE_NAMES.get(type(example), "object")
