"""The status line that names what the model's reads are fetching."""

import re
from collections.abc import Iterator, Sequence

from common.approval.request import ToolRequest
from common.conversation import ToolCall
from common.i18n import Message
from common.i18n.messages import mcp as messages
from common.i18n.messages.resources import PLURAL_NAMES
from common.mcp.catalog import CATALOG_TOOL
from common.resources import describe_path

TABLE_PATTERN = re.compile(r"\b(?:from|join)\s+\W?(\w+)", re.IGNORECASE)
SEGMENT_PATTERN = re.compile(r"/api/([a-z-]{1,30})(?:[/?]|$)")


def format_read_status(calls: Sequence[ToolCall]) -> Message:
    requests = (ToolRequest(call["name"], call["arguments"]) for call in calls)
    names = list({str(name): name for request in requests for name in _iter_names(request)}.values())
    match names:
        case []:
            return messages.CALCULATING()
        case [name]:
            return messages.READING_ONE(name=name)
        case [first_name, second_name]:
            return messages.READING_TWO(first_name=first_name, second_name=second_name)
    return messages.READING_MORE(first_name=names[0], second_name=names[1], more_count=len(names) - 2)


def _iter_names(request: ToolRequest) -> Iterator[Message | str]:
    """Yield our own names, or lower-case words from the path, because the model wrote `request`."""
    if isinstance(sql := request.arguments.get("sql"), str):
        table_names = TABLE_PATTERN.findall(sql.lower())
        yield from (PLURAL_NAMES[name]() for name in table_names if name in PLURAL_NAMES)
    elif request.tool == CATALOG_TOOL:
        yield messages.CATALOG_NAME()
    elif name := describe_path(request.path):
        yield name
    elif match := SEGMENT_PATTERN.match(request.path):
        yield match[1].replace("-", " ")
    else:
        yield messages.TOOL_NAME(name=request.tool)
