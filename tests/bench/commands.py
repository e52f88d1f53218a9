"""Each command, with 100 bindings and a million audit rows

The baseline is `python -c "import click, sqlite_utils"`, or a file copy for a command that copies the state.
"""

import asyncio
import json
import os
import shutil
import sys
import time
from collections import defaultdict
from statistics import median

from tests.bench import seed_data
from tests.bench.harness import open_harness
from tests.bench.results import Measurement
from tests.support.harness import PLATFORMS

MAX_OFFLINE_RATIO = 3  # As a multiple of the baseline.
MAX_DOCTOR_SECONDS = 5
COMMANDS_PER_BASELINE_SAMPLE = 4
CLI_COMMAND = sys.executable, "-m", "common.admin.cli"
BASELINE_COMMAND = sys.executable, "-c", "import click, sqlite_utils"
# This order leaves the state as it was. An argument in braces is a placeholder, which a row's label omits.
OFFLINE_COMMANDS = """
--help
completion bash
status
status --json
audit
audit --binding bot1 --kind refusal
audit --sender 2 --json --limit 1000
usage
off
on
config list
config set keep-days 365
token add new --external --no-check
token set new --expires 2099-12-31
token list
provider add new --kind openai --model small --no-check {--url=PROVIDER}
provider set new --model large --no-check
provider list
persona add new --prompt Hello
persona set new --prompt Goodbye
persona import {EXPORT}
persona list
binding add new --platform telegram --token new --no-check
binding set new --persona new
binding disable new
binding enable new
binding list
pair new
sender list bot1
schedule list
schedule remove {SCHEDULE}
note list
note remove bot1 leaving risk
sender remove bot1 leaving
binding remove new
persona remove new
provider remove new
token remove new
key rotate
""".strip().splitlines()
COPY_COMMANDS = ("backup {BACKUP}", "restore {BACKUP}")
# The first two are interactive or run until stopped, and the last has its own section.
EXCLUDED_COMMANDS = ("start", "setup", "console")


async def run_section(config):
    async with open_harness(*PLATFORMS) as system:
        seed_data.populate_state(system, binding_count=99)  # Each round adds one, and the limit is 100.
        export_path = system.directory / "persona_export.json"
        export_path.write_text(
            json.dumps({"personas": [{"name": "coach", "system_prompt": "Review my trades."}]})
        )
        placeholders = {
            "{--url=PROVIDER}": f"--url={system.provider.url}",
            "{EXPORT}": export_path,
            "{BACKUP}": system.directory / "backup",
        }
        secrets = {
            "token add": system.app.add_token(system.levels),
            "provider add": "sk-a-key-of-the-benchmark",
            "binding add": system.platforms["telegram"].add_bot().credential,
        }

        async def time_command(line):
            arguments = [placeholders.get(argument, argument) for argument in line.split()]
            secret = secrets.get(" ".join(line.split()[:2]), "")
            return await time_process(system, *CLI_COMMAND, *arguments, stdin=secret)

        await time_process(system, *BASELINE_COMMAND)
        await time_command("status")
        # No worker runs, which `doctor` reports as a failure.
        await time_process(system, *CLI_COMMAND, "doctor", expected_status=1)
        doctor_seconds = await time_process(system, *CLI_COMMAND, "doctor", expected_status=1)
        baseline_samples, samples = [], defaultdict(list)
        for _ in range(config.get_sample_count(3)):
            placeholders["{SCHEDULE}"] = str(_insert_removable_rows(system.database))
            for index, line in enumerate(OFFLINE_COMMANDS):
                if index % COMMANDS_PER_BASELINE_SAMPLE == 0:
                    baseline_samples.append(await time_process(system, *BASELINE_COMMAND))
                samples[line].append(await time_command(line))
        system.database.close()
        file_copy_seconds = time_file_copy(system.paths.state_file, system.directory / "copy")
        copy_times = {line: await time_command(line) for line in COPY_COMMANDS}
    baseline_seconds = median(baseline_samples)
    return [
        *(
            Measurement(_format_label(line), "time", median(times), "ms", baseline_seconds, MAX_OFFLINE_RATIO)
            for line, times in samples.items()
        ),
        *(
            Measurement(_format_label(line), "time", seconds, "ms", file_copy_seconds)
            for line, seconds in copy_times.items()
        ),
        Measurement(_format_label("doctor"), "time", doctor_seconds, "ms", max_value=MAX_DOCTOR_SECONDS),
    ]


def _insert_removable_rows(database):
    """Insert the sender, the note and the schedule that a round removes, and return the schedule's id."""
    sender_id = database.insert_row(
        "senders", binding_id=1, user="leaving", name="Guest", paired_at=time.time()
    )
    database.insert_row("notes", sender_id=sender_id, slug="risk", content="1%", has_untrusted_content=False)
    return seed_data.add_schedule(database, sender_id)


def _format_label(line):
    return f"`{line.partition(' {')[0]}`"


async def time_process(system, *command, stdin="", expected_status=0):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    environment, started_at = system.environment, time.perf_counter()
    process = await asyncio.create_subprocess_exec(*command, env=environment, cwd=system.cwd, **pipes)
    _, stderr = await process.communicate(stdin.encode())
    assert process.returncode == expected_status, (command, stderr)
    assert b"Traceback" not in stderr, (command, stderr)
    return time.perf_counter() - started_at


def time_file_copy(source_path, target_path):
    started_at = time.perf_counter()
    shutil.copyfile(source_path, target_path)
    with target_path.open("rb") as target_file:
        os.fsync(target_file.fileno())
    return time.perf_counter() - started_at
