"""Gives the columns of a section their names and types.

A cell such as 1.234 or 01/02/2026 has several values. The other cells of its column decide, then the other
columns. If nothing does, the column is unusable, and each convention gets a column of its own.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from anyascii import anyascii

from common.attachments.dates import parse_date
from common.attachments.layout import NULL_TEXTS, Cell, Line, Section, Sheet, split_sections
from common.attachments.limits import MAX_TABLES
from common.attachments.numbers import DECIMAL_POINT, parse_number
from common.attachments.protocol import Ambiguity
from common.errors import UserFacingError
from common.i18n.messages import attachments as messages

MAX_NAME_CHARS = 40
MAX_NOTED_LINES = 8
KIND_SAMPLE_SIZE = 200
_DATE_LABEL = re.compile(
    r"(?:dat[eao]|datum|time|timestamp|fecha|ri_qi|shi_jian|_at)(?:_utc|_ms|_\d)?$|^date_"
)
_IDENTIFIER_LABEL = re.compile(r"(?:^|_)(?:id|symbol|ticker|isin|cusip|wkn|dai_ma)$")
_FRACTIONAL_PRICE = re.compile(r"\d{2,3}'\d{3}")  # 110'165 is a bond future at 110 and 16.5/32.
# The words that SQLite does not accept as an unquoted column name, and that a header may plausibly be.
_RESERVED_NAME = re.compile(
    "add|all|and|as|case|check|commit|default|delete|drop|else|escape|exists|from|group|having|in|index|"
    "insert|into|is|join|limit|not|null|on|or|order|references|returning|select|set|table|then|to|"
    "transaction|union|unique|update|using|values|when|where"
)


@dataclass(slots=True)
class UploadedTable:
    sheet_name: str
    columns: dict[str, str] = field(default_factory=dict)  # The types are those of `query.tables.Table`.
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    ambiguities: list[Ambiguity] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # For the model.
    skipped_lines: list[Line] = field(default_factory=list)


@dataclass(slots=True)
class _Column:
    name: str
    cells: list[Cell | None]
    kind: str = "text"  # Or "number" or "date", if at least half of the distinct cells are that.
    conventions: set[str] = field(default_factory=set)  # Those under which every such cell is valid.

    def parse_cell(self, cell: Cell) -> Mapping[str, Any]:
        if self.kind == "date":
            return parse_date(_format_text(cell), allows_digits=bool(_DATE_LABEL.search(self.name)))
        if "price" in self.name and _FRACTIONAL_PRICE.fullmatch(str(cell)):
            return {}
        return parse_number(cell).values if self.kind == "number" else {}

    def iter_distinct_cells(self) -> Iterator[Cell]:
        return (cell for cell in dict.fromkeys(self.cells) if cell is not None)


def build_tables(sheets: Sequence[Sheet]) -> list[UploadedTable]:
    """Return the tables of `sheets`, the largest first."""
    sections = [(section, sheet) for sheet in sheets for section in split_sections(sheet.lines)]
    if not sections:
        raise UserFacingError(messages.NO_ROWS())
    if len(sections) > MAX_TABLES:
        raise UserFacingError(messages.TOO_MANY_TABLES(max_tables=MAX_TABLES))
    tables = (_build_table(section, sheet.name, sheet.delimiter) for section, sheet in sections)
    return sorted(tables, key=lambda table: -len(table.rows) * len(table.columns))


def _build_table(section: Section, sheet_name: str, delimiter: str) -> UploadedTable:
    table = UploadedTable(sheet_name, skipped_lines=section.skipped_lines)
    if section.possible_totals:
        line_numbers = ", ".join(str(line.number) for line in section.possible_totals[:MAX_NOTED_LINES])
        table.notes.append(
            f"Rows that resemble a total but are no sum of other rows: {len(section.possible_totals)} (line "
            f"{line_numbers}; the first begins with {str(section.possible_totals[0].first_cell)[:40]!r}). "
            "They are in the table. Exclude any that is a total, and say so if that affects the answer."
        )
    columns = list(_iter_columns(section, delimiter))
    used_names = {column.name for column in columns}
    value_lists = []
    for column in columns:
        conventions = _select_conventions(column, columns, delimiter)
        for name, values in _iter_converted_columns(table, section, column, conventions, used_names):
            table.columns[name] = _get_column_type(column, values)
            value_lists.append(values)
    table.rows = list(zip(*value_lists, strict=True))
    return table


def _iter_columns(section: Section, delimiter: str) -> Iterator[_Column]:
    labels = section.header.cells if section.header else []
    widest_row = max(section.rows, key=lambda line: len(line.cells))
    if (
        delimiter and labels and len(widest_row.cells) > len(labels)
    ):  # An unquoted delimiter shifts the cells.
        raise UserFacingError(
            messages.TOO_MANY_CELLS(
                line_number=widest_row.number, cell_count=len(widest_row.cells), column_count=len(labels)
            )
        )
    used_names: set[str] = set()
    for index in range(max(len(labels), len(widest_row.cells))):
        label = str(labels[index]) if index < len(labels) else ""
        cells = [_get_cell(line, index) for line in section.rows]
        if label or any(cell is not None for cell in cells):
            column = _Column(_reserve_name(_to_identifier(label) or f"column_{index + 1}", used_names), cells)
            if not _IDENTIFIER_LABEL.search(column.name):
                _detect_kind(column)
            yield column


def _get_cell(line: Line, index: int) -> Cell | None:
    cell = line.cells[index] if index < len(line.cells) else ""
    if isinstance(cell, str) and cell.startswith('="') and cell.endswith('"'):  # It stops Excel's conversion.
        cell = cell[2:-1]
    return None if cell in NULL_TEXTS else cell


def _to_identifier(label: str) -> str:
    spaced_label = re.sub(r"([\u4e00-\u9fff])", r" \1 ", label[: 4 * MAX_NAME_CHARS].replace("%", " pct "))
    name = "_".join(re.findall(r"[a-z0-9]+", anyascii(spaced_label).lower()))[:MAX_NAME_CHARS]
    return f"{name}_" if _RESERVED_NAME.fullmatch(name) else f"_{name}" if name[:1].isdigit() else name


def _reserve_name(name: str, used_names: set[str]) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    unique_name = next(candidate for candidate in candidates if candidate not in used_names)
    used_names.add(unique_name)
    return unique_name


def _detect_kind(column: _Column) -> None:
    cells = list(column.iter_distinct_cells())
    sample = cells[:: len(cells) // KIND_SAMPLE_SIZE + 1]
    for column.kind in ("date", "number"):
        if sample and 2 * sum(bool(column.parse_cell(cell)) for cell in sample) >= len(sample):
            key_sets = {frozenset(values) for cell in cells if (values := column.parse_cell(cell))}
            column.conventions = set(frozenset.intersection(*key_sets))
            return
    column.kind = "text"


def _select_conventions(column: _Column, columns: Sequence[_Column], delimiter: str) -> set[str]:
    peers = (other.conventions for other in columns if other.kind == column.kind)
    conventions = column.conventions.intersection(*peers) or column.conventions
    # 1.234 between commas is standard CSV.
    is_standard = delimiter == "," and not any("," in str(cell) for cell in column.cells)
    return {DECIMAL_POINT} if is_standard and DECIMAL_POINT in conventions else conventions


def _iter_converted_columns(
    table: UploadedTable, section: Section, column: _Column, conventions: set[str], used_names: set[str]
) -> Iterator[tuple[str, list[Any]]]:
    """Yield the names and values of the columns that `column` becomes, and add its notes to `table`."""
    values_by_cell: dict[Cell | None, Any] = {None: None}
    ambiguous_cells: dict[Cell, Mapping[str, Any]] = {}
    text_cells = []
    for cell in column.iter_distinct_cells():
        values = {
            convention: value
            for convention, value in column.parse_cell(cell).items()
            if convention in conventions or not conventions
        }
        values_by_cell[cell] = next(iter(values.values()), _format_text(cell))
        if not values:
            text_cells.append(cell)
        elif len(set(values.values())) > 1:
            ambiguous_cells[cell] = values
    if text_cells and column.kind != "text":
        line_number = section.rows[column.cells.index(text_cells[0])].number
        table.notes.append(
            f"{column.name} is text, because line {line_number} has {str(text_cells[0])[:40]!r}, which is no "
            f"{column.kind}. Tell the user if that affects the answer."
        )

    def list_values(convention: str = "") -> list[Any]:
        values = (
            ambiguous_cells[cell].get(convention) if cell in ambiguous_cells else values_by_cell[cell]
            for cell in column.cells
        )
        return [_format_text(value) if text_cells and value is not None else value for value in values]

    if ambiguous_cells:
        cell, values = next((cell, dict(values)) for cell, values in ambiguous_cells.items())
        names = {
            convention: _reserve_name(f"{column.name}_{convention}", used_names) for convention in values
        }
        line_number = section.rows[column.cells.index(cell)].number
        alternatives = {names[convention]: value for convention, value in values.items()}
        table.ambiguities.append(Ambiguity(column.name, line_number, str(cell), alternatives))
        yield from ((name, list_values(convention)) for convention, name in names.items())
    else:
        yield column.name, list_values()
    if column.kind == "number":
        units = {cell: parse_number(cell).unit for cell in column.iter_distinct_cells()}
        if len(distinct_units := set(units.values()) - {""}) > (0 if text_cells else 1):
            unit_name = _reserve_name(f"{column.name}_unit", used_names)
            table.notes.append(f"{column.name} has units. Group by {unit_name} for a total.")
            yield unit_name, [None if cell is None else units[cell] or None for cell in column.cells]
        elif distinct_units:
            table.notes.append(f"{column.name} is in {distinct_units.pop()}.")


def _get_column_type(column: _Column, values: Sequence[Any]) -> str:
    values = [value for value in values if value is not None]
    if column.kind == "number" and not any(isinstance(value, str) for value in values):
        return "real"
    if column.kind == "date" and all(re.match(r"\d{4}-\d\d-\d\d", value) for value in values):
        return "timestamp" if any(" " in value for value in values) else "date"
    return "text"


def _format_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")
