"""A throwaway in-memory database on which one untrusted SELECT runs. Only `sandbox` may open one.

It uses `sqlite3` directly: each query starts a process, and importing sqlite-utils would double that time.
"""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from common.errors import ToolCallError
from common.query.limits import MAX_HEAP_BYTES, MAX_RESULT_BYTES, MAX_ROWS, MAX_VALUE_BYTES
from common.query.times import compare_timestamps, to_local_timestamp

_SQL_TYPES = {
    "text": "TEXT COLLATE NOCASE",  # As in the app's own filters.
    "real": "REAL",
    "integer": "INTEGER",
    "boolean": "INTEGER",
    "date": "TEXT COLLATE timestamp",
    "timestamp": "TEXT COLLATE timestamp",
    "json": "TEXT",
}
_DATE_FUNCTIONS = ("date", "time", "datetime", "julianday", "unixepoch", "strftime")
_JSON_TABLES = ("json_each", "json_tree")
_QUOTED_TEXT = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|"(?P<name>(?:[^"]|"")*)\"""", re.DOTALL
)
_USING_CLAUSE = re.compile(r"\busing\s*\(([^)]*)\)", re.IGNORECASE)
_NATURAL_JOIN = re.compile(r"\bnatural\s+(?:\w+\s+){0,2}join\b", re.IGNORECASE)
ONLY_SELECT_ERROR = "Not run: `sql` must be one SELECT statement that reads only the listed tables."


class Result(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]


class QueryDatabase:
    def __init__(self, sql: str, schema: Mapping[str, Mapping[str, str]], zone_name: str | None, now: str):
        """Take the column types of each table in `schema`, and the local timestamp in `now`."""
        self._sql, self._schema, self._now = sql, schema, now
        self._zone = ZoneInfo(zone_name) if zone_name else None
        self.used_columns: dict[str, set[str]] = {}
        self.used_functions: set[str] = set()
        self._builtin_functions = sqlite3.connect(":memory:")
        # A cached statement would not be authorized again.
        self._connection = sqlite3.connect(":memory:", isolation_level=None, cached_statements=0)
        self._connection.execute(f"PRAGMA hard_heap_limit = {MAX_HEAP_BYTES}")  # It applies to the process.
        self._connection.execute("PRAGMA temp_store = MEMORY")
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        self._connection.create_collation("timestamp", partial(compare_timestamps, self._zone))
        for name in _DATE_FUNCTIONS:
            self._connection.create_function(
                name, -1, partial(self._call_date_function, name), deterministic=True
            )
        for name, function in (("date", "date"), ("time", "time"), ("timestamp", "datetime")):
            self._connection.create_function(
                f"current_{name}", 0, partial(self._call_date_function, function)
            )
        for name in _JSON_TABLES:  # The first use registers the table, which the authorizer would deny.
            self._connection.execute(f"SELECT * FROM {name}('[]')")

    def analyze_statement(self) -> None:
        """Compile the statement, set `used_columns` and `used_functions`, and create empty tables for it."""
        if _NATURAL_JOIN.search(self._sql):
            raise ToolCallError("Not run: NATURAL JOIN is not supported. Name the columns with ON.")
        # SQLite reads a double-quoted name that matches no column as a string, whose sum is 0.
        strict_sql = _QUOTED_TEXT.sub(_to_backtick_quoted, self._sql)
        with self.undo_changes():
            for table, columns in self._schema.items():
                self._create_table(table, list(columns))
            with self._restrict_to_select():
                self._connection.execute(f"EXPLAIN {strict_sql}").close()
        self._add_using_columns()
        # Without the other columns, a use that was missed is an error, not a NULL.
        for table, used_columns in self.used_columns.items():
            self._create_table(table, [name for name in self._schema[table] if name in used_columns])

    def insert_rows(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        types = [self._schema[table][name] for name in columns]
        # `rowid` gives a row to a table of which no column is used.
        names = ", ".join(["rowid", *map(quote_identifier, columns)])
        self._connection.executemany(
            f"INSERT INTO {quote_identifier(table)} ({names}) VALUES (NULL{', ?' * len(columns)})",
            (list(map(self._to_sql_value, row, types)) for row in rows),
        )

    def list_distinct_values(self, table: str, column: str) -> list[Any]:
        sql = f"SELECT DISTINCT {quote_identifier(column)} FROM {quote_identifier(table)} ORDER BY 1"
        return [value for (value,) in self._connection.execute(sql)]

    def update_rows(self, table: str, expressions: Mapping[str, str], condition: str, value: object) -> None:
        """Set each column to its SQL expression where `condition`, whose one parameter is `value`, holds."""
        assignments = ", ".join(f"{quote_identifier(name)} = {sql}" for name, sql in expressions.items())
        self._connection.execute(
            f"UPDATE {quote_identifier(table)} SET {assignments} WHERE {condition}", [value]
        )

    def execute_statement(self) -> Result:
        rows: list[tuple[Any, ...]] = []
        byte_count = 0
        with self._restrict_to_select():
            cursor = self._connection.execute(self._sql)
            for row in cursor:
                rows.append(tuple(map(_to_result_value, row)))
                byte_count += len(ascii(rows[-1]))
                if len(rows) > MAX_ROWS or byte_count > MAX_RESULT_BYTES:
                    raise ToolCallError(
                        f"The result has more than {MAX_ROWS} rows or {MAX_RESULT_BYTES} bytes. "
                        "Aggregate or filter the rows, or select fewer columns."
                    )
        return Result([column[0] for column in cursor.description], rows)

    @contextmanager
    def undo_changes(self) -> Iterator[None]:
        self._connection.execute("BEGIN")
        try:
            yield
        finally:
            self._connection.rollback()

    @contextmanager
    def _restrict_to_select(self) -> Iterator[None]:
        self._connection.set_authorizer(self._authorize_action)
        try:
            yield
        finally:
            self._connection.set_authorizer(None)

    def _authorize_action(self, action: int, table: str | None, name: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_FUNCTION:
            self.used_functions.add(str(name).lower())
        elif action == sqlite3.SQLITE_READ:
            # If no column is read, as in `count(*)`, `table` has the statement's spelling, or names a CTE.
            table = str(table).lower()
            if table in self._schema:
                self.used_columns.setdefault(table, set()).update(self._schema[table].keys() & {name})
            elif name and table not in _JSON_TABLES:
                return sqlite3.SQLITE_DENY
        elif action not in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_RECURSIVE):
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def _add_using_columns(self) -> None:
        """Add the columns of `JOIN … USING`, which SQLite does not report to the authorizer."""
        sql = self._sql.lower()
        names = set(re.findall(r"\w+", " ".join(_USING_CLAUSE.findall(sql))))
        for table in self._schema.keys() & set(re.findall(r"\w+", sql)):
            if columns := {name for name in self._schema[table] if name.lower() in names}:
                self.used_columns.setdefault(table, set()).update(columns)

    def _create_table(self, table: str, columns: Sequence[str]) -> None:
        definitions = [
            f"{quote_identifier(name)} {_SQL_TYPES[self._schema[table][name]]}" for name in columns
        ]
        self._connection.execute(f"CREATE TABLE {quote_identifier(table)} ({', '.join(definitions) or '_'})")

    def _to_sql_value(self, value: object, column_type: str) -> object:
        if isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=False)
        if column_type == "timestamp" and isinstance(value, str):
            return to_local_timestamp(value, self._zone)
        return value

    def _call_date_function(self, name: str, *arguments: object) -> Any:
        """Call SQLite's function with local times, so that 'now' and every date are in the owner's zone."""
        values = list(arguments)
        time_index = 1 if name == "strftime" else 0
        if len(values) == time_index:
            values.append("now")
        if values and isinstance(time := values[time_index], str):
            values[time_index] = self._now if time.lower() == "now" else to_local_timestamp(time, self._zone)
        values = [value for value in values if str(value).lower() not in ("localtime", "utc")]
        sql = f"SELECT {name}({', '.join('?' * len(values))})"
        return self._builtin_functions.execute(sql, values).fetchone()[0]


def quote_identifier(name: str) -> str:
    """Quote with backticks, which SQLite never reads as a string."""
    return "`" + name.replace("`", "``") + "`"


def _to_backtick_quoted(match: re.Match[str]) -> str:
    return match[0] if match["name"] is None else quote_identifier(match["name"].replace('""', '"'))


def _to_result_value(value: object) -> object:
    if isinstance(value, float):  # Remove the noise of binary fractions: 75.43000000000029 is 75.43.
        number = float(f"{round(value, 9) if abs(value) >= 1e-3 else round(value, 12):.13g}")
        return int(number) if number.is_integer() and abs(number) < 1e15 else number
    return value.hex() if isinstance(value, bytes) else value
