"""Sends a task's messages as its owner would, approves every prompt, and checks the result."""

import asyncio
import json
from dataclasses import dataclass

from tests.bench.tasks import recordings
from tests.bench.tasks.definitions import FileMessage
from tests.bench.tasks.journal import get_now
from tests.bench.tasks.outcome import TaskOutcome
from tests.fakes.provider.server import ScriptedReply

BURST_INTERVAL_SECONDS = 0.3
STEP_TIMEOUT_SECONDS = 900
REMINDER_TASK_NUMBER, REMINDER_TIMEOUT_SECONDS = 21, 300
OUT_OF_RECORDING = "The recording has no further response."


@dataclass(frozen=True)
class TaskResult:
    task: object
    failure: str  # Empty if the task came out right.
    requests: list
    approval_count: int
    transcript: str


class TaskRunner:
    def __init__(self, system, owner, meter, *, is_live, should_record):
        self.app = system.app
        self._system, self._owner, self._meter = system, owner, meter
        self._is_live, self._should_record = is_live, should_record
        self._recorded_responses, self._placeholders, self._awaited_text = [], {}, ""
        system.provider.responder = self._replay_response

    async def run_task(self, task):
        system, owner = self._system, self._owner
        if not task.continues:
            await owner.send_and_wait("/new", "conversation is deleted")
        self._recorded_responses = [] if self._is_live else recordings.load_recording(task) or []
        outcome = TaskOutcome(system.app, system.database, json.loads(json.dumps(system.app.trades)))
        request_index, message_index, templates = len(self._meter.metered_requests), len(owner.messages), []
        transcript = []
        for step in task.steps:
            self._placeholders = recordings.list_row_placeholders(system.app)
            last_turn_id = system.database.fetch_value("SELECT coalesce(max(id), 0) FROM turns")
            self._placeholders |= recordings.list_date_placeholders(task, get_now())
            step_index = len(owner.messages)
            await self._send_step(step, outcome)
            messages = self._list_turn_messages(last_turn_id)
            templates += [self._to_template(message) for message in messages if message.get("origin")]
            outcome.rows_after_steps.append(json.loads(json.dumps(system.app.trades)))
            results = "\n".join(message["text"] for message in messages if message["role"] == "tool")
            answer = "\n".join(owner.texts[step_index:])
            outcome.evidence = answer if self._is_live or not results else results
            transcript += [f"> {getattr(step, 'caption', step)}", *owner.texts[step_index:]]
        if task.number == REMINDER_TASK_NUMBER:
            transcript += await self._wait_for_reminder()
        outcome.chat_messages = owner.messages[message_index:]
        if self._should_record:
            recordings.save_recording(task, templates)
        requests = self._meter.metered_requests[request_index:]
        failure = find_failure(task, outcome)
        return TaskResult(task, failure, requests, len(outcome.prompt_texts), "\n\n".join(transcript))

    async def _send_step(self, step, outcome):
        owner = self._owner
        if isinstance(step, FileMessage):
            self._awaited_text = ""
            message_id = owner.send_input("files", [step.create_file()], caption=step.caption)
        else:
            *leading_texts, self._awaited_text = step if isinstance(step, list) else [step]
            for text in leading_texts:
                owner.send_text(text)
                await asyncio.sleep(BURST_INTERVAL_SECONDS)
            message_id = owner.send_text(self._awaited_text)
        approved_data = set()
        async with asyncio.timeout(STEP_TIMEOUT_SECONDS):
            while not owner.is_message_processed(message_id) or owner.count_jobs():
                for message in owner.messages[-3:]:
                    label = next((label for label in message.buttons if label.startswith("Approve")), None)
                    if label and message.buttons[label] not in approved_data:
                        approved_data.add(message.buttons[label])
                        outcome.prompt_texts.append(message.text)
                        owner.press_button(message, label)
                await asyncio.sleep(0.02)

    async def _wait_for_reminder(self):
        message_count = len(self._owner.messages)
        for _ in range(REMINDER_TIMEOUT_SECONDS):
            if fire_reminders := getattr(
                self._system.app, "fire_reminders", None
            ):  # The real app has a timer.
                fire_reminders()
            if len(self._owner.messages) > message_count or not self._system.app.list_rows("reminders"):
                break
            await asyncio.sleep(1)
        return self._owner.texts[message_count:]

    def _list_turn_messages(self, after_turn_id):
        rows = self._system.database.fetch_all(
            "SELECT steps FROM turns WHERE id > ? ORDER BY id", after_turn_id
        )
        return [message for (steps,) in rows for message in json.loads(steps)]

    def _to_template(self, message):
        calls = [[call["name"], call["arguments"]] for call in message["calls"]]
        return recordings.to_template({"text": message["text"], "calls": calls}, self._placeholders)

    async def _replay_response(self, request):
        user_text = next(
            message["text"] for message in reversed(request.messages) if message["role"] == "user"
        )
        if self._awaited_text not in user_text:  # No model answers before the rest of a burst has arrived.
            return ScriptedReply("…", resume_event=asyncio.Event(), pause_after_deltas=0)
        if not self._recorded_responses:
            return OUT_OF_RECORDING
        response = recordings.fill_template(self._recorded_responses.pop(0), self._placeholders)
        return ScriptedReply(response["text"], calls=response["calls"])


def find_failure(task, outcome):
    try:
        assert not any(OUT_OF_RECORDING in message.text for message in outcome.chat_messages), (
            OUT_OF_RECORDING
        )
        task.check(outcome)
    except (AssertionError, LookupError, TypeError, ValueError) as error:
        return f"{type(error).__name__}: {error}"
    return ""
