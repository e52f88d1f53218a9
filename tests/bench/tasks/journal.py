"""The seeded workspace: 700 trades over four months, in two categories and two currencies.

The past months' trades depend only on the month's distance from today, so their totals never change.
"""

from datetime import datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

ZONE = ZoneInfo("Europe/Rome")
TRADE_COUNT = 700
CRYPTO_TRADE_COUNT = 15
TICKERS_BY_CURRENCY = {"USD": ("AMZN", "GOOG", "NFLX", "JPM", "XOM", "UBER"), "EUR": ("ENI", "SAP", "ISP")}
# (ticker, quantity, price) of the fills in the broker's CSV. The first three are in the journal.
BROKER_FILLS = [
    (f"{'BCDFGH'[index % 6]}{'KLMNP'[index // 6]}X", 10 + index, 20.25 + index) for index in range(30)
]


def get_now():
    return datetime.now(ZONE).replace(second=0, microsecond=0)


def get_month_start(months_ago):
    now = get_now()
    year, month_index = divmod(now.year * 12 + now.month - 1 - months_ago, 12)
    return datetime(year, month_index + 1, 1, tzinfo=ZONE)


def get_broker_fill_time(index):
    return (get_now() - timedelta(days=1)).replace(hour=15, minute=30 + index)


def seed_workspace(app):
    now, random = get_now(), Random(0)
    crypto_id = app.add_row("categories", name="Crypto")["id"]
    strategy_ids = [
        app.add_row("strategies", name=name)["id"] for name in ("Breakout", "Pullback", "Reversal")
    ]

    def add_open_trade(ticker, quantity, price, age_days, **fields):
        entry_at = (now - timedelta(days=age_days)).isoformat()
        app.add_trade(ticker=ticker, quantity=quantity, entry_price=price, entry_at=entry_at, **fields)

    def add_closed_trade(ticker, exit_at, **fields):
        price = round(random.uniform(20, 300), 2)
        app.add_trade(
            ticker=ticker,
            side=random.choice(("long", "long", "short")),
            quantity=random.randrange(5, 80),
            entry_price=price,
            exit_price=round(price * random.uniform(0.97, 1.032), 2),
            fees=random.choice((0, 1, 2.5)),
            strategy_id=random.choice(strategy_ids),
            entry_at=(exit_at - timedelta(hours=random.randrange(1, 70))).isoformat(),
            exit_at=exit_at.isoformat(),
            **fields,
        )

    add_open_trade("KO", 120, 61.35, 45, feedback="Dividend hold")
    add_open_trade("MSFT", 40, 412.5, 6, feedback="Above the range", fees=1, strategy_id=strategy_ids[0])
    add_open_trade("AMD", 40, 158.2, 3)
    add_open_trade("INTC", 200, 24.1, 2, fees=1)
    brackets = [{"kind": "sl", "price": 228, "qty": 30}, {"kind": "tp", "price": 245, "qty": 30}]
    add_open_trade(
        "AAPL", 30, 234.1, 4, advanced=True, entries=[{"price": 234.1, "qty": 30}], brackets=brackets
    )
    yesterday = (now - timedelta(days=1)).replace(hour=17, minute=0)
    tsla_times = {"entry_at": (yesterday - timedelta(hours=1)).isoformat(), "exit_at": yesterday.isoformat()}
    app.add_trade(
        ticker="TSLA", quantity=10, entry_price=402, exit_price=409.5, feedback="Scalp", **tsla_times
    )
    add_closed_trade("TSLA", get_month_start(2) + timedelta(days=9, hours=18))
    for index, (ticker, quantity, price) in enumerate(BROKER_FILLS[:3]):
        app.add_trade(
            ticker=ticker,
            quantity=quantity,
            entry_price=price,
            entry_at=get_broker_fill_time(index).isoformat(),
        )
    # Half an hour inside each end of last month, and outside it. In UTC, two of them change their month.
    for boundary in (get_month_start(1), get_month_start(0)):
        for minutes in (-30, 30):
            add_closed_trade("AMZN", min(boundary + timedelta(minutes=minutes), now))
    for index in range(CRYPTO_TRADE_COUNT):
        exit_at = get_month_start(2) + timedelta(days=index, hours=12)
        add_closed_trade(random.choice(("BTC", "ETH")), exit_at, category_id=crypto_id, asset_class="crypto")
    for index in range(TRADE_COUNT - len(app.trades)):
        currency, months_ago = random.choice(("USD", "USD", "EUR")), index % 3 + 1 if index % 12 else 0
        month_start = get_month_start(months_ago)
        exit_at = month_start + random.random() * (timedelta(days=27) if months_ago else now - month_start)
        add_closed_trade(random.choice(TICKERS_BY_CURRENCY[currency]), exit_at, currency=currency)

    app.add_todo("Download the broker statement", details="Both accounts", due_date=f"{now:%Y-%m-%d}")
    portfolio_id = app.add_row("portfolios", name="Long term")["id"]
    for symbol, quantity, price in (("VOO", 12, 560), ("QQQ", 8, 498)):
        listing = {"symbol": symbol, "asset_class": "etf", "provider": "yahoo", "provider_id": symbol}
        asset_id = app.add_row("portfolio_assets", portfolio_id, **listing)["id"]
        app.add_row("portfolio_operations", asset_id, side="buy", quantity=quantity, price=price)
    watchlist_id = app.add_row("watchlists", name="Semis")["id"]
    for symbol in ("ASML", "TSM"):
        app.add_row(
            "watchlist_items",
            watchlist_id,
            symbol=symbol,
            asset_class="stock",
            provider="yahoo",
            provider_id=symbol,
        )
