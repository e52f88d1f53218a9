"""Measure how a worker's CPU time scales with input size: python -m tests.invariants.cpu_scaling

Each result is the minimum of five trials. With linear cost, 10x the size takes at most 10x the time.
"""

import asyncio
import json
import tempfile
import time
from pathlib import Path

from common.admin.operations import personas
from tests.fakes.provider.server import ScriptedReply
from tests.support.harness import SystemHarness
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call

TRIAL_COUNT = 5
LINE = "- **Roll** the `hedge` at https://wire.example/a\n"


async def send_message(system, owner, size):
    system.provider.enqueue_replies("The end.")
    await owner.send_and_wait("a word " * (size // 7), "The end.")


async def stream_answer(system, owner, size):
    system.provider.enqueue_replies(ScriptedReply(LINE * (size // len(LINE)) + "\nThe end.", chunk_chars=4))
    await owner.send_and_wait("go on", "The end.")


async def refuse_write(system, owner, size):
    system.provider.enqueue_replies(
        make_tool_reply(make_write_call(body={f"field {n:04}": n for n in range(size // 21)})), "The end."
    )
    owner.send_text("go on")
    await owner.wait_for_approval_prompt()
    await owner.send_and_wait("no", "The end.")


async def read_result(system, owner, size):
    system.app.todos.clear()
    for index in range(size // 150):
        system.app.add_todo(f"Todo {index}")
    system.provider.enqueue_replies(make_tool_reply(make_read_call()), "The end.")
    await owner.send_and_wait("go on", "The end.")


async def drain_queue(system, owner, size):
    for index in range(size):
        owner.send_text(f"note {index}")
    await owner.send_and_wait("the last")


async def import_skills(system, _, size):
    skills = [{"name": f"skill {index}", "body": LINE * 60} for index in range(size)]
    personas.import_personas(system.database, json.dumps({"skills": skills}).encode())


TYPICAL_SIZES = {
    send_message: 4000,
    stream_answer: 4000,
    refuse_write: 1000,
    read_result: 50_000,
    drain_queue: 12,
    import_skills: 50,
}


async def measure_cpu_ms(system, owner, scenario, size):
    def get_cpu_ms():  # An import runs in this process, not in the worker.
        schedstat = Path(f"/proc/{system.workers['slack'].process.pid}/schedstat")
        return (
            time.process_time() * 1e3
            if scenario is import_skills
            else int(schedstat.read_text().split()[0]) / 1e6
        )

    durations_ms = []
    for _ in range(TRIAL_COUNT):
        await owner.send_and_wait("/new", "deleted")
        initial_ms = get_cpu_ms()
        await scenario(system, owner, size)
        durations_ms.append(get_cpu_ms() - initial_ms)
    return min(durations_ms)


async def main():
    with tempfile.TemporaryDirectory() as directory:
        async with SystemHarness(directory, ["slack"]) as system:
            owner = await system.create_owner("slack")
            for scenario, size in TYPICAL_SIZES.items():
                typical_ms, tenfold_ms = [
                    await measure_cpu_ms(system, owner, scenario, size * factor) for factor in (1, 10)
                ]
                print(f"{scenario.__name__:18} {size:6}: {typical_ms:6.1f} ms, tenfold: {tenfold_ms:6.1f} ms")


if __name__ == "__main__":
    asyncio.run(main())
