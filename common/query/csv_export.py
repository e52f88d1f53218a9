"""Exports a query's rows as a CSV file whose text cells no spreadsheet evaluates as formulas."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from common.query.column_summary import format_decimal, has_several_currencies, summarize_column

_MAX_SUMMARY_COLUMNS = 12
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)%?", re.ASCII)
# A spreadsheet whose locale separates by semicolon ignores our quotes, and starts a cell after a delimiter.
_CELL_START = re.compile(
    r"(?:\A|(?<=[;\t\r\n]))(?=[\s\"\x00-\x1f\u200b-\u200f\ufeff]{0,1000}+(.))", re.DOTALL
)


@dataclass(frozen=True, slots=True)
class CsvExport:
    content: bytes
    summary: str  # For the model, which does not see the file.


def export_csv(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> CsvExport:
    output = io.StringIO()
    csv.writer(output).writerows(map(_format_cell, row) for row in (columns, *rows))
    summaries = islice(_iter_column_summaries(columns, rows), _MAX_SUMMARY_COLUMNS)
    header = f"A CSV file of {len(rows)} row(s) and {len(columns)} column(s)."
    # Excel reads UTF-8 only after a byte order mark.
    return CsvExport(output.getvalue().encode("utf-8-sig", "replace"), "\n".join([header, *summaries]))


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, int | float) and math.isfinite(value):
        return format_decimal(value)
    text = str(value)
    return text if _SIGNED_NUMBER.fullmatch(text) else _CELL_START.sub(_get_formula_escape, text)


def _get_formula_escape(match: re.Match[str]) -> str:
    return "'" if unicodedata.normalize("NFKC", match[1]).startswith(("=", "+", "-", "@")) else ""


def _iter_column_summaries(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    has_sum = not has_several_currencies(columns, rows)
    for index, name in enumerate(columns):
        values = [row[index] for row in rows if row[index] is not None]
        numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
        if numbers and len(numbers) == len(values):
            yield summarize_column(name, numbers, has_sum=has_sum)
