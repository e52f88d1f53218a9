"""Completion, validation, the recheck, verification and undo, for resources other than trades."""

import json
import re
from datetime import datetime

import pytest

from common.approval.completion import complete_operation
from common.approval.draft import WriteDraft
from common.approval.plan import Action, RowUnreadableError, VerificationStatus
from common.approval.planner import WritePlanner
from common.approval.request import ToolRequest
from common.approval.undo import UndoDeclinedError, can_undo
from common.conversation import ToolDefinition
from common.errors import ToolCallError
from common.mcp import Catalog, McpClient, ToolResult
from tests.support.planning import TIMEZONE, PlannerDriver, list_summary_lines

MISSING_ID = "00000000-0000-4000-8000-000000000000"
VOO = {"symbol": "VOO", "asset_class": "etf", "provider": "yahoo", "provider_id": "VOO"}
OK = ToolResult('{"ok":true}')


@pytest.fixture
def todo_path(server):
    return f"/api/todos/{server.add_todo('Review', details='Week', due_date='2030-01-02')['id']}"


@pytest.fixture
def failing_planner(driver):
    async def fail_read(_):
        return ToolResult("HTTP 500 Internal Server Error: database", is_error=True)

    return WritePlanner(fail_read, driver.catalog, TIMEZONE)


async def test_omitted_fields_are_kept_and_only_an_explicit_value_clears(driver, todo_path):
    plan = await driver.plan("PATCH", todo_path, {"due_date": None})

    assert plan.body == {"due_date": None, "name": "Review", "details": "Week", "category": "", "done": False}
    assert list_summary_lines(plan) == ['Change todo "Review"', "Due date: 2030-01-02 → none"]


async def test_pick_cannot_hide_the_new_row_from_verification(driver):
    arguments = {"method": "POST", "path": "/api/todos", "body": {"name": "Review"}, "pick": ["todo.name"]}
    plan = await driver.planner.plan_write(ToolRequest("otw_write", arguments))
    assert can_undo(await driver.send(plan))


async def test_later_write_builds_on_the_earlier_one(driver, todo_path):
    first = await driver.plan("PATCH", f"{todo_path}/done", {"done": True})
    second = await driver.plan("PATCH", todo_path, {"name": "Plan"}, [first])
    deletion = await driver.plan("DELETE", todo_path, None, [first, second])

    assert first.row_key == second.row_key
    assert second.body["done"] is True
    assert list_summary_lines(deletion)[0] == 'Delete todo "Plan"'
    with pytest.raises(ToolCallError, match="an earlier write of this response deletes"):
        await driver.plan("PATCH", todo_path, {"name": "Late"}, [deletion])
    for plan in (first, second, deletion):
        await driver.send(plan)


@pytest.mark.parametrize(
    ("method", "path", "body", "expected_text"),
    [
        ("POST", "/api/todos", {"title": "a"}, "unknown field title. The fields are: "),
        ("POST", "/api/todos", None, "name is required"),
        ("POST", "/api/todos", {"name": "a", "due_date": "2030-02-30"}, "must be a date such as"),
        ("POST", "/api/todos", {"name": "a", "due_time": "9am"}, "must be a time such as"),
        ("PATCH", f"/api/todos/{MISSING_ID}", {"name": "a"}, "no todo has the id"),
        ("DELETE", f"/api/journal/strategies/{MISSING_ID}", None, "no strategy has the id"),
        ("POST", f"/api/watchlists/{MISSING_ID}/items", VOO, "no watchlist has the id"),
        ("POST", "/api/unknown", {}, "is not in this token's catalog"),
        ("POST", "/api/journal/categories", {"name": "a", "description": "b"}, "A POST ignores description"),
        ("POST", "/api/reminders", {"name": "a", "frequency": "hourly"}, 'The values are: "once", "daily"'),
        ("POST", "/api/reminders", {"name": "a", "start_date": "2020-01-01"}, "would never fire"),
        (
            "POST",
            "/api/calendar/events",
            {"title": "a", "start_at": "2030-01-02T10:00", "end_at": "2030-01-02T09:00"},
            "is before start_at",
        ),
        ("POST", "/api/time/projects", {"name": "a", "rate": 1}, "unknown field rate"),
        ("PATCH", f"/api/time/projects/{MISSING_ID}", {"name": "a"}, "Send every field"),
    ],
)
async def test_bad_call_goes_back_to_the_model(driver, method, path, body, expected_text):
    with pytest.raises(ToolCallError, match=re.escape(expected_text)):
        await driver.plan(method, path, body)


async def test_merging_endpoint_gets_only_the_change_and_rejects_an_ignored_null(driver, server):
    path = f"/api/journal/strategies/{server.add_row('strategies', name='Gap', description='Open')['id']}"

    assert (await driver.plan("PATCH", path, {"name": "Gaps"})).body == {"name": "Gaps"}
    with pytest.raises(ToolCallError, match='description: this endpoint reads null as "keep the value"'):
        await driver.plan("PATCH", path, {"description": None})


async def test_reminder_gets_the_owners_offset_on_its_own_date(driver):
    body = {"name": "Stop", "start_date": "2099-07-01", "start_time": "08:00"}
    created = await driver.write("POST", "/api/reminders", body)
    path = f"/api/reminders/{created.verification.after['id']}"

    moved = await driver.plan("PATCH", path, {"start_date": "2099-12-01"})

    assert (created.plan.body["tz_offset_minutes"], moved.body["tz_offset_minutes"]) == (120, 60)
    assert list(map(str, created.verification.receipt)) == ["Next alert: 2099-07-01 08:00 CEST"]
    assert list_summary_lines(moved)[1:] == ["Start: 2099-07-01 08:00 CEST → 2099-12-01 08:00 CET"]


async def test_operation_names_its_asset_and_portfolio(driver):
    portfolio = await driver.create("portfolios", name="Core")
    path = f"/api/portfolios/assets/{(await driver.create('portfolio_assets', portfolio['id'], **VOO))['id']}"
    body = {"side": "Buy", "quantity": 5, "price": 612, "op_date": "2020-01-02"}

    plan = await driver.plan("POST", f"{path}/operations", body)

    expected = ['Add an operation on "VOO"', "Buy 5 at 612 USD", "Date: 2020-01-02", 'Portfolio: "Core"']
    assert list_summary_lines(plan) == expected
    with pytest.raises(ToolCallError, match="needs a quantity above 0"):
        await driver.plan("POST", f"{path}/operations", {"side": "buy", "price": 612})


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ({"side": "buy", "quantity": 5, "price": 612, "fee": -1}, "fee cannot be negative"),
        ({"side": "buy", "quantity": 5, "price": 612, "op_date": "2999-01-01"}, "is in the future"),
    ],
)
async def test_operation_that_the_app_would_reject_goes_back_to_the_model(driver, body, expected_text):
    portfolio = await driver.create("portfolios", name="Core")
    asset = await driver.create("portfolio_assets", portfolio["id"], **VOO)
    with pytest.raises(ToolCallError, match=expected_text):
        await driver.plan("POST", f"/api/portfolios/assets/{asset['id']}/operations", body)


@pytest.mark.parametrize(
    ("fields", "problem_count"), [({"amount": 5}, 0), ({}, 1), ({"quantity": 10, "price": 0.5}, 1)], ids=str
)
def test_dividend_needs_its_total_in_amount(fields, problem_count):
    draft = WriteDraft(Action.CREATE, TIMEZONE, datetime.now(TIMEZONE), changes={"side": "dividend"} | fields)
    assert len(complete_operation(draft)) == problem_count


async def test_change_inside_a_list_is_shown_as_before_and_after(driver):
    kpis = [{"name": "Days", "current": 1}, {"name": "Trades", "current": 0}]
    goal = await driver.create("goals", name="Discipline", kpis=kpis)

    plan = await driver.plan(
        "PATCH", f"/api/goals/{goal['id']}", {"kpis": [kpis[0], kpis[1] | {"current": 3}]}
    )

    assert list_summary_lines(plan)[1:] == ['KPI "Trades", current: 0 → 3']


async def test_recheck_sees_a_change_and_a_new_plan_keeps_it(driver, todo_path):
    plan = await driver.plan("PATCH", todo_path, {"name": "Plan"})
    await driver.write("PATCH", todo_path, {"details": "Month"})

    assert not await driver.planner.is_unchanged(plan)
    repeated = await driver.planner.replan_write(plan)
    assert (repeated.body["name"], repeated.body["details"]) == ("Plan", "Month")
    await driver.write("DELETE", todo_path)
    assert not await driver.planner.is_unchanged(repeated)


async def test_failed_read_is_never_taken_for_a_result(driver, failing_planner, todo_path):
    plan = await driver.plan("PATCH", todo_path, {"name": "Plan"})

    with pytest.raises(ToolCallError, match="could not be read"):
        await failing_planner.plan_write(plan.original)
    with pytest.raises(RowUnreadableError):
        await failing_planner.is_unchanged(plan)
    assert (await failing_planner.verify_write(plan, OK)).status is VerificationStatus.UNVERIFIED


@pytest.mark.parametrize(
    ("method", "body", "expected_line"),
    [
        ("PATCH", {"name": "Plan"}, '⚠️ Name: the app stored "Review", not "Plan".'),
        ("DELETE", None, "⚠️ The app accepted the call, but the row still exists."),
    ],
)
async def test_write_without_effect_fails_verification(driver, todo_path, method, body, expected_line):
    verification = await driver.planner.verify_write(await driver.plan(method, todo_path, body), OK)

    assert verification.status is VerificationStatus.DIFFERENT
    assert list(map(str, verification.receipt)) == [expected_line]
    assert expected_line in verification.model_text
    assert '"details":"Week"' in verification.model_text


async def test_undo_is_declined_after_a_change_or_a_delete_or_without_the_level(http, driver, server):
    created = await driver.write("POST", "/api/todos", {"name": "Review"})
    path = f"/api/todos/{created.verification.after['id']}"
    with pytest.raises(UndoDeclinedError, match="needs level `rwd` on `todos`"):
        await (await PlannerDriver.connect(http, server, {"todos": "rw"})).undo(created)

    [inverse] = await driver.planner.plan_undo([created])
    changed = await driver.write("PATCH", path, {"details": "Week"})
    with pytest.raises(UndoDeclinedError, match="the row has changed since"):
        await driver.planner.replan_write(inverse)

    await driver.write("DELETE", path)
    with pytest.raises(UndoDeclinedError, match="the row no longer exists"):
        await driver.undo(changed)


async def test_undo_is_declined_if_a_value_or_a_reference_cannot_be_restored(driver, server):
    category = await driver.create("categories", name="Crypto")
    path = f"/api/journal/categories/{category['id']}"
    trade = server.add_trade(ticker="BTC", category_id=category["id"])
    described = await driver.write("PATCH", path, {"description": "Spot"})
    deleted_trade = await driver.write("DELETE", f"/api/journal/trades/{trade['id']}")
    deleted_category = await driver.write("DELETE", path)

    assert not can_undo(described)
    for write in (described, deleted_category):
        with pytest.raises(UndoDeclinedError, match="cannot restore `description`"):
            await driver.undo(write)
    with pytest.raises(UndoDeclinedError, match="a row that it refers to is gone"):
        await driver.undo(deleted_trade)


async def test_self_changing_field_of_a_row_without_a_profile_is_prompted_for_once(http, server):
    row = {"id": MISSING_ID, "name": "Import", "progress": 1}

    async def read_row(_):
        return ToolResult(json.dumps({"job": row, "logs": [1, 2]}))

    empty_catalog = Catalog(McpClient(http, server.url, server.add_token({})))
    planner = WritePlanner(read_row, empty_catalog, TIMEZONE)
    plan = await planner.plan_write(
        ToolRequest("otw_write", {"method": "DELETE", "path": f"/api/jobs/{MISSING_ID}"})
    )
    assert plan.needs_own_prompt
    assert "⚠️ May also delete its logs: 2" in list_summary_lines(plan)

    row["progress"] = 2
    assert not await planner.is_unchanged(plan)
    plan = await planner.replan_write(plan)
    row["progress"] = 3
    assert await planner.is_unchanged(plan)
    row["name"] = "Export"
    assert not await planner.is_unchanged(plan)


async def test_other_servers_tool_is_validated_by_its_own_schema(driver):
    schemas = {
        "add_note": {"type": "object", "properties": {"size": {"enum": ["s", "m"]}}, "required": ["size"]},
        "unresolvable": {"$ref": "urn:example:missing"},
        "malformed": {"type": 5},
    }
    tools = [ToolDefinition(name, "", schema, False) for name, schema in schemas.items()]
    planner = WritePlanner(None, driver.catalog, TIMEZONE, tools=tools)

    with pytest.raises(ToolCallError, match='size: "l" is not accepted'):
        await planner.plan_write(ToolRequest("add_note", {"size": "l"}))
    for name in schemas:
        plan = await planner.plan_write(ToolRequest(name, {"size": "s", "extra": 1}))
        assert (plan.request, list_summary_lines(plan)) == (plan.original, [f"Send `{name}`"])
        assert await planner.is_unchanged(plan)
        assert (await planner.verify_write(plan, OK)).status is VerificationStatus.UNVERIFIED
