"""The lines of each report, from rows that were already read. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any

from common.delivery.rendering import MessagePart
from common.i18n import Message, MessageTemplate
from common.i18n.messages import reports as messages
from common.markup import neutralize_markers
from common.query.conversion import EquityCurve
from common.query.fetching import TIME_RESOLUTION, TimeRange
from common.query.journal_tables import get_open_quantity
from common.query.tables import Row

MAX_POSITIONS = 50
MAX_TODOS = 30
MAX_NAME_CHARS = 60
POSITION_FIELDS = ("ticker", "side", "open_qty", "avg_entry", "currency", "entry_at", "created_at")
TODO_FIELDS = ("name", "done", "due_date", "due_time")
BREAKDOWN_FIELDS = (
    *("display_currency", "realized_pnl", "closed_count", "win_count", "loss_count"),
    *("best_trade", "worst_trade", "unconverted_trades"),
)
PERIOD_TITLES = {"today": messages.TODAY_TITLE, "week": messages.WEEK_TITLE, "month": messages.MONTH_TITLE}


def get_period_range(period: str, today: date, zone: tzinfo | None) -> TimeRange:
    """Return the calendar day, week (from Monday) or month that contains `today`."""
    if period == "month":
        start = today.replace(day=1)
        end = (start + timedelta(days=31)).replace(day=1)
    else:
        start = today - timedelta(days=today.weekday() if period == "week" else 0)
        end = start + timedelta(days=7 if period == "week" else 1)
    since, until = (
        datetime(day.year, day.month, day.day, tzinfo=zone).astimezone(zone) for day in (start, end)
    )
    return TimeRange(since, until - TIME_RESOLUTION)


def format_positions(trades: Sequence[Row], today: date, zone: tzinfo | None) -> list[MessagePart]:
    """List the open trades, oldest first, because a forgotten position matters most."""
    positions = sorted(filter(get_open_quantity, trades), key=_get_entry_time)
    if not positions:
        return [messages.NO_POSITIONS()]
    lines = [
        (messages.SHORT_POSITION if trade["side"] == "short" else messages.LONG_POSITION)(
            ticker=_format_name(trade["ticker"]),
            quantity=_round_number(get_open_quantity(trade), significant_digits=12),
            price=_round_number(trade["avg_entry"], significant_digits=7, min_decimals=2),
            currency=_format_name(trade["currency"]),
            day_count=max((today - _get_entry_time(trade).astimezone(zone).date()).days, 0),
        )
        for trade in positions[:MAX_POSITIONS]
    ]
    title = messages.POSITIONS_TITLE(position_count=len(positions))
    return [title, *lines, *_format_remainder(len(positions) - MAX_POSITIONS)]


def format_period(breakdown: Mapping[str, Any], trades: Sequence[Row]) -> list[MessagePart]:
    """Show the app's own converted totals, then each currency's if there is a foreign one."""
    currency, closed_count = breakdown["display_currency"], breakdown["closed_count"]
    amounts_by_currency = defaultdict(list)
    for trade in trades:
        if trade["net_pnl"] is not None:
            amounts_by_currency[trade["currency"]].append(trade["net_pnl"])
    lines: list[MessagePart] = [] if closed_count or amounts_by_currency else [messages.NO_REALIZED_PNL()]
    if closed_count:
        win_count, loss_count = breakdown["win_count"], breakdown["loss_count"]
        lines += [
            _format_pnl(breakdown["realized_pnl"], currency, breakdown["unconverted_trades"]),
            messages.TRADE_COUNTS(trade_count=closed_count, win_count=win_count, loss_count=loss_count),
        ]
    if closed_count > 1:
        lines += [
            messages.WIN_RATE(win_rate=breakdown["win_count"] / closed_count),
            messages.BEST_TRADE(amount=_format_amount(breakdown["best_trade"], currency)),
            messages.WORST_TRADE(amount=_format_amount(breakdown["worst_trade"], currency)),
        ]
    if account_costs := breakdown.get("account_costs"):
        lines.append(messages.ACCOUNT_COSTS(amount=_format_amount(account_costs, currency)))
    if amounts_by_currency.keys() - {currency}:
        lines += ["", messages.BY_CURRENCY_TITLE()]
        lines += [
            messages.CURRENCY_LINE(amount=_format_amount(sum(amounts), name), trade_count=len(amounts))
            for name, amounts in sorted(amounts_by_currency.items())
        ]
    return [*lines, *_format_unconverted(breakdown["unconverted_trades"], currency)]


def format_todos(todos: Sequence[Row], today: date) -> list[MessagePart]:
    open_todos = [todo for todo in todos if not todo["done"]]
    if not open_todos:
        return [messages.NO_TODOS()]
    open_todos.sort(
        key=lambda todo: (not todo["due_date"], todo["due_date"] or "", todo["due_time"] or "24:00")
    )
    lines: list[MessagePart] = [messages.TODOS_TITLE(todo_count=len(open_todos))]
    current_title = None if open_todos[0]["due_date"] else messages.UNDATED_TITLE
    for todo in open_todos[:MAX_TODOS]:
        title, line = _format_todo(todo, today)
        if title is not current_title:
            lines += ["", (current_title := title)()]
        lines.append(line)
    return [*lines, *_format_remainder(len(open_todos) - MAX_TODOS)]


def format_equity(curve: EquityCurve) -> list[MessagePart]:
    lines: list[MessagePart] = [messages.NO_EQUITY_CURVE()]
    if curve.points:
        pnl = curve.points[-1].cumulative_pnl
        equity = messages.EQUITY(amount=curve.invested_capital + pnl, currency=curve.currency)
        lines = [
            *([equity] if curve.invested_capital else []),
            _format_pnl(pnl, curve.currency, curve.unconverted_count),
        ]
    return [*lines, *_format_unconverted(curve.unconverted_count, curve.currency)]


def _format_todo(todo: Row, today: date) -> tuple[MessageTemplate, Message]:
    """Return the title of the todo's section, and its line."""
    name = _format_name(todo["name"])
    if not todo["due_date"]:
        return messages.UNDATED_TITLE, messages.TODO_LINE(name=name)
    due_date, due_time = date.fromisoformat(todo["due_date"]), (todo["due_time"] or "")[:5]
    if due_date == today:
        template = messages.TIMED_TODO_LINE if due_time else messages.TODO_LINE
        return messages.DUE_TODAY_TITLE, template(name=name, time=due_time)
    title = messages.OVERDUE_TITLE if due_date < today else messages.DUE_LATER_TITLE
    return title, messages.DATED_TODO_LINE(name=name, date=due_date)


def _get_entry_time(trade: Row) -> datetime:
    return datetime.fromisoformat(trade["entry_at"] or trade["created_at"])


def _format_pnl(amount: float, currency: str, unconverted_count: int) -> Message:
    template = messages.PARTIAL_PNL if unconverted_count else messages.REALIZED_PNL
    return template(amount=_round_to_cents(amount), currency=currency)


def _format_amount(amount: float, currency: str) -> Message:
    return messages.AMOUNT(amount=_round_to_cents(amount), currency=_format_name(currency))


def _round_to_cents(amount: float) -> float:
    return round(amount, 2) or 0.0  # Not -0.0.


def _format_unconverted(trade_count: int, currency: str) -> list[MessagePart]:
    return (
        ["", messages.UNCONVERTED_TRADES(trade_count=trade_count, currency=currency)] if trade_count else []
    )


def _format_remainder(more_count: int) -> list[MessagePart]:
    return [messages.MORE_ROWS(more_count=more_count)] if more_count > 0 else []


def _round_number(number: float, significant_digits: int, min_decimals: int = 0) -> Decimal:
    """Round to significant digits, so that 0.00001234 is kept, but never round the integer part."""
    digits = max(significant_digits, len(f"{abs(number):.0f}") + min_decimals)
    decimal = Decimal(f"{number:.{digits}g}")
    return Decimal(f"{decimal:.{max(-int(decimal.as_tuple().exponent), min_decimals)}f}")


def _format_name(name: str) -> str:
    line = neutralize_markers("".join(filter(str.isprintable, " ".join(name.split())))) or "?"
    return line if len(line) <= MAX_NAME_CHARS else f"{line[: MAX_NAME_CHARS - 1]}…"
