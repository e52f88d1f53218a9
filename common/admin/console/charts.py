"""Computes the geometry of the usage chart and the QR code, which the templates render as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import segno

from common.state.usage import DailyUsage

MIN_BAR_HEIGHT_PERCENT = 2  # Keeps a day with any usage visible.


@dataclass(frozen=True, slots=True)
class UsageBar:
    usage: DailyUsage
    x_percent: float
    height_percent: float


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageChart:
    bars: list[UsageBar]
    column_width_percent: float
    peak_tokens: int
    total_tokens: int
    total_cost: float | None  # None if no provider reported a cost.


@dataclass(frozen=True, slots=True)
class QrCode:
    size: int  # The side length in modules, including the quiet zone.
    svg_path: str


def build_usage_chart(daily_usage: Sequence[DailyUsage]) -> UsageChart:
    peak_tokens = max(usage.tokens for usage in daily_usage)
    column_width_percent = 100 / len(daily_usage)
    costs = [usage.cost for usage in daily_usage if usage.cost is not None]
    return UsageChart(
        bars=[
            UsageBar(usage, index * column_width_percent, _get_height_percent(usage.tokens, peak_tokens))
            for index, usage in enumerate(daily_usage)
        ],
        column_width_percent=column_width_percent,
        peak_tokens=peak_tokens,
        total_tokens=sum(usage.tokens for usage in daily_usage),
        total_cost=sum(costs) if costs else None,
    )


def _get_height_percent(token_count: int, peak_tokens: int) -> float:
    return max(100 * token_count / peak_tokens, MIN_BAR_HEIGHT_PERCENT) if token_count else 0


@lru_cache(maxsize=1)  # The page that shows the code polls every two seconds.
def build_qr_code(text: str) -> QrCode:
    rows = list(segno.make_qr(text).matrix_iter())
    squares = (f"M{x} {y}h1v1h-1z" for y, row in enumerate(rows) for x, is_dark in enumerate(row) if is_dark)
    return QrCode(len(rows), "".join(squares))
