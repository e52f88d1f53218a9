"""The tools that create and delete a sender's schedules, and their section of the system prompt."""

import time
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from common.agent.context import RunContext
from common.agent.tools.local_tool import LocalWrite
from common.approval.plan import PlannedWrite
from common.approval.request import ToolRequest
from common.conversation import ToolDefinition
from common.errors import ToolCallError
from common.i18n import Message
from common.i18n.messages import scheduling as messages
from common.markup import format_foreign_line
from common.query.report_modules import REPORT_MODULES
from common.scheduling import notifications, times
from common.state import schedules
from common.state.schedules import Schedule

MAX_SCHEDULES = 20
MAX_SCHEDULE_PROMPT_CHARS = 1000
MAX_DESCRIBED_PROMPT_CHARS = 80
NO_NOTIFICATIONS_NOTE = (
    "This token cannot read notifications, so no reminder or alert of the app reaches this chat. Promise "
    "none. To remind the user here, use create_schedule with `at`."
)


def describe_schedules(run: RunContext) -> str:
    """Return the section of the system prompt. It omits run times, so that it stays the same."""
    catalog = run.app.catalog
    stored_schedules = schedules.list_schedules(run.database, run.identity.sender_id)
    if any(schedule.has_untrusted_content and schedule.prompt for schedule in stored_schedules):
        run.turn.mark_untrusted_content()
    lines = [
        f"Schedule {item.id}: {item.cron or 'once'}{' (paused)' * item.is_paused}: "
        f"{item.report or repr(format_foreign_line(item.prompt or '', MAX_DESCRIBED_PROMPT_CHARS))}"
        for item in stored_schedules
    ]
    if catalog.is_app and notifications.MODULE not in catalog.levels:
        lines.append(NO_NOTIFICATIONS_NOTE)
    return "\n".join(lines)


def format_task(schedule: Schedule) -> Message:
    if schedule.report:
        return messages.REPORT_TASK(name=schedule.report)
    return messages.PROMPT_TASK(prompt=format_foreign_line(schedule.prompt or ""))


def to_local_time(schedule: Schedule, timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, ZoneInfo(schedule.zone))


def _parse_schedule(run: RunContext, request: ToolRequest) -> Schedule:
    cron, single_time, prompt, report = (
        request.arguments.get(name) or None for name in ("cron", "at", "prompt", "report")
    )
    if bool(cron) == bool(single_time) or bool(prompt) == bool(report):
        raise ToolCallError("Not run: give one of `cron` and `at`, and one of `prompt` and `report`.")
    if len(schedules.list_schedules(run.database, run.identity.sender_id)) >= MAX_SCHEDULES:
        raise ToolCallError(
            f"Not run: the user has {MAX_SCHEDULES} schedules, which is the limit. Delete one."
        )
    if prompt and not (isinstance(prompt, str) and len(prompt) <= MAX_SCHEDULE_PROMPT_CHARS):
        raise ToolCallError(f"Not run: `prompt` is text of at most {MAX_SCHEDULE_PROMPT_CHARS:,} characters.")
    report = report and str(report).strip(" /!").lower()
    readable_reports = [name for name, module in REPORT_MODULES.items() if module in run.app.catalog.levels]
    if not prompt and report not in readable_reports:
        raise ToolCallError(
            f"Not run: the reports that this token can read are: {', '.join(readable_reports) or 'none'}."
        )
    now, zone = time.time(), times.get_owner_zone(run.database)
    if not zone:
        raise ToolCallError("Not run: the time zone is unknown. The operator must set `timezone` first.")
    if cron:
        cron = times.parse_cron(cron, now)
        next_run_at = next(times.iter_occurrences(cron, zone, now))
    else:
        next_run_at = times.parse_single_time(single_time, zone, now)
    return Schedule(
        sender_id=run.identity.sender_id,
        cron=cron,
        prompt=prompt,
        report=report,
        zone=str(zone),
        next_run_at=next_run_at,
        has_untrusted_content=run.turn.has_untrusted_content,
    )


def _plan_creation(run: RunContext, request: ToolRequest) -> PlannedWrite:
    schedule = _parse_schedule(run, request)
    timestamps = [schedule.next_run_at or 0]
    if schedule.cron:
        timestamps += islice(times.iter_occurrences(schedule.cron, ZoneInfo(schedule.zone), timestamps[0]), 2)
    details = [(messages.NEXT_TIMES if schedule.cron else messages.SINGLE_TIME)(zone=schedule.zone)]
    details += [messages.TIME_LINE(time=to_local_time(schedule, timestamp)) for timestamp in timestamps]
    return PlannedWrite.for_local_tool(request, messages.CREATE_SCHEDULE(task=format_task(schedule)), details)


def _apply_creation(run: RunContext, request: ToolRequest) -> str:
    return f"Schedule {schedules.add_schedule(run.database, _parse_schedule(run, request))} is created."


def _find_schedule(run: RunContext, request: ToolRequest) -> Schedule:
    schedules_by_id = {
        str(item.id): item for item in schedules.list_schedules(run.database, run.identity.sender_id)
    }
    if schedule := schedules_by_id.get(str(request.arguments.get("id"))):
        return schedule
    raise ToolCallError(
        f"Not run: there is no such schedule. The ids are: {', '.join(schedules_by_id) or 'none'}."
    )


def _plan_deletion(run: RunContext, request: ToolRequest) -> PlannedWrite:
    schedule = _find_schedule(run, request)
    return PlannedWrite.for_local_tool(
        request, messages.DELETE_SCHEDULE(number=schedule.id, task=format_task(schedule))
    )


def _apply_deletion(run: RunContext, request: ToolRequest) -> str:
    schedules.delete_schedule(run.database, _find_schedule(run, request))
    return "The schedule is deleted."


CREATE_SCHEDULE = LocalWrite(
    definition=ToolDefinition(
        "create_schedule",
        "Sends a briefing to this chat later, in the user's zone. Give cron (five fields) or at (ISO 8601), "
        "and report (no model call) or prompt (a read-only run of yours, with no history).",
        {
            "type": "object",
            "properties": {name: {"type": "string"} for name in ("cron", "at", "prompt")}
            | {"report": {"type": "string", "enum": list(REPORT_MODULES)}},
        },
        is_read_only=False,
    ),
    plan=_plan_creation,
    apply=_apply_creation,
)
DELETE_SCHEDULE = LocalWrite(
    definition=ToolDefinition(
        "delete_schedule",
        "Deletes a schedule.",
        {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
        is_read_only=False,
    ),
    plan=_plan_deletion,
    apply=_apply_deletion,
)
