"""The child process that runs one statement for `engine`.

SQLite's memory limit applies to a whole process, and only a signal can end a single slow SQL function. So the
statement does not run in the worker, which has the state file open.

Each line of standard input is a JSON object: the statement and the schema, then batches of rows, then the
checks to apply. The first and the last get one line in response.
"""

import json
import signal
import sqlite3
import sys
from typing import Any

from common.errors import ToolCallError
from common.query.amount_checks import check_currencies, check_unknown_values, find_result_currency
from common.query.database import ONLY_SELECT_ERROR, QueryDatabase
from common.query.limits import MAX_CPU_SECONDS, MAX_HEAP_BYTES, MAX_VALUE_BYTES
from common.query.tables import UnknownValues


def main() -> None:
    try:
        _serve_query()
    except ToolCallError as error:
        _write_response(error=str(error))
    except MemoryError:
        _write_response(
            error=f"The query needs more than {MAX_HEAP_BYTES // 2**20} MiB of memory. "
            "Check that every join has a condition, and aggregate before sorting."
        )
    except (sqlite3.Error, ValueError, OverflowError) as error:
        _write_response(error=_explain_sql_error(error))


def _serve_query() -> None:
    database = QueryDatabase(**json.loads(sys.stdin.readline()))
    _start_cpu_timer()
    database.analyze_statement()
    _write_response(used_columns={table: sorted(names) for table, names in database.used_columns.items()})
    while "rows" in (request := json.loads(sys.stdin.readline())):
        _start_cpu_timer()
        database.insert_rows(**request)
    _start_cpu_timer()
    result = database.execute_statement()
    check_currencies(database, result, request["amount_columns"])
    currencies = {
        table: find_result_currency(database, result, table, *fields)
        for table, fields in request["unlabelled_amounts"].items()
    }
    for table, fields in request["unknown_values"].items():
        check_unknown_values(database, result, table, UnknownValues(*fields))
    _write_response(columns=result.columns, rows=result.rows, currencies=currencies)


def _start_cpu_timer() -> None:
    """Terminate with SIGPROF after `MAX_CPU_SECONDS`, even if the worker no longer exists."""
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)


def _explain_sql_error(error: Exception) -> str:
    error_code = getattr(error, "sqlite_errorcode", None)
    if error_code == sqlite3.SQLITE_AUTH:
        return ONLY_SELECT_ERROR
    if error_code == sqlite3.SQLITE_TOOBIG:
        return f"The query has a value of more than {MAX_VALUE_BYTES} bytes. Select or concatenate less text."
    return f"SQLite rejected the query: {error}"


def _write_response(**fields: Any) -> None:
    print(json.dumps(fields), flush=True)


if __name__ == "__main__":
    main()
