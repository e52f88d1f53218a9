"""Builds the SVG of a chart. At this width, 28 pixels are about 11 points on a phone."""

from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import Literal

from common.query.charts.typography import measure_text, wrap_text

WIDTH = 1000
MARGIN = 32
CONTENT_WIDTH = WIDTH - 2 * MARGIN
FONT_SIZE = 28
LINE_HEIGHT = 40

# From the Okabe-Ito palette, which is distinguishable with colour blindness.
SERIES_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#333333")
NEGATIVE_COLOR = "#d55e00"
TEXT_COLOR = "#1f2933"
AXIS_COLOR = "#616e7c"
GRID_COLOR = "#e4e7eb"

_TITLE_FONT_SIZE = 36
_SWATCH_SIZE = 22

Point = tuple[float, float]


class Canvas:
    def __init__(self) -> None:
        self.height: float = MARGIN  # Of what has been laid out so far.
        self._elements: list[str] = []

    def add_title(self, title: str) -> None:
        for line in wrap_text(title, _TITLE_FONT_SIZE, CONTENT_WIDTH, max_lines=2):
            self.height += _TITLE_FONT_SIZE * 1.3
            self.draw_text(MARGIN, self.height - 14, line, font_size=_TITLE_FONT_SIZE)

    def add_legend(self, entries: Sequence[tuple[str, str]]) -> None:
        """Lay out each series' name, followed by a value that is never shortened."""
        x: float = WIDTH
        for (name, value), color in zip(entries, SERIES_COLORS, strict=False):
            suffix, indent = f": {value}" if value else "", _SWATCH_SIZE + 10
            text = (
                wrap_text(name, FONT_SIZE, CONTENT_WIDTH - indent - measure_text(suffix, FONT_SIZE))[0]
                + suffix
            )
            width = indent + measure_text(text, FONT_SIZE)
            if x + width > WIDTH - MARGIN:
                x, self.height = MARGIN, self.height + LINE_HEIGHT
            self.draw_rectangle(x, self.height - 8 - _SWATCH_SIZE, _SWATCH_SIZE, _SWATCH_SIZE, color)
            self.draw_text(x + indent, self.height - 9, text)
            x += width + MARGIN

    def draw_text(
        self,
        x: float,
        baseline: float,
        text: str,
        *,
        anchor: Literal["start", "middle", "end"] = "start",
        color: str = TEXT_COLOR,
        font_size: float = FONT_SIZE,
    ) -> None:
        self._elements.append(
            f'<text x="{x:.1f}" y="{baseline:.1f}" font-size="{font_size}" text-anchor="{anchor}" '
            f'fill="{color}">{escape(text)}</text>'
        )

    def draw_rectangle(self, x: float, y: float, width: float, height: float, color: str) -> None:
        self._elements.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{color}"/>'
        )

    def draw_dot(self, point: Point, color: str) -> None:
        self._elements.append(f'<circle cx="{point[0]:.1f}" cy="{point[1]:.1f}" r="7" fill="{color}"/>')

    def draw_line(self, points: Sequence[Point], color: str, stroke_width: float = 2) -> None:
        coordinates = " ".join(f"{x:.1f},{y:.1f}" for x, y in _downsample_points(points))
        self._elements.append(
            f'<polyline points="{coordinates}" fill="none" stroke="{color}" stroke-width="{stroke_width}" '
            'stroke-linejoin="round"/>'
        )

    def to_svg(self) -> str:
        size = f'width="{WIDTH}" height="{round(self.height + MARGIN)}"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(self._elements)}</svg>'


def _downsample_points(points: Sequence[Point]) -> list[Point]:
    """Keep the first, lowest, highest and last point of each pixel column, so that no peak is lost."""
    kept_points = []
    for _, group in groupby(points, key=lambda point: round(point[0])):
        column = list(group)
        y_values = [y for _, y in column]
        indexes = {0, y_values.index(min(y_values)), y_values.index(max(y_values)), len(column) - 1}
        kept_points += [column[index] for index in sorted(indexes)]
    return kept_points
