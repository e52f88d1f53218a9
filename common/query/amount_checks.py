"""Refuses a result that adds amounts in different currencies, or that omits unknown amounts.

No SQL is parsed. The statement runs again on altered rows, which shows what each cell depends on.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import product

from common.errors import ToolCallError
from common.query.database import QueryDatabase, Result, quote_identifier
from common.query.tables import CURRENCY_COLUMN, UnknownValues

_ADDING_FUNCTIONS = {"sum", "total", "avg"}
_AGGREGATE_FUNCTIONS = {*_ADDING_FUNCTIONS, "min", "max"}
_SCALE_FACTORS = (0.5, 2.0)  # Both are exact. A row that a LIMIT drops under one stays under the other.
_EXTREME_FACTORS = (2.0**-30, 2.0**30)
_EXTREME_VALUES = (1e12, -1e12)
_ROW_INDEX_CONDITION = "rowid - 1 IN (SELECT value FROM json_each(?))"


def check_currencies(
    database: QueryDatabase, result: Result, amount_columns: Mapping[str, Sequence[str]]
) -> None:
    """Raise `ToolCallError` unless every cell is in one currency.

    A cell is in one currency if scaling the amounts in all other currencies leaves it unchanged.
    """
    if not database.used_functions & _ADDING_FUNCTIONS:
        return
    currencies = dict.fromkeys(
        currency
        for table in amount_columns
        for currency in database.list_distinct_values(table, CURRENCY_COLUMN)
    )
    if len(currencies) < 2:
        return
    mixed_cells = _collect_cells(result)
    for factor in _SCALE_FACTORS:
        for currency in currencies:
            with database.undo_changes():
                for table, columns in amount_columns.items():
                    expressions = _build_scaling(columns, factor)
                    database.update_rows(table, expressions, f"{CURRENCY_COLUMN} IS NOT ?", currency)
                mixed_cells -= _collect_cells(database.execute_statement())
            if not mixed_cells:
                return
    column = result.columns[min(index for index, _ in mixed_cells)]
    raise ToolCallError(
        f"No result: `{column}` adds amounts in different currencies ({', '.join(map(str, currencies))}). "
        "GROUP BY currency, filter on one currency, or total a converted column."
    )


def find_result_currency(
    database: QueryDatabase,
    result: Result,
    table: str,
    columns: Sequence[str],
    indexes_by_currency: Mapping[str, Sequence[int]],
) -> str | None:
    """Return the currency of the `columns` that `result` depends on, or raise `ToolCallError` for several.

    This is for a statement that does not read `currency`. A test of the sign or for NULL depends on none.
    """
    currencies = set()
    for factor, currency in product(_EXTREME_FACTORS, indexes_by_currency):
        with database.undo_changes():
            row_indexes = json.dumps(indexes_by_currency[currency])
            database.update_rows(table, _build_scaling(columns, factor), _ROW_INDEX_CONDITION, row_indexes)
            if database.execute_statement().rows != result.rows:
                currencies.add(currency)
        if len(currencies) > 1:
            raise ToolCallError(
                f"No result: {table} has amounts in {', '.join(sorted(indexes_by_currency))}, so a query "
                f"that reads {', '.join(columns)} must also read `currency`. GROUP BY it for a total."
            )
    return next(iter(currencies), None)


def check_unknown_values(database: QueryDatabase, result: Result, table: str, unknown: UnknownValues) -> None:
    """Raise `ToolCallError` if giving the `unknown` values a number changes a cell that is not NULL."""
    if not database.used_functions & _AGGREGATE_FUNCTIONS:
        return
    for value in _EXTREME_VALUES:
        with database.undo_changes():
            expressions = dict.fromkeys(unknown.columns, str(value))
            database.update_rows(table, expressions, _ROW_INDEX_CONDITION, json.dumps(unknown.row_indexes))
            if _collect_cells(result) - _collect_cells(database.execute_statement()):
                raise ToolCallError(f"No result, because it would be incomplete: {unknown.explanation}")


def _build_scaling(columns: Sequence[str], factor: float) -> dict[str, str]:
    return {name: f"{quote_identifier(name)} * {factor}" for name in columns}


def _collect_cells(result: Result) -> set[tuple[int, object]]:
    return {(index, value) for row in result.rows for index, value in enumerate(row) if value is not None}
