"""Background tasks with an owner, and small concurrency helpers."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Coroutine, Iterator
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")
ErrorTypes = tuple[type[Exception], ...]
log = logging.getLogger(__name__)


class BackgroundTasks:
    """Keeps a reference to each task until it ends, logs failures, and cancels the tasks on `close`."""

    def __init__(self) -> None:
        self._pending_tasks: set[asyncio.Task[Any]] = set()

    def start_task(
        self, coroutine: Coroutine[Any, Any, T], expected_errors: ErrorTypes = ()
    ) -> asyncio.Task[T]:
        """Run `coroutine` in the background. An error in `expected_errors` is not logged."""
        task = asyncio.create_task(coroutine)
        self._pending_tasks.add(task)
        task.add_done_callback(partial(self._on_task_done, expected_errors))
        return task

    async def wait_for_tasks(self, timeout_seconds: float | None = None) -> None:
        if self._pending_tasks:
            await asyncio.wait(self._pending_tasks, timeout=timeout_seconds)

    def cancel_tasks(self) -> None:
        for task in self._pending_tasks:
            task.cancel()

    async def close(self) -> None:
        while self._pending_tasks:
            self.cancel_tasks()
            await self.wait_for_tasks()

    def _on_task_done(self, expected_errors: ErrorTypes, task: asyncio.Task[Any]) -> None:
        self._pending_tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, expected_errors):
            log.error("A background task failed.", exc_info=error)


def iter_backoff_delays(initial_seconds: float = 0.5, max_seconds: float = 30) -> Iterator[float]:
    """Yield delays that double up to `max_seconds`, with jitter so that many bots do not retry together."""
    delay_seconds = initial_seconds
    while True:
        yield delay_seconds * random.uniform(0.8, 1)
        delay_seconds = min(delay_seconds * 2, max_seconds)


async def gather_pair(first: Awaitable[T], second: Awaitable[U]) -> tuple[T, U]:
    """Await both concurrently, and raise an error only after both have ended."""
    first_result, second_result = await asyncio.gather(first, second, return_exceptions=True)
    if isinstance(first_result, BaseException):
        raise first_result
    if isinstance(second_result, BaseException):
        raise second_result
    return first_result, second_result


def get_aligned_delay(interval_seconds: float) -> float:
    """Return the seconds to the next multiple of `interval_seconds`, so that timers share one wake-up."""
    return interval_seconds - asyncio.get_running_loop().time() % interval_seconds
