"""Validates a value against a JSON Schema, and words each problem for the model."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from common.approval.values import Row, is_same_item, is_same_value, parse_timestamp
from common.errors import ToolCallError
from common.net.json_values import JsonObject

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

MAX_PROBLEMS = 10
MAX_PROBLEM_CHARS = 700
FORMAT_EXAMPLES = {
    "date": "a date such as 2026-03-31",
    "time": "a time such as 09:30",
    "date-time": "an RFC 3339 time such as 2026-03-31T09:30:00+02:00",
    "uuid": "the id of an existing row",
}
_OPEN_KEYWORDS = ("anyOf", "oneOf", "allOf", "additionalProperties", "patternProperties", "$ref")


def raise_problems(problems: Sequence[str]) -> None:
    """Raise `ToolCallError` unless `problems` is empty."""
    if problems:
        lines = [f"- {problem[:MAX_PROBLEM_CHARS]}" for problem in dict.fromkeys(problems)][:MAX_PROBLEMS]
        raise ToolCallError("\n".join(["Not run, and the user was not asked. Correct the call:", *lines]))


def get_body_fields(schema: JsonObject | None) -> JsonObject | None:
    """Return the schema of each field that a body can set, or None unless `schema` lists all of them."""
    if not schema or not isinstance(schema.get("properties"), dict) or any(map(schema.get, _OPEN_KEYWORDS)):
        return None
    return {name: item if isinstance(item, dict) else {} for name, item in schema["properties"].items()}


def forbid_unknown_fields(schema: Any) -> Any:
    """Return `schema` with its objects closed, because the app accepts and ignores an unknown field."""
    if not isinstance(schema, dict):
        return schema
    closed = dict(schema)
    for keyword in ("properties", "definitions", "$defs"):
        if isinstance(schema.get(keyword), dict):
            closed[keyword] = {name: forbid_unknown_fields(item) for name, item in schema[keyword].items()}
    if "items" in schema:
        closed["items"] = forbid_unknown_fields(schema["items"])
    return closed | {"additionalProperties": False} if get_body_fields(schema) else closed


def list_schema_problems(value: Any, schema: JsonObject, stored_row: Row | None = None) -> list[str]:
    """List how `value` violates `schema`, except in the values that `stored_row` already holds."""
    # Imported on first use, so that an idle worker stays small.
    from jsonschema import SchemaError
    from referencing.exceptions import Unresolvable

    try:
        errors = list(_build_validator(json.dumps(schema)).iter_errors(value))
    except (SchemaError, Unresolvable, RecursionError, re.error):
        return []  # The server's schema is faulty, so only the server can validate.
    return [
        problem
        for error in errors
        if not _is_stored_value(list(error.absolute_path), value, stored_row or {})
        for problem in _describe_error(error)
    ]


@lru_cache(maxsize=16)  # Checking a schema costs twenty times as much as validating a body against it.
def _build_validator(schema_text: str) -> "Validator":
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    schema, format_checker = json.loads(schema_text), FormatChecker(["date", "uuid"])
    format_checker.checks("date-time")(_is_timestamp)
    validator_class: type[Validator] = validators.validator_for(schema, default=Draft202012Validator)
    validator_class.check_schema(schema)
    # With the default registry, a $ref to a URL would be fetched.
    return validator_class(schema, format_checker=format_checker, registry=Registry())


def _is_timestamp(value: object) -> bool:
    return not isinstance(value, str) or bool((timestamp := parse_timestamp(value)) and timestamp.tzinfo)


def _is_stored_value(path: list[Any], body: Any, row: Row) -> bool:
    if not path or path[0] not in row:
        return False
    stored, sent = row[path[0]], body[path[0]]
    if len(path) > 1 and isinstance(stored, list) and isinstance(sent, list):
        return any(is_same_item(item, sent[path[1]]) for item in stored)
    return is_same_value(stored, sent) and (stored is None) == (sent is None)


def _describe_error(error: "ValidationError") -> Iterator[str]:
    location = error.json_path.removeprefix("$").removeprefix(".")
    prefix = f"{location}: " if location else ""
    schema: Any = error.schema
    instance: Any = error.instance
    shown_value = json.dumps(instance, ensure_ascii=False)[:80]
    if error.validator == "additionalProperties" and "patternProperties" not in schema:
        accepted = schema.get("properties", {})
        unknown = ", ".join(name[:40] for name in instance if name not in accepted)[:200]
        yield f"{prefix}unknown field {unknown}. The fields are: {', '.join(accepted)}."
    elif error.validator == "enum":
        choices = ", ".join(json.dumps(choice) for choice in schema["enum"] if choice is not None)
        yield f"{prefix}{shown_value} is not accepted. The values are: {choices}."
    elif error.validator in ("format", "pattern") and schema.get("format") in FORMAT_EXAMPLES:
        yield f"{prefix}{shown_value} must be {FORMAT_EXAMPLES[schema['format']]}."
    elif error.validator == "type":
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        yield f"{prefix}{shown_value} must be of type {' or '.join(types)}."
    else:
        yield f"{prefix}{error.message}."
