"""Translates or refuses the query parameters that a profiled endpoint would ignore."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from urllib.parse import parse_qsl, quote, urlencode

from common.errors import ToolCallError
from common.resources.paths import match_path
from common.resources.types import FieldProfile

MAX_NAME_CHARS = 40
# An unescaped + in a query string is decoded as a space.
_SPACE_BEFORE_OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:\d\d$)")


def check_filters(path: str, *, zone: tzinfo | None = UTC, offered: Collection[str] | None = None) -> str:
    """Return `path` with only filters that the app applies, or raise `ToolCallError`.

    `offered` are the query parameters that the catalog declares. A date or time without an offset is
    read in `zone`, where None is the machine's.
    """
    route_path, _, query = path.partition("?")
    if not query or not (match := match_path(path)):
        return path
    profile = match.profile
    filters = dict.fromkeys(sorted(offered or ()), FieldProfile())
    if match.kind == "list":
        filters |= profile.filters
    parameters: dict[str, str] = {}
    for given_name, value in parse_qsl(query, keep_blank_values=True):
        name = given_name if given_name in filters else profile.filter_aliases.get(given_name, given_name)
        if name not in filters:
            raise ToolCallError(
                f"Not run: {route_path} ignores the parameter `{given_name[:MAX_NAME_CHARS]}`. It applies: "
                f"{', '.join(filters) or 'none'}. Filter with query_rows, or shorten the result with `head`."
            )
        if name in parameters or not value.strip():
            raise ToolCallError(f"Not run: the parameter `{name}` needs exactly one value.")
        parameters[name] = _normalise_value(name, value, filters[name], zone)
    if 0 < sum(name in parameters for name in profile.paired_filters) < len(profile.paired_filters):
        names = " and ".join(f"`{name}`" for name in profile.paired_filters)
        raise ToolCallError(f"Not run: {route_path} ignores {names} unless both are given.")
    return f"{route_path}?{urlencode(parameters, safe=':', quote_via=quote)}"


def _normalise_value(name: str, value: str, parameter: FieldProfile, zone: tzinfo | None) -> str:
    if parameter.enum:
        if value.lower() not in parameter.enum:
            raise ToolCallError(f"Not run: `{name}` must be one of: {', '.join(parameter.enum)}.")
        return value.lower()
    if parameter.format != "date-time":
        return value
    try:
        timestamp = _parse_bound(_SPACE_BEFORE_OFFSET.sub(r"\1+", value), parameter)
        timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ToolCallError(f"Not run: `{name}` must be YYYY-MM-DD or an RFC 3339 time.") from None
    return timestamp.isoformat().replace("+00:00", "Z")


def _parse_bound(value: str, parameter: FieldProfile) -> datetime:
    try:
        day = date.fromisoformat(value)
    except ValueError:
        return datetime.fromisoformat(value)
    if parameter.is_exclusive_end:
        day += timedelta(days=1)
    return datetime.combine(day, time.max if parameter.is_inclusive_end else time.min)
