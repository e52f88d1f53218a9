"""Parses a cell as a date or a timestamp, under each order of day, month and year."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from anyascii import anyascii

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day_first", "month_first", "year_first"
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
# In the app's languages. Any prefix of three or more letters that names one month is accepted.
_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro",
    "february februar fevrier febrero febbraio fevereiro",
    "march marz maerz mrz mars marzo marco",
    "april avril abril aprile",
    "may mai mayo maggio maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_ZONE_OFFSETS = {
    **dict.fromkeys(("Z", "UTC", "GMT"), "+00:00"),
    "EST": "-05:00",
    "EDT": "-04:00",
    "PST": "-08:00",
    "PDT": "-07:00",
    "CET": "+01:00",
    "CEST": "+02:00",
}
_TIME = re.compile(
    r"(?:T|[,;]?\s+(?:at )?|[,;])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"\s*(?P<period>[AP]M)?\s*"
    rf"(?:(?:UTC|GMT)?(?P<offset>[-+]\d\d)(?::?(?P<offset_minutes>\d\d))?|(?P<zone>{'|'.join(_ZONE_OFFSETS)}))?$",
    re.IGNORECASE,
)
_YEAR_FIRST_DATE = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[;, T](\d\d)(\d\d)(\d\d))?")
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _MONTH, _YEAR = (
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?",
    r"(?P<month>[a-z]{3,})\.?",
    r"(?P<year>\d{4}|\d\d)",
)
_NAMED_DATES = (
    re.compile(rf"{_WEEKDAY}{_DAY}(?: de |[-/ ])?{_MONTH}(?: de |[-/ ]|, )?{_YEAR}"),
    re.compile(rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY}(?:[-/ ]|, ?){_YEAR}"),
)


def parse_date(cell: str, allows_digits: bool = False) -> dict[str, str]:
    """Return the ISO 8601 value under each order that is valid.

    With `allows_digits`, 20260131, a spreadsheet's serial number and a Unix time are dates too.
    """
    if len(cell) > 60:
        return {}
    posting_date, _, trade_date = cell.partition(" as of ")
    if trade_date and parse_date(posting_date):
        return parse_date(trade_date)
    if allows_digits and (timestamp := _convert_counter(cell)):
        return dict.fromkeys(_ORDERS, timestamp)
    if allows_digits and (match := _COMPACT_DATE.fullmatch(cell)):
        cell = "-".join(match.groups()[:3]) + (" " + ":".join(match.groups()[3:]) if match[4] else "")
    time_suffix = ""
    if match := _TIME.search(cell):
        try:
            cell, time_suffix = cell[: match.start()], _format_time(match)
        except ValueError:
            return {}
    values = {}
    for order, (year, month, day) in _list_candidates(cell).items():
        century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
        with suppress(ValueError):
            values[order] = date(century + int(year), int(month), int(day)).isoformat() + time_suffix
    return values


def _convert_counter(text: str) -> str | None:
    """Convert a serial number (1982 to 2064), or a Unix time in seconds or milliseconds (2001 to 2033)."""
    if re.fullmatch(r"[3-5]\d{4}", text):
        return str(_SERIAL_EPOCH.date() + timedelta(days=int(text)))
    if re.fullmatch(r"[3-5]\d{4}[.,]\d+", text):
        seconds = round(float(text.replace(",", ".")) * 86_400)
        return f"{_SERIAL_EPOCH + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"
    if re.fullmatch(r"1\d{9}(?:\d{3})?", text):
        return str(datetime.fromtimestamp(int(text[:10]), UTC))
    return None


def _list_candidates(text: str) -> dict[str, tuple[str, str, str]]:
    """Return the year, month and day of `text` under each order."""
    if match := _YEAR_FIRST_DATE.fullmatch(text):
        return dict.fromkeys(_ORDERS, (match[1], match[2], match[3]))
    if match := _NUMERIC_DATE.fullmatch(text):
        first, separator, second, third = match.groups()
        if separator == ".":  # No locale writes the month first with dots.
            return dict.fromkeys(_ORDERS, (third, second, first))
        candidates = {DAY_FIRST: (third, second, first), MONTH_FIRST: (third, first, second)}
        if separator == "-" and len(first) == len(third):
            candidates[YEAR_FIRST] = (first, second, third)
        return candidates
    for pattern in _NAMED_DATES:
        if text[-2:].isdigit() and (match := pattern.fullmatch(anyascii(text).lower())):
            months = [
                month for month, names in enumerate(_MONTH_NAMES, 1) if f" {match['month']}" in f" {names}"
            ]
            if len(months) == 1:
                return dict.fromkeys(_ORDERS, (match["year"], str(months[0]), match["day"]))
    return {}


def _format_time(match: re.Match[str]) -> str:
    hour = int(match["hour"])
    if match["period"] and hour <= 12:
        hour = hour % 12 + 12 * (match["period"].upper() == "PM")
    offset = _ZONE_OFFSETS.get((match["zone"] or "").upper(), "")
    if match["offset"]:
        offset = f"{match['offset']}:{match['offset_minutes'] or '00'}"
    return f" {time(hour, int(match['minute']), int(match['second'] or 0))}{offset}"
