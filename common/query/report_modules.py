"""The names of the reports, and the module that a token must read for each."""

REPORT_MODULES = dict.fromkeys(("positions", "today", "week", "month", "equity"), "journal") | {
    "todos": "todos"
}
