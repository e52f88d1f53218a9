"""Holds a bot's current platform connection across reconnects."""

import asyncio

from common import markup
from common.adapter import PlatformConnection, PlatformError
from common.delivery.rate_limits import RateLimitTracker
from common.platforms import PlatformSpec, load_renderer


class ConnectionHolder:
    def __init__(self, platform: PlatformSpec) -> None:
        self.platform = platform
        self.renderer = load_renderer(platform.name)
        self.placeholder = markup.render_literal(
            self.renderer, "…"
        )  # For a platform with no typing indicator.
        self.rate_limits = RateLimitTracker(platform)
        self.delay_reasons: dict[object, str] = {}  # One for each call that is waiting for long.
        self._connection: PlatformConnection | None = None
        self._attached = asyncio.Event()
        self._failures: asyncio.Queue[PlatformError] = asyncio.Queue()

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def attach_connection(self, connection: PlatformConnection) -> None:
        self._connection = connection
        self._attached.set()
        self._failures = asyncio.Queue()

    def detach_connection(self) -> None:
        self._connection = None
        self._attached.clear()

    async def wait_for_connection(self) -> PlatformConnection:
        while not self._connection:
            await self._attached.wait()
        return self._connection

    def report_failure(self, error: PlatformError) -> None:
        """Pass `error` to the connection's owner, whose receive loop would not detect it."""
        self._failures.put_nowait(error)

    async def raise_next_failure(self) -> None:
        raise await self._failures.get()
