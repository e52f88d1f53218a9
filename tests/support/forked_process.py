"""Starts a module in a real process that is forked from a server which has already imported the libraries.

Importing is most of a short test's CPU time. A test that changes the environment, or measures memory or
start-up, runs the interpreter itself instead.
"""

import asyncio
import multiprocessing
import os
import runpy

PRELOADED_MODULES = [
    __name__,
    "common.worker.main",
    "common.markup.parser",
    "discord",
    "slack_bolt.adapter.socket_mode.async_handler",
    "telegram",
]
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(PRELOADED_MODULES)


class ForkedProcess:
    """Has the members of `asyncio.subprocess.Process` that the tests use."""

    def __init__(self, module_name, environment, log_path):
        self._process = _context.Process(target=_run_module, args=(module_name, environment, log_path))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, signal_number):
        if self.returncode is not None:
            raise ProcessLookupError(self.pid)
        os.kill(self.pid, signal_number)

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.005)
        return self.returncode


def _run_module(module_name, environment, log_path):
    os.environ.clear()
    os.environ.update(environment)
    with log_path.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    runpy.run_module(module_name, run_name="__main__")
