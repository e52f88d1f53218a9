"""Runs a check with a timeout, and defines the errors that all checks share."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import Any, TypeVar

from common.errors import UserFacingError
from common.net.http import HttpClient

T = TypeVar("T")
Check = Callable[[HttpClient], Awaitable[T]]


class InvalidValueError(UserFacingError):
    """The checked value itself is invalid, so a retry cannot succeed."""


class CheckTimeoutError(UserFacingError):
    """A check exceeded its timeout."""


async def run_with_timeout(timeout_seconds: float, subject: str, check: Awaitable[T]) -> T:
    """Await `check`. After `timeout_seconds`, raise a `CheckTimeoutError` that starts with `subject`."""
    try:
        async with asyncio.timeout(timeout_seconds):
            return await check
    except TimeoutError:
        raise CheckTimeoutError(
            f"{subject} did not answer in time. Check that it is up, the network and DNS."
        ) from None


def run_check(check: Check[T]) -> T:
    """Run `check` on a new event loop with a new HTTP client, and block until it ends."""

    async def run_with_client() -> T:
        asyncio.get_running_loop().set_default_executor(_DaemonThreadExecutor())
        async with HttpClient() as http:
            return await check(http)

    return asyncio.run(run_with_client())


class _DaemonThreadExecutor(ThreadPoolExecutor):
    """Runs each call in its own daemon thread.

    A DNS lookup cannot be cancelled. In the default pool, a hung one blocks other calls and the process exit.
    """

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def resolve_future() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except Exception as error:
                future.set_exception(error)

        Thread(target=resolve_future, daemon=True).start()
        return future
