"""Formats every number and date that a chart displays."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from common.i18n import ENGLISH, Locale

DatePrecision = Literal["year", "month", "day", "day_with_year", "time", "day_with_time"]


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelFormatter:
    """The conventions of one language. The defaults are English."""

    decimal_separator: str = "."
    group_separator: str = ","
    month_names: tuple[str, ...] = (
        *("Jan", "Feb", "Mar", "Apr", "May", "Jun"),
        *("Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    )
    month_pattern: str = "{month} {year}"
    day_pattern: str = "{day} {month}"
    day_with_year_pattern: str = "{day} {month} {year}"

    @classmethod
    def from_locale(cls, locale: Locale) -> Self:
        if locale is ENGLISH:
            return cls()
        return cls(
            decimal_separator=locale.decimal_separator,
            group_separator=locale.group_separator,
            month_names=tuple(locale.month_names),
            month_pattern=locale.date_patterns["yMMM"],
            day_pattern=locale.date_patterns["MMMd"],
            day_with_year_pattern=locale.date_patterns["yMMMd"],
        )

    def format_number(self, value: float, decimal_count: int, *, is_grouped: bool = True) -> str:
        symbols = {".": self.decimal_separator, ",": self.group_separator * is_grouped, "-": "−"}
        return f"{value:z,.{decimal_count}f}".translate(str.maketrans(symbols))

    def format_date(self, value: datetime, precision: DatePrecision) -> str:
        patterns: dict[DatePrecision, str] = {
            "year": "{year}",
            "month": self.month_pattern,
            "day": self.day_pattern,
            "day_with_year": self.day_with_year_pattern,
            "time": "{time:%H:%M}",
            "day_with_time": self.day_pattern + " {time:%H:%M}",
        }
        month_name = self.month_names[value.month - 1]
        return patterns[precision].format(
            year=value.year, month=month_name, month_number=value.month, day=value.day, time=value
        )
