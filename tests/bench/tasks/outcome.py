"""What one task did, as its check sees it."""

import re
from dataclasses import dataclass, field
from datetime import datetime

# A comma separates thousands in an answer, and values in a tool's result.
NUMBER_PATTERNS = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?", r"\d+(?:\.\d+)?"


@dataclass
class TaskOutcome:
    app: object
    database: object
    trades_before: list
    prompt_texts: list = field(default_factory=list)
    chat_messages: list = field(default_factory=list)
    # Where the figures must appear: a live model's last answer, or in a replay, the results of its calls.
    evidence: str = ""
    rows_after_steps: list = field(default_factory=list)  # The trades after each step.

    @property
    def files(self):
        return [file for message in self.chat_messages for file in message.files]

    def list_trades(self, ticker):
        return [trade for trade in self.app.trades if trade["ticker"] == ticker]

    def get_trade(self, ticker):
        trades = self.list_trades(ticker)
        assert len(trades) == 1, f"{len(trades)} {ticker} trades"
        return trades[0]

    def get_row(self, table, field_name, text):
        rows = [row for row in self.app.list_rows(table) if text.lower() in row[field_name].lower()]
        assert len(rows) == 1, f"{len(rows)} {table} with {text!r}"
        return rows[0]

    def list_closed_trades(self, start, end=None):
        """Return the trades whose P&L the app dates from `start` until `end`."""
        return [
            trade
            for trade in self.app.trades
            if trade["net_pnl"] is not None
            and start <= (booked_at := datetime.fromisoformat(trade["exit_at"] or trade["entry_at"]))
            and (end is None or booked_at < end)
        ]

    def assert_kept(self, ticker, *changed_fields):
        """Assert that the trade has every earlier value, except in `changed_fields` and computed ones."""
        (before,) = (trade for trade in self.trades_before if trade["ticker"] == ticker)
        ignored = {"updated_at", "open_qty", "net_pnl", "gross_pnl", "avg_entry", *changed_fields}
        after = self.get_trade(ticker)
        assert not (names := [name for name in before.keys() - ignored if before[name] != after[name]]), names

    def assert_figure(self, *accepted_values, tolerance=0.0051):
        numbers = [
            float(text.replace(",", ""))
            for pattern in NUMBER_PATTERNS
            for text in re.findall(pattern, self.evidence)
        ]
        assert any(
            abs(number - abs(value)) <= tolerance for number in numbers for value in accepted_values
        ), f"{accepted_values[0]:.2f} is missing"

    def assert_words(self, *words):
        assert not (missing := [word for word in words if word.lower() not in self.evidence.lower()]), missing


def assert_fields(row, **expected_values):
    assert (actual := {name: row[name] for name in expected_values}) == expected_values, actual
