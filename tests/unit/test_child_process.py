"""A worker has one child process at a time, which bounds its container's memory."""

import asyncio
import signal

import pytest

from common.child_process import open_child_process


async def test_child_process_starts_only_after_the_earlier_one_has_ended():
    processes = []

    async def run_process():
        async with open_child_process("json.tool") as process:
            assert all(earlier.returncode is not None for earlier in processes)
            processes.append(process)
            process.stdin.write(b"1")

    await asyncio.gather(run_process(), run_process())
    assert [process.returncode for process in processes] == [0, 0]


async def test_exception_kills_the_child_process():
    with pytest.raises(LookupError):
        async with open_child_process("json.tool") as process:
            raise LookupError
    assert process.returncode == -signal.SIGKILL
