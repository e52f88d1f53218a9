"""Reads a simple or an advanced trade as the entries, exits and brackets that the app computes with."""

from collections.abc import Sequence
from decimal import Decimal

from common.approval.values import Row, is_same_value

LIST_FIELDS = ("entries", "exits", "brackets")
LEG_PREFIXES = {"entries": "entry", "exits": "exit"}
BRACKET_EXIT_PREFIX = "bracket:"  # The app adds an exit with this id prefix for each triggered bracket.
QUANTITY_TOLERANCE = 1e-9


def list_legs(trade: Row, name: str) -> list[Row]:
    """Return the `entries`, `exits` or `brackets` that the app computes with, for either kind of trade."""
    if trade.get("advanced"):
        return list(trade.get(name) or ())
    if name == "brackets":
        return [] if trade.get("stop_price") is None else [{"kind": "sl", "price": trade["stop_price"]}]
    prefix = LEG_PREFIXES[name]
    price, quantity, time = trade.get(f"{prefix}_price"), trade.get("quantity"), trade.get(f"{prefix}_at")
    if price is None or quantity is None:
        return []
    return [{"price": price, "qty": quantity} | ({"at": time} if time else {})]


def list_exits(trade: Row) -> list[Row]:
    """Return the exits, with one for each triggered bracket."""
    brackets = {format_exit_id(item): item for item in list_legs(trade, "brackets")}
    triggered = {leg_id: item for leg_id, item in brackets.items() if item.get("triggered")}
    exits = [leg for leg in list_legs(trade, "exits") if not is_bracket_exit(leg) or leg["id"] in triggered]
    for leg_id, bracket in triggered.items():
        remaining = _subtract_quantities(list_legs(trade, "entries"), exits)
        if remaining > 0 and all(leg.get("id") != leg_id for leg in exits):
            quantity = min(bracket.get("qty") or remaining, remaining)
            exits.append({"id": leg_id, "price": bracket["price"], "qty": quantity, "at": bracket.get("at")})
    return exits


def is_bracket_exit(leg: Row) -> bool:
    return str(leg.get("id")).startswith(BRACKET_EXIT_PREFIX)


def format_exit_id(bracket: Row) -> str:
    return f"{BRACKET_EXIT_PREFIX}{bracket.get('id', '')}"


def get_open_quantity(trade: Row) -> float:
    return _subtract_quantities(list_legs(trade, "entries"), list_exits(trade))


def get_position(trade: Row) -> tuple[float, float] | None:
    """Return the entered quantity and its average price."""
    entries = list_legs(trade, "entries")
    if (quantity := _subtract_quantities(entries, [])) <= 0:
        return None
    if len(entries) == 1:
        return quantity, entries[0]["price"]
    return quantity, float(f"{sum(leg['price'] * leg['qty'] for leg in entries) / quantity:.8g}")


def is_contract_trade(trade: Row) -> bool:
    """Return whether one unit of the trade's quantity usually stands for several of the underlying."""
    return trade.get("asset_class") in ("option", "future") or trade.get("unit_type") in ("lot", "contract")


def pair_legs(stored_legs: Sequence[Row], legs: Sequence[Row]) -> tuple[list[Row | None], list[Row]]:
    """Return the stored leg that each of `legs` is a version of, and the stored legs that are left over."""
    pairs: list[Row | None] = [None] * len(legs)
    remaining = list(stored_legs)
    for keys in (
        ("id",),
        ("kind", "price", "qty", "at"),
        ("kind", "price", "qty"),
        ("kind", "at"),
        ("kind",),
    ):
        for index, leg in enumerate(legs):
            if pairs[index] is None and any(map(leg.get, keys)):
                matches = [
                    old for old in remaining if all(is_same_value(old.get(k), leg.get(k)) for k in keys)
                ]
                if matches and (len(matches) == 1 or "price" in keys):
                    pairs[index] = remaining.pop(remaining.index(matches[0]))
    return pairs, remaining


def _subtract_quantities(entries: Sequence[Row], exits: Sequence[Row]) -> float:
    """Subtract in decimal, so that 0.3 less 0.1 is 0.2."""
    entered, exited = (sum(Decimal(str(leg["qty"])) for leg in legs) for legs in (entries, exits))
    difference = float(entered - exited)
    return 0 if abs(difference) < QUANTITY_TOLERANCE else difference
