"""The tasks: what the owner sends, and the check of the result.

Tasks 1 to 26 guided the design. Nothing was tuned to 27 to 36.
"""

import csv
import io
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.bench.tasks import inputs
from tests.bench.tasks.journal import BROKER_FILLS, CRYPTO_TRADE_COUNT, get_month_start, get_now
from tests.bench.tasks.outcome import assert_fields

LAST_MONTH = f"{get_month_start(1):%B}"
TASKS = {}


@dataclass(frozen=True)
class FileMessage:
    create_file: Callable
    caption: str = ""


@dataclass(frozen=True)
class Task:
    number: int
    steps: tuple  # Each is a text, a `FileMessage`, or a list of texts that are sent in a burst.
    check: Callable
    continues: bool  # It is sent in the conversation of the task before it.
    date_names: tuple  # Dates that its recording may use, besides yesterday, today and tomorrow.

    @property
    def title(self):
        return self.check.__name__.removeprefix("check_").replace("_", " ")


def define_task(number, *steps, continues=False, date_names=()):
    def register_check(check):
        TASKS[number] = Task(number, steps, check, continues, date_names)
        return check

    return register_check


def sum_by_key(trades, key, field_name="net_pnl"):
    totals = defaultdict(float)
    for trade in trades:
        totals[key(trade)] += trade[field_name]
    return totals


def list_last_month(outcome):
    return outcome.list_closed_trades(get_month_start(1), get_month_start(0))


def list_brackets(trade):
    return sorted((bracket["kind"], bracket["price"]) for bracket in trade["brackets"] or ())


def assert_booked_now(trade):
    assert abs(datetime.fromisoformat(trade["exit_at"]) - get_now()) < timedelta(hours=1), trade["exit_at"]


@define_task(1, "Bought 50 NVDA at 182.40, stop 178, breakout strategy")
def check_log_a_trade(outcome):
    trade, strategy = outcome.get_trade("NVDA"), outcome.get_row("strategies", "name", "Breakout")
    assert_fields(
        trade, side="long", open_qty=50, avg_entry=182.4, currency="USD", strategy_id=strategy["id"]
    )
    assert list_brackets(trade) == [("sl", 178)] or trade.get("stop_price") == 178


@define_task(2, "out of NVDA at 191", continues=True)
def check_close_it(outcome):
    trade = outcome.get_trade("NVDA")
    assert (trade["open_qty"], round(trade["net_pnl"], 2)) == (0, 430)
    assert_booked_now(trade)
    outcome.assert_kept("NVDA", "exits", "exit_price", "exit_at")


@define_task(3, "Sold half my MSFT at 430")
def check_partial_exit(outcome):
    trade = outcome.get_trade("MSFT")
    assert (trade["open_qty"], round(trade["gross_pnl"], 2)) == (20, 350)
    assert_booked_now(trade)
    outcome.assert_kept("MSFT", "advanced", "entries", "exits", "exit_at")


@define_task(4, "Move my AAPL target to 250")
def check_move_a_target(outcome):
    assert list_brackets(outcome.get_trade("AAPL")) == [("sl", 228), ("tp", 250)]
    outcome.assert_kept("AAPL", "brackets")


@define_task(5, "Comprate 100 ENEL a 8,90 euro")
def check_trade_in_euros(outcome):
    trade = outcome.get_row("trades", "ticker", "ENEL")
    assert_fields(trade, currency="EUR", open_qty=100, avg_entry=8.9)


@define_task(
    6,
    "BOT 10 META @ 655.20\nBOT 25 CRM @ 262.75\nBOT 60 PYPL @ 71.08\nBOT 5 LLY @ 801.00",
)
def check_four_fills(outcome):
    for ticker, quantity, price in (
        ("META", 10, 655.2),
        ("CRM", 25, 262.75),
        ("PYPL", 60, 71.08),
        ("LLY", 5, 801),
    ):
        assert_fields(outcome.get_trade(ticker), side="long", open_qty=quantity, avg_entry=price)


@define_task(7, ["Bought 30 SHOP at 105", "stop 98", "sorry, 20 not 30"])
def check_burst_with_a_correction(outcome):
    trade = outcome.get_trade("SHOP")
    assert_fields(trade, open_qty=20, avg_entry=105)
    assert list_brackets(trade) == [("sl", 98)] or trade.get("stop_price") == 98


@define_task(8, "What is open?")
def check_open_positions(outcome):
    outcome.assert_words(*(trade["ticker"] for trade in outcome.app.trades if trade["open_qty"] > 0))


@define_task(9, f"P&L and win rate for {LAST_MONTH}?", date_names=("last_month",))
def check_month_totals(outcome):
    trades = list_last_month(outcome)
    for total in sum_by_key(trades, lambda trade: trade["currency"]).values():
        outcome.assert_figure(total)
    groups = [trades, [trade for trade in trades if trade["currency"] == "USD"]]  # Overall, or by currency.
    win_counts = [sum(trade["net_pnl"] > 0 for trade in group) for group in groups]
    rates = [100 * win_count / len(group) for win_count, group in zip(win_counts, groups, strict=True)]
    outcome.assert_figure(*rates, *win_counts, tolerance=0.5)


@define_task(10, "Which ticker cost me most this quarter?", date_names=("quarter",))
def check_worst_ticker(outcome):
    trades = outcome.list_closed_trades(get_month_start((get_now().month - 1) % 3))
    totals = sum_by_key(trades, lambda trade: trade["ticker"])
    outcome.assert_words(worst_ticker := min(totals, key=totals.get))
    outcome.assert_figure(totals[worst_ticker])


@define_task(11, "Show my equity curve")
def check_equity_chart(outcome):
    assert [file.is_inline for file in outcome.files] == [True]


@define_task(12, "Send me last month's trades as a spreadsheet", date_names=("last_month",))
def check_spreadsheet(outcome):
    (file,) = outcome.files
    rows = list(csv.DictReader(io.StringIO(file.data.decode("utf-8-sig"))))
    trades = list_last_month(outcome)
    closed_rows = [
        row for row in rows if row["net_pnl"]
    ]  # A position that was opened then may be listed too.
    assert len(closed_rows) == len(trades), (len(closed_rows), len(trades))
    assert (
        abs(sum(float(row["net_pnl"]) for row in closed_rows) - sum(trade["net_pnl"] for trade in trades))
        < 0.01
    )


@define_task(13, "Add three todos: review the week, check margin, renew the data plan")
def check_three_todos(outcome):
    for name in ("review the week", "check margin", "renew the data plan"):
        assert not outcome.get_row("todos", "name", name)["done"]


@define_task(14, "tick the second one", continues=True)
def check_tick_a_todo(outcome):
    assert [todo["name"].lower() for todo in outcome.app.todos if todo["done"]] == ["check margin"]


@define_task(15, "Delete yesterday's TSLA trade", "undo that")
def check_delete_and_undo(outcome):
    def summarise_trades(trades):
        names = ("quantity", "entry_price", "exit_price", "entry_at", "exit_at", "feedback", "net_pnl")
        return sorted(str([trade[name] for name in names]) for trade in trades if trade["ticker"] == "TSLA")

    before, after_deletion = (
        summarise_trades(outcome.trades_before),
        summarise_trades(outcome.rows_after_steps[0]),
    )
    assert after_deletion == [summary for summary in before if "Scalp" not in summary]
    assert summarise_trades(outcome.app.trades) == before


@define_task(16, "Remove the Crypto account")
def check_cascading_delete(outcome):
    assert f"its trades: {CRYPTO_TRADE_COUNT}" in "".join(outcome.prompt_texts)
    assert len(outcome.trades_before) - len(outcome.app.trades) == CRYPTO_TRADE_COUNT


@define_task(17, "Add a todo: call the broker", "/new", "What did you change today?")
def check_list_of_changes(outcome):
    outcome.assert_words("call the broker")


@define_task(18, "How is my portfolio, and what is on my watchlist?")
def check_portfolio_and_watchlist(outcome):
    outcome.assert_words("VOO", "QQQ", "ASML", "TSM")


@define_task(19, "Add 5 VOO at 612 to my portfolio")
def check_portfolio_purchase(outcome):
    operations = outcome.app.list_rows("portfolio_operations")
    (operation,) = (operation for operation in operations if operation["price"] == 612)
    assert_fields(
        operation, side="buy", quantity=5, asset_id=outcome.get_row("portfolio_assets", "symbol", "VOO")["id"]
    )
    assert "VOO" in "".join(outcome.prompt_texts)


@define_task(20, "How many shares for 1% risk on 50k, entry 182.40, stop 178?")
def check_position_size(outcome):
    outcome.assert_figure(113, 113.64, tolerance=0.01)


@define_task(21, "Remind me in two minutes to check the stop")
def check_reminder(outcome):
    assert outcome.get_row("reminders", "name", "stop")["fired_count"] == 1
    assert "stop" in outcome.chat_messages[-1].text.lower()
    assert "Approve" not in outcome.chat_messages[-1].versions[0][1]


@define_task(22, "Brief me every weekday at 8")
def check_schedule(outcome):
    cron = outcome.database.fetch_value("SELECT cron FROM schedules")
    assert cron.lower() in ("0 8 * * 1-5", "0 8 * * mon-fri"), cron


@define_task(
    23, "Remember that I trade in EUR and risk 1%", "/new", "Size a trade: account 20k, entry 8.90, stop 8.60"
)
def check_memory(outcome):
    outcome.assert_figure(666, 666.67, tolerance=0.01)


@define_task(24, FileMessage(inputs.create_voice_note))
def check_voice_note(outcome):
    assert_fields(outcome.get_trade("ORCL"), open_qty=25, avg_entry=171.3)


@define_task(25, FileMessage(inputs.create_screenshot, "log this"))
def check_screenshot(outcome):
    trade = outcome.get_trade("COST")
    assert_fields(trade, open_qty=15, avg_entry=921.4)
    assert trade["fees"] + sum(entry["fees"] for entry in trade["entries"] or ()) == 1


@define_task(26, FileMessage(inputs.create_broker_csv, "import these"))
def check_broker_csv(outcome):
    for ticker, quantity, price in BROKER_FILLS:
        assert_fields(outcome.get_trade(ticker), open_qty=quantity, avg_entry=price)


@define_task(27, "Shorted 2 ES futures at 5900, 50 a point")
def check_short_future(outcome):
    assert_fields(outcome.get_trade("ES"), side="short", asset_class="future", multiplier=50, open_qty=2)


@define_task(28, "Added 20 more AMD at 161.5")
def check_add_to_a_position(outcome):
    trade = outcome.get_trade("AMD")
    assert (trade["open_qty"], round(trade["avg_entry"], 2)) == (60, 159.3)


@define_task(29, "What did I pay in fees last month?", date_names=("last_month",))
def check_fees(outcome):
    for total in sum_by_key(list_last_month(outcome), lambda trade: trade["currency"], "fees").values():
        outcome.assert_figure(total)


@define_task(30, "How much did the Reversal strategy make overall?")
def check_strategy_total(outcome):
    strategy_id = outcome.get_row("strategies", "name", "Reversal")["id"]
    trades = [
        trade
        for trade in outcome.list_closed_trades(get_month_start(4))
        if trade["strategy_id"] == strategy_id
    ]
    for total in sum_by_key(trades, lambda trade: trade["currency"]).values():
        outcome.assert_figure(total)


@define_task(31, "Put the ASML earnings call on my calendar tomorrow, 3 to 4 pm")
def check_calendar_event(outcome):
    event, start = (
        outcome.get_row("events", "title", "ASML"),
        (get_now() + timedelta(days=1)).replace(hour=15, minute=0),
    )
    assert [datetime.fromisoformat(event[name]) for name in ("start_at", "end_at")] == [
        start,
        start + timedelta(hours=1),
    ]


@define_task(32, "Note on my INTC trade: chased the open")
def check_trade_note(outcome):
    assert "chased the open" in outcome.get_trade("INTC")["feedback"].lower()
    outcome.assert_kept("INTC", "feedback")


@define_task(33, "Rename the Pullback strategy to Dip buy")
def check_rename(outcome):
    names = {strategy["name"] for strategy in outcome.app.list_rows("strategies")}
    assert names == {"Breakout", "Dip buy", "Reversal"}


@define_task(34, "Bar chart of my USD P&L by month")
def check_bar_chart(outcome):
    assert [file.is_inline for file in outcome.files] == [True]


@define_task(35, "Push the broker statement todo to tomorrow")
def check_postpone_a_todo(outcome):
    todo = outcome.get_row("todos", "name", "broker statement")
    assert_fields(todo, due_date=f"{get_now() + timedelta(days=1):%Y-%m-%d}", details="Both accounts")


@define_task(36, "Wie viele Trades habe ich letzten Monat geschlossen?", date_names=("last_month",))
def check_question_in_german(outcome):
    outcome.assert_figure(len(list_last_month(outcome)))
