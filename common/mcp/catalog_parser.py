"""Parses the text of the app's catalog: the index of modules, and each module's page of endpoints."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from common.net.json_values import MalformedJsonError, parse_json

LEVELS_BY_LABEL = {"read-only": "r", "read+write": "rw", "full": "rwd"}
MODULE_PATTERN = re.compile(
    r"^([\w-]+) — (.{0,200}?) ?\((read-only|read\+write|full)\b.{0,40}?(\d{1,6}) endpoints?\).*", re.MULTILINE
)
ENDPOINT_PATTERN = re.compile(r"^(GET|POST|PUT|PATCH|DELETE) (/\S+)", re.MULTILINE)
SCHEMA_LABEL = "  body schema: "
FIELDS_LABEL = "  body fields: "
RETAINED_LABELS = ("body fields:", "query params:")
MAX_DESCRIPTION_CHARS = 70
MAX_MODULES = 200


@dataclass(frozen=True, slots=True)
class CatalogModule:
    name: str
    label: str
    level: str
    endpoint_count: int


def parse_index(index_text: str) -> dict[str, CatalogModule]:
    return {
        match[1]: CatalogModule(match[1], match[2], LEVELS_BY_LABEL[match[3]], int(match[4]))
        for match in islice(MODULE_PATTERN.finditer(index_text), MAX_MODULES)
    }


def parse_levels(index_text: str) -> dict[str, str]:
    """Return "r", "rw" or "rwd" for each module that the token can access."""
    return {module.name: module.level for module in parse_index(index_text).values()}


@lru_cache(maxsize=32)  # Every message needs the same few pages.
def condense_page(page_text: str) -> str:
    """Return a module's endpoints in a short form for the system prompt."""
    lines = []
    for line in page_text.split("\n"):
        if line.startswith(SCHEMA_LABEL):
            lines.append(FIELDS_LABEL + _condense_schema(line.removeprefix(SCHEMA_LABEL)))
        elif ENDPOINT_PATTERN.match(line) or line.lstrip().startswith(RETAINED_LABELS):
            lines.append(line)
    return "\n".join(_deduplicate_lines(lines))


def list_routes(page_text: str) -> list[str]:
    """List a page's routes, such as "PATCH /api/todos/{id}"."""
    return [match[0] for match in ENDPOINT_PATTERN.finditer(page_text)]


def normalise_route(route: str) -> str:
    """Remove the placeholders' names, which differ between releases."""
    return re.sub(r"\{\w+\}", "{}", route)


def find_route(page_text: str, methods: Collection[str], path: str) -> str | None:
    """Return the route that matches `path`. As in the app, a literal segment precedes a placeholder."""
    routes = [
        match[0]
        for match in ENDPOINT_PATTERN.finditer(page_text)
        if match[1] in methods and _is_template_match(match[2], path)
    ]
    return min(routes, key=lambda route: route.count("{"), default=None)


def split_path(path: str) -> list[str]:
    """Return the segments of `path` after /api/, without the query string."""
    return path.partition("?")[0].removeprefix("/api/").split("/")


def _is_template_match(path_template: str, path: str) -> bool:
    expected_segments, actual_segments = split_path(path_template), split_path(path)
    return len(expected_segments) == len(actual_segments) and all(
        expected.startswith("{") or expected == actual
        for expected, actual in zip(expected_segments, actual_segments, strict=True)
    )


def _deduplicate_lines(lines: list[str]) -> list[str]:
    """Replace a repeated field list with a reference, since POST and PATCH often share a long one."""
    first_endpoint_by_line: dict[str, str] = {}
    output_lines = []
    endpoint = ""
    for line in lines:
        if match := ENDPOINT_PATTERN.match(line):
            endpoint = match[0]
        elif line in first_endpoint_by_line:
            line = min(line, f"{line.partition(':')[0]}: as for {first_endpoint_by_line[line]}", key=len)
        else:
            first_endpoint_by_line[line] = endpoint
        output_lines.append(line)
    return output_lines


def _condense_schema(schema_text: str) -> str:
    """Reduce a JSON Schema to a field list. App releases before 0.0.15 print one under each write."""
    try:
        schema = parse_json(schema_text)
        required_names = schema.get("required", ())
        return ", ".join(
            f"{name}{'*' if name in required_names else ''}: "
            f"{_format_type(field_schema)}{_format_description(field_schema)}"
            for name, field_schema in schema["properties"].items()
        )
    except (MalformedJsonError, RecursionError, LookupError, TypeError, AttributeError):
        return "see otw_catalog"


def _format_description(field_schema: Any) -> str:
    """Keep a short description. Often only it states a date's format, and the app drops an invalid date."""
    match field_schema:
        case {"description": str(description)} if len(description) <= MAX_DESCRIPTION_CHARS:
            return f" ({' '.join(description.split()).rstrip('.')})"
    return ""


def _format_type(field_schema: Any) -> str:
    match field_schema:
        case {"enum": list(values)}:
            return "|".join(json.dumps(value) for value in values if value is not None)
        case {"format": "uuid" | "date" | "date-time" as format_name}:
            return str(format_name)
        case {"items": item_schema}:
            return f"[{_format_type(item_schema)}]"
        case {"type": str(type_name)} | {"type": [str(type_name), "null"]}:
            return type_name
    return "any"
