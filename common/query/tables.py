"""A table that a query can read: its columns, and a function that loads its rows on demand."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from common.query.times import TIMESTAMP_PATTERN

CURRENCY_COLUMN = "currency"

Row = dict[str, Any]


class UnknownValues(NamedTuple):
    """Cells that are NULL because their value is unknown. An aggregate that depends on one fails."""

    columns: Sequence[str]
    row_indexes: Sequence[int]
    explanation: str  # For the model, with the alternative.


@dataclass(frozen=True, slots=True)
class TableData:
    rows: Sequence[Row]
    notes: Sequence[str] = ()  # For the model. They precede the result.
    unknown_values: UnknownValues | None = None


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    columns: Mapping[str, str]  # The types are text, real, integer, boolean, date, timestamp and json.
    # Takes the columns that the query uses. It returns every row, or raises `ToolCallError`.
    load: Callable[[frozenset[str]], Awaitable[TableData]]
    amount_columns: frozenset[str] = frozenset()  # Those in the row's `currency`.
    hint: str = ""
    is_listed: bool = True  # Whether the tool's description has it.


def build_static_table(name: str, rows: Sequence[Row], notes: Sequence[str] = ()) -> Table:
    """Return an unlisted table of `rows`. If they have a currency, every number may be an amount."""
    names = dict.fromkeys(column for row in rows for column in row)
    columns = {column: _infer_type([row.get(column) for row in rows]) for column in names}
    amount_columns = frozenset(column for column, column_type in columns.items() if column_type == "real")

    async def load(_used_columns: frozenset[str]) -> TableData:
        return TableData(rows, notes)

    return Table(name, columns, load, amount_columns, is_listed=False)


def _infer_type(values: Sequence[object]) -> str:
    values = [value for value in values if value is not None]
    if all(isinstance(value, bool) for value in values):
        return "boolean"
    if all(isinstance(value, int | float) for value in values):
        return "real"
    if all(isinstance(value, str) and TIMESTAMP_PATTERN.fullmatch(value) for value in values):
        return "timestamp"
    return "text"
