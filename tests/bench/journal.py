"""Reports, queries and charts, by the number of trades

A whole answer includes the fake app's own time, which is far longer than the real app's for a large journal.
"""

from datetime import UTC, datetime
from functools import partial
from itertools import islice

from common.commands.reports import REPORT_SPECS
from tests.bench.harness import open_harness, sample_interleaved
from tests.bench.results import Measurement, list_cost_measurements
from tests.support.journal import generate_trades
from tests.support.scripted_model import make_tool_reply

TRADE_COUNTS = SMALL_COUNT, LARGE_COUNT = 700, 10_000
TODO_COUNT = 20
MAX_REPORT_SECONDS = 0.05  # With SMALL_COUNT trades.
# The arguments of `query_rows`, by label.
QUERIES = {
    "A total": {"sql": "SELECT ticker, sum(converted_pnl) FROM trades GROUP BY ticker"},
    "A chart": {
        "sql": "SELECT date(exit_at), sum(converted_pnl) FROM trades WHERE converted_pnl NOT NULL GROUP BY 1",
        "output": "line",
    },
    "A CSV file of every column": {"sql": "SELECT * FROM trades", "output": "csv"},
}


async def run_section(config):
    measurements, trades = [], _generate_recent_trades()
    async with open_harness(*config.platforms) as system:
        products = {platform: await system.start_product(platform) for platform in config.platforms}
        system.app.fx_rates = {"EUR": 1.1}
        for number in range(TODO_COUNT):
            system.app.add_todo(f"Review trade {number}")
        for trade_count, sample_count in ((SMALL_COUNT, 5), (LARGE_COUNT, 1)):
            for trade in islice(trades, trade_count - len(system.app.trades)):
                system.app.add_trade(**trade)
            for platform, product in products.items():
                samplers = {f"`/{name}`": partial(_measure_report, product, name) for name in REPORT_SPECS}
                report_labels = list(samplers)
                samplers |= {
                    label: partial(_measure_query, system, product, arguments)
                    for label, arguments in QUERIES.items()
                }
                if trade_count == SMALL_COUNT:
                    await samplers["`/equity`"]()  # Imports the chart library.
                results = await sample_interleaved(config.get_sample_count(sample_count), *samplers.values())
                for label, result in zip(samplers, results, strict=True):
                    has_target = trade_count == SMALL_COUNT and label in report_labels
                    measurements += list_cost_measurements(
                        f"{label}, {trade_count:,} trades",
                        platform,
                        result,
                        MAX_REPORT_SECONDS if has_target else None,
                    )
        return measurements + [
            Measurement("The worker's peak RSS", platform, product.peak_rss_bytes, "MiB")
            for platform, product in products.items()
        ]


def _generate_recent_trades():
    """Yield trades whose dates end today, so that each period's report has some."""
    trades = list(generate_trades(LARGE_COUNT))
    offset = datetime.now(UTC) - max(
        datetime.fromisoformat(trade.get("exit_at", trade["entry_at"])) for trade in trades
    )
    for trade in trades:
        time_keys = trade.keys() & {"entry_at", "exit_at"}
        yield trade | {key: (datetime.fromisoformat(trade[key]) + offset).isoformat() for key in time_keys}


async def _measure_report(product, name):
    return await product.measure_job(partial(product.user.send_text, product.format_command(name)))


async def _measure_query(system, product, arguments):
    system.provider.enqueue_replies(make_tool_reply(("query_rows", arguments)), "Answered.")
    result = await product.measure_job(partial(product.user.send_text, "A question."))
    tool_result = system.provider.model_requests[-1].messages[-1]["text"]
    assert ("is attached" if "output" in arguments else "Rows: ") in tool_result, tool_result
    return result
