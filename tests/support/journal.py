"""A seeded journal, and a scripted model that calls `query_rows`."""

import json
import random
from datetime import UTC, datetime, timedelta

from tests.support.scripted_model import make_tool_reply

TICKERS = {"AAPL": "USD", "MSFT": "USD", "NVDA": "USD", "TSLA": "USD", "ENEL.MI": "EUR", "ISP.MI": "EUR"}
# Around the edges of October 2025 in Rome, which begins in summer time and ends in winter time.
EDGE_TIMES = (
    *("2025-09-30T21:59:59.999999Z", "2025-09-30T22:00:00Z"),
    *("2025-10-31T22:59:59.999999Z", "2025-10-31T23:00:00Z"),
)


def generate_trades(trade_count):
    """Yield the bodies of trades over four months: long and short, partly closed, open, and tied in time."""
    generator, start = random.Random(1), datetime(2025, 8, 15, tzinfo=UTC)
    for index in range(trade_count):
        ticker = generator.choice(list(TICKERS))
        entry_at = start + timedelta(hours=generator.randrange(120 * 24))
        exit_at = (entry_at + timedelta(hours=generator.randrange(72))).isoformat()
        if index < 12:
            entry_at, exit_at = start, EDGE_TIMES[index % 4]
        price, quantity = round(generator.uniform(5, 400), 2), generator.randrange(2, 90)
        exit_price = round(price * generator.uniform(0.95, 1.055), 2)
        trade = {
            "ticker": ticker,
            "currency": TICKERS[ticker],
            "side": generator.choice(("long", "long", "short")),
            "entry_at": entry_at.isoformat(),
            "fees": generator.choice((0, 1.25, 2.9)),
        }
        if index in (20, 21):
            yield trade | {"entry_price": price, "quantity": quantity}
        elif index % 10 == 2:
            exit_quantity = 1 if index == 22 else quantity - 1
            exits = [{"price": exit_price, "qty": exit_quantity, "fees": 0.4}]
            exits += [] if index == 22 else [{"price": price + 1, "qty": 1}]
            entries = [{"price": price, "qty": quantity, "fees": 0.35}]
            yield trade | {"advanced": True, "entries": entries, "exits": exits, "exit_at": exit_at}
        else:
            yield trade | {
                "entry_price": price,
                "quantity": quantity,
                "exit_price": exit_price,
                "exit_at": exit_at,
            }


async def call_query_rows(user, sql, **arguments):
    """Have the model call `query_rows`, and return the text of the result."""
    provider = user.bot.system.provider
    provider.enqueue_replies(make_tool_reply(("query_rows", {"sql": sql, **arguments})), "Answered.")
    await user.send_and_wait("A question.", "Answered.")
    return provider.model_requests[-1].messages[-1]["text"]


async def select_rows(user, sql, **arguments):
    text = await call_query_rows(user, sql, **arguments)
    assert "Rows: " in text, text
    return [json.loads(line) for line in text.partition("Rows: ")[2].splitlines()[2:]]
