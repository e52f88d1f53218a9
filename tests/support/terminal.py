"""Runs a command in a pseudo-terminal."""

import asyncio
import io
import re

import pexpect

TIMEOUT_SECONDS = 60


class Terminal:
    def __init__(self, command, environment):
        program, *arguments = map(str, command)
        self.child = pexpect.spawn(
            program,
            arguments,
            env=environment,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            dimensions=(50, 100),
        )
        self.child.logfile_read = self._log = io.StringIO()
        self.child.delaybeforesend = None

    @property
    def output(self):
        """The text that has been read so far, without colour codes and carriage returns."""
        return re.sub(r"\x1b\[[\d;]*m|\r", "", self._log.getvalue())

    async def wait_for_text(self, pattern):
        """Return the next match of `pattern`, in which a space also matches a line wrap."""
        try:
            await asyncio.to_thread(self.child.expect, pattern.replace(" ", r"\s+"))
        except pexpect.ExceptionPexpect:
            raise AssertionError(f"{pattern!r} is not in:\n{self.output}") from None
        return self.child.match

    async def answer_prompt(self, prompt_pattern, text=""):
        await self.wait_for_text(f"›[^\\n]*{prompt_pattern}")
        self.child.send(f"{text}\r")

    async def wait_for_exit(self):
        """Return the exit status, after asserting that no traceback was printed."""
        await asyncio.to_thread(self.child.expect, pexpect.EOF)
        await asyncio.to_thread(self.child.wait)
        assert "Traceback" not in self.output
        return self.child.exitstatus
