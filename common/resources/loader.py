"""Loads `profiles.toml`. An unknown key raises `TypeError`."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from common.mcp import Catalog
from common.net.json_values import JsonObject
from common.resources.types import Cascade, FieldProfile, ResourceProfile, Rule


@cache
def load_profiles() -> Mapping[str, ResourceProfile]:
    tables = tomllib.loads(Path(__file__).with_name("profiles.toml").read_text(encoding="utf-8"))
    return {name: _parse_profile(name, tables) for name in tables}


def list_profiles(catalog: Catalog) -> list[ResourceProfile]:
    """List the profiles of the modules that the token reads. Another MCP server has none."""
    profiles = load_profiles().values() if catalog.is_app else ()
    return [profile for profile in profiles if profile.module in catalog.modules]


def _parse_profile(name: str, tables: JsonObject) -> ResourceProfile:
    table = tables[name]
    base_table = tables[table.get("same_filters_as", name)]
    parsed_values = {
        "fields": _parse_fields(table.get("fields", {})),
        "filters": _parse_fields(base_table.get("filters", {}) | table.get("filters", {})),
        "filter_aliases": base_table.get("filter_aliases", {}),
        "rules": tuple(Rule(**rule) for rule in table.get("rules", ())),
        "cascades": tuple(Cascade(**cascade) for cascade in table.get("cascades", ())),
    }
    return ResourceProfile(name=name, **table | parsed_values)


def _parse_fields(tables: JsonObject) -> dict[str, FieldProfile]:
    return {
        name: FieldProfile(**table | {"items": _parse_fields(table.get("items", {}))})
        for name, table in tables.items()
    }
