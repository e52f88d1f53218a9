"""The reports, and the examples in the welcome and the help. A phone fits about 36 characters."""

from common.i18n import MessageTemplate

POSITIONS_DESCRIPTION = MessageTemplate("Open positions")
TODAY_DESCRIPTION = MessageTemplate("Today's P&L")
WEEK_DESCRIPTION = MessageTemplate("This week's P&L")
MONTH_DESCRIPTION = MessageTemplate("This month's P&L")
TODOS_DESCRIPTION = MessageTemplate("Open todos")
EQUITY_DESCRIPTION = MessageTemplate("Chart of the equity curve")

NO_ACCESS = MessageTemplate(
    "{prefix}{name} needs read access to `{module}`, which this bot's token does not have. "
    "Grant it in the app's MCP settings."
)
TAKES_NO_ARGUMENT = MessageTemplate("Send {prefix}{name} alone, or ask for anything else in your own words.")
UNREADABLE = MessageTemplate("The app did not return all the rows, so there is no report. {detail}")
MORE_ROWS = MessageTemplate(
    "… and {more_count:,} more. Ask me for the whole list.",
    "… and {more_count:,} more. Ask me for the whole list.",
    count_name="more_count",
)
AMOUNT = MessageTemplate("{amount:+,.2f} {currency}")

POSITIONS_TITLE = MessageTemplate("**Open positions: {position_count:,}**")
NO_POSITIONS = MessageTemplate("You have no open positions.")
LONG_POSITION = MessageTemplate("`{ticker}` long {quantity:,f} @ {price:,f} {currency} · {day_count}d")
SHORT_POSITION = MessageTemplate("`{ticker}` short {quantity:,f} @ {price:,f} {currency} · {day_count}d")

TODAY_TITLE = MessageTemplate("**Today**, {start_date:%Y-%m-%d}")
WEEK_TITLE = MessageTemplate("**This week**, from {start_date:%Y-%m-%d}")
MONTH_TITLE = MessageTemplate("**This month**, from {start_date:%Y-%m-%d}")
NO_REALIZED_PNL = MessageTemplate("No trade has realized P&L in this period.")
REALIZED_PNL = MessageTemplate("Realized P&L: **{amount:+,.2f} {currency}**")
PARTIAL_PNL = MessageTemplate("Partial P&L: **{amount:+,.2f} {currency}**")
ACCOUNT_COSTS = MessageTemplate("Account costs, not included: {amount}")
TRADE_COUNTS = MessageTemplate("Trades: {trade_count:,} ({win_count:,} won, {loss_count:,} lost)")
WIN_RATE = MessageTemplate("Win rate: {win_rate:.1%}")
BEST_TRADE = MessageTemplate("Best: {amount}")
WORST_TRADE = MessageTemplate("Worst: {amount}")
BY_CURRENCY_TITLE = MessageTemplate("**By currency**")
CURRENCY_LINE = MessageTemplate(
    "{amount} · {trade_count:,} trade", "{amount} · {trade_count:,} trades", count_name="trade_count"
)
UNCONVERTED_TRADES = MessageTemplate(
    "⚠️ The app could not convert {trade_count:,} trade to {currency}. Its totals leave it out until you "
    "add the missing exchange rate in the journal.",
    "⚠️ The app could not convert {trade_count:,} trades to {currency}. Its totals leave them out until "
    "you add the missing exchange rates in the journal.",
    count_name="trade_count",
)

TODOS_TITLE = MessageTemplate("**Open todos: {todo_count:,}**")
NO_TODOS = MessageTemplate("You have no open todos.")
OVERDUE_TITLE = MessageTemplate("**Overdue**")
DUE_TODAY_TITLE = MessageTemplate("**Today**")
DUE_LATER_TITLE = MessageTemplate("**Later**")
UNDATED_TITLE = MessageTemplate("**No date**")
TODO_LINE = MessageTemplate("• {name}")
TIMED_TODO_LINE = MessageTemplate("• {name} · {time}")
DATED_TODO_LINE = MessageTemplate("• {name} · {date:%Y-%m-%d}")

EQUITY_CHART_TITLE = MessageTemplate("Equity ({currency})")
PNL_CHART_TITLE = MessageTemplate("Cumulative P&L ({currency})")
EQUITY = MessageTemplate("Equity: **{amount:,.2f} {currency}**")
NO_EQUITY_CURVE = MessageTemplate("The app has no realized P&L to draw yet.")

EXAMPLES_TITLE = MessageTemplate("**Try:**")
EXAMPLE_LINE = MessageTemplate("• {example}")
APP_UNAVAILABLE = MessageTemplate(
    "I cannot use the app now. Send {prefix}help later for reports and examples."
)
PNL_EXAMPLE = MessageTemplate("What were my P&L and win rate last month?")
TRADE_EXAMPLE = MessageTemplate("Bought 50 NVDA at 182.40, stop 178")
PORTFOLIO_EXAMPLE = MessageTemplate("How is my portfolio doing?")
ADD_TODO_EXAMPLE = MessageTemplate("Add a todo: review the week")
REMINDER_EXAMPLE = MessageTemplate("Remind me at 15:25 to check my stops")
WATCHLIST_EXAMPLE = MessageTemplate("What is on my watchlist?")
CHART_EXAMPLE = MessageTemplate("Chart my P&L by month")
TODOS_EXAMPLE = MessageTemplate("Which todos are due this week?")
CALENDAR_EXAMPLE = MessageTemplate("What is in my calendar tomorrow?")
SIZING_EXAMPLE = MessageTemplate("How many shares for 1% risk on 50k, entry 182.40, stop 178?")
ACCESS_EXAMPLE = MessageTemplate("What can you see in my workspace?")
RATIO_EXAMPLE = MessageTemplate("What is the reward to risk for entry 50, stop 48, target 56?")
