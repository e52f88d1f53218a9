"""The content of an approval prompt, the lines of a receipt, and the reasons to decline an undo."""

from common.i18n import MessageTemplate

TITLE = MessageTemplate("🔐 **Approve this write?**")
NUMBERED_TITLE = MessageTemplate("🔐 **Approve write {number} of {total_count}?**")
BATCH_TITLE = MessageTemplate("🔐 **Approve these {total_count} writes?**")
RANGE_TITLE = MessageTemplate("🔐 **Approve writes {first_number} to {last_number} of {total_count}?**")
UNDO_NOTE = MessageTemplate("This undoes an earlier approval.")
ROW_CHANGED = MessageTemplate("The row changed while you were deciding. This prompt uses its current values.")
UNTRUSTED_CONTENT = MessageTemplate(
    "⚠️ The agent has read untrusted content (mail, feeds, forwards, files) in this chat. "
    "Did you ask for this?"
)
NUMBERED_HEADLINE = MessageTemplate("{number}. {headline}")
ACTION_COUNTS = {
    "create": MessageTemplate("**To add: {write_count}**"),
    "update": MessageTemplate("**To change: {write_count}**"),
    "delete": MessageTemplate("**To delete: {write_count}**"),
    "other": MessageTemplate("**Other calls: {write_count}**"),
}
LIST_PAIR = MessageTemplate("{first} · {second}")

CREATE_HEADLINES = {
    "trades": MessageTemplate("**Add trade** {name}"),
    "categories": MessageTemplate("**Add journal category** {name}"),
    "strategies": MessageTemplate("**Add strategy** {name}"),
    "todos": MessageTemplate("**Add todo** {name}"),
    "reminders": MessageTemplate("**Add reminder** {name}"),
    "events": MessageTemplate("**Add event** {name}"),
    "goals": MessageTemplate("**Add goal** {name}"),
    "portfolios": MessageTemplate("**Add portfolio** {name}"),
    "portfolio_assets": MessageTemplate("**Add asset** {name}"),
    "portfolio_operations": MessageTemplate("**Add an operation on** {name}"),
    "watchlists": MessageTemplate("**Add watchlist** {name}"),
    "watchlist_items": MessageTemplate("**Add watchlist item** {name}"),
}
UPDATE_HEADLINES = {
    "trades": MessageTemplate("**Change trade** {name}"),
    "categories": MessageTemplate("**Change journal category** {name}"),
    "strategies": MessageTemplate("**Change strategy** {name}"),
    "todos": MessageTemplate("**Change todo** {name}"),
    "reminders": MessageTemplate("**Change reminder** {name}"),
    "events": MessageTemplate("**Change event** {name}"),
    "goals": MessageTemplate("**Change goal** {name}"),
    "portfolios": MessageTemplate("**Change portfolio** {name}"),
    "portfolio_assets": MessageTemplate("**Change asset** {name}"),
    "watchlists": MessageTemplate("**Change watchlist** {name}"),
    "watchlist_items": MessageTemplate("**Change watchlist item** {name}"),
}
DELETE_HEADLINES = {
    "trades": MessageTemplate("**Delete trade** {name}"),
    "categories": MessageTemplate("**Delete journal category** {name}"),
    "strategies": MessageTemplate("**Delete strategy** {name}"),
    "todos": MessageTemplate("**Delete todo** {name}"),
    "reminders": MessageTemplate("**Delete reminder** {name}"),
    "events": MessageTemplate("**Delete event** {name}"),
    "goals": MessageTemplate("**Delete goal** {name}"),
    "portfolios": MessageTemplate("**Delete portfolio** {name}"),
    "portfolio_assets": MessageTemplate("**Delete asset** {name}"),
    "portfolio_operations": MessageTemplate("**Delete an operation on** {name}"),
    "watchlists": MessageTemplate("**Delete watchlist** {name}"),
    "watchlist_items": MessageTemplate("**Delete watchlist item** {name}"),
}
CLOSE_TRADE = MessageTemplate("**Close trade** {name}")
REDUCE_TRADE = MessageTemplate("**Close part of trade** {name}")
REOPEN_TRADE = MessageTemplate("**Reopen trade** {name}")
UPDATE_ROW = MessageTemplate("**Change** {name}")
DELETE_ROW = MessageTemplate("**Delete** {name}")
SEND_CALL = MessageTemplate("**Send** `{call}`")

PLAIN_VALUE = MessageTemplate("{text}")
CODE_VALUE = MessageTemplate("`{text}`")
TRUNCATED_VALUE = MessageTemplate("{text} ({char_count:,} more characters)")
DATE = MessageTemplate("{date:%Y-%m-%d}")
TIMESTAMP = MessageTemplate("{time:%Y-%m-%d %H:%M} {zone}")
NO_VALUE = MessageTemplate("none")
UNKNOWN_VALUE = MessageTemplate("unknown")
YES = MessageTemplate("yes")
NO = MessageTemplate("no")
AMOUNT = MessageTemplate("{number} {currency}")
SIGNED_AMOUNT = MessageTemplate("{number:+.2f} {currency}")
FILL = MessageTemplate("{quantity} at {price}")

FIELD = MessageTemplate("{label}: {value}")
DEFAULT_FIELD = MessageTemplate("{label}: {value} (default)")
CHANGED_FIELD = MessageTemplate("{label}: {before} → {after}")
ADDED_ITEM = MessageTemplate("{label}, added: {value}")
REMOVED_ITEM = MessageTemplate("{label}, removed: {value}")
NESTED_LABEL = MessageTemplate("{parent}, {child}")
ITEM_LABEL = MessageTemplate("{label} {name}")
MORE_LINES = MessageTemplate(
    "… and {line_count:,} more line", "… and {line_count:,} more lines", count_name="line_count"
)
NO_CHANGES = MessageTemplate("No field changes.")
ROW_UNREADABLE = MessageTemplate("⚠️ The row could not be read, so I cannot show what this would change.")
ALREADY_EXISTS = MessageTemplate("It already exists, so the existing row is updated.")
NEW_ID = MessageTemplate("It gets a new id, so links to the deleted row stay broken.")
DELETED_DEPENDENTS = MessageTemplate("⚠️ Also deletes its {resource}: {row_count:,}")
UNLINKED_DEPENDENTS = MessageTemplate("⚠️ Also removes it from {resource}: {row_count:,}")
POSSIBLE_DEPENDENTS = MessageTemplate("⚠️ May also delete its {resource}: {row_count:,}")
UNKNOWN_DEPENDENTS = MessageTemplate("Any rows that belong to it may be deleted too.")
IRREVERSIBLE = MessageTemplate("**This cannot be undone.**")
REMINDER_RESTARTS = MessageTemplate("⚠️ It has fired before. Saving resets its count, so it may fire again.")

POSITIONS = {
    "long": MessageTemplate("Long {quantity} at {price}"),
    "short": MessageTemplate("Short {quantity} at {price}"),
}
OPENED_POSITION = MessageTemplate("{position}, opened {date:%Y-%m-%d}")
OPERATIONS = {
    "buy": MessageTemplate("Buy {quantity} at {price}"),
    "sell": MessageTemplate("Sell {quantity} at {price}"),
}
BRACKET_LABELS = {"sl": MessageTemplate("Stop"), "tp": MessageTemplate("Target")}
FIELD_LABELS = {
    "active": MessageTemplate("Active"),
    "advanced": MessageTemplate("Advanced mode"),
    "all_day": MessageTemplate("All day"),
    "amount": MessageTemplate("Amount"),
    "asset_class": MessageTemplate("Asset class"),
    "at": MessageTemplate("Time"),
    "category": MessageTemplate("Category"),
    "category_id": MessageTemplate("Category"),
    "color": MessageTemplate("Colour"),
    "currency": MessageTemplate("Currency"),
    "deadline": MessageTemplate("Deadline"),
    "description": MessageTemplate("Description"),
    "details": MessageTemplate("Details"),
    "done": MessageTemplate("Done"),
    "due_date": MessageTemplate("Due date"),
    "due_time": MessageTemplate("Due time"),
    "end_at": MessageTemplate("End"),
    "end_date": MessageTemplate("Last day"),
    "entries": MessageTemplate("Entry"),
    "entry_at": MessageTemplate("Opened"),
    "entry_price": MessageTemplate("Entry price"),
    "exchange": MessageTemplate("Exchange"),
    "exit_at": MessageTemplate("P&L booked on"),
    "exit_price": MessageTemplate("Exit price"),
    "exits": MessageTemplate("Exit"),
    "fee": MessageTemplate("Fee"),
    "fee_schedule_id": MessageTemplate("Fee schedule"),
    "feedback": MessageTemplate("Notes"),
    "fees": MessageTemplate("Fees"),
    "frequency": MessageTemplate("Frequency"),
    "kpis": MessageTemplate("KPI"),
    "leverage": MessageTemplate("Leverage"),
    "location": MessageTemplate("Location"),
    "multiplier": MessageTemplate("Multiplier"),
    "name": MessageTemplate("Name"),
    "net_pnl": MessageTemplate("Net P&L"),
    "next_fire_at": MessageTemplate("Next alert"),
    "note": MessageTemplate("Note"),
    "notes": MessageTemplate("Notes"),
    "op_date": MessageTemplate("Date"),
    "open_qty": MessageTemplate("Open quantity"),
    "portfolio_id": MessageTemplate("Portfolio"),
    "price": MessageTemplate("Price"),
    "provider": MessageTemplate("Price source"),
    "provider_id": MessageTemplate("Symbol at the source"),
    "qty": MessageTemplate("Quantity"),
    "quantity": MessageTemplate("Quantity"),
    "side": MessageTemplate("Side"),
    "signal_name": MessageTemplate("Signal"),
    "start_at": MessageTemplate("Start"),
    "stop_price": MessageTemplate("Stop"),
    "strategy_id": MessageTemplate("Strategy"),
    "symbol": MessageTemplate("Symbol"),
    "tags": MessageTemplate("Tags"),
    "template_id": MessageTemplate("Template"),
    "ticker": MessageTemplate("Ticker"),
    "title": MessageTemplate("Title"),
    "triggered": MessageTemplate("Triggered"),
    "unit_type": MessageTemplate("Unit"),
    "watchlist_id": MessageTemplate("Watchlist"),
}

STORED_DIFFERENTLY = MessageTemplate("⚠️ {label}: the app stored {stored}, not {approved}.")
STILL_EXISTS = MessageTemplate("⚠️ The app accepted the call, but the row still exists.")
NOT_STORED = MessageTemplate("⚠️ The app accepted the call, but the row does not exist.")
READ_BACK_FAILED = MessageTemplate("⚠️ The row could not be read back, so the result is unverified.")
REMINDER_NEVER_FIRES = MessageTemplate("⚠️ This reminder has no next alert, so it will not fire.")

UNDO_UNSUPPORTED = MessageTemplate("I cannot undo `{call}`: no inverse call is known for it.")
UNDO_UNVERIFIED = MessageTemplate("I cannot undo `{call}`: its result was not verified. Check it in the app.")
UNDO_CASCADE = MessageTemplate("I cannot undo the deletion of {name}: it also affected other rows.")
UNDO_UPSERT = MessageTemplate(
    "I cannot undo adding {name}: it existed before, and deleting it would lose data."
)
UNDO_ROW_CHANGED = MessageTemplate("I cannot undo the write to {name}: the row has changed since.")
UNDO_ROW_MISSING = MessageTemplate("I cannot undo the write to {name}: the row no longer exists.")
UNDO_DEPENDENTS = MessageTemplate("I cannot undo adding {name}: other rows now depend on it.")
UNDO_LEVEL = MessageTemplate(
    "I cannot undo the write to {name}: the token needs level `{level}` on `{module}`."
)
UNDO_UNRESTORABLE = MessageTemplate(
    "I cannot undo the write to {name}: the app's endpoint cannot restore `{field_names}`."
)
UNDO_REFERENCE_MISSING = MessageTemplate(
    "I cannot undo the write to {name}: a row that it refers to is gone."
)
UNDO_UNREADABLE = MessageTemplate(
    "I cannot undo the write to {name} now: the row could not be read. Try again."
)
UNDO_TOO_LARGE = MessageTemplate(
    "I cannot undo the write to {name}: the call is too large to show for approval."
)
