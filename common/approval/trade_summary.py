"""Summarises a trade as a position with exits, stops and targets, whether it is simple or advanced."""

from collections.abc import Iterator

from common.approval import field_lines, trade_legs
from common.approval.draft import WriteDraft
from common.approval.field_lines import describe_field, format_amount, get_field_label
from common.approval.formatting import format_value, to_decimal
from common.approval.plan import Action
from common.approval.values import Row, is_same_value, parse_timestamp
from common.i18n import Message, MessageTemplate
from common.i18n.messages import summary as messages

_LEG_FIELDS = (*trade_legs.LIST_FIELDS, "entry_price", "exit_price", "quantity", "stop_price")


def get_trade_headline(draft: WriteDraft) -> MessageTemplate | None:
    """Return the headline of an update that closes or reopens the trade."""
    before, after = trade_legs.get_open_quantity(draft.stored), trade_legs.get_open_quantity(draft.after)
    exit_difference = len(trade_legs.list_exits(draft.after)) - len(trade_legs.list_exits(draft.stored))
    if exit_difference > 0 and after < before:
        return messages.REDUCE_TRADE if after > 0 else messages.CLOSE_TRADE
    return messages.REOPEN_TRADE if exit_difference < 0 and before <= 0 < after else None


def describe_trade(draft: WriteDraft, trade: Row) -> list[Message]:
    """Describe a whole trade, for a create or a delete."""
    hidden_fields = ["ticker", "advanced", "images"]
    lines = []
    if position := _describe_position(trade):
        hidden_fields += [*_LEG_FIELDS, "side", *({"currency"} - draft.defaulted_fields)]
        entries = trade_legs.list_legs(trade, "entries")
        lines = [position, *_iter_leg_lines("entries", entries if len(entries) > 1 else [])]
        lines += _iter_leg_lines("exits", trade_legs.list_exits(trade))
        lines += _iter_leg_lines("brackets", trade_legs.list_legs(trade, "brackets"))
    if trade_legs.is_contract_trade(trade) and "multiplier" in trade:  # A multiplier of 1 is shown too.
        hidden_fields.append("multiplier")
        lines.insert(1, describe_field(draft, "multiplier", trade["multiplier"]))
    order = ("currency", "entry_at", "exit_at", "category_id", "strategy_id")
    shown = {name: trade[name] for name in (*order, *trade) if name in trade and name in draft.body_fields}
    lines += field_lines.describe_fields(draft, shown, hidden_fields)
    if draft.action is Action.DELETE and trade.get("net_pnl") is not None:
        lines.insert(1, describe_pnl(trade))
    return lines


def describe_trade_changes(draft: WriteDraft) -> list[Message]:
    before, after = draft.stored, draft.after
    position = _describe_position(before)
    if not (position and trade_legs.get_position(after)):
        return field_lines.describe_changes(draft)
    if opened := parse_timestamp(before.get("entry_at")):
        date = opened.astimezone(draft.timezone).date()
        position = messages.OPENED_POSITION(position=position, date=date)
    lines = [position]
    for name in trade_legs.LIST_FIELDS:
        old, new = (
            trade_legs.list_exits(row) if name == "exits" else trade_legs.list_legs(row, name)
            for row in (before, after)
        )
        lines += _iter_leg_changes(draft, name, old, new)
    quantities = [to_decimal(max(trade_legs.get_open_quantity(row), 0)) for row in (before, after)]
    if quantities[0] != quantities[1]:
        label = get_field_label("open_qty")
        lines.append(messages.CHANGED_FIELD(label=label, before=quantities[0], after=quantities[1]))
    hidden_fields = list(_LEG_FIELDS)
    if draft.changes.get("exit_at") and not before.get("exit_at"):
        hidden_fields.append("exit_at")
        lines.append(describe_field(draft, "exit_at", after["exit_at"]))
    if len(lines) > 1:  # The mode matters only if nothing else changes.
        hidden_fields.append("advanced")
    lines += field_lines.describe_changes(draft, hidden_fields)
    return lines if len(lines) > 1 else lines + field_lines.describe_changes(draft)


def describe_pnl(trade: Row) -> Message:
    net_pnl = trade["net_pnl"]
    template = messages.SIGNED_AMOUNT if abs(net_pnl) >= 0.005 else messages.AMOUNT
    value = template(number=to_decimal(round(net_pnl, 8) or 0), currency=trade.get("currency", ""))
    return messages.FIELD(label=get_field_label("net_pnl"), value=value)


def _describe_position(trade: Row) -> Message | None:
    position, template = trade_legs.get_position(trade), messages.POSITIONS.get(trade.get("side", "long"))
    if not (position and template):
        return None
    return template(quantity=to_decimal(position[0]), price=format_amount(position[1], trade.get("currency")))


def _get_leg_label(name: str, leg: Row) -> Message:
    template = messages.BRACKET_LABELS.get(leg.get("kind", ""))
    return template() if template else get_field_label(name)


def _format_leg(leg: Row) -> Message:
    price = to_decimal(leg["price"])
    if leg.get("qty") is None:
        return messages.PLAIN_VALUE(text=price)
    return messages.FILL(quantity=to_decimal(leg["qty"]), price=price)


def _iter_leg_lines(name: str, legs: list[Row]) -> Iterator[Message]:
    for leg in legs:
        line = messages.FIELD(label=_get_leg_label(name, leg), value=_format_leg(leg))
        if leg.get("fees"):
            fees = messages.FIELD(label=get_field_label("fees"), value=to_decimal(leg["fees"]))
            line = messages.LIST_PAIR(first=line, second=fees)
        yield line


def _iter_leg_changes(
    draft: WriteDraft, name: str, old_legs: list[Row], legs: list[Row]
) -> Iterator[Message]:
    pairs, removed_legs = trade_legs.pair_legs(old_legs, legs)
    if len(removed_legs) == pairs.count(None) == 1 and removed_legs[0].get("kind") is None:
        pairs[pairs.index(None)] = removed_legs.pop()
    for leg in removed_legs:
        label = _get_leg_label(name, leg)
        yield messages.CHANGED_FIELD(label=label, before=_format_leg(leg), after=messages.NO_VALUE())
    for old, leg in zip(pairs, legs, strict=True):
        label = _get_leg_label(name, leg)
        if old is None:
            yield from _iter_leg_lines(name, [leg])
            continue
        if not all(is_same_value(old.get(key), leg.get(key)) for key in ("price", "qty")):
            yield messages.CHANGED_FIELD(label=label, before=_format_leg(old), after=_format_leg(leg))
        # A new time that `entry_at` or `exit_at` also gets has a line of its own.
        flat_times = [draft.changes[key] for key in ("entry_at", "exit_at") if key in draft.changes]
        is_time_shown = any(is_same_value(time, leg.get("at")) for time in flat_times)
        for key in ("triggered", "fees", "signal", "note", *(() if is_time_shown else ("at",))):
            if not is_same_value(old.get(key) or None, leg.get(key) or None):
                yield messages.CHANGED_FIELD(
                    label=messages.NESTED_LABEL(parent=label, child=get_field_label(key)),
                    before=format_value(old.get(key), draft.timezone),
                    after=format_value(leg.get(key), draft.timezone),
                )
