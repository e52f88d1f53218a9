"""Chooses the ticks of a chart's axes, and maps values to pixels."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from common.query.charts.data import EPOCH, ChartData, to_datetime
from common.query.charts.labels import DatePrecision, LabelFormatter

_TARGET_INTERVAL_COUNT = 6
_MAX_TIME_TICKS = 12
_MAX_DECIMALS = 12
_DAY_SECONDS = timedelta(days=1).total_seconds()
_MINUTE_STEPS = (1, 5, 15, 30, 60, 180, 360, 720)
_DAY_STEPS = (1, 2, 7)
_MONTH_STEPS = (1, 3, 6, 12, 24, 60, 120, 600, 2400)


class Tick(NamedTuple):
    position: float
    label: str


class Scale(NamedTuple):
    low: float
    high: float
    start_pixel: float
    end_pixel: float

    def to_pixel(self, value: float) -> float:
        ratio = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return self.start_pixel + ratio * (self.end_pixel - self.start_pixel)


def build_number_ticks(
    low: float, high: float, formatter: LabelFormatter, *, min_step: float = 0, is_grouped: bool = True
) -> list[Tick]:
    """Return two or more ticks at round numbers, which enclose `low` and `high`."""
    if math.isclose(low, high, abs_tol=10**-_MAX_DECIMALS):
        margin = abs(low) / 10 if round(low, _MAX_DECIMALS - 2) else 1
        low, high = low - margin, high + margin
    exact_step = max((high - low) / _TARGET_INTERVAL_COUNT, min_step)
    magnitude = 10.0 ** math.floor(math.log10(exact_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= exact_step)
    decimal_count = max(0, -math.floor(math.log10(step) + 1e-9))
    return [
        Tick(index * step, formatter.format_number(index * step, decimal_count, is_grouped=is_grouped))
        for index in range(math.floor(low / step), math.ceil(high / step) + 1)
    ]


def count_decimals(values: Sequence[float]) -> int:
    """Return the decimals to display: none for integers, else two, or more if the values are small."""
    if all(value == round(value) for value in values):
        return 0
    max_count = 2 if (peak := max(map(abs, values))) >= 10 else 4 - math.floor(math.log10(peak))
    counts = range(2, min(max_count, _MAX_DECIMALS) + 1)
    exact_counts = (count for count in counts if all(math.isclose(v, round(v, count)) for v in values))
    return next(exact_counts, counts[-1])


def format_x_labels(data: ChartData, formatter: LabelFormatter) -> list[str]:
    """Return the label of each row."""
    if data.x_type == "label":
        return list(data.x_labels)
    if data.x_type == "number":
        decimal_count = count_decimals(data.x_positions)
        return [formatter.format_number(x, decimal_count, is_grouped=False) for x in data.x_positions]
    times = list(map(to_datetime, data.x_positions))
    precision: DatePrecision = "month" if data.x_type == "month" else "day_with_time"
    if data.x_type == "date":
        precision = "day" if min(times).year == max(times).year and len(times) > 1 else "day_with_year"
    return [formatter.format_date(time, precision) for time in times]


def build_x_ticks(data: ChartData, formatter: LabelFormatter) -> list[Tick]:
    """Return the candidate ticks for a line chart of sorted `data`."""
    low, high = data.x_positions[0], data.x_positions[-1]
    ticks: list[Tick] = []
    if data.x_type == "number":
        min_step = 0 if count_decimals(data.x_positions) else 1
        ticks = build_number_ticks(low, high, formatter, min_step=min_step, is_grouped=False)
    elif data.x_type != "label":
        positions, precision = next(
            candidate for candidate in _iter_time_ticks(data) if len(candidate[0]) <= _MAX_TIME_TICKS
        )
        ticks = [Tick(x, formatter.format_date(to_datetime(x), precision)) for x in positions]
    ticks = [tick for tick in ticks if low <= tick.position <= high]
    if len(ticks) > 1:
        return ticks
    return list(
        map(Tick._make, dict(zip(data.x_positions, format_x_labels(data, formatter), strict=True)).items())
    )


def _iter_time_ticks(data: ChartData) -> Iterator[tuple[Sequence[float], DatePrecision]]:
    """Yield the positions at each calendar interval, from the shortest to the longest."""
    low, high = data.x_positions[0], data.x_positions[-1]
    start, end = to_datetime(low), to_datetime(high)
    if data.x_type == "time":
        for step in (60 * minutes for minutes in _MINUTE_STEPS):
            positions = range(math.ceil(low / step) * step, int(high) + 1, step)
            yield positions, "time" if start.date() == end.date() else "day_with_time"
    if data.x_type != "month":
        for step in (int(_DAY_SECONDS * days) for days in _DAY_STEPS):
            yield range(int(math.ceil(low / _DAY_SECONDS) * _DAY_SECONDS), int(high) + 1, step), "day"
    for step in _MONTH_STEPS:
        months = range(start.year * 12 // step * step, (end.year + 1) * 12, step)
        times = (EPOCH.replace(year=month // 12, month=month % 12 + 1) for month in months)
        yield [time.timestamp() for time in times if start <= time <= end], "month" if step < 12 else "year"
