from zoneinfo import ZoneInfo

import pytest

from common.agent.tools.read_status import format_read_status
from common.errors import ToolCallError
from common.i18n.messages.resources import PLURAL_NAMES
from common.resources import check_filters, load_profiles, match_path

PROFILES = load_profiles()
ROW_ID = "00000000-0000-4000-8000-000000000000"
TRADES, EVENTS = "/api/journal/trades", "/api/calendar/events"


def test_profiles_refer_to_existing_names():
    for profile in PROFILES.values():
        assert {*profile.references.values(), profile.list_parent} - {""} <= PROFILES.keys()
        assert {profile.name, *(item.name for item in profile.cascades)} <= PLURAL_NAMES.keys()
        assert {*profile.filter_aliases.values(), *profile.partition_filters} <= profile.filters.keys()
        assert set(profile.amount_columns) <= profile.columns.keys()


@pytest.mark.parametrize(
    ("method", "path", "expected_match"),
    [
        ("GET", f"{TRADES}?ticker=A", ("trades", "list", "")),
        ("POST", TRADES, ("trades", "create", "")),
        ("PATCH", f"/api/todos/{ROW_ID}/done", ("todos", "action", ROW_ID)),
        ("DELETE", f"/api/journal/categories/urn:uuid:{ROW_ID}", ("categories", "row", ROW_ID)),
        ("GET", f"/api/portfolios/{ROW_ID}", ("portfolios", "row", ROW_ID)),
        ("POST", f"/api/portfolios/assets/{ROW_ID}/operations", ("portfolio_operations", "create", ROW_ID)),
        ("GET", "/api/portfolios/search?q=VOO", None),
        ("GET", "/api/todos/", None),
    ],
)
def test_path_is_matched(method, path, expected_match):
    match = match_path(path, method)

    assert (match and (match.profile.name, match.kind, match.row_id or match.parent_id)) == expected_match


@pytest.mark.parametrize(
    ("path", "expected_query"),
    [
        (
            f"{TRADES}?from=2026-07-01&to=2026-12-31",
            "since=2026-06-30T22:00:00Z&until=2026-12-31T22:59:59.999999Z",
        ),
        (f"{TRADES}?since=2026-12-01T00:00:00+01:00", "since=2026-11-30T23:00:00Z"),
        (f"{TRADES}?since=2026-12-01T00:00:00.5%2B01:00", "since=2026-11-30T23:00:00.500000Z"),
        (f"{TRADES}?symbol=S%26P&side=Long", "ticker=S%26P&side=long"),
        (f"{EVENTS}?from=2026-12-01&until=2026-12-01", "from=2026-11-30T23:00:00Z&to=2026-12-01T23:00:00Z"),
        ("/api/backtest/runs?anything=a b", "anything=a b"),
    ],
)
def test_filters_are_translated(path, expected_query):
    assert check_filters(path, zone=ZoneInfo("Europe/Rome")).partition("?")[2] == expected_query


@pytest.mark.parametrize(
    ("path", "expected_text"),
    [
        (f"{TRADES}?status=open", "ignores the parameter `status`. It applies: since, until"),
        (f"{TRADES}?limit=5", "`head`"),
        (f"{TRADES}?from=2026-01-01&since=2026-02-01", "exactly one value"),
        (f"{TRADES}?ticker=", "exactly one value"),
        (f"{TRADES}?side=buy", "one of: long, short"),
        (f"{TRADES}?since=December", "YYYY-MM-DD"),
        (f"{EVENTS}?from=2026-01-01&to=9999-12-31", "YYYY-MM-DD"),
        (f"{EVENTS}?from=2026-01-01", "unless both are given"),
        ("/api/todos?done=false", "It applies: none"),
    ],
)
def test_ignored_filter_is_refused(path, expected_text):
    with pytest.raises(ToolCallError, match=expected_text):
        check_filters(path)


def test_filter_that_the_catalog_declares_is_accepted():
    assert check_filters(f"{TRADES}?limit=5", offered={"limit"}) == f"{TRADES}?limit=5"


def test_rule_skips_a_combination_that_the_row_already_had():
    row = {"advanced": True, "entries": [{"price": 1, "qty": 2}], "exits": [], "exit_price": 3}

    assert PROFILES["trades"].list_violations(row | {"feedback": "late"}, row) == []
    (message,) = PROFILES["trades"].list_violations(row | {"exit_price": 4}, row)
    assert "`exit_price` is ignored" in message


def test_enum_depends_on_the_fields_of_the_release():
    schemas = [PROFILES["reminders"].build_schema(names) for names in (["name"], ["every_minutes"])]

    assert ["interval" in schema["properties"]["frequency"]["enum"] for schema in schemas] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ([{"path": f"{TRADES}?ticker=A"}, {"path": f"{TRADES}/{ROW_ID}"}], "Reading trades…"),
        ([{"sql": 'SELECT * FROM "trades" JOIN categories'}], "Reading trades and categories…"),
        (
            [{"path": path} for path in ("/api/feed-items", EVENTS, TRADES)],
            "Reading feed items, calendar events and 1 more…",
        ),
        ([{"sql": "SELECT 2 * 3"}], "Calculating…"),
        ([{"path": "/api/✅ Approved and done"}], "Reading `otw_read`…"),
    ],
)
def test_status_line_names_the_resources(arguments, expected_text):
    assert (
        str(format_read_status([{"name": "otw_read", "arguments": item} for item in arguments]))
        == expected_text
    )
