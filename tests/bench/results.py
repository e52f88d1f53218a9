"""Measurements and their Markdown formatting."""

from dataclasses import dataclass

MIB = 2**20
UNIT_SCALES = {"ms": 1000, "MiB": 1 / MIB}  # From seconds and from bytes. Other units are not scaled.


class BenchmarkSkippedError(Exception):
    """This machine lacks a requirement of the section."""


@dataclass(frozen=True)
class Measurement:
    label: str
    column: str
    value: float
    unit: str
    baseline: float | None = None
    max_ratio: float | None = None  # A target, as a multiple of `baseline`.
    max_value: float | None = None  # A target, on the scale of `value`.

    @property
    def target_ratio(self):
        """The value divided by its target, so above 1 for a miss. None without a target."""
        target = self.max_ratio * self.baseline if self.max_ratio else self.max_value
        return None if target is None else self.value / target

    def format_target(self):
        if self.max_ratio:
            return f"{self.max_ratio:g}x"
        return f"{self._format_number(self.max_value)} {self.unit}".strip() if self.max_value else ""

    def format_value(self):
        return f"{self._format_number(self.value)} {self.unit}".strip()

    def format_brief_cell(self):
        """Return the value and its ratio to the baseline, in bold for a miss."""
        text = self.format_value() + (f" ({self.value / self.baseline:.2f}x)" if self.baseline else "")
        return f"**{text}**" if (self.target_ratio or 0) > 1 else text

    def format_cell(self):
        text = self.format_value()
        if self.baseline is not None:
            ratio_text = f"{self.value / self.baseline:.2f}x " if self.baseline > 0 else ""
            text += f" ({ratio_text}baseline {self._format_number(self.baseline)})"
        if self.target_ratio is not None:
            text += " met" if self.target_ratio <= 1 else " **missed**"
        return text

    def _format_number(self, value):
        scaled = value * UNIT_SCALES.get(self.unit, 1)
        return f"{scaled:,.0f}" if scaled >= 100 else f"{round(scaled, 2) + 0:.3g}"


def list_cost_measurements(scenario, platform, result, max_answer_seconds=None):
    """Return the time and the CPU of a `result` that has no baseline."""
    return [
        Measurement(
            f"{scenario}: whole answer", platform, result["answer"], "ms", max_value=max_answer_seconds
        ),
        Measurement(f"{scenario}: CPU", platform, result["cpu"], "ms"),
    ]


def format_table(measurements, *, is_brief=False):
    """Return a table with a row for each label, and a column for each platform or competitor."""
    columns = list(dict.fromkeys(measurement.column for measurement in measurements))
    format_cell = Measurement.format_brief_cell if is_brief else Measurement.format_cell
    rows = [["Measure", "At most", *(column.title() if column.isalpha() else column for column in columns)]]
    for label in dict.fromkeys(measurement.label for measurement in measurements):
        by_column = {each.column: each for each in measurements if each.label == label}
        target = max(measurement.format_target() for measurement in by_column.values())
        cells = (format_cell(by_column[column]) if column in by_column else "" for column in columns)
        rows.append([label, target, *cells])
    if not any(row[1] for row in rows[1:]):  # No row has a target.
        rows = [[label, *cells] for label, _, *cells in rows]
    return format_rows(rows)


def format_rows(rows):
    """Return a Markdown table whose header is the first of `rows`."""
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def format_summary(measurements):
    """Return the number of targets that are met, and the misses from worst to least."""
    targeted = [each for each in measurements if each.target_ratio is not None]
    misses = sorted((each for each in targeted if each.target_ratio > 1), key=lambda each: -each.target_ratio)
    lines = [f"- {miss.label}, {miss.column}: {miss.target_ratio:.2f} times the target" for miss in misses]
    heading = f"{len(targeted) - len(misses)} of {len(targeted)} targets are met."
    return "\n".join([f"{heading} Missed, worst first:\n", *lines]) if misses else heading
