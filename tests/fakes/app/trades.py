"""The fake app's trades: legs, brackets, P&L and filters."""

from datetime import UTC, datetime, timedelta

from tests.fakes.app.tables import CURRENCIES, Field, Table, build_handler_error, check_enum, format_timestamp

MAX_FUTURE_OFFSET = timedelta(days=1)  # For a trade's timestamps, in the newest release.
ENUMS = {
    "side": ("long", "short"),
    "asset_class": ("stock", "option", "crypto", "etf", "future", "forex", "other"),
    "currency": CURRENCIES,
    "unit_type": ("lot", "unit", "contract", "share"),
    "cost_basis_method": ("avg", "fifo"),
}
EQUALITY_FILTERS = ("category_id", "strategy_id", "asset_class", "side", "ticker", "signal_name")
FILTERS = (*EQUALITY_FILTERS, "since", "until")
FILL_FIELDS = {"id": Field(default=""), "price": Field("number", is_required=True), "at": Field("timestamp")}
LEG_FIELDS = FILL_FIELDS | {
    "qty": Field("number", is_required=True),
    "fees": Field("number", 0),
    "signal": Field(),
}
BRACKET_FIELDS = FILL_FIELDS | {
    "kind": Field(is_required=True),
    "qty": Field("number"),
    "note": Field(),
    "triggered": Field("boolean", False),
}
STRING_DEFAULTS = {"ticker": "", "asset_class": "stock", "side": "long", "currency": "USD"}
STRING_DEFAULTS |= {"unit_type": "unit", "cost_basis_method": "avg"}
FIELDS = {
    "category_id": Field("uuid", is_required=True),
    **{name: Field(default=default) for name, default in STRING_DEFAULTS.items()},
    **dict.fromkeys(("exchange", "signal_name", "feedback"), Field()),
    **dict.fromkeys(("entry_price", "exit_price", "quantity"), Field("number")),
    **dict.fromkeys(("leverage", "multiplier"), Field("number", 1)),
    **dict.fromkeys(("entry_at", "exit_at"), Field("timestamp", description="In RFC 3339 form.")),
    **dict.fromkeys(("template_id", "strategy_id", "fee_schedule_id"), Field("uuid")),
    **dict.fromkeys(("entries", "exits"), Field("array", [], items=LEG_FIELDS)),
    "brackets": Field("array", [], items=BRACKET_FIELDS),
    "fees": Field("number", 0),
    "images": Field("array", []),
    "fields": Field("object", {}),
    "advanced": Field("boolean", False),
}
NEWEST_FIELDS = {"stop_price": Field("number"), "tags": Field("array", [])}


def get_effective_time(trade):
    return datetime.fromisoformat(trade["exit_at"] or trade["entry_at"] or trade["created_at"])


class TradeTable(Table):
    def __init__(self, category_rows, is_oldest):
        super().__init__("trade", "trades", FIELDS if is_oldest else FIELDS | NEWEST_FIELDS)
        self._category_rows, self._is_oldest = category_rows, is_oldest

    def validate_values(self, values):
        for name, accepted_values in ENUMS.items():
            check_enum(values, name, accepted_values)
        if all(row["id"] != values["category_id"] for row in self._category_rows):
            if self._is_oldest:
                raise build_handler_error(500, "internal error")
            raise build_handler_error(400, "no such category")
        if values["advanced"]:
            values = values | {"exits": _fold_brackets(values)}
            _validate_legs(values)
        if not self._is_oldest:
            _validate_ranges(values)
            values = values | {"updated_at": format_timestamp()}
        return values | _compute_pnl(values)

    def insert_row(self, values):
        return super().insert_row(values | {"created_at": format_timestamp()})

    def filter_rows(self, query):
        """Return the trades that match `query`, oldest first."""
        rows = self.rows
        for name in query.keys() & EQUALITY_FILTERS:
            rows = [row for row in rows if (row[name] or "").lower() == query[name].lower()]
        if "since" in query:
            since = _parse_bound(query["since"])
            rows = [row for row in rows if get_effective_time(row) >= since]
        if "until" in query:
            until = _parse_bound(query["until"])
            rows = [row for row in rows if get_effective_time(row) <= until]
        return sorted(rows, key=get_effective_time)

    def handle_list(self, _, query):
        rows = self.filter_rows(query)[::-1]
        if self._is_oldest:
            return {"trades": rows}
        page = rows[int(query.get("offset", 0)) :][: int(query.get("limit", len(rows)))]
        return {"total": len(rows), "trades": page}


def _parse_bound(text):
    try:
        return datetime.fromisoformat(Field("timestamp").parse_value(text))
    except ValueError:
        raise build_handler_error(400, "a bound is not in RFC 3339 form") from None


def _sum_quantities(legs):
    return sum(leg["qty"] for leg in legs)


def _fold_brackets(values):
    """Return the exits, with one leg for each triggered bracket."""
    triggered = {f"bracket:{item['id']}": item for item in values["brackets"] if item["triggered"]}
    exits = [leg for leg in values["exits"] if not leg["id"].startswith("bracket:") or leg["id"] in triggered]
    for leg_id, bracket in triggered.items():
        open_quantity = _sum_quantities(values["entries"]) - _sum_quantities(exits)
        quantity = min(bracket["qty"] or open_quantity, open_quantity)
        if quantity > 0 and all(leg["id"] != leg_id for leg in exits):
            fill = {"id": leg_id, "price": bracket["price"], "at": bracket["at"]}
            exits.append(fill | {"qty": quantity, "fees": 0.0, "signal": None})
    return exits


def _validate_legs(values):
    if any(leg["qty"] <= 0 for leg in values["entries"] + values["exits"]):
        raise build_handler_error(400, "a leg's qty must be positive")
    for bracket in values["brackets"]:
        check_enum(bracket, "kind", ("sl", "tp"))
    if _sum_quantities(values["exits"]) > _sum_quantities(values["entries"]) + 1e-9:
        raise build_handler_error(400, "the exits exceed the entries")


def _validate_ranges(values):
    timestamps = [datetime.fromisoformat(values[name]) for name in ("entry_at", "exit_at") if values[name]]
    if any(timestamp - datetime.now(UTC) > MAX_FUTURE_OFFSET for timestamp in timestamps):
        raise build_handler_error(400, "entry_at and exit_at must not be in the future")
    if timestamps != sorted(timestamps):
        raise build_handler_error(400, "exit_at precedes entry_at")
    quantity = None if values["advanced"] else values["quantity"]
    if values["multiplier"] <= 0 or (quantity is not None and quantity <= 0):
        raise build_handler_error(400, "multiplier and quantity must be positive")


def _list_legs(values, legs_name, price_name):
    if values["advanced"]:
        return values[legs_name]
    price, quantity = values[price_name], values["quantity"]
    return [] if None in (price, quantity) else [{"price": price, "qty": quantity, "fees": 0}]


def _compute_pnl(values):
    entries, exits = _list_legs(values, "entries", "entry_price"), _list_legs(values, "exits", "exit_price")
    computed = {"avg_entry": None, "open_qty": 0.0, "gross_pnl": None, "net_pnl": None}
    entry_quantity, exit_quantity = _sum_quantities(entries), _sum_quantities(exits)
    if entry_quantity <= 0:
        return computed
    average_price = sum(leg["price"] * leg["qty"] for leg in entries) / entry_quantity
    computed |= {"avg_entry": average_price, "open_qty": max(entry_quantity - exit_quantity, 0.0)}
    if not exits:
        return computed
    if values["cost_basis_method"] == "fifo":
        average_price = _compute_fifo_cost(entries, exit_quantity) / exit_quantity
    factor = values["multiplier"] * (1 if values["side"] == "long" else -1)
    gross_pnl = sum((leg["price"] - average_price) * leg["qty"] * factor for leg in exits)
    leg_fees = sum(leg["fees"] for leg in entries + exits)
    return computed | {"gross_pnl": gross_pnl, "net_pnl": gross_pnl - leg_fees - values["fees"]}


def _compute_fifo_cost(entries, quantity):
    cost = 0.0
    for leg in entries:
        cost += leg["price"] * min(leg["qty"], quantity)
        quantity = max(quantity - leg["qty"], 0)
    return cost
