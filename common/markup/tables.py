"""Formats a table for a phone screen: a narrow one as a grid, others with one line or one record per row."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from common.markup.document import BOLD, LINK, STRIKE, Paragraph, Span, join_span_text, merge_spans
from common.markup.inline import parse_inline
from common.markup.links import UrlFilter

MAX_GRID_WIDTH_CHARS = 34
MAX_LINE_COLUMNS = 4  # With more, a reader cannot match a cell to the header by its position.
MAX_LABEL_CHARS = 60  # A longer header is shown once, instead of in every record.

_COLUMN_SEPARATOR = "  "
_CELL_SEPARATOR = " | "  # A middle dot between two numbers would read as a multiplication.
_EMPTY_CELL = [Span("—")]
_NUMERIC_CELL = re.compile(r"[-+−(]?[$€£¥]?[-+−]?\d[\d.,' ]*[%$€£¥kKMRx)]?|[-–—]?")

Row = Sequence[Sequence[Span]]


def format_table(
    source_rows: Sequence[Sequence[str]], template: Paragraph, url_filter: UrlFilter
) -> list[Paragraph]:
    """Format the header, delimiter and data rows in `source_rows`, with the attributes of `template`."""
    source_header, delimiters, *source_data = source_rows
    header, *rows = (
        [parse_inline(cell, url_filter) for cell in row] for row in (source_header, *source_data)
    )
    if grid := _format_grid([header, *rows], delimiters):
        return [Paragraph([Span(grid)], template.separator, is_code_block=True)]
    if len(header) <= MAX_LINE_COLUMNS:
        return [
            replace(
                template, spans=spans, separator="\n" if index else template.separator, has_bullet=index > 0
            )
            for index, spans in enumerate(_iter_lines(header, rows))
        ]
    records = filter(None, map(merge_spans, _iter_records(header, rows)))
    return [
        replace(template, spans=spans, separator="\n\n" if index else template.separator)
        for index, spans in enumerate(records)
    ]


def _format_grid(rows: Sequence[Row], delimiters: Sequence[str]) -> str | None:
    """Return the table as aligned text, or None if a grid cannot represent it."""
    if max(map(len, rows)) > MAX_GRID_WIDTH_CHARS // len(_COLUMN_SEPARATOR):
        return None
    if any(span.style & (LINK | STRIKE) for row in rows for cell in row for span in cell):
        return None  # A code block can show neither style.
    if any("\n" in span.text for row in rows for cell in row for span in cell):
        return None
    columns = list(zip_longest(*([join_span_text(cell) for cell in row] for row in rows), fillvalue=""))
    widths = [max(map(_get_display_width, column)) for column in columns]
    if sum(widths) + len(_COLUMN_SEPARATOR) * (len(widths) - 1) > MAX_GRID_WIDTH_CHARS:
        return None
    padded_columns = []
    for column, width, delimiter in zip(columns, widths, [*delimiters, *[""] * len(columns)], strict=False):
        is_numeric = all(map(_NUMERIC_CELL.fullmatch, column[1:]))
        is_right_aligned = not delimiter.startswith(":") and (is_numeric or delimiter.endswith(":"))
        cells = [_pad_cell(cell, width, is_right_aligned) for cell in column]
        padded_columns.append([cells[0], "-" * width, *cells[1:]])
    return "\n".join(_COLUMN_SEPARATOR.join(line).rstrip() for line in zip(*padded_columns, strict=True))


def _pad_cell(cell: str, width: int, is_right_aligned: bool) -> str:
    padding = " " * (width - _get_display_width(cell))
    return padding + cell if is_right_aligned else cell + padding


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing_chars = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing_chars)


def _iter_lines(header: Row, rows: Sequence[Row]) -> Iterator[list[Span]]:
    """Yield the header in bold, then each row as a line. Only trailing empty cells are omitted."""
    for row in (header, *rows):
        cell_count = max((index + 1 for index, cell in enumerate(row) if cell), default=0)
        line = _join_cells([cell or _EMPTY_CELL for cell in row[:cell_count]], _CELL_SEPARATOR)
        if line:
            yield merge_spans(_apply_bold(line) if row is header else line)


def _iter_records(header: Row, rows: Sequence[Row]) -> Iterator[list[Span]]:
    labels = [cell if len(join_span_text(cell)) <= MAX_LABEL_CHARS else [] for cell in header]
    used_columns = {index for row in rows for index, cell in enumerate(row) if cell}
    if any(cell and not (labels[index] and index in used_columns) for index, cell in enumerate(header)):
        yield _join_cells(header, _CELL_SEPARATOR)  # One of the header cells would appear in no record.
    for row in rows:
        lines = [
            [*labels[index], Span(": "), *cell] if index < len(labels) and labels[index] else cell
            for index, cell in enumerate(row)
            if cell
        ]
        title = [span for line in lines[:1] for span in _apply_bold(line)]
        yield _join_cells([title, _join_cells(lines[1:], _CELL_SEPARATOR)], "\n")


def _apply_bold(spans: Sequence[Span]) -> list[Span]:
    return [Span(text, style or BOLD) for text, style in spans]


def _join_cells(cells: Row, separator: str) -> list[Span]:
    return [span for cell in cells if cell for span in (Span(separator), *cell)][1:]
