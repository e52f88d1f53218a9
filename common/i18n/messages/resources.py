"""The names of the app's resources, by profile name."""

from common.i18n import MessageTemplate

PLURAL_NAMES = {
    "trades": MessageTemplate("trades"),
    "daily_pnl": MessageTemplate("daily P&L"),
    "equity_curve": MessageTemplate("journal statistics"),
    "categories": MessageTemplate("categories"),
    "strategies": MessageTemplate("strategies"),
    "todos": MessageTemplate("todos"),
    "reminders": MessageTemplate("reminders"),
    "notifications": MessageTemplate("notifications"),
    "events": MessageTemplate("calendar events"),
    "goals": MessageTemplate("goals"),
    "portfolios": MessageTemplate("portfolios"),
    "portfolio_assets": MessageTemplate("portfolio assets"),
    "portfolio_operations": MessageTemplate("portfolio operations"),
    "watchlists": MessageTemplate("watchlists"),
    "watchlist_items": MessageTemplate("watchlist items"),
    "capital_events": MessageTemplate("capital events"),
}
