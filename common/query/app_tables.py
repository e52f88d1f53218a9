"""The built-in tables: one for each resource profile."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import tzinfo
from functools import partial

from common.query.fetching import AppReader
from common.query.journal_tables import build_journal_tables
from common.query.tables import Row, Table, TableData, UnknownValues
from common.resources import ResourceProfile, fetch_rows, load_profiles

_PRICED_COLUMNS = {"price", "market_value", "unrealized"}
_QUOTE_FIELDS = ("price_usd", "change_24h", "change_7d", "change_30d")


def build_app_tables(
    profiles: Sequence[ResourceProfile], reader: AppReader, zone: tzinfo | None
) -> list[Table]:
    special_tables = [
        *build_journal_tables(reader, zone),
        _build_portfolio_table("portfolios", _load_portfolios, reader),
        _build_portfolio_table("portfolio_assets", _load_assets, reader, portfolio="text"),
        _build_items_table(reader),
    ]
    tables_by_name = {table.name: table for table in special_tables}
    return [tables_by_name.get(profile.name) or _build_plain_table(profile, reader) for profile in profiles]


def _build_plain_table(profile: ResourceProfile, reader: AppReader) -> Table:
    async def load_rows(columns: frozenset[str]) -> TableData:
        if profile.list_parent:
            return TableData(await fetch_rows(profile, reader.read))
        return TableData(await reader.fetch_fields(profile, columns))

    return Table(profile.name, profile.columns, load_rows, frozenset(profile.amount_columns))


def _build_portfolio_table(
    name: str, load_rows: Callable[..., Awaitable[TableData]], reader: AppReader, **added_columns: str
) -> Table:
    profile = load_profiles()[name]
    columns = {**profile.columns, **added_columns}
    return Table(name, columns, partial(load_rows, profile, reader), frozenset(profile.amount_columns))


async def _load_portfolios(profile: ResourceProfile, reader: AppReader, columns: frozenset[str]) -> TableData:
    """Replace the totals of a portfolio with an unpriced asset, which the app values at 0, by NULL."""
    if not (unknown_columns := sorted(columns & _PRICED_COLUMNS)):
        return TableData(await reader.fetch_fields(profile, columns))
    rows, indexes = await reader.fetch_fields(profile, columns | {"id"}), []
    for index, row in enumerate(rows):
        if any(
            map(_is_unpriced, await fetch_rows(load_profiles()["portfolio_assets"], reader.read, row["id"]))
        ):
            row.update(dict.fromkeys(unknown_columns))
            indexes.append(index)
    explanation = f"{len(indexes)} portfolios hold an asset that the app has no price for. Tell the user."
    return TableData(
        rows, unknown_values=UnknownValues(unknown_columns, indexes, explanation) if indexes else None
    )


def _is_unpriced(asset: Row) -> bool:
    return bool(asset.get("quantity")) and asset.get("price") is None


async def _load_assets(profile: ResourceProfile, reader: AppReader, columns: frozenset[str]) -> TableData:
    # An asset's own `currency` is that of its operations. Its amounts are in the portfolio's.
    rows = [
        asset | {"portfolio": portfolio["name"], "currency": portfolio["currency"]}
        for portfolio, asset in await _fetch_with_parents(profile, reader)
    ]
    indexes = [index for index, row in enumerate(rows) if _is_unpriced(row)]
    unknown_columns = sorted(columns & _PRICED_COLUMNS)
    if not (indexes and unknown_columns):
        return TableData(rows)
    explanation = f"The app has no price for {len(indexes)} held assets. List the assets, and tell the user."
    return TableData(rows, unknown_values=UnknownValues(unknown_columns, indexes, explanation))


def _build_items_table(reader: AppReader) -> Table:
    profile = load_profiles()["watchlist_items"]
    columns = {name: column_type for name, column_type in profile.columns.items() if name != "quote"}
    columns |= {"watchlist": "text", **dict.fromkeys(_QUOTE_FIELDS, "real")}
    return Table(profile.name, columns, partial(_load_items, profile, reader), hint="changes in %")


async def _load_items(profile: ResourceProfile, reader: AppReader, _columns: frozenset[str]) -> TableData:
    return TableData(
        [
            item
            | {"watchlist": watchlist["name"]}
            | {name: (item.get("quote") or {}).get(name) for name in _QUOTE_FIELDS}
            for watchlist, item in await _fetch_with_parents(profile, reader)
        ]
    )


async def _fetch_with_parents(profile: ResourceProfile, reader: AppReader) -> list[tuple[Row, Row]]:
    parents = await fetch_rows(load_profiles()[profile.list_parent], reader.read)
    return [
        (parent, row) for parent in parents for row in await fetch_rows(profile, reader.read, parent["id"])
    ]
