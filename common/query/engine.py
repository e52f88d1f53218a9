"""Runs one SELECT: finds the columns that it uses, loads those, and executes it in the `sandbox` process."""

import asyncio
import json
import signal
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from common.child_process import open_child_process
from common.errors import ToolCallError
from common.query.limits import MAX_CPU_SECONDS, MAX_RESULT_BYTES, MAX_ROWS, MAX_SQL_CHARS
from common.query.tables import CURRENCY_COLUMN, Row, Table, TableData

INSERT_BATCH_SIZE = 500  # Encoding one batch blocks the event loop for a few milliseconds.
MAX_SCHEMA_HINT_CHARS = 2000
MAX_RESPONSE_BYTES = 6 * MAX_RESULT_BYTES  # JSON may write a character as \uXXXX.


class QueryResult(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]
    notes: list[str]


async def execute_query(sql: str, tables: Sequence[Table], zone: ZoneInfo | None) -> QueryResult:
    """Return the result of `sql`, or raise `ToolCallError`. A `zone` of None is that of the machine."""
    if len(sql) > MAX_SQL_CHARS:
        raise ToolCallError(f"Not run: `sql` has {len(sql)} characters, and the limit is {MAX_SQL_CHARS}.")
    tables_by_name = {table.name.lower(): table for table in tables}
    async with open_child_process("common.query.sandbox", max_line_bytes=MAX_RESPONSE_BYTES) as process:
        await _send_request(
            process,
            sql=sql,
            schema={name: dict(table.columns) for name, table in tables_by_name.items()},
            zone_name=zone and zone.key,
            now=f"{datetime.now(zone):%Y-%m-%d %H:%M:%S}",
        )
        try:
            used_columns = (await _receive_response(process))["used_columns"]
        except ToolCallError as error:
            raise ToolCallError(f"{error}{_build_schema_hint(str(error), sql, tables_by_name)}") from None
        notes: list[str] = []
        currencies: dict[str, str | None] = {}
        amount_columns, unlabelled_amounts, unknown_values = {}, {}, {}
        for name, columns in used_columns.items():
            table = tables_by_name[name]
            data, amounts = await _load_table(table, frozenset(columns))
            for index in range(0, len(data.rows), INSERT_BATCH_SIZE):
                batch = data.rows[index : index + INSERT_BATCH_SIZE]
                await _send_request(
                    process, table=name, columns=columns, rows=[list(map(row.get, columns)) for row in batch]
                )
            notes += data.notes
            if amounts and CURRENCY_COLUMN in columns:
                amount_columns[name] = amounts
            elif amounts:
                indexes_by_currency = _group_by_currency(data.rows)
                if len(indexes_by_currency) > 1:
                    unlabelled_amounts[name] = amounts, indexes_by_currency
                else:
                    currencies[name] = next(iter(indexes_by_currency), None)
            if data.unknown_values:
                unknown_values[name] = data.unknown_values
                notes.append(data.unknown_values.explanation)
        await _send_request(
            process,
            amount_columns=amount_columns,
            unlabelled_amounts=unlabelled_amounts,
            unknown_values=unknown_values,
        )
        response = await _receive_response(process)
    currencies |= response["currencies"]
    notes += (f"These amounts of {name} are in {code}." for name, code in currencies.items() if code)
    return QueryResult(response["columns"], response["rows"], list(dict.fromkeys(notes)))


async def _load_table(table: Table, columns: frozenset[str]) -> tuple[TableData, list[str]]:
    """Return the rows and the amounts among `columns`. Rows with an amount also have their currency."""
    amounts = sorted(table.amount_columns & columns) if CURRENCY_COLUMN in table.columns else []
    data = await table.load(columns | {CURRENCY_COLUMN} if amounts else columns)
    if len(data.rows) > MAX_ROWS:
        raise ToolCallError(
            f"No result: {table.name} has {len(data.rows)} rows, and the limit is {MAX_ROWS}."
        )
    return data, amounts


def _group_by_currency(rows: Sequence[Row]) -> dict[str, list[int]]:
    indexes_by_currency = defaultdict(list)
    for index, row in enumerate(rows):
        indexes_by_currency[str(row.get(CURRENCY_COLUMN))].append(index)
    return indexes_by_currency


def _build_schema_hint(error_text: str, sql: str, tables: Mapping[str, Table]) -> str:
    if "no such table" in error_text:
        return f". This token has: {', '.join(tables) or 'no table'}."
    if "no such column" not in error_text:
        return ""
    lines = (f"\n{name}: {', '.join(table.columns)}" for name, table in tables.items() if name in sql.lower())
    return f". Strings take single quotes.{''.join(lines)}"[:MAX_SCHEMA_HINT_CHARS]


async def _send_request(process: asyncio.subprocess.Process, **fields: Any) -> None:
    assert process.stdin
    await asyncio.sleep(0)  # `drain` does not suspend while the pipe has room.
    try:
        process.stdin.write(json.dumps(fields).encode() + b"\n")
        await process.stdin.drain()
    except ConnectionError:
        await _receive_response(process)  # It raises the reason for which the process ended.


async def _receive_response(process: asyncio.subprocess.Process) -> dict[str, Any]:
    assert process.stdout
    line = await process.stdout.readline()
    if not line.endswith(b"\n"):
        if (exit_status := await process.wait()) == -signal.SIGPROF:
            raise ToolCallError(
                f"The query was stopped after {MAX_CPU_SECONDS} seconds. Check that every join and "
                "recursion has a condition, and use a window function instead of a correlated subquery."
            )
        raise ToolCallError(f"No result: the SQL process ended with status {exit_status}.")
    response: dict[str, Any] = json.loads(line)
    if "error" in response:
        raise ToolCallError(response["error"])
    return response
