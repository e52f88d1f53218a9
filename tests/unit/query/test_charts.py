import re
from datetime import date, timedelta
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.query.charts import ChartError, LabelFormatter, render_chart
from common.query.charts.canvas import WIDTH
from common.query.charts.data import parse_chart_data
from common.query.charts.layouts import draw_bar_chart, draw_line_chart
from common.query.charts.typography import measure_text

ENGLISH = LabelFormatter()


def draw_svg(kind, rows, title="", formatter=ENGLISH):
    data = parse_chart_data(["x", "a", "b"][: len(rows[0])], rows)
    if kind == "line":
        return ElementTree.fromstring(draw_line_chart(data.sort_by_position(), title, formatter))
    return ElementTree.fromstring(draw_bar_chart(data, title, formatter))


def get_texts(svg):
    return [element.text for element in svg.findall("{*}text")]


def get_series_lines(svg):
    lines = (line for line in svg.findall("{*}polyline") if line.get("stroke") in ("#0072b2", "#e69f00"))
    return [[tuple(map(float, point.split(","))) for point in line.get("points").split()] for line in lines]


def test_chart_is_a_png_with_an_exact_summary():
    chart = render_chart("bar", ["ticker", "pnl"], [("A", 0.1), ("B", "-80.5"), ("C", None), ("D", 0.2)])
    assert chart.png.startswith(b"\x89PNG")
    assert chart.summary.split("\n")[1] == (
        "'pnl': count 3, first 0.1 at 'A', last 0.2 at 'D', min -80.5 at 'B', max 0.2 at 'D', sum -80.2"
    )


def test_amounts_in_different_currencies_are_not_summed():
    assert "sum" not in render_chart("bar", ["currency", "pnl"], [("USD", 1), ("EUR", 2)]).summary


@pytest.mark.parametrize("labels", ["éü", "жд", "盈亏", "한국", "กข", "🚀🧠"])
def test_labels_of_any_script_are_distinguishable(labels):
    """A dropped label, or a missing-glyph box, would make the images identical."""
    first, second = (render_chart("line", ["x", "y"], [(1, 1)], f"P&L {label}").png for label in labels)
    assert first != second


def test_label_is_text_and_not_svg():
    assert "</text><image/>&" in get_texts(draw_svg("bar", [("</text><image/>&\x00\ud800", 1)]))


def test_dates_are_sorted_and_spaced_by_time_and_null_is_a_gap():
    rows = [("2026-01-05", 3), ("2026-01-02", 2), ("2026-01-01", 1), ("2026-01-06", None), ("2026-01-07", 1)]
    svg = draw_svg("line", rows)
    (((x1, y1), (x2, y2), (x3, y3)),) = get_series_lines(svg)
    assert x3 - x2 == pytest.approx(3 * (x2 - x1), abs=1)
    assert y1 > y2 > y3
    assert len(svg.findall("{*}circle")) == 4


@pytest.mark.parametrize("names", [("USD", "EUR"), ("2025", "2026")])
def test_second_column_of_names_becomes_connected_series(names):
    rows = [(1, names[0], 5), (1, names[1], 6), (2, names[1], 7), (3, names[0], 8)]
    assert list(map(len, get_series_lines(draw_svg("line", rows)))) == [2, 2]


def test_downsampling_keeps_a_single_peak():
    rows = [(str(date(2020, 1, 1) + timedelta(index)), 100 * (index == 2501)) for index in range(5000)]
    (points,) = get_series_lines(draw_svg("line", rows))
    assert len(points) < 2 * WIDTH
    assert len({y for _, y in points}) == 2


def test_formatter_localizes_numbers_and_dates():
    german = LabelFormatter(decimal_separator=",", group_separator=".", month_names=("Mär",) * 12)
    assert {"−1.200,50", "Mär 2026"} <= set(get_texts(draw_svg("bar", [("2026-03", -1200.5)], "", german)))


@pytest.mark.parametrize(
    ("columns", "rows", "advice"),
    [
        ("x", [(1,)], "two or more columns"),
        ("xy", [], "no rows"),
        ("xy", [(1, None)], "is NULL"),
        ("xy", [(1, "$5")], "'y' has the non-numeric value '$5'"),
        ("xy", [(1, float("inf"))], "out-of-range"),
        ("xy", [("2026-01-01", 1), (None, 2)], "WHERE"),
        ("xyz", [(1, "a", 1), (1, "a", 2)], "GROUP BY both"),
        ("xabcdefg", [range(8)], "7 series"),
        ("xy", [(f"T{index}", 1) for index in range(41)], "LIMIT"),
        ("xy", [(1, 1)] * 20_001, "20001 rows"),
    ],
)
def test_rows_that_cannot_be_charted_get_advice(columns, rows, advice):
    with pytest.raises(ChartError, match=re.escape(advice)):
        render_chart("bar", list(columns), rows)


numbers = st.floats(-1e17, 1e17) | st.integers(-1000, 1000)
times = st.datetimes().filter(lambda time: 1000 <= time.year < 3000)
x_strategies = [numbers, st.text(), times.map(str), times.map(lambda time: str(time.date()))]


@given(
    st.sampled_from(["line", "bar"]),
    st.one_of(
        st.lists(st.tuples(x, numbers, st.none() | numbers), min_size=1, max_size=12) for x in x_strategies
    ),
    st.text(),
)
def test_every_label_is_inside_the_image(kind, rows, title):
    svg = draw_svg(kind, rows, title)
    for element in svg.findall("{*}text"):
        width = measure_text(element.text or "", float(element.get("font-size")))
        left = (
            float(element.get("x"))
            - width * {"start": 0, "middle": 0.5, "end": 1}[element.get("text-anchor")]
        )
        assert 0 <= left <= WIDTH - width
        assert 0 < float(element.get("y")) < float(svg.get("height"))
