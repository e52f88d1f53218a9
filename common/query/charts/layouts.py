"""Lays out line charts, vertical bars for ordered x values, and horizontal bars for labels."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from common.query.charts.axes import (
    Scale,
    Tick,
    build_number_ticks,
    build_x_ticks,
    count_decimals,
    format_x_labels,
)
from common.query.charts.canvas import (
    AXIS_COLOR,
    CONTENT_WIDTH,
    FONT_SIZE,
    GRID_COLOR,
    LINE_HEIGHT,
    MARGIN,
    NEGATIVE_COLOR,
    SERIES_COLORS,
    WIDTH,
    Canvas,
)
from common.query.charts.data import ChartData, ChartError
from common.query.charts.labels import LabelFormatter
from common.query.charts.typography import measure_text, wrap_text

MAX_VERTICAL_BARS = 400
MAX_HORIZONTAL_BARS = 40

_PLOT_HEIGHT = 520
_MAX_DOTTED_POINTS = 40
_MAX_BAR_WIDTH = 120
_BAR_HEIGHT = 30
_LABEL_GAP = 16
_MIN_X_LABEL_WIDTH = 230
_VALUE_FONT_SIZE = 24


def draw_line_chart(data: ChartData, title: str, formatter: LabelFormatter) -> str:
    canvas = _start_canvas(title, list(_iter_last_values(data, formatter)))
    left, y_scale = _draw_value_axis(canvas, data.numbers, formatter)
    x_scale = Scale(data.x_positions[0], data.x_positions[-1], left + MARGIN, WIDTH - 2 * MARGIN)
    has_dots = len(data.x_positions) <= _MAX_DOTTED_POINTS
    for series, color in zip(data.series, SERIES_COLORS, strict=False):
        pairs = zip(data.x_positions, series.values, strict=True)
        for _, group in groupby(pairs, key=lambda pair: pair[1] is None and not data.is_pivoted):
            points = [(x_scale.to_pixel(x), y_scale.to_pixel(y)) for x, y in group if y is not None]
            if len(points) > 1:
                canvas.draw_line(points, color, stroke_width=4 if len(points) < WIDTH else 2)
            for point in points if has_dots or len(set(points)) == 1 else ():
                canvas.draw_dot(point, color)
    _draw_x_axis(canvas, build_x_ticks(data, formatter), x_scale)
    return canvas.to_svg()


def draw_bar_chart(data: ChartData, title: str, formatter: LabelFormatter) -> str:
    # A vertical chart omits some labels, which the reader can infer only if x is in order.
    steps = [second - first for first, second in pairwise(data.x_positions)]
    is_vertical = data.x_type != "label" and (
        all(step >= 0 for step in steps) or all(step <= 0 for step in steps)
    )
    bar_count = len(data.x_labels) * len(data.series)
    if bar_count > (MAX_VERTICAL_BARS if is_vertical else MAX_HORIZONTAL_BARS):
        raise ChartError(
            f"{bar_count} bars are too many: {MAX_HORIZONTAL_BARS} for labels, or {MAX_VERTICAL_BARS} for "
            "dates or numbers with ORDER BY x. Use LIMIT, GROUP BY a longer period, or use a line chart."
        )
    has_legend = len(data.series) > 1 or not title.strip()
    canvas = _start_canvas(title, [(series.name, "") for series in data.series if has_legend])
    if is_vertical:
        _draw_vertical_bars(canvas, data.sort_by_position(), formatter)
    else:
        _draw_horizontal_bars(canvas, data, formatter)
    return canvas.to_svg()


def _iter_last_values(data: ChartData, formatter: LabelFormatter) -> Iterator[tuple[str, str]]:
    """Yield each series' name and its last value. The x label prevents reading that value as a total."""
    x_labels = format_x_labels(data, formatter)
    for name, values in data.series:
        numbers = {index: value for index, value in enumerate(values) if value is not None}
        if not numbers:
            yield name, ""
            continue
        last_value = formatter.format_number(numbers[max(numbers)], count_decimals(list(numbers.values())))
        yield name, f"{last_value} ({wrap_text(x_labels[max(numbers)], FONT_SIZE, _MIN_X_LABEL_WIDTH)[0]})"


def _start_canvas(title: str, legend: Sequence[tuple[str, str]]) -> Canvas:
    canvas = Canvas()
    if title.strip():
        canvas.add_title(title)
    canvas.add_legend(legend)
    return canvas


def _get_bar_color(data: ChartData, series_index: int, value: float) -> str:
    return NEGATIVE_COLOR if value < 0 and len(data.series) == 1 else SERIES_COLORS[series_index]


def _draw_vertical_bars(canvas: Canvas, data: ChartData, formatter: LabelFormatter) -> None:
    # The padding leaves room for a value beyond the end of its bar.
    low, high = min(0, *data.numbers), max(0, *data.numbers)
    padding = (high - low) * 0.07
    left, y_scale = _draw_value_axis(
        canvas, [*data.numbers, low and low - padding, high and high + padding], formatter
    )
    x_scale = Scale(-0.5, len(data.x_labels) - 0.5, left, WIDTH - MARGIN)
    slot_width = (WIDTH - MARGIN - left) / len(data.x_labels) / len(data.series)
    bar_width = min(slot_width * 0.8, _MAX_BAR_WIDTH)
    decimal_count = count_decimals(data.numbers)
    labels = {value: formatter.format_number(value, decimal_count) for value in data.numbers}
    max_label_width = (slot_width if len(data.series) == 1 else bar_width) - 4
    has_values = all(measure_text(label, _VALUE_FONT_SIZE) < max_label_width for label in labels.values())
    for series_index, series in enumerate(data.series):
        for row_index, value in enumerate(series.values):
            if value is None:
                continue
            x = x_scale.to_pixel(row_index) + (series_index - len(data.series) / 2) * bar_width
            top, bottom = sorted(map(y_scale.to_pixel, (0, value)))
            canvas.draw_rectangle(
                x, top, bar_width, max(bottom - top, 2), _get_bar_color(data, series_index, value)
            )
            if has_values:
                baseline = bottom + _VALUE_FONT_SIZE + 2 if value < 0 else top - 8
                canvas.draw_text(
                    x + bar_width / 2, baseline, labels[value], anchor="middle", font_size=_VALUE_FONT_SIZE
                )
    _draw_x_axis(canvas, [Tick(*pair) for pair in enumerate(format_x_labels(data, formatter))], x_scale)


def _draw_horizontal_bars(canvas: Canvas, data: ChartData, formatter: LabelFormatter) -> None:
    """Draw each bar with its value. Short labels are beside the bars, and long labels are above them."""
    decimal_count = count_decimals(data.numbers)
    values = {value: formatter.format_number(value, decimal_count) for value in data.numbers}
    labels = [wrap_text(label, FONT_SIZE, CONTENT_WIDTH, 2) for label in format_x_labels(data, formatter)]
    label_width = max(measure_text(lines[0], FONT_SIZE) for lines in labels)
    is_label_beside = label_width < CONTENT_WIDTH / 3
    left = MARGIN + (label_width + _LABEL_GAP) * is_label_beside
    right = WIDTH - MARGIN - _LABEL_GAP - max(measure_text(text, FONT_SIZE) for text in values.values())
    scale = Scale(min(0, *data.numbers), max(0, *data.numbers), left, right)
    for row_index, lines in enumerate(labels):
        canvas.height += _LABEL_GAP
        for line in lines:
            canvas.draw_text(MARGIN, canvas.height + FONT_SIZE - 3, line)
            canvas.height += 0 if is_label_beside else LINE_HEIGHT - 4
        for series_index, series in enumerate(data.series):
            y = canvas.height
            canvas.draw_rectangle(left, y + _BAR_HEIGHT / 2, right - left, 2, GRID_COLOR)
            if (value := series.values[row_index]) is not None:
                start, end = sorted(map(scale.to_pixel, (0, value)))
                canvas.draw_rectangle(
                    start, y, end - start, _BAR_HEIGHT, _get_bar_color(data, series_index, value)
                )
                canvas.draw_text(WIDTH - MARGIN, y + FONT_SIZE - 3, values[value], anchor="end")
            canvas.draw_rectangle(scale.to_pixel(0) - 1, y - 2, 2, _BAR_HEIGHT + 4, AXIS_COLOR)
            canvas.height += _BAR_HEIGHT + 4


def _draw_value_axis(
    canvas: Canvas, numbers: Sequence[float], formatter: LabelFormatter
) -> tuple[float, Scale]:
    """Draw the grid and its labels. Return the plot's left edge and its vertical scale."""
    ticks = build_number_ticks(min(numbers), max(numbers), formatter)
    left = MARGIN + max(measure_text(tick.label, FONT_SIZE) for tick in ticks) + _LABEL_GAP
    top = canvas.height + LINE_HEIGHT
    canvas.height = top + _PLOT_HEIGHT
    scale = Scale(ticks[0].position, ticks[-1].position, canvas.height, top)
    for position, label in ticks:
        y = scale.to_pixel(position)
        canvas.draw_line([(left, y), (WIDTH - MARGIN, y)], GRID_COLOR if position else AXIS_COLOR)
        canvas.draw_text(left - _LABEL_GAP, y + FONT_SIZE * 0.35, label, anchor="end", color=AXIS_COLOR)
    return left, scale


def _draw_x_axis(canvas: Canvas, ticks: Sequence[Tick], scale: Scale) -> None:
    """Label every nth tick, for the lowest n at which no labels overlap."""
    slot_width = (scale.end_pixel - scale.start_pixel) / len(ticks) - _LABEL_GAP
    # Wrap "Jan 2026" if every tick can then have its label.
    can_wrap = all(
        len(text.split()) <= 2 and measure_text(word, FONT_SIZE) < slot_width
        for _, text in ticks
        for word in text.split()
    )
    max_width = slot_width if can_wrap else max(slot_width, _MIN_X_LABEL_WIDTH)
    max_label_count = CONTENT_WIDTH // FONT_SIZE
    for stride in range(1 + len(ticks) // max_label_count, len(ticks) + 1):
        labels = [_fit_x_label(scale.to_pixel(x), text, max_width) for x, text in ticks[::stride]]
        if all(first[1] + _LABEL_GAP <= second[0] for first, second in pairwise(labels)):
            break
    for tick, (start, end, lines) in zip(ticks[::stride], labels, strict=True):
        canvas.draw_rectangle(scale.to_pixel(tick.position) - 1, canvas.height, 2, 12, AXIS_COLOR)
        for line_number, line in enumerate(lines, start=1):
            baseline = canvas.height + 6 + line_number * LINE_HEIGHT
            canvas.draw_text((start + end) / 2, baseline, line, anchor="middle", color=AXIS_COLOR)
    canvas.height += LINE_HEIGHT * max(len(lines) for _, _, lines in labels)


def _fit_x_label(center: float, text: str, max_width: float) -> tuple[float, float, list[str]]:
    """Return the label's left edge, its right edge and its lines, all inside the image."""
    lines = wrap_text(text, FONT_SIZE, max_width, max_lines=2)
    width = max(measure_text(line, FONT_SIZE) for line in lines)
    start = max(_LABEL_GAP, min(center - width / 2, WIDTH - _LABEL_GAP - width))
    return start, start + width, lines
