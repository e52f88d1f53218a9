"""Profiles of OpenTraderWorld's main resources. They apply only if `Catalog.is_app`."""

from common.resources.filters import check_filters
from common.resources.loader import list_profiles, load_profiles
from common.resources.paths import PathMatch, describe_path, match_path
from common.resources.rows import ReadFunction, RowReadError, count_dependents, fetch_row, fetch_rows
from common.resources.types import Cascade, FieldProfile, ResourceProfile

__all__ = [
    "Cascade",
    "FieldProfile",
    "PathMatch",
    "ReadFunction",
    "ResourceProfile",
    "RowReadError",
    "check_filters",
    "count_dependents",
    "describe_path",
    "fetch_row",
    "fetch_rows",
    "list_profiles",
    "load_profiles",
    "match_path",
]
