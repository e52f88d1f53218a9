"""Splits CSV and TSV text into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from common.errors import UserFacingError
from common.i18n.messages import attachments as messages

DELIMITERS = "\t;|,"  # On a tie, the earlier one wins.
SAMPLE_ROW_COUNT = 200


def iter_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of its first line."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line_number = 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error:
        raise UserFacingError(messages.INVALID_QUOTES(line_number=line_number)) from None


def detect_delimiter(text: str) -> str:
    """Return the delimiter that gives a header and the most cells in rows of one width.

    `csv.Sniffer` is misled by title rows and by decimal commas.
    """
    return max(DELIMITERS, key=lambda delimiter: _score_delimiter(text, delimiter))


def is_delimited(text: str) -> bool:
    """Return whether `text`, which its filename does not declare as a table, is clearly one."""
    lines = [line for line in text.split("\n", SAMPLE_ROW_COUNT)[:SAMPLE_ROW_COUNT] if line.strip()]
    counts_by_delimiter = ({line.count(delimiter) for line in lines} for delimiter in "\t;,")
    return len(lines) > 2 and any(len(counts) == 1 and min(counts) > 2 for counts in counts_by_delimiter)


def _score_delimiter(text: str, delimiter: str) -> tuple[bool, int]:
    rows = []
    with suppress(UserFacingError):  # The rows before a quoting error still count.
        for _, cells in islice(iter_rows(text, delimiter), SAMPLE_ROW_COUNT):
            rows.append(cells)
    row_counts = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not row_counts:
        return False, 0
    score, width = max((row_count * (width - 1), width) for width, row_count in row_counts.items())
    has_header = any(
        len(cells) >= max(width - 1, 2) and not any(re.match(r"-?\d", cell) for cell in cells)
        for cells in rows
    )
    return has_header, score
