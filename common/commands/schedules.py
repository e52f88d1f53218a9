"""/schedules: lists the sender's schedules, or pauses, resumes or deletes one."""

import re
import time

from common.agent.context import RunContext
from common.agent.tools.schedules import format_task, to_local_time
from common.delivery.rendering import MessagePart, join_lines
from common.errors import UserFacingError
from common.i18n.messages import scheduling as messages
from common.scheduling.occurrences import set_paused
from common.state import audit, schedules
from common.state.audit import AuditKind
from common.state.schedules import RunOutcome, Schedule

_ARGUMENT_PATTERN = re.compile(r"(?i)(pause|resume|delete|remove) #?([0-9]{1,9})\.?")
_OUTCOME_LABELS = {
    RunOutcome.INTERRUPTED: messages.OUTCOME_INTERRUPTED,
    RunOutcome.DELIVERED: messages.OUTCOME_DELIVERED,
    RunOutcome.SILENT: messages.OUTCOME_SILENT,
    RunOutcome.SKIPPED: messages.OUTCOME_SKIPPED,
    RunOutcome.FAILED: messages.OUTCOME_FAILED,
}


async def manage_schedules(run: RunContext, argument: str) -> list[MessagePart]:
    database, sender_id = run.database, run.identity.sender_id
    if not argument:
        lines = [
            line for item in schedules.list_schedules(database, sender_id) for line in _format_schedule(item)
        ]
        return join_lines([*lines, messages.SCHEDULES_USAGE() if lines else messages.NO_SCHEDULES()])
    if not (match := _ARGUMENT_PATTERN.fullmatch(argument)):
        raise UserFacingError(messages.SCHEDULES_USAGE())
    verb, number = match[1].lower(), int(match[2])
    with database.begin_transaction(durable=True):
        if not (schedule := schedules.find_schedule(database, sender_id, number)):
            raise UserFacingError(messages.UNKNOWN_SCHEDULE(number=number))
        audit.record_event(database, AuditKind.SETTING, f"schedule {verb} {number}", run.identity.actor)
        if verb in ("delete", "remove"):
            schedules.delete_schedule(database, schedule)
            return [messages.SCHEDULE_DELETED(number=number)]
        if not schedule.cron:
            raise UserFacingError(messages.CANNOT_PAUSE(number=number))
        set_paused(database, schedule, verb == "pause", time.time())
    return [(messages.SCHEDULE_PAUSED if verb == "pause" else messages.SCHEDULE_RESUMED)(number=number)]


def _format_schedule(schedule: Schedule) -> list[MessagePart]:
    lines: list[MessagePart] = [messages.SCHEDULE_LINE(number=schedule.id, task=format_task(schedule))]
    if schedule.next_run_at:
        template = messages.REPEATS if schedule.cron else messages.RUNS_ONCE
        lines.append(template(cron=schedule.cron, time=to_local_time(schedule, schedule.next_run_at)))
    elif schedule.is_paused:
        lines.append(messages.PAUSED(cron=schedule.cron))
    if schedule.last_run_at and schedule.last_outcome:
        outcome = _OUTCOME_LABELS[RunOutcome(schedule.last_outcome)]()
        lines.append(messages.LAST_RUN(time=to_local_time(schedule, schedule.last_run_at), outcome=outcome))
    return [*lines, ""]
