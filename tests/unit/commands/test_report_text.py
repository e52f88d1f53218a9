"""The periods and the wording of the reports."""

from datetime import date
from zoneinfo import ZoneInfo

import pytest

from common.commands import report_text

ROME, TODAY = ZoneInfo("Europe/Rome"), date(2026, 10, 25)  # A Sunday, on which summer time ends.
POSITION = {"ticker": "AAPL", "side": "long", "open_qty": 50, "avg_entry": 182.4, "currency": "USD"}
POSITION |= {"entry_at": "2026-10-23T22:30:00Z", "created_at": "2026-10-25T10:00:00Z"}


@pytest.mark.parametrize(
    ("period", "since", "until"),
    [
        ("today", "2026-10-24T22", "2026-10-25T22"),
        ("week", "2026-10-18T22", "2026-10-25T22"),
        ("month", "2026-09-30T22", "2026-10-31T22"),
    ],
)
def test_period_follows_the_calendar_across_a_change_of_offset(period, since, until):
    path = report_text.get_period_range(period, TODAY, ROME).apply_to_path("")
    assert path == f"?since={since}:00:00Z&until={until}:59:59.999999Z"


def test_positions_show_plain_decimals_oldest_first():
    trades = [
        POSITION,
        POSITION | {"ticker": "PEPE\nX", "open_qty": 25_000_000, "avg_entry": 0.00001234, "entry_at": None},
        POSITION
        | {"side": "short", "open_qty": 0.5, "avg_entry": 104250.55, "entry_at": "2026-09-10T10:00:00Z"},
        POSITION | {"open_qty": 0.1 + 0.2 - 0.3},
    ]
    assert list(map(str, report_text.format_positions(trades, TODAY, ROME))) == [
        "Open positions: 3",
        "`AAPL` short 0.5 @ 104,250.55 USD · 45d",
        "`AAPL` long 50 @ 182.40 USD · 1d",
        "`PEPE X` long 25,000,000 @ 0.00001234 USD · 0d",
    ]


def test_long_list_counts_what_it_omits():
    lines = report_text.format_positions([POSITION] * 53, TODAY, ROME)
    assert (str(lines[0]), str(lines[-1])[:12]) == ("Open positions: 53", "… and 3 more")


def test_period_with_only_unconverted_trades_shows_no_total():
    breakdown = dict.fromkeys(report_text.BREAKDOWN_FIELDS, 0) | {
        "display_currency": "USD",
        "unconverted_trades": 2,
    }
    trades = [{"net_pnl": pnl, "currency": "EUR"} for pnl in (0.3, -0.1 - 0.2, None)]
    text = "\n".join(map(str, report_text.format_period(breakdown, trades)))
    assert "+0.00 EUR · 2 trades" in text
    assert "could not convert 2 trades to USD." in text
    assert "P&L" not in text


def test_todos_are_grouped_by_due_date():
    todos = [
        dict(zip(report_text.TODO_FIELDS, values, strict=True))
        for values in (
            ("Someday", False, None, None),
            ("Done", True, "2026-01-01", None),
            ("Renew", False, "2026-11-02", None),
            ("Review", False, "2026-10-25", "18:00"),
            ("Margin", False, "2026-10-24", None),
        )
    ]
    assert "\n".join(map(str, report_text.format_todos(todos, TODAY))) == (
        "Open todos: 4\n\nOverdue\n• Margin · 2026-10-24\n\nToday\n• Review · 18:00\n\n"
        "Later\n• Renew · 2026-11-02\n\nNo date\n• Someday"
    )
