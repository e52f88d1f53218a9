"""Tasks: a trader's requests, checked against the app's data

By default, model-labelled recordings are replayed against the fake app. A replay measures cost: only a live
model measures correctness. docs/performance.md lists the variables that select a real app or a model.
"""

import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import mean

from common.admin.operations import providers
from tests.bench.competitors import HERMES_VENV_VARIABLE
from tests.bench.harness import create_temporary_directory
from tests.bench.results import Measurement
from tests.bench.tasks import hermes
from tests.bench.tasks.definitions import TASKS
from tests.bench.tasks.inputs import VOICE_TRANSCRIPT
from tests.bench.tasks.journal import ZONE, seed_workspace
from tests.bench.tasks.meter import MeteringProxy
from tests.bench.tasks.runner import TaskRunner
from tests.contract.third_party.real_app import APP_URL, RealApp
from tests.support.harness import SystemHarness

VARIABLE_PREFIX = "OTW_BENCH_"
TASK_GROUPS = {"Tasks 1 to 23": range(1, 24), "Attachments": range(24, 27), "Untuned": range(27, 37)}
TARGET_GROUP = "Tasks 1 to 23"


def get_option(name, default=""):
    return os.environ.get(VARIABLE_PREFIX + name, default)


@asynccontextmanager
async def open_task_runner(directory, platform, app=None):
    live_url = get_option("PROVIDER_URL")
    async with (
        SystemHarness(directory, [platform], app=app) as system,
        MeteringProxy(live_url or system.provider.url) as meter,
    ):
        database, fake = system.database, system.provider
        seed_workspace(system.app)
        system.set_setting("timezone", ZONE.key)
        fake.transcript = VOICE_TRANSCRIPT
        providers.update_provider(database, "main", transcription_model=fake.transcription_models[0])
        api_key = get_option("PROVIDER_KEY") if live_url else fake.api_key
        kind, model = get_option("PROVIDER_KIND", "openai"), get_option("MODEL", "small")
        providers.add_provider(database, "metered", api_key, kind=kind, url=meter.url, model=model)
        system.set_setting("default-provider", "metered")
        owner = await system.create_owner(platform, dict.fromkeys(system.app.modules, "rwd"))
        yield TaskRunner(
            system,
            owner,
            meter,
            is_live=bool(live_url),
            should_record=bool(live_url and get_option("RECORD")),
        )


async def run_section(config):
    numbers = [int(number) for number in get_option("TASKS").replace(",", " ").split()] or list(TASKS)
    results, hermes_results = [], []
    with create_temporary_directory() as directory:
        async with open_task_runner(directory, config.platforms[0], RealApp() if APP_URL else None) as runner:
            if os.environ.get(HERMES_VENV_VARIABLE) and get_option("PROVIDER_URL"):
                hermes_results = await compare_with_hermes(runner.app)
            for number in numbers:
                results.append(result := await runner.run_task(TASKS[number]))
                print(format_result(result), file=sys.stderr, flush=True)
    groups = {
        column: [result for result in results if result.task.number in group_numbers]
        for column, group_numbers in TASK_GROUPS.items()
    }
    if hermes_results:
        groups["Five tasks"] = [result for result in results if result.task.number in hermes.TASK_NUMBERS]
        groups["Five tasks, Hermes Agent"] = hermes_results
    return [
        measurement
        for column, group in groups.items()
        if group
        for measurement in summarise_results(column, group)
    ]


async def compare_with_hermes(app):
    model_options = {"default": get_option("MODEL", "small"), "api_key": get_option("PROVIDER_KEY") or "any"}
    with create_temporary_directory() as directory:
        venv_path = Path(os.environ[HERMES_VENV_VARIABLE])
        results = await hermes.run_hermes_tasks(
            directory, venv_path, app, (get_option("PROVIDER_URL"), model_options)
        )
    print(
        *(f"Hermes Agent: {format_result(result)}" for result in results),
        sep="\n",
        file=sys.stderr,
        flush=True,
    )
    return results


def format_result(result):
    sizes = ", ".join(f"{request.uncached_bytes:,} of {request.size_bytes:,}" for request in result.requests)
    line = (
        f"Task {result.task.number}, {result.task.title}: {result.failure or 'right'}. "
        f"{len(result.requests)} model calls ({sizes} B uncached), {result.approval_count} approvals."
    )
    return f"{line}\n\n{result.transcript}\n\n" if get_option("TRANSCRIPT") else line


def summarise_results(column, results):
    requests = [request for result in results for request in result.requests]
    approvals_per_step = (result.approval_count / len(result.task.steps) for result in results)
    rows = (
        ("Tasks", len(results), "", None),
        ("Wrong", sum(bool(result.failure) for result in results), "", None),
        ("Model calls per task, mean", mean(len(result.requests) for result in results), "", 1.8),
        (
            "Uncached per task, mean",
            sum(each.uncached_bytes for each in requests) / len(results) / 1000,
            "KB",
            6,
        ),
        ("Sent per task, mean", sum(each.size_bytes for each in requests) / len(results) / 1000, "KB", None),
        ("Largest request", max((each.size_bytes for each in requests), default=0) / 1000, "KB", 30),
        ("Most approvals for one message", max(approvals_per_step), "", 1),
    )
    return [
        Measurement(label, column, value, unit, max_value=target if column == TARGET_GROUP else None)
        for label, value, unit, target in rows
    ]
