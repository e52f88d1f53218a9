"""One language's translations and its number and date formats. English loads no file.

No figure is ambiguous, also beside a prompt's exact call, which is JSON:
- A language with a decimal comma groups digits with a space, so 1.234 never means a thousand.
- A date names its month or starts with its year.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cache
from gettext import GNUTranslations, NullTranslations
from pathlib import Path

from common.i18n.languages import DEFAULT_LANGUAGE

LOCALES_DIRECTORY = Path(__file__).with_name("locales")

# The date formats that a template may use, longest first, and the CLDR skeleton that replaces each.
DATE_SKELETONS = {
    "%a %d %b %Y": "yMMMEd",
    "%a %d %b": "MMMEd",
    "%d %b %Y": "yMMMd",
    "%Y-%m-%d": "yMMMd",
    "%d %b": "MMMd",
    "%b %Y": "yMMM",
}
_DATE_FORMAT = re.compile("|".join(DATE_SKELETONS))


@dataclass(frozen=True, slots=True, kw_only=True)
class Locale:
    """The defaults are English. The other languages' formats are generated from CLDR."""

    language: str = DEFAULT_LANGUAGE
    translations: NullTranslations = field(default_factory=NullTranslations)
    decimal_separator: str = "."
    group_separator: str = ","
    percent_suffix: str = "%"
    month_names: Sequence[str] = ()
    weekday_names: Sequence[str] = ()  # From Monday.
    # By skeleton. The placeholders are year, month, month_number, day and weekday.
    date_patterns: Mapping[str, str] = field(default_factory=dict)

    def format_value(self, value: object, format_spec: str = "") -> str:
        """Return what `format` does, in this locale. A `Decimal` has no exponent, and text is unchanged."""
        if isinstance(value, date) and self.date_patterns:
            format_spec = _DATE_FORMAT.sub(
                lambda match: self._format_date(value, DATE_SKELETONS[match[0]]), format_spec
            )
        text = format(value, format_spec or ("f" if isinstance(value, Decimal) else ""))
        if not isinstance(value, int | float | Decimal):
            return text
        symbols = {".": self.decimal_separator, ",": self.group_separator, "%": self.percent_suffix}
        return text.translate(str.maketrans(symbols))

    def _format_date(self, value: date, skeleton: str) -> str:
        return self.date_patterns[skeleton].format(
            year=value.year,
            month=self.month_names[value.month - 1],
            month_number=value.month,
            day=value.day,
            weekday=self.weekday_names[value.weekday()],
        )


ENGLISH = Locale()


@cache
def load_locale(language: str) -> Locale:
    """Return the locale of `language`, a key of `LANGUAGE_NAMES`."""
    if language == DEFAULT_LANGUAGE:
        return ENGLISH
    formats = json.loads((LOCALES_DIRECTORY / f"{language}.json").read_bytes())
    with (LOCALES_DIRECTORY / f"{language}.mo").open("rb") as catalog_file:
        return Locale(language=language, translations=GNUTranslations(catalog_file), **formats)
