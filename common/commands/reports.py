"""The reports, which read the app and need no model."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from common.adapter import OutgoingFile
from common.agent.context import RunContext
from common.agent.tools.query_tables import create_reader
from common.commands import report_text
from common.delivery.rendering import MessagePart, join_lines
from common.errors import ToolCallError, UserFacingError
from common.i18n import MessageTemplate
from common.i18n.messages import reports as messages
from common.markup import neutralize_markers
from common.query.conversion import fetch_breakdown, fetch_equity_curve
from common.query.fetching import AppReader
from common.query.report_modules import REPORT_MODULES
from common.resources import load_profiles
from common.state import settings

MAX_INTRADAY_POINTS = 2000  # A longer equity curve is drawn from daily closes.
TYPING_DELAY_SECONDS = 0.5  # Most reports arrive sooner.


class _Report(NamedTuple):
    lines: list[MessagePart]
    chart: OutgoingFile | None = None


class ReportSpec(NamedTuple):
    description: MessageTemplate
    build: Callable[[RunContext, AppReader], Awaitable[_Report]]


async def _build_positions(run: RunContext, reader: AppReader) -> _Report:
    trades = await reader.fetch_fields(load_profiles()["trades"], report_text.POSITION_FIELDS)
    today, zone = settings.get_local_time(run.database).date(), settings.get_timezone(run.database)
    return _Report(report_text.format_positions(trades, today, zone))


async def _build_period(period: str, run: RunContext, reader: AppReader) -> _Report:
    today, zone = settings.get_local_time(run.database).date(), settings.get_timezone(run.database)
    time_range = report_text.get_period_range(period, today, zone)
    assert time_range.since
    breakdown = await fetch_breakdown(reader, time_range, report_text.BREAKDOWN_FIELDS, ["account_costs"])
    trades = await reader.fetch_fields(load_profiles()["trades"], ("net_pnl", "currency"), time_range)
    title = report_text.PERIOD_TITLES[period](start_date=time_range.since.date())
    return _Report([title, *report_text.format_period(breakdown, trades)])


async def _build_todos(run: RunContext, reader: AppReader) -> _Report:
    todos = await reader.fetch_fields(load_profiles()["todos"], report_text.TODO_FIELDS)
    return _Report(report_text.format_todos(todos, settings.get_local_time(run.database).date()))


async def _build_equity(run: RunContext, reader: AppReader) -> _Report:
    from common.query.charts import LabelFormatter, render_chart

    curve, zone = await fetch_equity_curve(reader), settings.get_timezone(run.database)
    lines = report_text.format_equity(curve)
    if not curve.points:
        return _Report(lines)
    template = messages.EQUITY_CHART_TITLE if curve.invested_capital else messages.PNL_CHART_TITLE
    title = run.channel.localize(template(currency=curve.currency))
    time_format = "%Y-%m-%d" if len(curve.points) > MAX_INTRADAY_POINTS else "%Y-%m-%d %H:%M:%S"
    # Of several points with one key, the last has the balance.
    balances = {
        point.time.astimezone(zone).strftime(time_format): curve.invested_capital + point.cumulative_pnl
        for point in curve.points
    }
    formatter = LabelFormatter.from_locale(run.channel.locale)
    chart = await asyncio.to_thread(
        render_chart, "line", ("", title), list(balances.items()), title, formatter
    )
    return _Report(lines, OutgoingFile("equity.png", "image/png", chart.png))


REPORT_SPECS = {
    "positions": ReportSpec(messages.POSITIONS_DESCRIPTION, _build_positions),
    "today": ReportSpec(messages.TODAY_DESCRIPTION, partial(_build_period, "today")),
    "week": ReportSpec(messages.WEEK_DESCRIPTION, partial(_build_period, "week")),
    "month": ReportSpec(messages.MONTH_DESCRIPTION, partial(_build_period, "month")),
    "todos": ReportSpec(messages.TODOS_DESCRIPTION, _build_todos),
    "equity": ReportSpec(messages.EQUITY_DESCRIPTION, _build_equity),
}


async def send_report(name: str, run: RunContext) -> None:
    """Send the report, and add it to the history. Raise `UserFacingError` if it cannot be complete."""
    spec, module = REPORT_SPECS[name], REPORT_MODULES[name]
    run.reply.start_typing(TYPING_DELAY_SECONDS)
    catalog = (await run.discover_tools()).catalog
    if not catalog.is_app or module not in catalog.levels:
        raise UserFacingError(messages.NO_ACCESS(name=name, module=module))
    try:
        report = await spec.build(run, create_reader(run))
    except ToolCallError as error:
        detail = neutralize_markers(" ".join(str(error).removeprefix("No result: ").split()))
        raise UserFacingError(messages.UNREADABLE(detail=detail)) from None
    if report.chart:
        run.reply.enqueue_file(report.chart, *join_lines(report.lines))
    else:
        run.reply.enqueue_notice(*join_lines(report.lines))
    run.turn.add_exchange(f"/{name}", "\n".join(map(str, report.lines)))


async def handle_report_command(name: str, run: RunContext, argument: str) -> list[MessagePart]:
    if argument:  # "/month December" must not pass for December's figures.
        raise UserFacingError(messages.TAKES_NO_ARGUMENT(name=name))
    await send_report(name, run)
    return []
