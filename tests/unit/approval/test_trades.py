"""How a trade is completed, what goes back to the model, and what the summary says."""

import re
import time
from dataclasses import replace
from datetime import datetime

import pytest

from common.errors import ToolCallError
from tests.fakes.app.server import NEWEST_RELEASE, OLDEST_RELEASE
from tests.support.planning import list_summary_lines

TRADES = "/api/journal/trades"
MISSING_ID = "00000000-0000-4000-8000-000000000000"
ENTRY_AT, EXIT_AT = "2020-03-02T14:30:00Z", "2020-07-01T08:00:00Z"
SIMPLE = {"ticker": "MSFT", "quantity": 20, "entry_price": 412.5, "entry_at": ENTRY_AT}
STOP, TARGET = {"kind": "sl", "price": 400}, {"kind": "tp", "price": 440}
FIRST_EXIT = {"price": 420, "qty": 5, "at": "2020-04-01T08:00:00Z"}
ADVANCED = SIMPLE | {
    "advanced": True,
    "entries": [{"price": 412.5, "qty": 20, "at": ENTRY_AT}],
    "exits": [FIRST_EXIT],
    "brackets": [STOP, TARGET | {"note": "high"}],
}
CLOSED = ADVANCED | {"exits": [FIRST_EXIT | {"qty": 20}], "exit_at": FIRST_EXIT["at"]}
STOPPED = CLOSED | {
    "exits": [],
    "brackets": [STOP | {"id": "sl1", "triggered": True, "at": FIRST_EXIT["at"]}],
}
POSITION = "Long 20 at 412.5 USD, opened 2020-03-02"
BOOKED = "P&L booked on: 2020-07-01 10:00 CEST"


@pytest.fixture
def plan_change(driver, server):
    async def plan_change(stored, body):
        return await driver.plan("PATCH", f"{TRADES}/{server.add_trade(**stored)['id']}", body)

    return plan_change


CHANGES = {
    "close": (
        SIMPLE,
        {"exit_price": 430, "exit_at": EXIT_AT},
        0,
        ['Close trade "MSFT"', POSITION, "Exit: 20 at 430", "Open quantity: 20 → 0", BOOKED],
    ),
    "close without an offset": (
        SIMPLE,
        {"exit_price": 0, "exit_at": "2020-07-01 10:00"},
        0,
        ['Close trade "MSFT"', POSITION, "Exit: 20 at 0", "Open quantity: 20 → 0", BOOKED],
    ),
    "partial exit of a simple trade": (
        SIMPLE,
        {"exits": [{"price": 430, "qty": 10, "at": EXIT_AT}]},
        10,
        ['Close part of trade "MSFT"', POSITION, "Exit: 10 at 430", "Open quantity: 20 → 10", BOOKED],
    ),
    "close the rest": (
        ADVANCED,
        {"exit_price": 430, "exit_at": EXIT_AT},
        0,
        ['Close trade "MSFT"', POSITION, "Exit: 15 at 430", "Open quantity: 15 → 0", BOOKED],
    ),
    "move the target": (
        ADVANCED,
        {"brackets": [STOP, TARGET | {"price": 450}]},
        15,
        ['Change trade "MSFT"', POSITION, "Target: 440 → 450"],
    ),
    "move the stop": (
        ADVANCED,
        {"stop_price": 410},
        15,
        ['Change trade "MSFT"', POSITION, "Stop: 400 → 410"],
    ),
    "remove the stop": (
        ADVANCED,
        {"brackets": [TARGET]},
        15,
        ['Change trade "MSFT"', POSITION, "Stop: 400 → none"],
    ),
    "remove the stop by its flat field": (
        ADVANCED,
        {"stop_price": None},
        15,
        ['Change trade "MSFT"', POSITION, "Stop: 400 → none"],
    ),
    "close at the value of a stale flat field": (
        ADVANCED | {"exit_price": 430},
        {"exit_price": 430, "exit_at": EXIT_AT},
        0,
        ['Close trade "MSFT"', POSITION, "Exit: 15 at 430", "Open quantity: 15 → 0", BOOKED],
    ),
    "correct the size to the value of a stale flat field": (
        ADVANCED | {"quantity": 10},
        {"quantity": 10},
        5,
        ['Change trade "MSFT"', POSITION, "Entry: 20 at 412.5 → 10 at 412.5", "Open quantity: 15 → 5"],
    ),
    "reopen an advanced trade": (
        CLOSED,
        {"exit_price": None},
        20,
        [
            'Reopen trade "MSFT"',
            POSITION,
            "Exit: 20 at 420 → none",
            "Open quantity: 0 → 20",
            "P&L booked on: 2020-04-01 10:00 CEST → none",
        ],
    ),
    "stop on a simple trade": (
        SIMPLE,
        {"stop_price": 400},
        20,
        ['Change trade "MSFT"', POSITION, "Stop: 400"],
    ),
    "correct the only entry": (
        ADVANCED,
        {"entry_price": 410},
        15,
        ['Change trade "MSFT"', POSITION, "Entry: 20 at 412.5 → 20 at 410"],
    ),
    "add to the position": (
        SIMPLE,
        {"entries": [{"price": 412.5, "qty": 20}, {"price": 400, "qty": 0.00005}]},
        20.00005,
        ['Change trade "MSFT"', POSITION, "Entry: 0.00005 at 400", "Open quantity: 20 → 20.00005"],
    ),
    "reopen": (
        SIMPLE | {"exit_price": 430, "exit_at": EXIT_AT},
        {"exit_price": None},
        20,
        [
            'Reopen trade "MSFT"',
            POSITION,
            "Exit: 20 at 430 → none",
            "Open quantity: 0 → 20",
            f"{BOOKED} → none",
        ],
    ),
}
REJECTED_CHANGES = [
    (SIMPLE, {"exit_price": 430, "quantity": 10}, "For a partial exit, send only exits"),
    (ADVANCED, {"exit_price": 430, "quantity": 10}, "For a partial exit"),
    (SIMPLE, {"exits": [{"price": 430, "qty": 25}]}, "exceed the entered quantity by 5"),
    (SIMPLE, {"exits": [{"price": 430, "quantity": 10}]}, "exits[0]: unknown field quantity"),
    (SIMPLE, {"entries": [{"price": 400, "qty": 5}]}, "entries replaces the stored list"),
    (ADVANCED, {"exits": [{"price": 430, "qty": 10}]}, "exits replaces the stored list"),
    (ADVANCED, {"brackets": [TARGET | {"price": 450}]}, "brackets replaces the stored list"),
    (
        SIMPLE,
        {"brackets": [{"kind": "stop", "price": 1}]},
        '"stop" is not accepted. The values are: "sl", "tp"',
    ),
    (ADVANCED, {"exits": [FIRST_EXIT | {"at": EXIT_AT}]}, "so it would overwrite"),
    (ADVANCED, {"exits": [{"price": 420, "qty": 5}]}, "To add a fill that equals a stored one, send both"),
    (SIMPLE, {"exit_price": 430, "side": "short"}, "changing it inverts the P&L"),
    (SIMPLE | {"fees": 2}, {"exit_price": 430, "fees": 1}, "fees replaces the stored total of 2"),
    (ADVANCED | {"fees": 2}, {"exit_price": 430, "fees": 2}, "fees replaces the stored total of 2"),
    (STOPPED, {"stop_price": 398}, "To correct its fill, send exit_price"),
    (STOPPED, {"exit_price": None}, "To reopen this trade"),
    (CLOSED, {"exit_at": None}, "books the P&L on the entry date"),
    (
        ADVANCED,
        {"entries": [*ADVANCED["entries"], {"price": 1, "qty": 1, "at": "2999-01-01T00:00:00Z"}]},
        "entries[1].at: 2999-01-01T00:00:00+00:00 is in the future",
    ),
    (ADVANCED | {"exits": []}, {"exit_at": EXIT_AT}, "Send exit_price too"),
    (SIMPLE, {"exit_at": EXIT_AT}, "Send exit_price too"),
    (SIMPLE, {"exit_price": 1, "exit_at": "2020-01-01T00:00:00Z"}, "is before entry_at"),
    (SIMPLE, {"exit_price": 1, "exit_at": "2999-01-01T00:00:00Z"}, "is in the future"),
    (SIMPLE, {"exit_price": 1, "exit_at": "2020-07-01"}, "must be an RFC 3339 time"),
    (SIMPLE, {"exit_price": "430"}, 'exit_price: "430" must be of type number'),
    (SIMPLE, {"quantity": -5}, "quantity: -5"),
    (SIMPLE, {"quantity": 10**400}, "a number must be below"),
    (SIMPLE, {"open_qty": 0}, "unknown field open_qty"),
    (SIMPLE, {"symbol": "X", "qty": 1}, "unknown field symbol, qty"),
    (SIMPLE, {"ticker": " "}, "ticker is required"),
    (SIMPLE, {"strategy_id": MISSING_ID}, "does not exist"),
    (SIMPLE, {"quantity": 20.0, "entry_at": "2020-03-02T15:30:00+01:00"}, "would change nothing"),
    (SIMPLE, [1], "must be a JSON object"),
    ({"ticker": "MSFT"}, {"brackets": [STOP]}, "send entry_price and quantity too"),
]


@pytest.mark.parametrize("release", [OLDEST_RELEASE, NEWEST_RELEASE])
@pytest.mark.parametrize("name", CHANGES)
async def test_change_is_summarised_and_takes_effect(driver, plan_change, name):
    stored, body, open_quantity, expected_lines = CHANGES[name]

    plan = await plan_change(stored, body)

    assert list_summary_lines(plan) == expected_lines
    assert (await driver.send(plan)).verification.after["open_qty"] == pytest.approx(open_quantity)


@pytest.mark.parametrize(
    ("stored", "body", "expected_text"), REJECTED_CHANGES, ids=lambda value: str(value)[:30]
)
async def test_body_that_the_app_would_misread_goes_back_to_the_model(
    plan_change, stored, body, expected_text
):
    with pytest.raises(ToolCallError, match=re.escape(expected_text)):
        await plan_change(stored, body)


async def test_moved_target_keeps_its_other_fields(plan_change):
    plan = await plan_change(ADVANCED, {"brackets": [STOP, TARGET | {"price": 450}]})
    assert plan.body["brackets"][1]["note"] == "high"


@pytest.mark.parametrize("exit_at", [FIRST_EXIT["at"], "2020-03-20T08:00:00Z"])
async def test_exit_keeps_its_own_time_and_pnl_is_booked_on_the_latest(plan_change, exit_at):
    plan = await plan_change(
        ADVANCED | {"exit_at": FIRST_EXIT["at"]}, {"exit_price": 430, "exit_at": exit_at}
    )
    assert (plan.body["exits"][1]["at"], plan.body["exit_at"]) == (exit_at, FIRST_EXIT["at"])


async def test_corrected_time_reaches_the_flat_field_and_the_leg(plan_change):
    plan = await plan_change(STOPPED, {"exit_at": EXIT_AT})
    assert (plan.body["exits"][0]["at"], plan.body["brackets"][0]["at"]) == (EXIT_AT, EXIT_AT)

    entry, entry_at = ADVANCED["entries"][0] | {"id": "entry1"}, "2020-02-03T10:00:00Z"
    plan = await plan_change(ADVANCED | {"entries": [entry]}, {"entries": [entry | {"at": entry_at}]})
    assert plan.body["entry_at"] == entry_at


async def test_exit_fee_is_added_to_the_stored_total(driver, plan_change):
    write = await driver.send(await plan_change(SIMPLE | {"fees": 2}, {"exit_price": 430, "fees": 4}))
    assert write.verification.after["net_pnl"] == 346


async def test_edited_exit_of_a_triggered_stop_is_a_row_change(driver, server):
    path = f"{TRADES}/{(trade := server.add_trade(**STOPPED))['id']}"
    plan = await driver.plan("PATCH", path, {"feedback": "Stopped out"})

    await driver.write("PATCH", path, {"exits": [trade["exits"][0] | {"price": 398}]})

    assert not await driver.planner.is_unchanged(plan)


@pytest.mark.parametrize(
    "fields", [{"asset_class": "option"}, {"asset_class": "future"}, {"unit_type": "lot"}], ids=str
)
async def test_new_contract_needs_its_multiplier_and_shows_it(driver, fields):
    with pytest.raises(ToolCallError, match="multiplier is required"):
        await driver.plan("POST", TRADES, SIMPLE | fields)
    plan = await driver.plan("POST", TRADES, SIMPLE | fields | {"multiplier": 1})
    assert list_summary_lines(plan)[1:3] == ["Long 20 at 412.5 USD", "Multiplier: 1"]


async def test_close_is_booked_when_it_was_first_planned(driver, plan_change):
    start_time = int(time.time())
    plan = await plan_change(SIMPLE, {"exit_price": 430})

    assert datetime.fromisoformat(plan.body["exit_at"]).timestamp() == plan.planned_at >= start_time
    assert re.fullmatch(r"P&L booked on: .* CES?T \(default\)", list_summary_lines(plan)[-1])
    repeated = await driver.planner.replan_write(replace(plan, planned_at=1_600_000_000))
    assert repeated.body["exit_at"] == "2020-09-13T14:26:40+02:00"


async def test_row_copied_from_a_read_is_accepted(driver, server):
    trade = server.add_trade(**SIMPLE)

    write = await driver.write("PATCH", f"{TRADES}/{trade['id']}", trade | {"exit_price": 430})

    assert not write.plan.body.keys() & {"id", "net_pnl", "created_at"}
    assert write.verification.after["exit_at"]


async def test_new_trade_names_its_references_and_defaults(driver, server):
    strategy = server.add_row("strategies", name="Breakout")

    plan = await driver.plan("POST", TRADES, SIMPLE | {"brackets": [STOP], "strategy_id": "breakout"})

    assert plan.body["strategy_id"] == strategy["id"]
    assert list_summary_lines(plan) == [
        'Add trade "MSFT"',
        "Long 20 at 412.5 USD",
        "Stop: 400",
        "Currency: USD (default)",
        "Opened: 2020-03-02 15:30 CET",
        f'Category: "{server.categories[0]["name"]}" (default)',
        'Strategy: "Breakout"',
    ]
    assert (await driver.send(plan)).verification.after["open_qty"] == 20


async def test_omitted_currency_is_completed_only_if_there_is_one_candidate(driver, server):
    server.add_trade(ticker="ENEL", currency="EUR")
    assert (await driver.plan("POST", TRADES, {"ticker": "ENI"})).body["currency"] == "EUR"
    server.add_trade(ticker="MSFT", currency="USD")
    assert (await driver.plan("POST", TRADES, {"ticker": "enel"})).body["currency"] == "EUR"
    with pytest.raises(ToolCallError, match="currency is required, as the journal has trades in EUR, USD"):
        await driver.plan("POST", TRADES, {"ticker": "ENI"})


async def test_new_trade_needs_its_category_among_several_and_the_date_of_a_past_exit(driver, server):
    with pytest.raises(ToolCallError, match="exit_at is required for a past trade"):
        await driver.plan("POST", TRADES, SIMPLE | {"exit_price": 430})
    category = server.add_row("categories", name="Crypto")
    with pytest.raises(ToolCallError, match=f'category_id: it is required.*{category["id"]} \\("Crypto"\\)'):
        await driver.plan("POST", TRADES, SIMPLE)
