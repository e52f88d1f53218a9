"""Example requests that the binding's token can serve, for the welcome and the help."""

import asyncio
from collections.abc import Mapping

from common.agent.context import RunContext
from common.delivery.rendering import MessagePart
from common.i18n.messages import reports as messages
from common.mcp import McpError

EXAMPLE_COUNT = 3
DISCOVERY_TIMEOUT_SECONDS = 3

# In order of preference, with the module and the level that each needs.
_EXAMPLES = (
    (messages.PNL_EXAMPLE, "journal", "r"),
    (messages.TRADE_EXAMPLE, "journal", "rw"),
    (messages.PORTFOLIO_EXAMPLE, "portfolios", "r"),
    (messages.ADD_TODO_EXAMPLE, "todos", "rw"),
    (messages.REMINDER_EXAMPLE, "remindme", "rw"),
    (messages.WATCHLIST_EXAMPLE, "watchlists", "r"),
    (messages.CHART_EXAMPLE, "journal", "r"),
    (messages.TODOS_EXAMPLE, "todos", "r"),
    (messages.CALENDAR_EXAMPLE, "calendar", "r"),
)
_GENERAL_EXAMPLES = (messages.ACCESS_EXAMPLE, messages.SIZING_EXAMPLE, messages.RATIO_EXAMPLE)


async def fetch_levels(run: RunContext) -> Mapping[str, str] | None:
    """Return the token's level for each module, or None if the app fails or is slow to answer."""
    try:
        async with asyncio.timeout(DISCOVERY_TIMEOUT_SECONDS):
            catalog = (await run.discover_tools()).catalog
    except (McpError, TimeoutError):
        return None
    return catalog.levels if catalog.is_app else {}


def format_examples(levels: Mapping[str, str] | None) -> list[MessagePart]:
    if levels is None:
        return [messages.APP_UNAVAILABLE()]
    templates = [template for template, module, level in _EXAMPLES if level in levels.get(module, "")]
    examples = [*templates, *_GENERAL_EXAMPLES][:EXAMPLE_COUNT]
    return [messages.EXAMPLES_TITLE(), *(messages.EXAMPLE_LINE(example=example()) for example in examples)]
