"""Runs five of the tasks through Hermes Agent, with the same app and the same live model.

Hermes reaches the app through its own MCP client, and asks for no approval.
"""

import asyncio
import json
import socket
import time

from common.mcp import McpClient
from common.net.http import HttpClient
from tests.bench.competitors import Comparison
from tests.bench.results import BenchmarkSkippedError
from tests.bench.tasks.definitions import TASKS
from tests.bench.tasks.journal import ZONE
from tests.bench.tasks.meter import MeteringProxy
from tests.bench.tasks.outcome import TaskOutcome
from tests.bench.tasks.runner import STEP_TIMEOUT_SECONDS, TaskResult, find_failure

TASK_NUMBERS = (1, 8, 9, 13, 18)  # They change no existing row, so they can run twice on one workspace.
QUIET_SECONDS = 5


async def run_hermes_tasks(directory, venv_path, app, provider_options):
    """Return the results, after deleting the rows that the tasks created in `app`."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise BenchmarkSkippedError("Hermes Agent runs only where loopback is the only network interface.")
    bearer = app.add_token(dict.fromkeys(app.modules, "rwd"))
    existing_ids = {row["id"] for row in (*app.trades, *app.todos)}
    upstream_url, model_options = provider_options
    async with Comparison(directory) as system, MeteringProxy(upstream_url) as meter:
        config = {
            "model": {"provider": "custom", "base_url": meter.url, "context_length": 200_000} | model_options,
            "mcp_servers": {"otw": {"url": app.url, "headers": {"Authorization": f"Bearer {bearer}"}}},
            "approvals": {"destructive_slash_confirm": False},
            "timezone": ZONE.key,
        }
        user = (await system.start_hermes(venv_path, extra_config=config)).user
        results = [await _run_task(TASKS[number], user, meter, app) for number in TASK_NUMBERS]
        system.platforms["telegram"].violations.clear()  # Our rules on previews do not bind a competitor.
    async with HttpClient() as http:
        client = McpClient(http, app.url, bearer)
        for path, rows in (("/api/journal/trades", app.trades), ("/api/todos", app.todos)):
            for row_id in {row["id"] for row in rows} - existing_ids:
                await client.call_tool(
                    "otw_write", {"method": "DELETE", "path": f"{path}/{row_id}"}, is_repeatable=False
                )
    return results


async def _run_task(task, user, meter, app):
    user.send_text("/new")
    await asyncio.sleep(QUIET_SECONDS)
    outcome = TaskOutcome(app, None, json.loads(json.dumps(app.trades)))
    request_index, message_index = len(meter.metered_requests), len(user.messages)
    meter.answered_at = None
    user.send_text(task.steps[0])
    async with asyncio.timeout(STEP_TIMEOUT_SECONDS):
        while not meter.answered_at or time.monotonic() - meter.answered_at < QUIET_SECONDS:
            await asyncio.sleep(0.1)
    outcome.evidence = "\n\n".join(user.texts[message_index:])
    return TaskResult(
        task, find_failure(task, outcome), meter.metered_requests[request_index:], 0, outcome.evidence
    )
