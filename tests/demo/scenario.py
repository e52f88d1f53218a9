"""The demo's data: a generated journal and two todos in the fake app, and a paired user."""

import random
from datetime import UTC, datetime, timedelta

from tests.demo import model

LEVELS = {"journal": "rwd", "todos": "rwd"}
TICKER_PRICES = {"AAPL": 230, "MSFT": 480, "NVDA": 180, "TSLA": 410}
TODO_NAMES = ("Review last week's trades", "Rebalance the portfolio")
JOURNAL_DAYS = 180


def seed_app(app):
    """Add a closed trade for every third day up to today, an open trade, and the todos."""
    generator, now = random.Random(3), datetime.now(UTC)
    for days_ago in range(JOURNAL_DAYS, -1, -3):
        ticker, price = generator.choice(list(TICKER_PRICES.items()))
        exit_at = now - timedelta(days=days_ago)
        app.add_trade(
            ticker=ticker,
            quantity=generator.randrange(10, 60, 5),
            entry_price=price,
            exit_price=round(price * generator.uniform(0.96, 1.046), 2),
            entry_at=(exit_at - timedelta(days=2)).isoformat(),
            exit_at=exit_at.isoformat(),
        )
    app.add_trade(
        ticker="AAPL", quantity=20, entry_price=228.5, entry_at=(now - timedelta(days=4)).isoformat()
    )
    for name in TODO_NAMES:
        app.add_todo(name)


async def create_demo_user(system):
    seed_app(system.app)
    system.provider.responder = model.respond_to_request
    return await system.create_owner("telegram", LEVELS)


async def submit_line(user, line):
    """Send `line` or press the latest button that it names, then wait for an answer or a prompt."""
    buttons = {label.lower(): (message, label) for message in user.messages for label in message.buttons}
    previous_texts = user.texts
    if line.lower() in buttons:
        user.press_button(*buttons[line.lower()])
    else:
        user.send_text(line)

    def has_open_prompt():
        return any("Refuse" in message.buttons for message in user.messages)

    system = user.bot.system
    await system.wait_until(lambda: user.texts != previous_texts)
    await system.wait_until(
        lambda: has_open_prompt() or not (user.count_jobs() or user.count_outbox_entries())
    )
