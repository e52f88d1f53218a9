"""Completes a trade into the form that the app computes correctly.

A simple trade has `entry_price`, `quantity` and `exit_price`, and the app ignores its lists. An advanced
trade has `entries`, `exits` and `brackets`, and the app ignores its flat fields. The fields' types have been
validated before this module runs.
"""

from contextlib import suppress
from itertools import count
from math import inf

from common.approval.draft import WriteDraft
from common.approval.formatting import format_json, format_number
from common.approval.plan import Action
from common.approval.row_reader import RowReader
from common.approval.trade_legs import (
    LEG_PREFIXES,
    LIST_FIELDS,
    format_exit_id,
    get_open_quantity,
    get_position,
    is_bracket_exit,
    is_contract_trade,
    list_exits,
    list_legs,
    pair_legs,
)
from common.approval.trade_times import (
    check_times,
    complete_entry_time,
    complete_exit_time,
    default_entry_time,
    get_fill_time,
    get_sort_time,
    list_times,
)
from common.approval.validation import raise_problems
from common.approval.values import Row, is_same_item, is_same_value, select_changed_fields
from common.resources import RowReadError

REPEATED_FILL_HINT = " To add a fill that equals a stored one, send both."


def select_trade_changes(stored: Row, body: Row) -> Row:
    """Return the fields of `body` that have an effect, which some have even with their stored value."""
    changes = select_changed_fields(stored, body)
    if body.keys() >= set(LIST_FIELDS):  # A copy of the row.
        return changes
    names = ["fees"]  # It may be the new fill's own fee.
    if body.get("exit_price") is not None and "exits" not in body:
        names.append("exit_at")
    if stored.get("advanced"):  # Its flat fields are null or stale, so its lists decide.
        if "entries" not in body:
            position = dict(zip(("quantity", "entry_price"), get_position(stored) or (), strict=False))
            names += [name for name, value in position.items() if body.get(name) != value]
        if "exits" not in body and (body.get("exit_price") is not None or get_open_quantity(stored) <= 0):
            names.append("exit_price")
        if "brackets" not in body:
            names.append("stop_price")
    return {name: value for name, value in body.items() if name in changes or name in names}


async def complete_currency(draft: WriteDraft, reader: RowReader) -> None:
    """Give a new trade the currency of its ticker's earlier trades, or else the journal's only one."""
    if draft.changes.get("currency") or not draft.profile:
        return
    columns: Row = {}
    with suppress(RowReadError):
        pick = ("trades.ticker", "trades.currency")
        columns = await reader.fetch_cached_response(draft.profile.list_path, pick) or {}
    pairs = list(zip(columns.get("trades.ticker", ()), columns.get("trades.currency", ()), strict=False))
    ticker = str(draft.changes.get("ticker")).strip().casefold()
    currencies = {currency for other, currency in pairs if other.casefold() == ticker} or {
        currency for _, currency in pairs
    }
    if len(currencies) > 1:
        raise_problems(
            [f"currency is required, as the journal has trades in {', '.join(sorted(currencies))}."]
        )
    draft.set_default(
        "currency", currencies.pop() if currencies else draft.profile.fields["currency"].default
    )


def complete_trade(draft: WriteDraft) -> None:
    """Add to `draft.changes` what the app needs to apply them, or raise `ToolCallError`."""
    changes = draft.changes
    if draft.action is Action.CREATE and is_contract_trade(changes) and "multiplier" not in changes:
        raise_problems(
            [
                "multiplier is required for an option, a future, a contract or a lot, because it scales the "
                "P&L: 100 for a US equity option, 50 for ES, 100000 for a forex lot. Ask the user if unsure."
            ]
        )
    if draft.action is Action.CREATE and not changes.get("entry_at"):
        default_entry_time(draft)
    needs_lists = any(map(changes.get, LIST_FIELDS)) or (
        changes.get("stop_price") is not None and "stop_price" not in draft.body_fields
    )
    if draft.after.get("advanced") or (needs_lists and not draft.stored.get("advanced")):
        _complete_advanced_trade(draft)
    else:
        _check_simple_trade(draft)
    _check_new_fills(draft)
    complete_entry_time(draft)
    complete_exit_time(draft)
    check_times(draft)


def _check_simple_trade(draft: WriteDraft) -> None:
    stored, trade = draft.stored, draft.after
    is_closing = stored.get("exit_price") is None and trade.get("exit_price") is not None
    if is_closing and (trade.get("quantity") or 0) < (stored.get("quantity") or 0):
        raise_problems(
            [
                f"quantity is the entry size ({format_number(stored['quantity'])}), so lowering it loses the "
                "rest of the position. For a partial exit, send only exits: [{price, qty}]. If the size was "
                "wrong, correct it in a write of its own."
            ]
        )
    if stored.get("advanced") and get_position(stored) and not get_position(trade):
        raise_problems(["advanced: false makes the app ignore entries. Send entry_price and quantity too."])


def _check_new_fills(draft: WriteDraft) -> None:
    """Reject a field of the whole trade that the model has set to the value of a new fill."""
    stored, trade = draft.stored, draft.after
    has_new_exit = len(list_exits(trade)) > len(list_exits(stored))
    has_new_entry = 0 < len(list_legs(stored, "entries")) < len(list_legs(trade, "entries"))
    problems = []
    if has_new_exit and draft.before and trade.get("side") != stored.get("side"):
        problems.append(
            f"side is the position's direction ({stored.get('side')}), so changing it inverts the P&L. "
            "Omit it from an exit. If it was wrong, correct it in a write of its own."
        )
    is_fee_replaced = stored.get("fees") and draft.changes.get("fees", inf) <= stored["fees"]
    if is_fee_replaced and (has_new_exit or has_new_entry):
        problems.append(
            f"fees replaces the stored total of {format_number(stored['fees'])}. Add the new fill's fee to "
            "that total, or omit fees if it has none."
        )
    raise_problems(problems)


def _complete_advanced_trade(draft: WriteDraft) -> None:
    changes, stored = draft.changes, draft.stored
    is_conversion = not stored.get("advanced")
    legs = {name: list_legs(stored, name) for name in LIST_FIELDS}
    if is_conversion:
        legs["brackets"] = stored.get("brackets") or legs["brackets"]  # They are ignored, but stored.
        legs["entries"] = legs["entries"] or list_legs(draft.after | {"advanced": False}, "entries")
    for name in LIST_FIELDS:
        if changes.get(name) or (name in changes and not is_conversion):
            is_replacing = draft.action is Action.CREATE
            legs[name] = _merge_legs(draft, name, [] if is_replacing else legs[name])
    if not legs["entries"]:
        raise_problems(["A stop, a target or an exit needs the entry: send entry_price and quantity too."])
    _apply_flat_entry(draft, legs)
    _apply_stop_price(draft, legs)
    _apply_bracket_corrections(draft, legs)
    _apply_exit_price(draft, legs)
    _apply_exit_time(draft, legs)
    if is_conversion:
        changes["advanced"] = True
        if stored.get("exit_price") is not None:
            changes["exit_price"] = None
    for name in LIST_FIELDS:
        if not is_same_value(legs[name], stored.get(name) or []) or name in changes:
            changes[name] = _add_leg_ids(name, legs[name], stored.get(name) or [])
    if "entries" in changes and (position := get_position(draft.after)):
        flat_values = zip(("quantity", "entry_price"), position, strict=True)
        changes |= {name: value for name, value in flat_values if draft.after.get(name) not in (None, value)}
    if changes.keys() & {"entries", "exits"} and (excess := -get_open_quantity(draft.after)) > 0:
        raise_problems([f"exits exceed the entered quantity by {format_number(excess)}."])


def _merge_legs(draft: WriteDraft, name: str, stored_legs: list[Row]) -> list[Row]:
    """Complete each leg from its stored version, and give a new fill its time."""
    legs = draft.changes[name] or []
    pairs, dropped_legs = pair_legs(stored_legs, legs)
    merged = [(old or {}) | leg for old, leg in zip(pairs, legs, strict=True)]
    kept_legs = [leg for leg in dropped_legs if is_bracket_exit(leg)]
    if len(dropped_legs) > len(kept_legs) and not all(map(is_same_item, pairs, merged)):
        raise_problems(
            [
                f"{name} replaces the stored list, so it would remove {format_json(dropped_legs)[:300]}. "
                "Resend every item that stays, with its id or its `at`. Remove an item in a write of its own."
            ]
        )
    for old, leg in zip(pairs, legs, strict=True):
        if old and name != "brackets" and _is_other_fill(old, leg):
            raise_problems(
                [
                    f"{name} replaces the stored list, so it would overwrite {format_json(old)}. For a new "
                    "fill, resend that one too. To correct its time, send its id, or entry_at or exit_at."
                ]
            )
    for old, leg in zip(pairs, merged, strict=True):
        is_new_fill = (
            leg.get("triggered") and not (old or {}).get("triggered") if name == "brackets" else not old
        )
        if is_new_fill and not leg.get("at") and (time := get_fill_time(draft, name)):
            leg["at"] = time
    return kept_legs + merged


def _is_other_fill(stored_leg: Row, leg: Row) -> bool:
    """Return whether the id, or else the time, tells two fills of one price and quantity apart."""
    key = next((key for key in ("id", "at") if stored_leg.get(key) and leg.get(key)), None)
    return key is not None and not is_same_value(stored_leg[key], leg[key])


def _apply_flat_entry(draft: WriteDraft, legs: dict[str, list[Row]]) -> None:
    """Apply a changed `entry_price`, `quantity` or `entry_at` to the only entry."""
    leg_keys = {"entry_price": "price", "quantity": "qty", "entry_at": "at"}
    values = {
        key: draft.changes[name] for name, key in leg_keys.items() if draft.changes.get(name) is not None
    }
    if draft.changes.get("entries") or not values:
        return
    if "qty" in values and draft.before and draft.changes.get("exit_price") is not None:
        raise_problems(["quantity is the entered size. For a partial exit, add {price, qty} to exits."])
    if len(legs["entries"]) == 1:
        legs["entries"] = [legs["entries"][0] | values]
    elif values.keys() - {"at"}:
        raise_problems(
            ["The app ignores entry_price and quantity on a trade with several entries. Send entries."]
        )


def _apply_stop_price(draft: WriteDraft, legs: dict[str, list[Row]]) -> None:
    """Keep the stop in a bracket. Newer releases compute the risk from `stop_price` if it is set."""
    changes = draft.changes
    is_cleared = "stop_price" in changes and changes["stop_price"] is None and bool(draft.before)
    price = changes.pop("stop_price", None)
    stops = [leg for leg in legs["brackets"] if leg["kind"] == "sl" and not leg.get("triggered")]
    if (price is not None or is_cleared) and all(stop["price"] != price for stop in stops):
        if len(stops) > 1:
            raise_problems(["stop_price is ambiguous on a trade with several stops. Send brackets."])
        others = [leg for leg in legs["brackets"] if leg not in stops]
        is_stopped = not stops and any(leg["kind"] == "sl" for leg in others)
        if is_stopped and not is_cleared and get_open_quantity({"advanced": True, **legs}) <= 0:
            raise_problems(["The stop has closed the trade. To correct its fill, send exit_price."])
        new_stops = [] if is_cleared else [(stops or [{"kind": "sl"}])[0] | {"price": price}]
        legs["brackets"] = new_stops + others
    is_rewritten = not draft.stored.get("advanced") or legs["brackets"] != draft.stored.get("brackets")
    if is_rewritten and draft.stored.get("stop_price") is not None:
        changes["stop_price"] = None


def _apply_bracket_corrections(draft: WriteDraft, legs: dict[str, list[Row]]) -> None:
    """Copy a change of a triggered bracket to its exit, which the app derives only once."""
    pairs, _ = pair_legs(list_legs(draft.stored, "brackets"), legs["brackets"])
    for old, bracket in zip(pairs, legs["brackets"], strict=True):
        if old and bracket.get("triggered"):
            values = {key: bracket[key] for key in ("price", "qty", "at") if bracket.get(key) is not None}
            legs["exits"] = [
                leg | select_changed_fields(old, values) if leg.get("id") == format_exit_id(old) else leg
                for leg in legs["exits"]
            ]


def _correct_exit(legs: dict[str, list[Row]], index: int, values: Row) -> None:
    """Set `values` on the exit at `index`, and on the bracket that it is derived from."""
    exit_id = legs["exits"][index].get("id")
    legs["exits"][index] = legs["exits"][index] | values
    legs["brackets"] = [
        leg | values if leg.get("triggered") and format_exit_id(leg) == exit_id else leg
        for leg in legs["brackets"]
    ]


def _apply_exit_price(draft: WriteDraft, legs: dict[str, list[Row]]) -> None:
    """Turn `exit_price` into an exit of the open quantity, or into a correction of the only exit."""
    changes = draft.changes
    is_cleared = changes.get("exit_price", 0) is None and bool(draft.before) and "exits" not in changes
    price = changes.pop("exit_price", None)
    if is_cleared and legs["exits"]:
        if len(legs["exits"]) > 1 or is_bracket_exit(legs["exits"][0]):
            raise_problems(
                ["To reopen this trade, send the exits that stay, or its bracket with triggered: false."]
            )
        legs["exits"] = []
    if price is None or (changes.get("exits") and any(leg["price"] == price for leg in legs["exits"])):
        return
    if (quantity := get_open_quantity({"advanced": True, **legs})) > 0:
        legs["exits"] = [
            *legs["exits"],
            {"price": price, "qty": quantity, "at": get_fill_time(draft, "exits")},
        ]
    elif len(legs["exits"]) == 1:
        _correct_exit(legs, 0, {"price": price})
    else:
        raise_problems(["The trade is already closed, and the app ignores exit_price on it. Correct exits."])


def _apply_exit_time(draft: WriteDraft, legs: dict[str, list[Row]]) -> None:
    """Apply a changed `exit_at` to the latest exit, unless the write adds an exit or sets the time of one."""
    exits, old_exits = list_exits({"advanced": True, **legs}), list_exits(draft.stored)
    time, old_times = draft.changes.get("exit_at"), list_times(old_exits)
    if time and old_times and len(exits) == len(old_exits) and is_same_value(list_times(exits), old_times):
        for index, leg in enumerate(legs["exits"]):
            if is_same_value(leg.get("at"), max(old_times, key=get_sort_time)):
                _correct_exit(legs, index, {"at": time})


def _add_leg_ids(name: str, legs: list[Row], stored_legs: list[Row]) -> list[Row]:
    """Give each new or changed leg an id. The app tells triggered brackets apart by it."""
    used_ids = {leg.get("id") for leg in legs + stored_legs}
    results = []
    for leg in legs:
        if not leg.get("id") and not any(is_same_item(leg, old) for old in stored_legs):
            candidates = (f"{LEG_PREFIXES.get(name) or leg['kind']}{number}" for number in count(1))
            leg_id = next(candidate for candidate in candidates if candidate not in used_ids)
            used_ids.add(leg_id)
            results.append(leg | {"id": leg_id})
        else:
            results.append(leg)
    return results
