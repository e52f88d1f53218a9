"""Turns that use the app's tools. Each scenario returns times in seconds, and verifies its effect."""

import asyncio
import time

from tests.fakes.app.server import LARGE_PATH
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call, respond_to_script

FIVE_READ_PATHS = (
    "/api/todos",
    "/api/journal/trades",
    "/api/journal/categories",
    "/api/backtest/runs",
    "/api/feed-items",
)
FINAL_ANSWER = "That is done."
TODO_COUNT = 10


class ToolScenarios:
    """Seeds the app and scripts the model. A scenario's name is also the text that the user sends."""

    def __init__(self, system):
        self._system = system
        todo = system.app.add_todo("Roll the hedge")
        for index in range(TODO_COUNT - 1):
            system.app.add_todo(f"Review trade {index}")
        self._tool_calls = {
            "read": [make_read_call()],
            "five": [make_read_call(path) for path in FIVE_READ_PATHS],
            "large": [make_read_call(LARGE_PATH)],
            "add": [make_write_call(body={"name": "Check margin"})],
            "change": [make_write_call("PATCH", f"/api/todos/{todo['id']}/done", {"done": True})],
        }
        system.provider.responder = self.respond_to_request

    def respond_to_request(self, request):
        last_message = request.messages[-1]
        if last_message["role"] == "tool":
            return FINAL_ANSWER
        if tool_calls := self._tool_calls.get(last_message["text"]):
            return make_tool_reply(*tool_calls)
        return respond_to_script(request)

    async def measure_scenario(self, scenario, target):
        match scenario:
            case "plain":
                return await self._measure_plain_answer(target)
            case "read" | "five" | "large":
                return await self._measure_reads(target, scenario)
            case "add" | "change":
                return await self._measure_write(target, scenario)
            case "press":
                return await self._measure_write(target, "add", should_press_button=True)
        raise ValueError(f"Unknown scenario {scenario!r}.")

    async def _measure_plain_answer(self, target):
        requests = self._system.provider.model_requests
        request_index = len(requests)
        result = await target.measure_exchange()
        return result | {"model_request": requests[request_index].received_at - result["started_at"]}

    async def _measure_reads(self, target, scenario):
        last_audit_id = self._system.database.fetch_value("SELECT max(id) FROM audit")
        result = await target.measure_exchange(scenario, FINAL_ANSWER)
        sql = "SELECT count(*) FROM audit WHERE id > ? AND kind = 'read' AND outcome = 'ok'"
        assert self._system.database.fetch_value(sql, last_audit_id) == len(self._tool_calls[scenario])
        return result

    async def _measure_write(self, target, scenario, *, should_press_button=False):
        user, app = target.user, self._system.app
        write_count, cpu_seconds, started_at = len(app.writes), target.cpu_seconds, time.perf_counter()
        user.send_text(scenario)
        prompt = await target.wait_until(lambda: user.messages[-1].buttons and user.messages[-1])
        # A user reads the prompt first, so the bot is idle when the approval arrives.
        await asyncio.sleep(target.server.latency_seconds)
        await target.wait_until_cpu_idle()
        approved_at = time.perf_counter()
        if should_press_button:
            user.press_button(prompt, "Approve")
        else:
            user.send_text("yes")
        answered_at = await target.wait_for_text(FINAL_ANSWER, approved_at)
        await target.wait_until_idle()
        assert len(app.writes) == write_count + 1
        del app.todos[TODO_COUNT:]  # So that each sample reads the same list.
        app.todos[0]["done"] = False  # A write that would change nothing is rejected.
        return {
            "prompt": prompt.versions[0][0] - started_at,
            "write": app.get_requests("otw_write")[-1].timestamp - approved_at,
            "answer": answered_at - approved_at,
            "cpu": target.cpu_seconds - cpu_seconds,
        }
