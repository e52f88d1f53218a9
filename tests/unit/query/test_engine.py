"""SQL in the sandbox process: what it loads, what it refuses, and how it treats times and currencies."""

import asyncio
from datetime import datetime
from zoneinfo import ZoneInfo

import psutil
import pytest

from common.errors import ToolCallError
from common.query.engine import execute_query
from common.query.tables import Table, TableData, UnknownValues, build_static_table

ROME = ZoneInfo("Europe/Rome")
COLUMNS = {"ticker": "text", "currency": "text", "pnl": "real", "exit_at": "timestamp", "legs": "json"}
TRADES = [
    dict(zip(COLUMNS, values, strict=True))
    for values in (
        ("NOW", "USD", 0.1, "2026-11-30T22:59:59.999999Z", [{"at": "2026-11-30T23:30:00Z"}]),
        ("NOW", "USD", 0.2, "2026-11-30T23:00:00Z", []),
        ("AAPL", "USD", 40.0, "2026-12-31T22:59:00Z", []),
        ("AAPL", "EUR", -7.0, "2026-12-31T23:00:00Z", []),
        ("ENEL", "EUR", 30.0, "2026-06-30T22:30:00Z", []),
    )
]
COUNTER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def build_table(name="trades", rows=TRADES, loads=None, unknown_values=None):
    async def load(columns):
        if loads is not None:
            loads[name] = columns
        return TableData([{key: row[key] for key in columns} for row in rows], (), unknown_values)

    return Table(name, COLUMNS, load, frozenset({"pnl"}))


async def select_rows(sql, *tables, zone=ROME):
    return (await execute_query(sql, tables or [build_table()], zone)).rows


@pytest.mark.parametrize(
    ("sql", "expected_loads", "expected_rows"),
    [
        ("SELECT floor(50000 * 0.01 / (182.40 - 178)), 0.1 + 0.2;", {}, [[113, 0.3]]),
        ("WITH t AS (SELECT 1) SELECT count(*) FROM TRADES, t", {"trades": set()}, [[5]]),
        ("SELECT count(*) FROM trades WHERE \"Ticker\" = 'aapl'", {"trades": {"ticker"}}, [[2]]),
        (
            "SELECT count(*) FROM trades JOIN other USING (ticker)",
            {"trades": {"ticker"}, "other": {"ticker"}},
            [[9]],
        ),
        ("SELECT date(value ->> 'at') FROM trades, json_each(legs)", {"trades": {"legs"}}, [["2026-12-01"]]),
    ],
)
async def test_only_used_tables_and_columns_are_loaded(sql, expected_loads, expected_rows):
    loads = {}
    assert (
        await select_rows(sql, build_table(loads=loads), build_table("other", loads=loads)) == expected_rows
    )
    assert loads == expected_loads


async def test_every_spelling_of_december_selects_the_same_rows():
    conditions = (
        "exit_at >= '2026-12-01' AND exit_at < '2027-01-01'",
        "exit_at BETWEEN '2026-12-01' AND '2026-12-31'",
        "exit_at BETWEEN '2026-12-01T00:00:00' AND '2026-12-31T23:59:59'",
        "exit_at >= '2026-11-30T23:00:00Z' AND exit_at < '2027-01-01T00:00:00+01:00'",
        "exit_at LIKE '2026-12%'",
        "strftime('%Y-%m', exit_at, 'localtime') = '2026-12'",
        "date(exit_at, 'start of month') = '2026-12-01'",
    )
    totals = ", ".join(f"sum(pnl) FILTER (WHERE {condition})" for condition in conditions)
    assert await select_rows(f"SELECT {totals} FROM trades WHERE currency = 'USD'") == [
        [40.2] * len(conditions)
    ]


async def test_summer_time_applies_to_summer_rows():
    assert await select_rows("SELECT exit_at FROM trades WHERE ticker = 'ENEL'") == [["2026-07-01 00:30:00"]]


@pytest.mark.parametrize("zone", [ZoneInfo("Pacific/Kiritimati"), ZoneInfo("Pacific/Pago_Pago"), None])
async def test_now_is_in_the_zone(zone):
    dates = {datetime.now(zone).date().isoformat()}
    (row,) = await select_rows(
        "SELECT date('now'), date(), CURRENT_DATE, strftime('%Y-%m-%d', 'NOW')", zone=zone
    )
    assert set(row) <= dates | {datetime.now(zone).date().isoformat()}


@pytest.mark.parametrize(
    ("sql", "expected_error"),
    [
        ("DELETE FROM trades", "one SELECT"),
        ("WITH t AS (SELECT 1) UPDATE trades SET pnl = 0", "one SELECT"),
        ("PRAGMA temp_store = FILE", "one SELECT"),
        ("SELECT * FROM sqlite_master", "one SELECT"),
        ("SELECT * FROM pragma_database_list", "not authorized|one SELECT"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("ATTACH '{path}' AS other", "one SELECT"),
        ("VACUUM INTO '{path}'", "one SELECT"),
        ("SELECT load_extension('{path}')", "not authorized"),
        ("SELECT * FROM trades NATURAL JOIN trades", "with ON"),
        ('SELECT sum("profit") FROM trades', "no such column: profit.*\ntrades: ticker, currency"),
        ("SELECT * FROM positions", "This token has: trades"),
        ("SELECT 1" + " " * 10_000, "limit is 10000"),
        ("SELECT zeroblob(1e9)", "more than 1048576 bytes"),
        (f"{COUNTER} SELECT i FROM n", "more than 50000 rows"),
        (f"{COUNTER} SELECT printf('%.9000c', 'x') || i FROM n ORDER BY 1", "40 MiB"),
        (f"{COUNTER} SELECT count(*) FROM n", "stopped after 3 seconds"),
    ],
    ids=lambda value: value[:40],
)
async def test_bad_sql_gets_an_error_that_names_the_cause(sql, expected_error, tmp_path):
    with pytest.raises(ToolCallError, match=expected_error):
        await select_rows(sql.format(path=tmp_path / "other.db"))
    assert not list(tmp_path.iterdir())


async def test_cancellation_ends_the_process_and_other_queries_continue():
    children = set(psutil.Process().children())
    task = asyncio.create_task(select_rows(f"{COUNTER} SELECT count(*) FROM n"))
    assert await select_rows("SELECT 1") == [[1]]
    task.cancel()
    await asyncio.wait([task])
    assert set(psutil.Process().children()) == children


@pytest.mark.parametrize(
    ("sql", "expected_error"),
    [
        ("SELECT sum(pnl) FROM trades", "amounts in EUR, USD.*must also read `currency`"),
        ("SELECT ticker FROM trades ORDER BY pnl DESC LIMIT 1", "must also read `currency`"),
        ("SELECT count(*) FROM trades WHERE pnl > 1000", "must also read `currency`"),
        ("SELECT currency, sum(pnl) AS total FROM trades", "`total` adds amounts in different currencies"),
        ("SELECT ticker, currency, round(sum(pnl), 2) FROM trades GROUP BY ticker", "different currencies"),
        ("SELECT printf('%.2f', avg(pnl)) FROM (SELECT * FROM trades)", "different currencies"),
        ("SELECT currency, sum(pnl) OVER (ORDER BY exit_at) FROM trades", "different currencies"),
    ],
)
async def test_currencies_are_never_added(sql, expected_error):
    with pytest.raises(ToolCallError, match=expected_error):
        await select_rows(sql)


@pytest.mark.parametrize(
    ("sql", "expected_rows"),
    [
        ("SELECT currency, sum(pnl) FROM trades GROUP BY 1", [["EUR", 23], ["USD", 40.3]]),
        ("SELECT currency, sum(pnl) FROM trades GROUP BY 1, ticker ORDER BY 2 DESC LIMIT 1", [["USD", 40]]),
        ("SELECT sum(pnl) FROM trades WHERE currency = 'EUR'", [[23]]),
        ("SELECT count(pnl), sum(pnl > 0) FROM trades WHERE pnl IS NOT NULL", [[5, 4]]),
        ("SELECT avg(pnl > 0), count(DISTINCT currency) FROM trades", [[0.8, 2]]),
    ],
)
async def test_totals_within_a_currency_are_allowed(sql, expected_rows):
    assert await select_rows(sql) == expected_rows


@pytest.mark.parametrize(("rows", "condition"), [(TRADES[4:], "1"), (TRADES, "ticker = 'ENEL'")])
async def test_single_currency_is_named_without_being_read(rows, condition):
    sql = f"SELECT sum(pnl) FROM trades WHERE {condition}"
    result = await execute_query(sql, [build_table(rows=rows)], ROME)
    assert (result.rows, result.notes) == ([[30]], ["These amounts of trades are in EUR."])


async def test_total_that_omits_an_unknown_value_fails():
    rows = [TRADES[0], TRADES[1] | {"pnl": None}, TRADES[2]]
    table = build_table(rows=rows, unknown_values=UnknownValues(["pnl"], [1], "One is unknown."))
    assert await select_rows("SELECT sum(pnl) FROM trades WHERE ticker = 'AAPL'", table) == [[40]]
    with pytest.raises(ToolCallError, match="incomplete: One is unknown"):
        await select_rows("SELECT sum(pnl) FROM trades", table)


async def test_static_table_infers_types_and_keeps_any_column_name():
    rows = [{'a "b" [c]`': 2, "at": "2026-11-30T23:00:00Z", "flag": True, "tags": ["x"]}, {"flag": None}]
    assert await select_rows("SELECT * FROM upload", build_static_table("upload", rows)) == [
        [2, "2026-12-01 00:00:00", 1, '["x"]'],
        [None] * 4,
    ]
