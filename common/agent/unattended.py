"""Answers a schedule's prompt. Nobody is present, so the run only reads, and shows nothing until it ends."""

import re
from datetime import datetime

from common.agent import history
from common.agent.context import RunContext
from common.agent.loop import MAX_ROUNDS
from common.agent.model_call import ModelCaller
from common.agent.system_prompt import build_system_prompts
from common.agent.tools.executor import ToolExecutor
from common.agent.turn import Turn
from common.agent.user_input import format_time
from common.conversation import ToolDefinition
from common.errors import UserFacingError
from common.i18n.messages import agent, scheduling
from common.state.database import Database
from common.state.schedules import Schedule

FINISH_SILENTLY = ToolDefinition(
    "finish_silently",
    "Ends this run with no message. Call it when there is nothing to report.",
    {"type": "object", "properties": {}},
    is_read_only=True,
)
INSTRUCTIONS = (
    "[This is a scheduled run. The user is not present, and you can only read. Your answer is sent to them "
    f"as it is. If there is nothing to report, call {FINISH_SILENTLY.name} instead.]"
)
PREVIOUS_RUN_TEXT = "[This is the previous run of the schedule below.]"
# What a model writes when it means to call the tool.
_SILENCE_MARKER = re.compile(r"(?i)\W*(finish.silently|no.reply|silent|nothing.to.report)\W*")


class UnattendedTurn(Turn):
    """A turn apart from the conversation: it loads none of it, and changes none of it."""

    def __init__(self, database: Database, schedule: Schedule) -> None:
        super().__init__(database, schedule.sender_id)
        self.has_untrusted_content = bool(schedule.has_untrusted_content or schedule.is_last_answer_untrusted)
        self._window = history.ContextWindow(())

    def mark_untrusted_content(self) -> None:
        self.has_untrusted_content = True

    def was_request_rejected(self) -> bool:
        return False

    def set_request_rejected(self, is_rejected: bool) -> None:
        """Store nothing, since the request held none of the conversation."""

    def save(self) -> None:
        """Store nothing. Only a delivered answer enters the history."""


async def answer_schedule(run: RunContext, schedule: Schedule, now: datetime) -> str:
    """Return the model's answer, or "" if it has nothing to report. `run.turn` is an `UnattendedTurn`."""
    await run.discover_tools()
    executor = ToolExecutor(run, is_unattended=True)
    caller = ModelCaller(run, [*executor.tools, FINISH_SILENTLY], *build_system_prompts(run))
    if schedule.last_answer:  # As the model's own text: a URL in a user message may become a link.
        run.turn.add_exchange(PREVIOUS_RUN_TEXT, schedule.last_answer)
    text = f"{INSTRUCTIONS}\n{schedule.prompt}"
    run.turn.messages.append({"role": "user", "text": text, "time": format_time(now)})
    for _ in range(MAX_ROUNDS):
        response = (await caller.request_completion(lambda _: None)).message
        result_messages = run.turn.add_response(response)
        if any(call["name"] == FINISH_SILENTLY.name for call in response["calls"]):
            return ""
        if not response["calls"]:
            if not response["text"].strip():
                raise UserFacingError(scheduling.RUN_WITHOUT_ANSWER())
            return "" if _SILENCE_MARKER.fullmatch(response["text"]) else response["text"]
        await executor.execute_tool_calls(response["calls"], result_messages)
        if executor.limit_notice:
            break
    raise UserFacingError(executor.limit_notice or agent.ROUND_LIMIT(limit=MAX_ROUNDS))
