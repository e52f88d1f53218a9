"""Polls each app in use for demo mode."""

import asyncio
from collections.abc import Callable

from common.mcp import is_demo_mode
from common.net.http import HttpClient
from common.tasks import BackgroundTasks

POLL_INTERVAL_SECONDS = 20  # A demo also rejects the next message's token, which triggers a poll at once.
DEMO_POLL_INTERVAL_SECONDS = 2


class DemoModeMonitor:
    def __init__(self, http: HttpClient, on_change: Callable[[], None]) -> None:
        self._http, self._on_change = http, on_change
        self._background_tasks = BackgroundTasks()
        self._poll_tasks: dict[str, asyncio.Task[None]] = {}
        self._demo_by_url: dict[str, bool] = {}

    def is_demo(self, url: str) -> bool | None:
        """Return the latest result for `url`, or None before the first."""
        return self._demo_by_url.get(url)

    def set_urls(self, urls: set[str]) -> None:
        for url in self._poll_tasks.keys() - urls:
            self._poll_tasks.pop(url).cancel()
            self._demo_by_url.pop(url, None)
        for url in urls - self._poll_tasks.keys():
            self._poll_tasks[url] = self._background_tasks.start_task(self._poll_app(url))

    def cancel_polls(self) -> None:
        """Stop polling, so that the next `set_urls` polls every app at once."""
        while self._poll_tasks:
            self._poll_tasks.popitem()[1].cancel()

    async def close(self) -> None:
        await self._background_tasks.close()

    async def _poll_app(self, url: str) -> None:
        while True:
            is_demo = await is_demo_mode(self._http, url)
            if is_demo is not self._demo_by_url.get(url):
                self._demo_by_url[url] = is_demo
                self._on_change()
            await asyncio.sleep(DEMO_POLL_INTERVAL_SECONDS if is_demo else POLL_INTERVAL_SECONDS)
