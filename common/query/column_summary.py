"""Summarises numeric columns for the model, which sees neither a chart nor a CSV file."""

from collections.abc import Sequence
from decimal import Decimal

_MAX_LABEL_CHARS = 40


def format_decimal(value: float | Decimal) -> str:
    """Format `value` without an exponent, and without the rounding noise of binary floating point."""
    return str(value) if isinstance(value, int) else f"{Decimal(f'{value or 0:.15g}').normalize():f}"


def has_several_currencies(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> bool:
    indexes = [index for index, name in enumerate(columns) if "currency" in name.lower()]
    return any(len({row[index] for row in rows}) > 1 for index in indexes)


def summarize_column(
    name: str, values: Sequence[float | None], *, labels: Sequence[str] = (), has_sum: bool
) -> str:
    """Describe `values` on one line. With `labels`, each figure names its row."""
    numbers = {index: value for index, value in enumerate(values) if value is not None}
    if not numbers:
        return f"{name[:_MAX_LABEL_CHARS]!r}: no values"
    indexes = {"first": min(numbers), "last": max(numbers)} if labels else {}
    indexes |= {"min": min(numbers, key=numbers.__getitem__), "max": max(numbers, key=numbers.__getitem__)}
    figures = [f"count {len(numbers)}"]
    for statistic, index in indexes.items():
        location = f" at {labels[index][:_MAX_LABEL_CHARS]!r}" if labels else ""
        figures.append(f"{statistic} {format_decimal(numbers[index])}{location}")
    if has_sum:
        figures.append(f"sum {format_decimal(sum(Decimal(str(number)) for number in numbers.values()) or 0)}")
    return f"{name[:_MAX_LABEL_CHARS]!r}: {', '.join(figures)}"
