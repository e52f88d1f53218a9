"""Separates the JSON in one of the app's results from the lines and markers around it."""

import re
from dataclasses import dataclass, field
from typing import Any

from common.mcp.results import UNTRUSTED_CLOSING, UNTRUSTED_OPENING
from common.net.json_values import MalformedJsonError, parse_json

WARNING_PREFIXES = ("warning: ", "server warnings: ")
NOTE_PREFIX = "note: "
OVERSIZED_PREFIXES = ("[response too large", "[response exceeds", "response too large")
OMITTED_PATTERN = re.compile(r"\[(\d{1,12}) items omitted")
HEAD_NOTE_PATTERN = re.compile(r"\d items, kept first \d")
IGNORED_PARAMETER_PATTERN = re.compile(r"query param `([^`]*)`")


@dataclass(frozen=True, slots=True)
class ParsedResult:
    value: Any = None
    has_json: bool = False
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    is_truncated: bool = False  # By the app's size limits, or by `head`.
    omitted_counts: dict[str, int] = field(default_factory=dict)  # The length of each omitted top-level list.
    ignored_parameters: tuple[str, ...] = ()


def parse_result_text(text: str) -> ParsedResult:
    lines = text.split("\n")  # The app's JSON is on one line, so no stored value can imitate another line.
    warnings = tuple(line for line in lines if line.startswith(WARNING_PREFIXES))
    notes = tuple(line for line in lines if line.startswith(NOTE_PREFIX))
    if UNTRUSTED_OPENING in lines and UNTRUSTED_CLOSING in lines:
        lines = lines[lines.index(UNTRUSTED_OPENING) + 1 : lines.index(UNTRUSTED_CLOSING)]
    body = "\n".join(line for line in lines if not line.startswith((*WARNING_PREFIXES, NOTE_PREFIX)))
    try:
        value, has_json = parse_json(body), True
    except MalformedJsonError:
        value, has_json = None, False
    omitted_counts = _count_omitted_items(value)
    return ParsedResult(
        value=value,
        has_json=has_json,
        warnings=warnings,
        notes=notes,
        is_truncated=bool(omitted_counts)
        or body.startswith(OVERSIZED_PREFIXES)
        or any(map(HEAD_NOTE_PATTERN.search, notes)),
        omitted_counts=omitted_counts,
        ignored_parameters=tuple(
            name
            for line in warnings
            if line.startswith(WARNING_PREFIXES[0])
            for name in IGNORED_PARAMETER_PATTERN.findall(line)
        ),
    )


def _count_omitted_items(value: Any) -> dict[str, int]:
    if not isinstance(value, dict) or "_truncated" not in value:
        return {}
    return {
        key: int(match[1])
        for key, child in value.items()
        if isinstance(child, str) and (match := OMITTED_PATTERN.match(child))
    }
