"""The journal's tables against the fake app: partitions, conversion and the computed columns."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from common.errors import ToolCallError
from common.query.conversion import EquityCurve, EquityPoint, convert_trades
from common.query.fetching import AppReader, zip_columns
from common.query.journal_tables import build_journal_tables
from common.query.sources import fetch_source_table, parse_sources
from tests.fakes.app.server import NEWEST_RELEASE, OLDEST_RELEASE
from tests.support.journal import generate_trades
from tests.unit.mcp.conftest import http, mcp_client, release, server

__all__ = ["http", "mcp_client", "release", "server"]
on_both_releases = pytest.mark.parametrize("release", [OLDEST_RELEASE, NEWEST_RELEASE])
TIME = "2025-10-01T10:00:00Z"


@pytest.fixture
def bearer(server):
    return server.add_token({"journal": "r"})


@pytest.fixture
def reader(mcp_client):
    return AppReader(lambda arguments: mcp_client.call_tool("otw_read", arguments, is_repeatable=True))


async def load_table(reader, name, *columns):
    tables = {table.name: table for table in build_journal_tables(reader, ZoneInfo("Europe/Rome"))}
    return await tables[name].load(frozenset(columns))


def add_closed_trade(server, pnl, **fields):
    return server.add_trade(
        **{"quantity": 1, "entry_price": 500, "exit_price": 500 + pnl, "exit_at": TIME} | fields
    )


@on_both_releases
@pytest.mark.parametrize("interval", [timedelta(hours=12), timedelta(minutes=7.5)], ids=["days", "one day"])
async def test_partitions_have_each_row_once(server, reader, interval):
    start = datetime(2025, 1, 1, tzinfo=UTC)  # Some rows are then exactly on a boundary.
    times = [(start + index * interval).isoformat() for index in range(150)]
    expected_ids = [add_closed_trade(server, 1, exit_at=time, feedback="x" * 9000)["id"] for time in times]
    rows = (await load_table(reader, "trades", "id", "feedback")).rows
    assert sorted(row["id"] for row in rows) == sorted(expected_ids)


async def test_rows_that_no_partition_can_separate_are_an_error(server, reader):
    for _ in range(60):
        add_closed_trade(server, 1, feedback="x" * 9000)
    with pytest.raises(ToolCallError, match="too many trades have the same time"):
        await load_table(reader, "trades", "feedback")


@on_both_releases
async def test_partitioned_curve_continues_from_part_to_part(server, mcp_client):
    server.fx_rates = {"EUR": 2}
    trades = [server.add_trade(**trade) for trade in generate_trades(100)]

    async def read_with_low_cap(arguments):
        result = await mcp_client.call_tool("otw_read", arguments, is_repeatable=True)
        is_oversized = "breakdown" in arguments["path"] and len(result.text) > 1500
        return type(result)("response too large", is_error=True) if is_oversized else result

    rows = (await load_table(AppReader(read_with_low_cap), "equity_curve")).rows
    total = sum((trade["net_pnl"] or 0) * (2 if trade["currency"] == "EUR" else 1) for trade in trades)
    assert rows[-1]["cum_pnl"] == pytest.approx(total)
    times = [datetime.fromisoformat(row["at"]) for row in rows]
    assert times == sorted(times)


async def test_trades_with_one_time_get_the_rate_of_their_currency(server, reader):
    server.fx_rates = {"EUR": 1.25}
    for pnl, currency in ((8, "EUR"), (-8, "EUR"), (10, "USD"), (0, "EUR")):
        add_closed_trade(server, pnl, currency=currency)
    add_closed_trade(server, 3, currency="GBP", exit_at="2025-10-02T10:00:00Z")
    data = await load_table(reader, "trades", "converted_pnl")
    assert {row["net_pnl"]: row["converted_pnl"] for row in data.rows} == {
        8: 10,
        -8: -10,
        10: 10,
        0: 0,
        3: None,
    }
    assert [data.rows[index]["currency"] for index in data.unknown_values.row_indexes] == ["GBP"]


@pytest.mark.parametrize(
    ("creation_times", "expected_amounts"),
    [("4321", [10, -3, 7, 6]), ("1111", [None, None, 7, None])],
    ids=["ordered", "unordered"],
)
def test_several_foreign_currencies_with_one_time_need_an_order(creation_times, expected_amounts):
    trades = [
        {"net_pnl": pnl, "currency": currency, "exit_at": TIME, "created_at": created_at}
        for pnl, currency, created_at in zip(
            (8, -2, 7, 4), ("EUR", "GBP", "USD", "GBP"), creation_times, strict=True
        )
    ]
    points = [EquityPoint(datetime.fromisoformat(TIME), 0, step) for step in (10, -3, 7, 6)]
    assert convert_trades(trades, EquityCurve("USD", 0, 0, points)) == expected_amounts


@on_both_releases
async def test_daily_counts_cover_the_same_trades_as_the_daily_total(server, reader):
    for pnl, currency in ((10, "USD"), (-4, "USD"), (0, "USD"), (8, "EUR")):
        add_closed_trade(server, pnl, currency=currency)
    server.add_trade(quantity=1, entry_price=500, entry_at=TIME)
    data = await load_table(reader, "daily_pnl")
    assert data.rows == [
        {"date": "2025-10-01", "net_pnl": 6, "trades": 3, "wins": 1, "losses": 1, "currency": "USD"}
    ]
    assert "omits 1 of the journal's trades" in data.notes[-1]


async def test_columns_of_an_advanced_trade_come_from_its_legs(server, reader):
    server.add_trade(
        advanced=True,
        fees=1,
        strategy_id=server.add_row("strategies", name="Breakout")["id"],
        entry_at="2025-06-30T22:30:00Z",
        entries=[{"price": 100, "qty": 0.1, "fees": 0.5}, {"price": 130, "qty": 0.2}],
        exits=[{"price": 150, "qty": 0.3, "fees": 0.25}],
    )
    expected = {"quantity": 0.3, "entry_price": 120, "exit_price": 150, "fees": 1.75, "is_win": 1}
    expected |= {"strategy": "Breakout", "category": "Default", "date": "2025-07-01"}
    (row,) = (await load_table(reader, "trades", "open_qty", *expected)).rows
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert row["open_qty"] == 0


@pytest.mark.parametrize("picked", [{"a": [1, 2], "b": [1]}, {"a": [1]}, {"a": "text", "b": "text"}, None])
def test_columns_that_do_not_align_are_an_error(picked):
    with pytest.raises(ToolCallError, match="for every row"):
        zip_columns(picked, ["a", "b"], "/api/rows")


async def test_source_finds_its_rows_or_names_the_keys(server, reader):
    add_closed_trade(server, 5)
    table = await fetch_source_table(reader, "curve", "/api/journal/breakdown", "")
    assert table.columns == {"at": "timestamp", "cum_pnl": "real", "equity": "real"}
    with pytest.raises(ToolCallError, match=r"It has: #breakdown\.equity_curve"):
        await fetch_source_table(reader, "curve", "/api/journal/breakdown", "points")
    with pytest.raises(ToolCallError, match="the app ignored group"):
        await fetch_source_table(reader, "curve", "/api/journal/breakdown?group=day", "")


@pytest.mark.parametrize(
    "sources", [["/api/todos"], {"a b": "/api/todos"}, {"a": 1}, {"a": "http://host/api/"}]
)
def test_malformed_sources_are_refused(sources):
    with pytest.raises(ToolCallError, match="`sources` must be"):
        parse_sources(sources, max_count=5)


@on_both_releases
async def test_stop_price_comes_from_the_trade_or_its_bracket(server, reader, release):
    brackets = [{"kind": "tp", "price": 12}, {"kind": "sl", "price": 9}]
    server.add_trade(ticker="A", advanced=True, entries=[{"price": 10, "qty": 1}], brackets=brackets)
    server.add_trade(ticker="B")
    flat_fields = {"stop_price": 8} if release == NEWEST_RELEASE else {}
    server.add_trade(ticker="C", **flat_fields)

    rows = (await load_table(reader, "trades", "ticker", "stop_price")).rows

    stop_prices = {row["ticker"]: row["stop_price"] for row in rows}
    assert stop_prices == {"A": 9, "B": None, "C": flat_fields.get("stop_price")}
