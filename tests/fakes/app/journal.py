"""The fake app's journal: categories, strategies, capital events, and the statistics over its trades."""

import uuid
from datetime import timedelta
from itertools import accumulate

from tests.fakes.app.catalog import Endpoint, build_table_endpoints
from tests.fakes.app.tables import Field, MergeTable, build_handler_error, format_timestamp
from tests.fakes.app.trades import FILTERS, TradeTable, get_effective_time

NAME_FIELD = {"name": Field(default="")}
UPDATE_FIELDS = {"name": Field(), "description": Field(), "position": Field("number")}
CAPITAL_FIELDS = {
    "kind": Field(default="refill"),
    "amount": Field("number", is_required=True),
    "currency": Field(default="USD"),
}


class CategoryTable(MergeTable):
    def __init__(self):
        fields, update_fields = NAME_FIELD | {"color": Field()}, UPDATE_FIELDS | {"color": Field()}
        initial_values = {"description": None, "is_default": False}
        super().__init__("category", "categories", fields, update_fields, initial_values)
        self.insert_row({"name": "Default", "color": None, "is_default": True, "position": 0.0})
        self.capital_events = []
        self.trade_table = None

    def handle_delete(self, row_id, _):
        if all(row["id"] != row_id or row["is_default"] for row in self.rows):
            raise build_handler_error(400, "no such category, or it is the default one")
        self.trade_table.delete_rows("category_id", row_id)
        self.capital_events = [event for event in self.capital_events if event["category_id"] != row_id]
        return super().handle_delete(row_id, None)

    def handle_list_capital(self, row_id, _):
        return {"events": [event for event in self.capital_events if row_id in (None, event["category_id"])]}

    def handle_add_capital(self, row_id, values):
        event = {"id": str(uuid.uuid4()), "category_id": self.find_row(row_id)["id"], **values}
        self.capital_events.append(event)
        return {"event": event}


class StrategyTable(MergeTable):
    def __init__(self, trade_rows):
        fields = NAME_FIELD | {"description": Field(), "signals": Field("array", [])}
        super().__init__("strategy", "strategies", fields, UPDATE_FIELDS | {"signals": Field("array")}, {})
        self._trade_rows = trade_rows

    def handle_delete(self, row_id, _):
        for trade in self._trade_rows:
            if trade["strategy_id"] == row_id:
                trade["strategy_id"] = None
        return super().handle_delete(row_id, None)


class Journal:
    def __init__(self, is_oldest):
        self.fx_rates = {}
        self._is_oldest = is_oldest
        self._categories = CategoryTable()
        self._trades = self._categories.trade_table = TradeTable(self._categories.rows, is_oldest)
        self._strategies = StrategyTable(self._trades.rows)
        self.tables = {"trades": self._trades, "categories": self._categories, "strategies": self._strategies}

    def build_endpoints(self):
        def build_get(path, description, handler, query_params=()):
            return Endpoint(
                "journal", "GET", f"/api/journal/{path}", description, handler, None, query_params
            )

        categories, capital_path = self._categories, "/api/journal/categories/{id}/capital"
        return [
            *build_table_endpoints(
                "journal", "/api/journal/trades", self._trades, (*FILTERS, "limit", "offset")
            ),
            build_get("breakdown", "Statistics.", self._handle_breakdown, FILTERS),
            build_get("calendar", "P&L by day.", self._handle_calendar, (*FILTERS, "tz_offset")),
            *build_table_endpoints("journal", "/api/journal/categories", categories, has_row_get=False),
            build_get("categories/{id}/capital", "Deposits and withdrawals.", categories.handle_list_capital),
            Endpoint(
                "journal", "POST", capital_path, "Add one.", categories.handle_add_capital, CAPITAL_FIELDS
            ),
            *build_table_endpoints("journal", "/api/journal/strategies", self._strategies, has_row_get=False),
        ]

    def _convert_amount(self, amount, currency):
        rate = 1 if currency == "USD" else self.fx_rates.get(currency)
        return None if None in (amount, rate) else amount * rate

    def _sum_capital(self, category_id):
        return sum(
            (self._convert_amount(event["amount"], event["currency"]) or 0.0)
            * (-1 if event["kind"] == "withdrawal" else 1)
            for event in self._categories.handle_list_capital(category_id, None)["events"]
        )

    def _handle_breakdown(self, _, query):
        trades, capital = self._trades.filter_rows(query), self._sum_capital(query.get("category_id"))
        closed = [
            (trade, pnl)
            for trade in trades
            if (pnl := self._convert_amount(trade["net_pnl"], trade["currency"])) is not None
        ]
        pnls = [pnl for _, pnl in closed]
        wins, losses = [pnl for pnl in pnls if pnl > 0], [pnl for pnl in pnls if pnl < 0]
        curve = [
            {"at": format_timestamp(get_effective_time(trade)), "equity": capital + total, "cum_pnl": total}
            for (trade, _), total in zip(closed, accumulate(pnls), strict=True)
        ]
        if curve and not self._is_oldest:
            curve.insert(0, {"at": curve[0]["at"], "equity": capital, "cum_pnl": 0.0})
        open_count = sum(trade["net_pnl"] is None for trade in trades)
        breakdown = {
            "display_currency": "USD",
            "invested_capital": capital,
            "realized_pnl": sum(pnls, 0.0),
            "current_equity": capital + sum(pnls, 0.0),
            "total_fees": sum(self._convert_amount(row["fees"], row["currency"]) or 0.0 for row in trades),
            "trade_count": len(trades),
            "closed_count": len(pnls),
            "open_count": open_count,
            "unconverted_trades": len(trades) - open_count - len(pnls),
            "win_count": len(wins),
            "loss_count": len(losses),
            "win_rate": len(wins) / len(pnls) if pnls else None,
            "profit_factor": -sum(wins) / sum(losses) if losses else None,
            "best_trade": max(pnls, default=None),
            "worst_trade": min(pnls, default=None),
            "equity_curve": curve,
        }
        return {"breakdown": breakdown}

    def _handle_calendar(self, _, query):
        offset, days = timedelta(minutes=int(query.get("tz_offset", 0))), {}
        for trade in self._trades.filter_rows(query):
            date = (get_effective_time(trade) - offset).date().isoformat()
            day = days.setdefault(date, {"date": date, "net_pnl": 0.0, "trades": 0, "wins": 0, "losses": 0})
            pnl = self._convert_amount(trade["net_pnl"], trade["currency"]) or 0.0
            day["net_pnl"] = round(day["net_pnl"] + pnl, 6)
            day["trades"] += 1
            day["wins"] += pnl > 0
            day["losses"] += pnl < 0
        return {"days": list(days.values()), "display_currency": "USD"}
