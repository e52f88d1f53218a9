"""Parses one endpoint's entry in the catalog: its body schema and its query parameters."""

import re
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from common.mcp.catalog_parser import FIELDS_LABEL, SCHEMA_LABEL
from common.net.json_values import JsonObject, parse_json_object

QUERY_LABEL = "  query params: "
DEFINITIONS_PATTERN = re.compile(r"  definitions.*?: (\{.*)")


@dataclass(frozen=True, slots=True)
class Endpoint:
    route: str  # Such as "PATCH /api/todos/{id}".
    schema: JsonObject | None  # Without types, if the entry has only field names.
    query_parameters: frozenset[str] | None  # None if the entry does not declare them.


def parse_endpoint(text: str, route: str) -> Endpoint:
    """Parse the entry of `route` in `text`, which is a module's page or the result of an endpoint lookup."""
    lines = list(dropwhile(lambda line: not line.startswith(f"{route} "), text.split("\n")))
    schema, query_parameters = None, None
    for line in takewhile(lambda line: line.startswith(" "), lines[1:]):
        if line.startswith(SCHEMA_LABEL):
            schema = parse_json_object(line.removeprefix(SCHEMA_LABEL)) or None
        elif line.startswith(FIELDS_LABEL):
            schema = _build_untyped_schema(line.removeprefix(FIELDS_LABEL))
        elif line.startswith(QUERY_LABEL):
            query_parameters = _parse_query_parameters(line.removeprefix(QUERY_LABEL))
        elif schema and (match := DEFINITIONS_PATTERN.match(line)):
            schema["definitions"] = parse_json_object(match[1])
    return Endpoint(route, schema, query_parameters)


def _build_untyped_schema(field_list: str) -> JsonObject | None:
    fields = re.findall(r"([\w-]+)(\*?)", field_list)
    required_names = [name for name, marker in fields if marker]
    return {"properties": {name: {} for name, _ in fields}, "required": required_names} if fields else None


def _parse_query_parameters(parameter_list: str) -> frozenset[str]:
    """Parse "a, b*" or "a (type): description; b* (type)"."""
    pattern = r"(?:^|; )(\w+)\*? \(" if "(" in parameter_list else r"\w+"
    return frozenset(re.findall(pattern, parameter_list))
