"""Calls to tools that the app marks read-only, which need no approval."""

from dataclasses import replace
from urllib.parse import unquote

from common.agent.context import RunContext
from common.approval.request import COMPUTE_TOOL, READ_TOOL, ToolRequest
from common.errors import ToolCallError
from common.mcp import McpClient, ToolResult, has_untrusted_content, parse_result_text
from common.resources import check_filters, match_path
from common.state import settings
from common.state.audit import Decision, Outcome

UNVERIFIED_FILTER_NOTE = (
    "note: this release of the app ignores an unknown query parameter without a warning, so the filter is "
    "unverified. Check that the rows match it."
)


async def execute_read(
    run: RunContext, client: McpClient, request: ToolRequest, decision: Decision = Decision.READ_ONLY
) -> ToolResult:
    run.authorize_call(client)
    outcome = Outcome.FAILED
    try:
        # A computation adds a row to the app's history, so it is not repeated.
        result = await client.call_tool(
            request.tool, request.arguments, is_repeatable=request.tool != COMPUTE_TOOL
        )
        outcome = Outcome.FAILED if result.is_error else Outcome.OK
    finally:
        run.record_call(request, decision, outcome)
    return result


async def execute_model_read(run: RunContext, client: McpClient, request: ToolRequest) -> ToolResult:
    """Execute a read whose result goes to the model, and mark the conversation if it is untrusted."""
    given_path = request.path
    has_filters = request.tool == READ_TOOL and "?" in given_path
    if has_filters:
        try:
            path = await prepare_read_path(run, given_path)
        except ToolCallError as error:
            run.record_call(request, Decision.BLOCKED, Outcome.NOT_SENT)
            return ToolResult(str(error), is_error=True)
        request = replace(request, arguments=request.arguments | {"path": path})
    result = await execute_read(run, client, request)
    if has_filters:
        result = check_read_result(run, request.path, result)
    if has_untrusted_content(request.path, result.text):
        run.turn.mark_untrusted_content()
    if unquote(request.path) != unquote(given_path):
        return replace(result, text=f"note: read as {request.path}\n{result.text}")
    return result


async def prepare_read_path(run: RunContext, path: str) -> str:
    """Return `path` with the filters of a profiled endpoint translated, or raise `ToolCallError`."""
    catalog = run.app.catalog
    if not catalog.is_app or "?" not in path or not match_path(path):
        return path
    if not (endpoint := await catalog.fetch_endpoint("GET", path)):
        return path  # The app refuses it, and says why.
    zone = settings.get_timezone(run.database)
    return check_filters(path, zone=zone, offered=endpoint.query_parameters)


def check_read_result(run: RunContext, path: str, result: ToolResult) -> ToolResult:
    """Return an error if the app ignored a filter in `path`, or add a note if it would not report that."""
    catalog = run.app.catalog
    if not catalog.is_app or result.is_error or not path.partition("?")[2]:
        return result
    if (parsed := parse_result_text(result.text.partition("\n{")[0])).ignored_parameters:
        warning = next(line for line in parsed.warnings if line.startswith("warning: "))
        return ToolResult(f"The result is withheld, because it is not filtered.\n{warning}", is_error=True)
    if catalog.reports_ignored_parameters or match_path(path):
        return result
    return replace(result, text=f"{UNVERIFIED_FILTER_NOTE}\n{result.text}")
