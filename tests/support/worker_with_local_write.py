"""Runs the Telegram worker with one more tool: a local write, which sets the `keep-days` setting."""

import runpy

from common.agent.tools.local_tool import LocalWrite
from common.agent.tools.registry import LOCAL_WRITES
from common.approval.plan import PlannedWrite
from common.conversation import ToolDefinition
from common.errors import ToolCallError
from common.i18n import MessageTemplate
from common.state import settings

HEADLINE = MessageTemplate("Keep records for {day_count} days")


def plan_write(_run, request):
    if not isinstance(day_count := request.arguments.get("days"), int):
        raise ToolCallError("Not run: `days` must be an integer.")
    return PlannedWrite.for_local_tool(request, HEADLINE(day_count=day_count))


def apply_write(run, request):
    settings.set_value(run.database, "keep-days", str(request.arguments["days"]))
    return "Stored."


if __name__ == "__main__":
    schema = {"type": "object", "properties": {"days": {"type": "integer"}}}
    definition = ToolDefinition("keep_records", "Sets the retention.", schema, is_read_only=False)
    LOCAL_WRITES[definition.name] = LocalWrite(definition=definition, plan=plan_write, apply=apply_write)
    runpy.run_module("telegram_worker", run_name="__main__")
