"""The tables `trades`, `daily_pnl` and `equity_curve`, whose dates are in the owner's zone."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from datetime import tzinfo
from typing import Any, NamedTuple

from common.query.conversion import (
    PNL_DIGITS,
    PNL_TIME_FIELDS,
    EquityCurve,
    convert_trades,
    fetch_equity_curve,
    get_pnl_time,
)
from common.query.fetching import AppReader
from common.query.tables import Row, Table, TableData, UnknownValues
from common.resources import fetch_rows, load_profiles

QUANTITY_DIGITS = 10  # 0.1 + 0.2 - 0.3 is not an open position.


class _ComputedColumn(NamedTuple):
    column_type: str
    fields: tuple[str, ...]
    compute: Callable[[Row], Any]


def get_open_quantity(trade: Row) -> float:
    return float(round(trade["open_qty"] or 0, QUANTITY_DIGITS))


def _sum_legs(trade: Row, name: str, *list_names: str) -> float:
    return float(sum(leg.get(name) or 0 for list_name in list_names for leg in trade[list_name]))


def _compute_average_exit(trade: Row) -> Any:
    if not trade["advanced"]:
        return trade["exit_price"]
    quantity = _sum_legs(trade, "qty", "exits")
    return sum(leg["price"] * leg["qty"] for leg in trade["exits"]) / quantity if quantity else None


def _get_stop_price(trade: Row) -> Any:
    """Return the stop from which the app computes the risk."""
    return trade["stop_price"] or next(
        (leg["price"] for leg in trade["brackets"] if leg["kind"] == "sl"), None
    )


# The app ignores the plain fields of an `advanced` trade, so these columns take their values from its legs.
_COMPUTED_COLUMNS = {
    "quantity": _ComputedColumn(
        "real",
        ("advanced", "entries", "quantity"),
        lambda trade: _sum_legs(trade, "qty", "entries") if trade["advanced"] else trade["quantity"],
    ),
    "entry_price": _ComputedColumn(
        "real",
        ("advanced", "avg_entry", "entry_price"),
        lambda trade: trade["avg_entry" if trade["advanced"] else "entry_price"],
    ),
    "exit_price": _ComputedColumn("real", ("advanced", "exits", "exit_price"), _compute_average_exit),
    "stop_price": _ComputedColumn("real", ("brackets", "stop_price"), _get_stop_price),
    "fees": _ComputedColumn(
        "real",
        ("advanced", "entries", "exits", "fees"),
        lambda trade: (
            trade["fees"] + (_sum_legs(trade, "fees", "entries", "exits") if trade["advanced"] else 0)
        ),
    ),
    "open_qty": _ComputedColumn("real", ("open_qty",), get_open_quantity),
    # It is real, so that `sum(is_win) / count(is_win)` is no integer division.
    "is_win": _ComputedColumn(
        "real", ("net_pnl",), lambda trade: None if trade["net_pnl"] is None else float(trade["net_pnl"] > 0)
    ),
}
_NAME_COLUMNS = {"category": "category_id", "strategy": "strategy_id"}
_TRADES_HINT = (
    "date: the day of the P&L, for every period. net_pnl: realized after fees, NULL until an exit. "
    "Total and rank it with GROUP BY currency. converted_pnl: in the display currency, only to combine them. "
    "Win rate: avg(is_win). Open: open_qty>0. Prices, quantity and fees cover all legs"
)


def build_journal_tables(reader: AppReader, zone: tzinfo | None) -> list[Table]:
    profiles, loader = load_profiles(), _JournalLoader(reader, zone)
    trade_columns = {
        "date": "date",
        **profiles["trades"].columns,
        **{name: column.column_type for name, column in _COMPUTED_COLUMNS.items()},
        "converted_pnl": "real",
        **dict.fromkeys(_NAME_COLUMNS, "text"),
    }
    amount_columns = frozenset(profiles["trades"].amount_columns)
    daily_columns = dict.fromkeys(profiles["daily_pnl"].columns, "real") | {
        "date": "date",
        "currency": "text",
    }
    equity_columns = {**profiles["equity_curve"].columns, "date": "date", "currency": "text"}
    return [
        Table("trades", trade_columns, loader.load_trades, amount_columns, _TRADES_HINT),
        Table("daily_pnl", daily_columns, loader.load_daily_pnl, hint="converted"),
        Table("equity_curve", equity_columns, loader.load_equity_curve, hint="converted"),
    ]


class _JournalLoader:
    def __init__(self, reader: AppReader, zone: tzinfo | None) -> None:
        self._reader, self._zone = reader, zone
        self._profile = load_profiles()["trades"]
        self._curve: EquityCurve | None = None

    async def load_trades(self, columns: frozenset[str]) -> TableData:
        computed_columns = {name: _COMPUTED_COLUMNS[name] for name in columns & _COMPUTED_COLUMNS.keys()}
        if "date" in columns:
            computed_columns["date"] = _ComputedColumn("date", PNL_TIME_FIELDS, self._compute_date)
        for name in columns & _NAME_COLUMNS.keys():
            computed_columns[name] = await self._build_name_column(_NAME_COLUMNS[name])
        fields = {*(columns & self._profile.columns.keys())}
        fields.update(*(column.fields for column in computed_columns.values()))
        if "converted_pnl" in columns:
            fields.update(("net_pnl", "currency", *PNL_TIME_FIELDS))
        trades = await self._reader.fetch_fields(self._profile, fields)
        curve = await self._fetch_curve() if "converted_pnl" in columns else None
        return await asyncio.to_thread(_complete_trades, trades, computed_columns, curve)

    async def load_daily_pnl(self, _columns: frozenset[str]) -> TableData:
        """Group the curve by day. The app's own calendar has one offset, which is wrong for half the year."""
        curve = await self._fetch_curve()
        steps_by_date: dict[str, list[float]] = defaultdict(list)
        for point in curve.points:
            if round(point.step, PNL_DIGITS):
                steps_by_date[point.time.astimezone(self._zone).date().isoformat()].append(point.step)
        # The curve does not tell a break-even trade from its initial point.
        for trade in await self._reader.fetch_fields(self._profile, ("net_pnl", *PNL_TIME_FIELDS)):
            if trade["net_pnl"] is not None and not round(trade["net_pnl"], PNL_DIGITS):
                steps_by_date[self._compute_date(trade)].append(0.0)
        rows = [
            {
                "date": date,
                "net_pnl": sum(steps),
                "trades": len(steps),
                "wins": sum(step > 0 for step in steps),
                "losses": sum(step < 0 for step in steps),
                "currency": curve.currency,
            }
            for date, steps in sorted(steps_by_date.items())
        ]
        return TableData(rows, _describe_curve("daily_pnl", curve))

    async def load_equity_curve(self, _columns: frozenset[str]) -> TableData:
        curve = await self._fetch_curve()
        rows = [
            {
                "at": (time := point.time.astimezone(self._zone)).isoformat(),
                "date": time.date().isoformat(),
                "equity": curve.invested_capital + point.cumulative_pnl,
                "cum_pnl": point.cumulative_pnl,
                "currency": curve.currency,
            }
            for point in curve.points
        ]
        return TableData(rows, _describe_curve("equity_curve", curve))

    async def _fetch_curve(self) -> EquityCurve:
        self._curve = self._curve or await fetch_equity_curve(self._reader)
        return self._curve

    async def _build_name_column(self, id_field: str) -> _ComputedColumn:
        rows = await fetch_rows(load_profiles()[self._profile.references[id_field]], self._reader.read)
        names = {row["id"]: row["name"] for row in rows}
        return _ComputedColumn("text", (id_field,), lambda trade: names.get(trade[id_field]))

    def _compute_date(self, trade: Row) -> str:
        return get_pnl_time(trade).astimezone(self._zone).date().isoformat()


def _complete_trades(
    trades: list[Row], computed_columns: dict[str, _ComputedColumn], curve: EquityCurve | None
) -> TableData:
    for trade in trades:
        trade.update({name: column.compute(trade) for name, column in computed_columns.items()})
    if not curve:
        return TableData(trades)
    indexes = []
    for index, (trade, amount) in enumerate(zip(trades, convert_trades(trades, curve), strict=True)):
        trade["converted_pnl"] = amount
        if amount is None and trade["net_pnl"] is not None:
            indexes.append(index)
    currencies = ", ".join(sorted({trades[index]["currency"] for index in indexes}))
    explanation = (
        f"converted_pnl is NULL for {len(indexes)} of the journal's trades in {currencies}, for lack of "
        "an exchange rate in the app. Total net_pnl with GROUP BY currency instead, and tell the user."
    )
    unknown_values = UnknownValues(["converted_pnl"], indexes, explanation) if indexes else None
    return TableData(trades, [f"converted_pnl is in {curve.currency}."], unknown_values)


def _describe_curve(table_name: str, curve: EquityCurve) -> list[str]:
    notes = [f"The amounts of {table_name} are in {curve.currency}."]
    if curve.unconverted_count:
        notes.append(
            f"INCOMPLETE: as in the app, {table_name} omits {curve.unconverted_count} of the journal's "
            "trades, which have no exchange rate. Tell the user. Total trades with GROUP BY currency."
        )
    return notes
