"""The demo's scripted model: regular expressions that select tool calls, and no language model."""

import json
import re

from tests.support.scripted_model import make_tool_reply, make_write_call

EXAMPLES = {
    "bought 50 NVDA at 182.40": "logs a trade, once you approve it",
    "close NVDA at 190": "changes a row, with before → after",
    "add check margin, roll the hedge": "two todos, in one approval prompt",
    "which ticker made the most?": "an answer from SQL over all trades",
    "chart my P&L by month": "a chart",
    "send me /week every Friday at 18": "a schedule",
    "remember that I risk 1% a trade": "a note",
}
HELP = "I am a script, and know only requests like these:\n\n" + "\n".join(f"- {line}" for line in EXAMPLES)
WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
TICKER_AND_PRICE = r"(?P<ticker>[a-z.]+) (?:at|@) \$?(?P<price>\d+(?:\.\d+)?)"
MONTHLY_PNL_SQL = """SELECT substr(date, 1, 7) AS month, sum(converted_pnl) AS USD FROM trades
    WHERE net_pnl IS NOT NULL GROUP BY 1 ORDER BY 1"""
TICKER_PNL_SQL = """SELECT ticker, count(*), sum(converted_pnl) FROM trades
    WHERE net_pnl IS NOT NULL GROUP BY 1 ORDER BY 3 DESC"""


def respond_to_request(request):
    """Advance the handler that matches the latest message by one step for each of its tool results."""
    messages = request.messages
    turn_index = max(index for index, message in enumerate(messages) if message["role"] == "user")
    # Consecutive user messages reach a provider joined by blank lines.
    text = messages[turn_index]["text"].rpartition("\n\n")[2].strip().rstrip(".!?")
    tool_results = [message["text"] for message in messages[turn_index:] if message["role"] == "tool"]
    for pattern, handler in HANDLERS.items():
        if match := re.fullmatch(f"(?:please )?{pattern}", text, re.IGNORECASE):
            steps = handler(request, **match.groupdict())
            reply = next(steps)
            try:
                for result in tool_results:
                    reply = steps.send(result)
            except StopIteration:  # A final write is followed by a model call only if it did not succeed.
                return "That was not done."
            return reply
    return HELP


def _make_query_reply(sql, **arguments):
    return make_tool_reply(("query_rows", {"sql": sql, **arguments}))


def _parse_rows(query_result):
    return [json.loads(line) for line in query_result.partition("Rows: ")[2].splitlines()[2:]]


def _log_trade(request, verb, quantity, ticker, price):
    body = {
        "category_id": re.search(r"[\da-f]{8}-[\da-f-]{27}", request.system_prompt)[0],
        "ticker": ticker.upper(),
        "side": "long" if verb.lower() == "bought" else "short",
        "quantity": int(quantity),
        "entry_price": float(price),
        "currency": "USD",
    }
    yield make_tool_reply(make_write_call("POST", "/api/journal/trades", body, final=True))


def _close_trade(_request, ticker, price):
    sql = f"SELECT id FROM trades WHERE open_qty > 0 AND ticker = '{ticker.upper()}'"
    if not (rows := _parse_rows((yield _make_query_reply(sql)))):
        yield f"You have no open {ticker.upper()} trade. /positions lists the open ones."
    path = f"/api/journal/trades/{rows[0][0]}"
    yield make_tool_reply(make_write_call("PATCH", path, {"exit_price": float(price)}, final=True))


def _add_todos(_request, names):
    bodies = [{"name": name.strip()} for name in names.split(",") if name.strip()]
    yield make_tool_reply(*(make_write_call(body=body, final=True) for body in bodies)) if bodies else HELP


def _rank_tickers(_request):
    rows = _parse_rows((yield _make_query_reply(TICKER_PNL_SQL)))
    lines = [f"| {ticker} | {trade_count} | {pnl:+,.2f} |" for ticker, trade_count, pnl in rows]
    yield "\n".join(["| Ticker | Trades | USD |", "| --- | --: | --: |", *lines])


def _chart_pnl(_request):
    yield _make_query_reply(MONTHLY_PNL_SQL, output="bar", title="Realized P&L by month")
    yield "Here is your P&L by month."


def _schedule_report(_request, report, weekday, hour):
    day = WEEKDAYS.index(weekday.lower()) if weekday else "*"
    arguments = {"cron": f"0 {int(hour)} * * {day}", "report": report.lower(), "final": True}
    yield make_tool_reply(("create_schedule", arguments))


def _save_note(_request, content):
    slug = "-".join(re.findall(r"[a-z\d]+", content.lower())[:4]) or "note"
    yield make_tool_reply(("memory_write", {"slug": slug, "content": content, "final": True}))


HANDLERS = {
    rf"(?:I )?(?P<verb>bought|shorted) (?P<quantity>\d+) {TICKER_AND_PRICE}": _log_trade,
    rf"closed? {TICKER_AND_PRICE}": _close_trade,
    r"add(?: (?:a )?todos?(?: to|:)?)? (?P<names>.+)": _add_todos,
    r"which ticker.*": _rank_tickers,
    r"chart.*": _chart_pnl,
    rf"send me /?(?P<report>\w+) every (?:(?P<weekday>{'|'.join(WEEKDAYS)})|day) at (?P<hour>\d\d?)": (
        _schedule_report
    ),
    r"remember(?: that)? (?P<content>.+)": _save_note,
}
