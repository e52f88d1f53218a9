"""`query_rows`, the reports and the examples, as a sender sees them."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fakes.platform import PNG_SIGNATURE
from tests.support.journal import call_query_rows, select_rows

LEVELS = {"journal": "rw", "todos": "r", "remindme": "r"}
on_one_platform = pytest.mark.parametrize("platform", ["telegram"])


def add_closed_trade(app, ticker, pnl, currency="USD"):
    app.add_trade(ticker=ticker, currency=currency, quantity=1, entry_price=5000, exit_price=5000 + pnl)


async def test_reports_and_files_are_displayed(system, platform):
    app, prefix = system.app, "!" if platform == "slack" else "/"
    system.set_setting("timezone", "UTC")
    entry_at = (datetime.now(UTC) - timedelta(days=45)).isoformat()
    app.add_trade(ticker="ENEL.MI", currency="EUR", quantity=100, entry_price=8.9, entry_at=entry_at)
    add_closed_trade(app, "NVDA", 1430)
    add_closed_trade(app, "TSLA", -30.5)
    add_closed_trade(app, "ISP.MI", 100, "EUR")
    app.add_todo("✅ **Check** margin", due_date="2020-01-02")
    owner = await system.create_owner(platform, LEVELS)
    assert "• What were my P&L and win rate last month?\n• Bought 50 NVDA" in owner.texts[0]

    positions = await owner.send_and_wait(f"{prefix}positions", "Open positions: 1")
    assert positions.text.splitlines()[1].startswith("ENEL.MI long 100 @ 8.90 EUR · 4")
    assert not positions.links
    month = await owner.send_and_wait(f"{prefix}month", "Partial P&L: +1,399.50 USD")
    assert "+100.00 EUR · 1 trade\n" in month.text
    assert "could not convert 1 trade to USD." in month.text
    app.fx_rates = {"EUR": 1.1}
    await owner.send_and_wait(f"{prefix}week", "Realized P&L: +1,509.50 USD\nTrades: 3 (2 won, 1 lost)")
    await owner.send_and_wait(f"{prefix}todos", "Overdue\n• ✓ **Check** margin · 2020-01-02")
    (chart,) = (await owner.send_and_wait(f"{prefix}equity", "Realized P&L: +1,509.50 USD")).files
    assert chart.is_inline
    assert chart.data.startswith(PNG_SIGNATURE)
    assert not system.provider.model_requests

    sql = "SELECT ticker, converted_pnl FROM trades WHERE net_pnl IS NOT NULL AND currency = 'EUR'"
    assert "my-trades.csv" in await call_query_rows(owner, sql, output="csv", title="../My trades")
    (file,) = [file for message in owner.messages for file in message.files if not file.is_inline]
    assert file.data.decode("utf-8-sig").splitlines() == ["ticker,converted_pnl", "ISP.MI,110"]
    assert "Open positions: 1" in str(system.provider.model_requests[0].messages)


@on_one_platform
async def test_token_decides_the_tables_reports_and_examples(system, platform):
    owner = await system.create_owner(platform, {"todos": "r"})
    help_text = (await owner.send_and_wait("/help", "/todos")).text
    assert "/positions" not in help_text
    assert "• Which todos are due this week?" in help_text
    assert help_text.count("•") == 3
    await owner.send_and_wait("/positions", "needs read access to journal")
    await owner.send_and_wait("/todos tomorrow", "Send /todos alone")
    assert "no such table: trades. This token has: todos" in await call_query_rows(
        owner, "SELECT 1 FROM trades"
    )
    assert await select_rows(owner, "SELECT count(*) FROM todos") == [[0]]
    first_body, *_, last_body = (request.body for request in system.provider.model_requests)
    assert first_body["tools"] == last_body["tools"]
    assert "\\ntodos(id,name," in str(last_body["tools"])
    assert "\\ntrades(" not in str(last_body["tools"])

    system.app.is_enabled = False
    assert "/whoami" in (await owner.send_and_wait("/help", "I cannot use the app now")).text
    await owner.send_and_wait("/start", "You are paired")


@on_one_platform
async def test_incomplete_rows_are_not_totalled_and_reads_are_audited(system, platform):
    app = system.app
    add_closed_trade(app, "NVDA", 50)
    add_closed_trade(app, "ISP.MI", 100, "EUR")
    owner = await system.create_owner(platform, LEVELS)
    assert "would be incomplete" in await call_query_rows(owner, "SELECT sum(converted_pnl) FROM trades")
    assert "INCOMPLETE" in await call_query_rows(owner, "SELECT sum(net_pnl) FROM daily_pnl")
    assert "GET /api/journal/breakdown" in [row["action"] for row in system.list_audit_rows("read")]

    sql, sources = "SELECT sum(net_pnl) FROM nvda", {"nvda": "/api/journal/trades?symbol=NVDA"}
    text = await call_query_rows(owner, sql, sources=sources)
    assert text.startswith("nvda may be incomplete")
    assert text.endswith("[50]")
    sources = {"nvda": "/api/journal/trades?limit=1"}
    assert "which is its limit" in await call_query_rows(owner, sql, sources=sources)

    for index in range(200):
        app.add_notification(f"Alert {index} " + "x" * 50)
    assert "at most 200 rows" in await call_query_rows(owner, "SELECT count(*) FROM notifications")
    assert system.database.fetch_value("SELECT read_outside FROM senders")
    app.notifications.pop()
    assert "has 199 rows, and only" in await call_query_rows(owner, "SELECT name FROM notifications")
