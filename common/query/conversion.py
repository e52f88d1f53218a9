"""Each trade's P&L in the display currency, as the app converts it.

The app publishes no converted amount per trade, but its equity curve takes one step for each trade that it
could convert, at that trade's P&L time. Using those steps makes every total equal to the app's own.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from common.errors import ToolCallError
from common.query.fetching import ALL_TIME, AppReader, TimeRange, zip_columns
from common.query.tables import Row
from common.resources import load_profiles

PNL_TIME_FIELDS = ("exit_at", "entry_at", "created_at")  # The first that is set dates a trade's P&L.
PNL_DIGITS = 7  # A smaller amount is the noise of binary fractions.
_POINT_BYTES = 50


class EquityPoint(NamedTuple):
    time: datetime
    cumulative_pnl: float
    step: float  # 0 for a point that is not a trade's.


@dataclass(frozen=True, slots=True)
class EquityCurve:
    currency: str
    invested_capital: float
    unconverted_count: int  # Of trades, which have no point.
    points: list[EquityPoint]


def get_pnl_time(trade: Row) -> datetime:
    return datetime.fromisoformat(trade["exit_at"] or trade["entry_at"] or trade["created_at"])


async def fetch_breakdown(
    reader: AppReader, time_range: TimeRange, names: Sequence[str], optional_names: Sequence[str] = ()
) -> dict[str, Any]:
    """Return fields of the app's statistics for `time_range`."""
    path = time_range.apply_to_path(load_profiles()["equity_curve"].list_path)
    picked = await reader.fetch_json(path, [f"breakdown.{name}" for name in (*names, *optional_names)])
    if not isinstance(picked, dict) or any(f"breakdown.{name}" not in picked for name in names):
        raise ToolCallError(f"No result: the response to {path} does not have all of {', '.join(names)}.")
    return {key.removeprefix("breakdown."): value for key, value in picked.items()}


async def fetch_equity_curve(reader: AppReader) -> EquityCurve:
    names = ("display_currency", "invested_capital", "unconverted_trades", "closed_count")
    point_names = ("equity_curve.at", "equity_curve.cum_pnl")

    async def fetch_part(time_range: TimeRange) -> tuple[TimeRange, dict[str, Any]]:
        return time_range, await fetch_breakdown(reader, time_range, names, point_names)

    parts = await reader.fetch_partitions(fetch_part, ALL_TIME, _POINT_BYTES)
    points: list[EquityPoint] = []
    for time_range, breakdown in parts:
        earlier_pnl, previous_pnl = points[-1].cumulative_pnl if points else 0.0, 0.0
        rows = zip_columns(breakdown, point_names, "the breakdown") if breakdown["closed_count"] else []
        for at, pnl in rows:
            time = datetime.fromisoformat(at)
            # Newer releases start a curve with a zero at its first entry, which may precede the range.
            if not time_range.since or time >= time_range.since:
                points.append(EquityPoint(time, earlier_pnl + pnl, pnl - previous_pnl))
            previous_pnl = pnl
    first = parts[0][1]
    unconverted_count = sum(breakdown["unconverted_trades"] for _, breakdown in parts)
    return EquityCurve(first["display_currency"], first["invested_capital"], unconverted_count, points)


def convert_trades(trades: Sequence[Row], curve: EquityCurve) -> list[float | None]:
    """Return the converted `net_pnl` of `trades`, which are in the app's order. None is open or unknown."""
    steps_by_time: dict[datetime, list[float]] = defaultdict(list)
    for point in curve.points:
        if round(point.step, PNL_DIGITS):
            steps_by_time[point.time].append(point.step)
    amounts: list[float | None] = [trade["net_pnl"] for trade in trades]
    indexes_by_time: dict[datetime, list[int]] = defaultdict(list)
    for index, trade in enumerate(trades):
        if round(trade["net_pnl"] or 0, PNL_DIGITS):
            indexes_by_time[get_pnl_time(trade)].append(index)
    for time, indexes in indexes_by_time.items():
        if foreign_indexes := [index for index in indexes if trades[index]["currency"] != curve.currency]:
            rates = _derive_rates([trades[index] for index in indexes], steps_by_time[time], curve.currency)
            for index in foreign_indexes:
                rate = rates.get(trades[index]["currency"])
                amounts[index] = None if rate is None else trades[index]["net_pnl"] * rate
    return amounts


def _derive_rates(trades: Sequence[Row], steps: Sequence[float], display_currency: str) -> dict[str, float]:
    """Return the rates that turn `trades`, which share a P&L time, into `steps`, or {} if there are none."""
    if len(trades) != len(steps):
        return {}
    totals: dict[str, float] = defaultdict(float)
    for trade in trades:
        totals[trade["currency"]] += abs(trade["net_pnl"])
    display_total = totals.pop(display_currency, 0.0)
    if len(totals) == 1:  # The order of the steps is then irrelevant.
        rates = {
            currency: (sum(map(abs, steps)) - display_total) / total for currency, total in totals.items()
        }
    elif len({trade["created_at"] for trade in trades}) < len(trades):
        return {}  # The app orders by `created_at` last, so the order of these steps is undefined.
    else:
        by_size = sorted(zip(trades, steps, strict=True), key=lambda pair: abs(pair[1]))
        rates = {trade["currency"]: step / trade["net_pnl"] for trade, step in by_size}
    rates[display_currency] = 1.0
    converted = sorted(trade["net_pnl"] * rates[trade["currency"]] for trade in trades)
    is_consistent = all(
        abs(amount - step) < 1e-4 for amount, step in zip(converted, sorted(steps), strict=True)
    )
    return rates if is_consistent else {}
