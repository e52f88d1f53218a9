"""Bounded parsing of untrusted JSON, and typed access to its fields."""

import json
import math
from typing import Any, TypeVar

T = TypeVar("T")
JsonObject = dict[str, Any]

MAX_JSON_DEPTH = 64
MAX_QUANTITY = 1e9


class MalformedJsonError(Exception):
    """The JSON cannot be parsed, or does not have the structure that its format prescribes."""


class JsonSyntaxError(MalformedJsonError):
    """The text is not JSON."""


class JsonTooDeepError(MalformedJsonError):
    """The nesting exceeds the caller's limit or the interpreter's recursion limit."""


def parse_json(text: str | bytes, max_depth: int | None = None) -> Any:
    """Parse `text`, raising only `MalformedJsonError`, whose traceback never quotes the input."""
    try:
        value = json.loads(text)
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise JsonSyntaxError from None
    except RecursionError:
        raise JsonTooDeepError from None
    except ValueError:  # An integer has more digits than the interpreter converts.
        raise MalformedJsonError from None
    if max_depth is not None and get_depth(value) > max_depth:
        raise JsonTooDeepError
    return value


def parse_json_object(text: str | bytes, max_depth: int | None = None) -> JsonObject:
    """Return the object in `text`, or an empty one for any other input. Only `JsonTooDeepError` is raised."""
    try:
        value = parse_json(text, max_depth)
    except JsonTooDeepError:
        raise
    except MalformedJsonError:
        return {}
    return value if isinstance(value, dict) else {}


def dump_compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def get_depth(value: Any) -> int:
    """Count the levels of objects and arrays in `value`, without recursion. A scalar has depth 0."""
    depth = 0
    containers = [value] if isinstance(value, (dict, list)) else []
    while containers:
        depth += 1
        containers = [
            child
            for parent in containers
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    return depth


def get_field(parent: object, key: str, field_type: type[T]) -> T:
    """Return `parent[key]`, or the empty value of `field_type` if the field is missing or null.

    Raise `MalformedJsonError` if `parent` is not an object or the field has another type.
    """
    if not isinstance(parent, dict):
        raise MalformedJsonError
    value = parent.get(key)
    if value is None:
        return field_type()
    if not isinstance(value, field_type):
        raise MalformedJsonError
    return value


def get_quantity(parent: JsonObject, key: str) -> float | None:
    """Return a count or a price. An invalid one is None, so that it does not fail the whole response."""
    value = parent.get(key)
    return value if isinstance(value, int | float) and 0 <= value < MAX_QUANTITY else None


def repair_surrogates(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, which cannot be stored or sent."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def sanitize_json(value: Any, depth: int = 1) -> Any:
    """Return a copy of `value` that can be serialised as strict JSON in UTF-8.

    Raise `MalformedJsonError` for a non-finite number, or for nesting deeper than `MAX_JSON_DEPTH`.
    """
    if isinstance(value, str):
        return repair_surrogates(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise MalformedJsonError
    if not isinstance(value, dict | list):
        return value
    if depth > MAX_JSON_DEPTH:
        raise JsonTooDeepError
    if isinstance(value, list):
        return [sanitize_json(item, depth + 1) for item in value]
    return {repair_surrogates(key): sanitize_json(item, depth + 1) for key, item in value.items()}
