"""Converts a query's rows to x values and numeric series, or explains to the model why it cannot."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

MAX_SERIES = 6
MAX_ROWS = 20_000
MAX_MAGNITUDE = 1e18
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

XType = Literal["month", "date", "time", "number", "label"]
Rows = Sequence[Sequence[object]]

_NULL_LABEL = "—"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d(-\d\d([T ]\d\d:.+)?)?")


class ChartError(ValueError):
    """The rows cannot be charted. The message tells the model how to change its query."""


class Series(NamedTuple):
    name: str
    values: Sequence[float | None]  # None is a gap.


@dataclass(frozen=True, slots=True)
class ChartData:
    x_type: XType
    x_labels: Sequence[str]  # As the query returned them.
    x_positions: Sequence[float]  # A number, a label's index, or wall-clock seconds since `EPOCH`.
    series: Sequence[Series]
    is_pivoted: bool  # A series then has no value at the x of the others, which is not a gap.

    @property
    def numbers(self) -> list[float]:
        return [value for series in self.series for value in series.values if value is not None]

    def sort_by_position(self) -> "ChartData":
        indexes = list(range(len(self.x_positions)))
        if self.x_positions[0] > self.x_positions[-1]:
            indexes.reverse()  # In a descending result, rows with equal x are also newest first.
        indexes.sort(key=self.x_positions.__getitem__)
        return replace(
            self,
            x_labels=[self.x_labels[index] for index in indexes],
            x_positions=[self.x_positions[index] for index in indexes],
            series=[Series(name, [values[index] for index in indexes]) for name, values in self.series],
        )


def to_datetime(position: float) -> datetime:
    return EPOCH + timedelta(seconds=position)


def parse_chart_data(columns: Sequence[str], rows: Rows) -> ChartData:
    if len(columns) < 2:
        raise ChartError("A chart needs two or more columns: select x first, then one number per series.")
    if not rows:
        raise ChartError("The query returned no rows, so there is nothing to chart. Check its filters.")
    if len(rows) > MAX_ROWS:
        raise ChartError(f"{len(rows)} rows exceed a chart's limit of {MAX_ROWS}. GROUP BY day or month.")
    if is_pivoted := len(columns) == 3 and _has_series_names(rows):
        columns, rows = _pivot_rows(columns, rows)
    _check_series_count(len(columns) - 1)
    x_values = [row[0] for row in rows]
    x_type, x_positions = _parse_x_values(columns[0], x_values)
    series = [
        Series(name, [_parse_number(name, row[index]) for row in rows])
        for index, name in enumerate(columns[1:], start=1)
    ]
    data = ChartData(x_type, list(map(_to_label, x_values)), x_positions, series, is_pivoted)
    if not data.numbers:
        raise ChartError("Every value after the first column is NULL. Select a column that has numbers.")
    return data


def _check_series_count(series_count: int) -> None:
    if series_count > MAX_SERIES:
        raise ChartError(f"{series_count} series exceed a chart's limit of {MAX_SERIES}. Select fewer.")


def _has_series_names(rows: Rows) -> bool:
    """Return whether the second column names a series. A name may be numeric, such as the year '2026'."""
    if any(_is_text(row[1]) for row in rows):
        return True
    has_repeated_x = len({row[0] for row in rows}) < len(rows)
    return has_repeated_x and all(isinstance(row[1], str) and not isinstance(row[2], str) for row in rows)


def _pivot_rows(columns: Sequence[str], rows: Rows) -> tuple[list[str], Rows]:
    """Convert rows of (x, series name, value) to one column per series."""
    names = list(dict.fromkeys(_to_label(row[1]) for row in rows))
    _check_series_count(len(names))
    values_by_x: dict[object, dict[str, float | None]] = {}
    for x_value, name, value in rows:
        values = values_by_x.setdefault(x_value, {})
        if _to_label(name) in values:
            raise ChartError(f"Several rows have the same {columns[0]!r} and {columns[1]!r}. GROUP BY both.")
        values[_to_label(name)] = _parse_number(columns[2], value)
    return [columns[0], *names], [[x, *map(values.get, names)] for x, values in values_by_x.items()]


def _to_label(value: object) -> str:
    return _NULL_LABEL if value is None or not str(value).strip() else str(value)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value) and not _NUMBER.fullmatch(value)


def _parse_number(column: str, value: object) -> float | None:
    if value is None or value == "":
        return None
    if _is_text(value) or not isinstance(value, int | float | str):
        raise ChartError(
            f"Column {column!r} has the non-numeric value {repr(value)[:40]}. Only the first column may "
            "hold labels: remove this one, or select exactly x, a series name and a number."
        )
    if not abs(number := float(value)) < MAX_MAGNITUDE:
        raise ChartError(f"Column {column!r} has the out-of-range value {number}. Filter out that row.")
    return number


def _parse_x_values(column: str, x_values: Sequence[object]) -> tuple[XType, list[float]]:
    values = [value for value in x_values if value is not None and value != ""]
    x_type: XType
    if values and all(isinstance(value, int | float) for value in values):
        x_type, positions = "number", [_parse_number(column, value) or 0 for value in values]
    elif positions := _parse_times(values):
        max_length = max(len(str(value)) for value in values)
        x_type = "month" if max_length == len("YYYY-MM") else "date"
        if any(position % timedelta(days=1).total_seconds() for position in positions):
            x_type = "time"
    else:
        return "label", list(range(len(x_values)))
    if len(values) < len(x_values):
        raise ChartError(f"The x column {column!r} is NULL or empty in some rows. Exclude them with WHERE.")
    return x_type, positions


def _parse_times(values: Sequence[object]) -> list[float]:
    """Return each value's position, or an empty list unless all are ISO 8601 months, dates or times."""
    texts = list(map(str, values))
    if not all(map(_ISO_DATE.fullmatch, texts)):
        return []
    try:
        times = [datetime.fromisoformat(f"{text}-01" if text.count("-") == 1 else text) for text in texts]
    except ValueError:  # Such as the week number in 2026-37.
        return []
    return [(time.replace(tzinfo=UTC) - EPOCH).total_seconds() for time in times]
