"""Renders a query's rows as a PNG for a phone screen. We build the SVG, and escape each label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import resvg_py

from common.query.charts.data import ChartData, ChartError, parse_chart_data
from common.query.charts.labels import LabelFormatter
from common.query.charts.layouts import draw_bar_chart, draw_line_chart
from common.query.charts.typography import FONT_FAMILY, FONT_PATHS
from common.query.column_summary import has_several_currencies, summarize_column

__all__ = ["Chart", "ChartError", "LabelFormatter", "render_chart"]

_DEFAULT_FORMATTER = LabelFormatter()


@dataclass(frozen=True, slots=True)
class Chart:
    png: bytes
    summary: str  # For the model, which does not see the image.


def render_chart(
    kind: Literal["line", "bar"],
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    title: str = "",
    formatter: LabelFormatter = _DEFAULT_FORMATTER,
) -> Chart:
    """Plot the other columns against the first. This is CPU-bound, so call it in a thread."""
    data = parse_chart_data(columns, rows)
    if kind == "line":
        data = data.sort_by_position()
    draw_chart = draw_line_chart if kind == "line" else draw_bar_chart
    png = resvg_py.svg_to_bytes(
        svg_string=draw_chart(data, title, formatter),
        background="white",
        font_family=FONT_FAMILY,
        font_files=[str(path) for path in FONT_PATHS],
        skip_system_fonts=True,
    )
    # A line usually shows a level, such as equity, whose sum means nothing.
    has_sum = kind == "bar" and not has_several_currencies(columns, rows)
    return Chart(png, _summarize_chart(kind, data, has_sum))


def _summarize_chart(kind: str, data: ChartData, has_sum: bool) -> str:
    lines = [
        summarize_column(series.name, series.values, labels=data.x_labels, has_sum=has_sum)
        for series in data.series
    ]
    return "\n".join([f"A {kind} chart over {len(data.x_labels)} x value(s).", *lines])
