"""The jobs that wait behind a chat's running job. A run takes the ordinary messages at its head."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from common.state.jobs import Job, MessageJob

if TYPE_CHECKING:
    from common.agent.context import RunContext

RunAction = Callable[["RunContext"], Awaitable[None]]


class QueuedJob(NamedTuple):
    job: Job
    action: RunAction | None  # None for an ordinary message, which goes to the model.


class InputQueue:
    def __init__(self) -> None:
        self._jobs: deque[QueuedJob] = deque()
        self._changed = asyncio.Event()
        self._chat_id = ""  # Of the running job, if a message started it.

    def __len__(self) -> int:
        return len(self._jobs)

    def add_job(self, job: Job, action: RunAction | None) -> None:
        self._jobs.append(QueuedJob(job, action))
        self._changed.set()

    def pop_job(self) -> QueuedJob:
        queued = self._jobs.popleft()
        self._chat_id = queued.job.message.chat_id if isinstance(queued.job, MessageJob) else ""
        return queued

    def has_message(self) -> bool:
        """Return whether the next job is an ordinary message in the running job's topic."""
        if not self._jobs or self._jobs[0].action:
            return False
        job = self._jobs[0].job
        return isinstance(job, MessageJob) and self._chat_id in ("", job.message.chat_id)

    def pop_messages(self) -> list[MessageJob]:
        message_jobs = []
        while self.has_message() and isinstance(job := self._jobs.popleft().job, MessageJob):
            message_jobs.append(job)
        return message_jobs

    async def wait_for_message(self) -> None:
        while not self.has_message():
            self._changed.clear()
            await self._changed.wait()
