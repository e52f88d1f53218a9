"""Parses a cell as a number, under each decimal separator."""

import math
import re
import unicodedata
from typing import NamedTuple

DECIMAL_POINT, DECIMAL_COMMA = "decimal_point", "decimal_comma"
MAX_EXACT_DIGITS = 15  # A longer integer is an identifier.

_CURRENCY_CODES = "USD|EUR|GBP|GBX|CHF|JPY|CAD|AUD|NZD|HKD|SGD|CNY|CNH|SEK|NOK|DKK|PLN|CZK|INR|BRL|MXN|ZAR"
# The last alternative is an asset's code, as in 0.5ETH.
_UNIT = re.compile(
    rf"[A-Z]{{0,2}}\$|[€£¥₹₩%]|zł|Kč|USD[TC]|{_CURRENCY_CODES}|(?<=[\d ])(?P<asset>[A-Z]{{3,5}})$"
)
_SIGNED = re.compile(r"\(\s*(?P<enclosed>.+?)\s*\)|(?P<sign>[-+]?)\s*(?P<digits>.+?)(?P<trailing_sign>-?)")
_PLAIN_DECIMAL = re.compile(r"-?(?:0|[1-9]\d{0,11})[.,](?:\d\d?|\d{4,20})")
_NORMALISED_CHARS = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")


def _compile_pattern(decimal: str, group: str) -> re.Pattern[str]:
    # The last alternative is the Indian grouping.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:,\d\d)+{re.escape(group)}\d{{3}}"
    return re.compile(
        rf"(?=.*\d)(?P<whole>0|[1-9]\d*|{grouped}|)(?:[{decimal}](?P<fraction>\d*))?"
        r"(?P<exponent>[eE][-+]\d{1,3}|(?<=[.,]\d)[eE]\d)?"
    )


_PATTERNS = {DECIMAL_POINT: _compile_pattern(".", ","), DECIMAL_COMMA: _compile_pattern(",", ".")}


class ParsedNumber(NamedTuple):
    values: dict[str, float]  # By each convention under which the cell is a number.
    unit: str = ""


def _to_half_width(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", match[0])


def parse_number(cell: str | float) -> ParsedNumber:
    if not isinstance(cell, str):
        return ParsedNumber(dict.fromkeys(_PATTERNS, cell) if math.isfinite(cell) else {})
    if _PLAIN_DECIMAL.fullmatch(cell):  # Most cells are, and this is ten times as fast.
        return ParsedNumber({DECIMAL_COMMA if "," in cell else DECIMAL_POINT: float(cell.replace(",", "."))})
    if len(cell) > 60:
        return ParsedNumber({})
    text = re.sub(r"[\uff01-\uffe6]", _to_half_width, cell).translate(_NORMALISED_CHARS)
    if unit := _UNIT.search(text):
        before, after = text[: unit.start()], text[unit.end() :]
        is_ticker = unit["asset"] and not re.search(r"[.,]\d", before)  # Such as 1INCH.
        if is_ticker or (re.search(r"\d", before) and re.search(r"\d", after)):
            return ParsedNumber({})
        text = before.strip() + after.strip()
    if not (signed := _SIGNED.fullmatch(text)):
        return ParsedNumber({})
    is_negative = signed["enclosed"] or "-" in (signed["sign"], signed["trailing_sign"])
    values = {}
    for convention, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(signed["enclosed"] or signed["digits"]):
            whole = re.sub(r"\D", "", match["whole"])
            value = float(f"0{whole}.{match['fraction'] or ''}{match['exponent'] or ''}")
            if len(whole) <= MAX_EXACT_DIGITS and math.isfinite(value):
                values[convention] = -value if is_negative else value
    return ParsedNumber(values, unit[0] if unit and values else "")
