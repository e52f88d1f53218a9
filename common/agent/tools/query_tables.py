"""The tables that `query_rows` offers to a run.

To add tables from another source, add a function to `TABLE_PROVIDERS`. It must not call the app: a table's
`load` does that, if a query uses the table.
"""

from collections.abc import Callable, Iterable
from typing import Any

from common.agent.context import RunContext
from common.agent.tools.changes import list_change_tables
from common.agent.tools.reads import execute_read
from common.agent.tools.uploads import list_upload_tables
from common.approval.request import READ_TOOL, ToolRequest
from common.mcp import ToolResult, has_untrusted_content
from common.query.app_tables import build_app_tables
from common.query.fetching import AppReader
from common.query.tables import Table
from common.resources import list_profiles
from common.state import settings

TABLE_PROVIDERS: tuple[Callable[[RunContext], Iterable[Table]], ...] = (
    list_change_tables,
    list_upload_tables,
)


def create_reader(run: RunContext) -> AppReader:
    """Return a reader whose reads pass the gate, are audited, and set the untrusted-content mark."""

    async def read(arguments: dict[str, Any]) -> ToolResult:
        request = ToolRequest(READ_TOOL, arguments)
        result = await execute_read(run, run.app.client, request)
        if has_untrusted_content(request.path, result.text):
            run.turn.mark_untrusted_content()
        return result

    return AppReader(read)


def list_tables(run: RunContext, reader: AppReader) -> list[Table]:
    app_tables = build_app_tables(list_profiles(run.app.catalog), reader, settings.get_timezone(run.database))
    return [*app_tables, *(table for provider in TABLE_PROVIDERS for table in provider(run))]
