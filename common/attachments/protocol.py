"""What the worker and `parser_process` exchange. Each frame is its length in four bytes, then its content.

1. The worker sends the file.
2. The parser sends the file's texts, separated by `TEXT_SEPARATOR`, and the worker returns them redacted.
   So the parser never holds the secrets, and none is truncated or made a column's name before redaction.
3. The parser sends a JSON result, and then the rows of each of its tables as JSON.
"""

from typing import Any, NamedTuple

LENGTH_BYTES = 4
TEXT_SEPARATOR = "\0"


class Ambiguity(NamedTuple):
    column: str
    line_number: int
    text: str
    values_by_column: dict[str, Any]  # The cell's value in each of the alternative columns.


def encode_length(frame: bytes) -> bytes:
    return len(frame).to_bytes(LENGTH_BYTES)
