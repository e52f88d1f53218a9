"""Run a worker that writes its asyncio task count to FILE on each SIGUSR1.

Usage: `python -m tests.faults.task_counter MODULE FILE`. Tasks cannot be counted from outside the process.
"""

import asyncio
import runpy
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    module, output_file = sys.argv[1:]
    signal.signal(signal.SIGUSR1, lambda *_: Path(output_file).write_text(f"{len(asyncio.all_tasks())}"))
    runpy.run_module(module, run_name="__main__")
