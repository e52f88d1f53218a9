"""Finds the tables of a sheet: each one's header and rows, without titles, totals and footers."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import median_high
from typing import NamedTuple

from common.attachments.dates import parse_date
from common.attachments.numbers import parse_number

Cell = str | float
_Numbers = Mapping[tuple[int, str], float]  # By column index and decimal convention.
SUM_TOLERANCE = 1e-3  # Relative. A broker rounds each row.
DATE_SAMPLE_SIZE = 200
NULL_TEXTS = frozenset(("", "-", "--", "---", "–", "—", "n/a", "N/A", "#N/A", "null", "NULL", "NaN"))
_TOTAL_LABEL = re.compile(
    r"(?:\w+ )?(?:(?:sub-?)?total(?:s|e|es)?|sum|summe|gesamt\w*|somme|suma|soma|合计|总计)\b.{0,30}",
    re.IGNORECASE,
)


class Line(NamedTuple):
    number: int
    cells: list[Cell]  # The last one is not empty.

    @property
    def filled_count(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def has_value(self) -> bool:
        return any(map(_is_value, self.cells))

    @property
    def has_date(self) -> bool:
        return any(parse_date(str(cell)) for cell in self.cells)

    @property
    def has_total_label(self) -> bool:
        return any(_TOTAL_LABEL.fullmatch(str(cell)) for cell in self.cells)

    @property
    def first_cell(self) -> Cell:
        return next(cell for cell in self.cells if cell != "")


class Sheet(NamedTuple):
    name: str
    delimiter: str  # Empty in a workbook.
    lines: list[Line]


@dataclass(slots=True)
class Section:
    header: Line | None
    rows: list[Line]
    skipped_lines: list[Line] = field(default_factory=list)
    possible_totals: list[Line] = field(default_factory=list)  # These are in `rows` too.

    @property
    def width(self) -> int:
        return max(line.filled_count for line in ([self.header] if self.header else self.rows))


@dataclass(slots=True)
class _ColumnSums:
    values: dict[tuple[int, str], float] = field(default_factory=dict)
    plain_row_count: int = 0  # Without the rows that resemble a total.

    def add_row(self, numbers: _Numbers, is_plain: bool) -> None:
        self.values |= {key: self.values.get(key, 0) + value for key, value in numbers.items()}
        self.plain_row_count += is_plain

    def matches_line(self, line: Line, numbers: _Numbers) -> bool:
        """Return whether `line`, which has `numbers`, is the total of these rows."""
        column_count = len({index for index, _ in numbers})
        match_count = len(
            {
                key[0]
                for key, value in numbers.items()
                if math.isclose(value, self.values.get(key, 0), rel_tol=SUM_TOLERANCE)
            }
        )
        has_date = line.has_date
        if line.has_total_label and not has_date:  # It may also have an average or a percentage.
            return self.plain_row_count > 0 and 2 * match_count > column_count
        # Any other line could be a repeated fill.
        return self.plain_row_count > 1 and match_count == column_count >= (2 if has_date else 1)


def split_sections(lines: Sequence[Line]) -> list[Section]:
    """Return the tables in `lines`. Every line that is no header and no row is in some `skipped_lines`."""
    blocks = _split_at_headers(lines)
    sections = [_build_section(block) for block in blocks]
    max_width = max((section.width for section in sections if section.rows), default=0)
    tables, skipped_lines = [], []
    for block, section in zip(blocks, sections, strict=True):
        # Such as "Account, 123" and "Period, 2026" above the table.
        is_metadata = (
            section.rows and section.width < max_width and (section.width <= 2 or not section.header)
        )
        if section.rows and not is_metadata:
            tables.append(section)
        else:
            skipped_lines += block
    if tables:
        tables[0].skipped_lines = sorted([*skipped_lines, *tables[0].skipped_lines], key=lambda line: line[0])
    return tables


def _is_value(cell: Cell) -> bool:
    if not isinstance(cell, str):
        return True
    return bool(re.search(r"\d", cell) and (parse_number(cell).values or parse_date(cell)))


def _split_at_headers(lines: Sequence[Line]) -> list[list[Line]]:
    """Start a block at each line that has labels where the previous row has numbers and dates."""
    blocks: list[list[Line]] = []
    previous_row: Line | None = None
    block_labels: list[list[Cell]] = []
    for line, next_line in zip_longest(lines, lines[1:]):
        if not blocks:
            blocks.append([])
        if line.has_value:
            previous_row = line
        elif line.cells not in block_labels and _is_new_header(line, previous_row, next_line):
            blocks.append([])
            previous_row, block_labels = None, [line.cells]
        elif not previous_row:
            block_labels.append(line.cells)
        blocks[-1].append(line)
    return [block for block in blocks if block]


def _is_new_header(line: Line, previous_row: Line | None, next_line: Line | None) -> bool:
    if line.cells[1:2] == ["Header"]:  # Interactive Brokers marks each section's header.
        return True
    if not previous_row:
        return False
    if line.filled_count > len(previous_row.cells):
        return True
    if next_line and next_line.has_value:
        has_same_shape = list(map(_is_value, previous_row.cells)) == list(map(_is_value, next_line.cells))
        if has_same_shape and line.number == previous_row.number + 1:
            return False  # A row with words in place of its numbers.
        if 1 < line.filled_count == len(next_line.cells) < len(previous_row.cells):
            return True
    pairs = zip(line.cells, previous_row.cells, strict=False)
    replacements = [cell for cell, previous_cell in pairs if _is_value(previous_cell)]
    return line.filled_count > 2 and bool(replacements) and NULL_TEXTS.isdisjoint(replacements)


def _build_section(lines: list[Line]) -> Section:
    typical_count = median_high([line.filled_count for line in lines if line.filled_count > 1] or [1])
    first_row_index = next(
        (
            index
            for index, line in enumerate(lines)
            if 2 * line.filled_count > typical_count and line.has_value
        ),
        len(lines),
    )
    labels = (line for line in lines[:first_row_index] if not line.has_value)
    header = max(labels, key=lambda line: line.filled_count, default=None)
    if header and 2 * header.filled_count <= typical_count:
        header = None
    body_index = lines.index(header) + 1 if header else first_row_index
    section = Section(header, [], lines[:body_index])
    if header:
        section.skipped_lines.pop()
    if header and body_index + 1 < len(lines) and _is_units_row(lines[body_index], lines[body_index + 1]):
        section.skipped_lines.append(lines[body_index])
        body_index += 1
    # A long export repeats its header.
    body = [line for line in lines[body_index:] if not (header and line.cells == header.cells)]
    _add_rows(section, body, typical_count)
    return section


def _is_units_row(line: Line, next_line: Line) -> bool:
    """Return whether `line` has labels, such as "EUR", above the numbers of `next_line`."""
    pairs = zip(line.cells, next_line.cells, strict=False)
    return not line.has_value and any(cell not in NULL_TEXTS and _is_value(below) for cell, below in pairs)


def _add_rows(section: Section, body: Sequence[Line], typical_count: int) -> None:
    """Add each line of `body` to the rows or to the skipped lines of `section`.

    A label alone does not make a total: TOTAL and SUM are tickers, and many funds have "Total" in their name.
    """
    candidates = {line.number for line in body if _may_be_annotation(line, typical_count)}
    plain_rows = [line for line in body if line.number not in candidates]
    if not candidates:
        section.rows = plain_rows
        return
    is_dated = bool(plain_rows) and all(line.has_date for line in plain_rows[:DATE_SAMPLE_SIZE])
    # The other columns need no sum.
    indexes = {
        index
        for line in body
        if line.number in candidates
        for index, _ in _parse_numbers(line, range(len(line.cells)))
    }
    table_sums, running_sums, group_sums = _ColumnSums(), _ColumnSums(), _ColumnSums()
    if body[0].number in candidates:  # A total may precede its rows.
        for line in plain_rows:
            table_sums.add_row(_parse_numbers(line, indexes), is_plain=True)
    for line in body:
        numbers = _parse_numbers(line, indexes)
        if line.number in candidates:
            is_total = any(
                sums.matches_line(line, numbers) for sums in (group_sums, running_sums, table_sums)
            )
            if is_total or _is_annotation(line, typical_count, is_dated):
                section.skipped_lines.append(line)
                group_sums = _ColumnSums()
                continue
            if not line.has_date:
                section.possible_totals.append(line)
        section.rows.append(line)
        for sums in (running_sums, group_sums):
            sums.add_row(numbers, is_plain=line.number not in candidates)


def _may_be_annotation(line: Line, typical_count: int) -> bool:
    """Return whether `line` resembles a total, a group's title or a footer."""
    if line.has_total_label or _is_short_label(line, typical_count) or str(line.first_cell).endswith(":"):
        return True
    is_sparse = line.cells[0] == "" and line.filled_count < typical_count
    return is_sparse and all(cell == "" or parse_number(cell).values for cell in line.cells)


def _is_short_label(line: Line, typical_count: int) -> bool:
    max_count = min(2 if typical_count > 4 else 1, typical_count - 1)
    return line.filled_count <= max_count and not _is_value(line.first_cell)


def _is_annotation(line: Line, typical_count: int, is_dated: bool) -> bool:
    """Return whether the shape of `line`, which is no sum of other rows, shows that it is not a row."""
    if _is_short_label(line, typical_count):
        # Among positions, a label with an amount in a later column is one too, such as cash.
        return is_dated or line.has_total_label or len(line.cells) <= 2 or not line.has_value
    if line.has_date or _is_value(line.first_cell):
        return False
    return is_dated or 2 * sum(cell not in NULL_TEXTS for cell in line.cells) <= typical_count


def _parse_numbers(line: Line, indexes: Container[int]) -> _Numbers:
    """Return the nonzero numbers of `line` in the columns `indexes`."""
    return {
        (index, convention): value
        for index, cell in enumerate(line.cells)
        if index in indexes
        for convention, value in parse_number(cell).values.items()
        if value
    }
