"""The `query_rows` tool, which answers with SQL, so that no long list passes through the model."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from common.adapter import OutgoingFile
from common.agent.context import RunContext
from common.agent.tools.local_tool import LocalTool
from common.agent.tools.query_tables import create_reader, list_tables
from common.agent.tools.reads import prepare_read_path
from common.approval.request import ToolRequest
from common.conversation import ToolDefinition
from common.errors import ToolCallError
from common.mcp import ToolResult
from common.query.engine import QueryResult, execute_query
from common.query.sources import fetch_source_table, parse_sources
from common.query.tables import Table
from common.state import settings
from common.state.audit import Decision, Outcome

MAX_RESULT_CHARS = 8000
MAX_SOURCES = 5
MAX_TITLE_CHARS = 80
MAX_CONCURRENT_QUERIES = 1  # In a worker, to bound its memory. Only one of each chat waits for its turn.
OUTPUTS = ("rows", "line", "bar", "csv")

_DESCRIPTION = (
    "Runs one SQLite SELECT over ALL of the user's rows. Use it for every list, total and ranking, and with "
    "no table for all arithmetic (7/2 is 3: write 7.0/2). Times and 'now' are in the user's zone. "
    "Read currency with any amount."
)
_SCHEMA = {
    "type": "object",
    "properties": {
        "sql": {"type": "string"},
        "sources": {
            "type": "object",
            "additionalProperties": {"type": "string"},
            "description": "More tables: name to GET path",
        },
        "output": {
            "type": "string",
            "enum": list(OUTPUTS),
            "description": "line and bar (x is the first column) send the user a chart, csv a spreadsheet",
        },
        "title": {"type": "string"},
    },
    "required": ["sql"],
}
_query_semaphore = asyncio.Semaphore(MAX_CONCURRENT_QUERIES)
_locks_by_sender: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)


def describe_tables(tables: Sequence[Table]) -> str:
    return "".join(
        f"\n{table.name}({','.join(table.columns)}) {table.hint}".rstrip()
        for table in tables
        if table.is_listed
    )


def _get_definition(run: RunContext) -> ToolDefinition | None:
    if not run.app.catalog.is_app:
        return None
    description = _DESCRIPTION + describe_tables(list_tables(run, create_reader(run)))
    return ToolDefinition("query_rows", description, _SCHEMA, is_read_only=True)


async def _query_rows(run: RunContext, request: ToolRequest) -> ToolResult:
    arguments = request.arguments
    sql, output = arguments.get("sql"), arguments.get("output") or "rows"
    if not isinstance(sql, str) or not sql.strip():
        raise ToolCallError("Not run: `sql` must be a SELECT statement.")
    if output not in OUTPUTS:
        raise ToolCallError(f"Not run: `output` must be one of {', '.join(OUTPUTS)}.")
    sources = parse_sources(arguments.get("sources") or {}, MAX_SOURCES)
    title = " ".join(str(arguments.get("title") or "").split())[:MAX_TITLE_CHARS]
    outcome = Outcome.FAILED
    try:
        async with _locks_by_sender[run.identity.sender_id], _query_semaphore:
            result = await _execute_with_sources(run, sql, sources)
            text = await _deliver_result(run, result, output, title)
        outcome = Outcome.OK
    except ToolCallError as error:
        return ToolResult(str(error), is_error=True)
    finally:
        run.record_call(request, Decision.READ_ONLY, outcome)
    return ToolResult("\n".join([*result.notes, text]))


async def _execute_with_sources(
    run: RunContext, sql: str, sources: dict[str, tuple[str, str]]
) -> QueryResult:
    reader = create_reader(run)
    tables = list_tables(run, reader)
    for name, (path, key) in sources.items():
        if any(table.name == name for table in tables):
            raise ToolCallError(f"Not run: `{name}` is already a complete table. Remove it from `sources`.")
        tables.append(await fetch_source_table(reader, name, await prepare_read_path(run, path), key))
    return await execute_query(sql, tables, settings.get_timezone(run.database))


async def _deliver_result(run: RunContext, result: QueryResult, output: str, title: str) -> str:
    """Send the sender any file, and return the text for the model."""
    if output == "rows" or not result.rows:
        return _format_rows(result) + ("" if output == "rows" else "\nNo file was sent.")
    stem = re.sub(r"\W+", "-", title).strip("-").lower()
    if output == "csv":
        from common.query.csv_export import export_csv

        export = await asyncio.to_thread(export_csv, result.columns, result.rows)
        file, summary = OutgoingFile(f"{stem or 'export'}.csv", "text/csv", export.content), export.summary
    else:
        from common.query.charts import ChartError, LabelFormatter, render_chart

        try:
            kind: Literal["line", "bar"] = "line" if output == "line" else "bar"
            formatter = LabelFormatter.from_locale(run.channel.locale)
            chart = await asyncio.to_thread(render_chart, kind, result.columns, result.rows, title, formatter)
        except ChartError as error:
            raise ToolCallError(str(error)) from None
        file, summary = OutgoingFile(f"{stem or 'chart'}.png", "image/png", chart.png), chart.summary
    run.reply.enqueue_file(file)
    return f"{file.name} is attached to your reply, so do not repeat its rows.\n{summary}"


def _format_rows(result: QueryResult) -> str:
    lines = [f"Rows: {len(result.rows)}"]
    char_count = 0
    for row in (result.columns, *result.rows):
        lines.append(json.dumps(row, ensure_ascii=False, separators=(",", ":")))
        char_count += len(lines[-1]) + 1
        if char_count > MAX_RESULT_CHARS:
            raise ToolCallError(
                f"The result has {len(result.rows)} rows, and only {len(lines) - 3} fit in "
                f"{MAX_RESULT_CHARS} characters. Aggregate them, select fewer columns, add LIMIT, "
                'or use output "csv".'
            )
    return "\n".join(lines)


QUERY_ROWS = LocalTool(get_definition=_get_definition, execute=_query_rows)
