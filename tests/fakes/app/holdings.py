"""The fake app's portfolios and watchlists, whose child rows are listed only under their parent."""

from datetime import UTC, datetime

from tests.fakes.app.catalog import Endpoint, build_row_endpoints, build_table_endpoints
from tests.fakes.app.tables import (
    Field,
    MergeTable,
    Table,
    build_handler_error,
    check_enum,
    parse_lenient_date,
)

TEXT_FIELD = Field(default="")
INSTRUMENT_FIELDS = {
    **dict.fromkeys(("asset_class", "provider", "provider_id", "symbol"), Field(is_required=True)),
    "name": TEXT_FIELD,
}
NAME_UPDATE_FIELDS = {"name": Field(), "description": Field()}


class ParentTable(MergeTable):
    """`build_details` and `build_summary` take a row, and add to its GET and to its list element."""

    def __init__(self, *arguments, build_details, build_summary):
        super().__init__(*arguments)
        self.child_table = None
        self._build_details, self._build_summary = build_details, build_summary

    def list_children(self, row):
        return [child for child in self.child_table.rows if child[self.child_table.parent_field] == row["id"]]

    def handle_list(self, *_):
        return {self.plural_name: [row | self._build_summary(row) for row in self.rows]}

    def handle_get(self, row_id, _):
        return super().handle_get(row_id, None) | self._build_details(self.find_row(row_id))

    def handle_update(self, row_id, values):
        super().handle_update(row_id, values)
        return {self.singular_name: self.find_row(row_id)}

    def handle_delete(self, row_id, _):
        for child in self.list_children(self.find_row(row_id)) if self.child_table else ():
            self.child_table.handle_delete(child["id"], None)
        return super().handle_delete(row_id, None)


class InstrumentTable(ParentTable):
    """Assets or watchlist items. A POST is an upsert on the provider and its id."""

    def __init__(self, parent_table, *arguments, build_details=None):
        super().__init__(*arguments, build_details=build_details, build_summary=None)
        self._parent_table, parent_table.child_table = parent_table, self
        self.parent_field = f"{parent_table.singular_name}_id"

    def validate_values(self, values):
        return values

    def handle_create(self, parent_id, values):
        check_enum(values, "provider", ("yahoo", "coingecko"))
        parent = self._parent_table.find_row(parent_id)
        if "currency" in values:
            values["currency"] = values["currency"] or parent["currency"]
        for row in self._parent_table.list_children(parent):
            if (row["provider"], row["provider_id"]) == (values["provider"], values["provider_id"]):
                row.update(values | {"asset_class": row["asset_class"]})
                return {self.singular_name: row}
        return super().handle_create(None, values | {self.parent_field: parent["id"]})


class OperationTable(Table):
    parent_field = "asset_id"

    def __init__(self, asset_table):
        fields = dict.fromkeys(("quantity", "price"), Field("number", is_required=True))
        fields |= {"side": Field(is_required=True), "fee": Field("number", 0), "note": TEXT_FIELD}
        super().__init__("operation", "operations", fields | {"op_date": Field()})
        self._asset_table, asset_table.child_table = asset_table, self

    def validate_values(self, values):
        check_enum(values, "side", ("buy", "sell"))
        operation_date = parse_lenient_date(values["op_date"] or datetime.now(UTC).date().isoformat())
        if values["quantity"] <= 0 or not operation_date:
            raise build_handler_error(400, "quantity must be positive, and op_date a date")
        return values | {"op_date": operation_date}

    def handle_create(self, asset_id, values):
        return super().handle_create(None, values | {"asset_id": self._asset_table.find_row(asset_id)["id"]})


class Portfolios:
    """An asset has a price only if a test sets its `last_price_usd`."""

    def __init__(self, is_oldest):
        self._portfolios = ParentTable(
            "portfolio",
            "portfolios",
            {"name": Field(is_required=True), "description": TEXT_FIELD, "currency": Field(default="USD")},
            NAME_UPDATE_FIELDS | {"currency": Field(), "auto_refresh": Field("boolean")},
            {"auto_refresh": False, "refreshed_at": None},
            build_details=self._build_details,
            build_summary=self._build_summary,
        )
        update_fields = {
            "recon_status": Field(),
            "spot_symbol": Field(),
            "spot_provider": Field(is_clearable=True),
        }
        initial_values = {
            "recon_status": "ok",
            "spot_symbol": "",
            "spot_provider": None,
            "last_price_usd": None,
        }
        if not is_oldest:
            update_fields["thesis"], initial_values["thesis"] = Field(), ""
        self._assets = InstrumentTable(
            self._portfolios,
            "asset",
            "assets",
            INSTRUMENT_FIELDS | {"currency": Field()},
            update_fields,
            initial_values,
            build_details=lambda asset: {"operations": self._assets.list_children(asset)},
        )
        self._operations = OperationTable(self._assets)
        self.tables = {
            "portfolios": self._portfolios,
            "portfolio_assets": self._assets,
            "portfolio_operations": self._operations,
        }

    def build_endpoints(self):
        module, path, assets, operations = "portfolios", "/api/portfolios", self._assets, self._operations
        operations_path = f"{path}/assets/{{id}}/operations"
        return [
            *build_table_endpoints(module, path, self._portfolios),
            Endpoint(
                module, "POST", f"{path}/{{id}}/assets", "Add an asset.", assets.handle_create, assets.fields
            ),
            *build_row_endpoints(module, f"{path}/assets/{{id}}", assets),
            Endpoint(
                module, "POST", operations_path, "Buy or sell.", operations.handle_create, operations.fields
            ),
            Endpoint(module, "DELETE", f"{path}/operations/{{id}}", "Remove one.", operations.handle_delete),
        ]

    def _build_details(self, portfolio):
        assets = self._portfolios.list_children(portfolio)
        operations = [
            {"operation": operation, "symbol": asset["symbol"], "currency": asset["currency"]}
            for asset in assets
            for operation in self._assets.list_children(asset)
        ]
        return {
            "assets": [asset | self._compute_position(asset) for asset in assets],
            "operations": operations,
        }

    def _build_summary(self, portfolio):
        positions = self._build_details(portfolio)["assets"]
        names = ("market_value", "cost_basis", "unrealized", "realized")
        return {name: sum(position[name] or 0.0 for position in positions) for name in names}

    def _compute_position(self, asset):
        quantity = cost = realized = 0.0
        for operation in self._assets.list_children(asset):
            amount = operation["quantity"] * operation["price"]
            if operation["side"] == "buy":
                quantity, cost = quantity + operation["quantity"], cost + amount + operation["fee"]
            elif quantity:
                sold_cost = cost * operation["quantity"] / quantity
                quantity, cost = quantity - operation["quantity"], cost - sold_cost
                realized += amount - operation["fee"] - sold_cost
        price = asset["last_price_usd"]
        return {
            "quantity": quantity,
            "cost_basis": cost,
            "avg_cost": cost / quantity if quantity else 0.0,
            "realized": realized,
            "price": price,
            "market_value": price and price * quantity,
            "unrealized": price and price * quantity - cost,
        }


class Watchlists:
    def __init__(self, is_oldest):
        self._watchlists = ParentTable(
            "watchlist",
            "watchlists",
            {"name": TEXT_FIELD, "description": TEXT_FIELD},
            NAME_UPDATE_FIELDS | {"sync_enabled": Field("boolean"), "refresh_secs": Field("integer")},
            {"sync_enabled": False, "refresh_secs": 900, "refreshed_at": None},
            build_details=lambda row: {"items": self._watchlists.list_children(row)},
            build_summary=lambda row: {"item_count": len(self._watchlists.list_children(row))},
        )
        update_fields = {"notes": Field(), "position": Field("number"), "quote_ticker": Field()}
        initial_values = {"notes": "", "quote_ticker": "", "quote": {}, "quoted_at": None}
        if not is_oldest:
            update_fields["flag"], initial_values["flag"] = Field(is_clearable=True), None
        self._items = InstrumentTable(
            self._watchlists, "item", "items", INSTRUMENT_FIELDS, update_fields, initial_values
        )
        self.tables = {"watchlists": self._watchlists, "watchlist_items": self._items}

    def build_endpoints(self):
        module, path, items = "watchlists", "/api/watchlists", self._items
        return [
            *build_table_endpoints(module, path, self._watchlists),
            Endpoint(
                module, "POST", f"{path}/{{id}}/items", "Add a symbol.", items.handle_create, items.fields
            ),
            *build_row_endpoints(module, f"{path}/items/{{id}}", items, has_row_get=False),
        ]
