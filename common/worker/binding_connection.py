"""Keeps one binding connected to its platform, and reconnects after any failure."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from typing import NamedTuple

from common.adapter import (
    BotConfigurationError,
    PlatformAdapter,
    PlatformConnection,
    PlatformUnavailableError,
    RateLimitError,
)
from common.commands.registry import list_menu_entries
from common.delivery.connection import ConnectionHolder
from common.errors import UserFacingError
from common.net.http import resolve_platform_origin
from common.platforms import get_platform
from common.runner.context import WorkerContext
from common.runner.dispatcher import MessageDispatcher
from common.state import bindings
from common.state.bindings import Binding, ConnectionState
from common.state.database import explain_sqlite_error
from common.tasks import iter_backoff_delays

log = logging.getLogger(__name__)
HEARTBEAT_TIMEOUT_SECONDS = 100  # A connection reports a heartbeat at least once a minute.
STABLE_SESSION_SECONDS = 10  # A session that lasts this long resets the backoff.
MIN_RECONNECT_DELAY_SECONDS, MAX_RECONNECT_DELAY_SECONDS = 0.25, 15
MIN_REJECTION_DELAY_SECONDS, MAX_REJECTION_DELAY_SECONDS = 15, 900
MAX_SHORT_SESSIONS = 3  # After these, a session is reported as connected only once it is stable.


class ConnectionStatus(NamedTuple):
    state: ConnectionState
    reason: str = ""


class BindingConnection:
    """It is also the `EventHandler` of each platform connection that it creates."""

    def __init__(
        self,
        *,
        worker: WorkerContext,
        adapter: PlatformAdapter,
        binding: Binding,
        credential: str,
        on_status_change: Callable[[], None],
    ) -> None:
        self.binding, self.credential = binding, credential
        self.status = ConnectionStatus(ConnectionState.CONNECTING)
        self._database, self._adapter, self._on_status_change = worker.database, adapter, on_status_change
        self._holder = ConnectionHolder(get_platform(adapter.name))
        self._dispatcher = MessageDispatcher(worker, binding, self._holder)
        self.on_message, self.on_button_press = self._dispatcher.on_message, self._dispatcher.on_button_press
        self.recheck_access = self._dispatcher.recheck_access
        self.start_due_work = self._dispatcher.start_due_work
        self._close_event = asyncio.Event()
        self._heartbeat_at = 0.0
        self._connected_at: float | None = None
        self._short_session_count = 0

    def on_connected(self) -> None:
        self.on_heartbeat()
        self._connected_at = self._connected_at or self._heartbeat_at
        self._dispatcher.on_connected()
        if (
            self._short_session_count < MAX_SHORT_SESSIONS
        ):  # Two pollers of one bot would both look connected.
            self._set_status(ConnectionState.CONNECTED)

    def on_heartbeat(self) -> None:
        self._heartbeat_at = time.monotonic()

    def check_health(self) -> None:
        """Fail a stalled connection, or refresh the status. The supervisor calls it every few seconds."""
        if self._connected_at and time.monotonic() - self._heartbeat_at > HEARTBEAT_TIMEOUT_SECONDS:
            self._holder.report_failure(PlatformUnavailableError("The connection went silent."))
        elif self._is_stable() or self.status.state is ConnectionState.CONNECTED:
            self._set_status(ConnectionState.CONNECTED, next(iter(self._holder.delay_reasons.values()), ""))

    def close(self) -> None:
        self._close_event.set()

    async def run(self, previous_task: asyncio.Task[None] | None) -> None:
        """Run until `close`, starting after `previous_task` so that two polls of one bot never overlap."""
        if previous_task:
            await asyncio.wait([previous_task])
        reconnect_task = asyncio.create_task(self._keep_connected())
        try:
            await self._close_event.wait()
            await self._dispatcher.close()
        finally:
            reconnect_task.cancel()
            await asyncio.wait([reconnect_task])

    async def _keep_connected(self) -> None:
        delays = iter_backoff_delays(MIN_RECONNECT_DELAY_SECONDS, MAX_RECONNECT_DELAY_SECONDS)
        rejection_delays = iter_backoff_delays(MIN_REJECTION_DELAY_SECONDS, MAX_REJECTION_DELAY_SECONDS)
        while True:
            try:
                await self._run_session()
            except BotConfigurationError as error:
                if self._is_stable():
                    rejection_delays = iter_backoff_delays(
                        MIN_REJECTION_DELAY_SECONDS, MAX_REJECTION_DELAY_SECONDS
                    )
                self._connected_at = None
                self._set_status(ConnectionState.STOPPED, str(error))
                await asyncio.sleep(
                    next(rejection_delays)
                )  # A platform can reject a valid credential briefly.
            except Exception as error:
                if self._is_stable():
                    delays = iter_backoff_delays(MIN_RECONNECT_DELAY_SECONDS, MAX_RECONNECT_DELAY_SECONDS)
                    self._short_session_count = 0
                elif self._connected_at:
                    self._short_session_count += 1
                self._connected_at = None
                self._set_status(ConnectionState.RETRYING, self._explain_error(error))
                retry_after_seconds = error.retry_after_seconds if isinstance(error, RateLimitError) else 0
                await asyncio.sleep(max(next(delays), retry_after_seconds))

    async def _run_session(self) -> None:
        platform = self._holder.platform
        origin = await resolve_platform_origin(platform.name, platform.origin)
        connection = self._adapter.create_connection(self.credential, origin, list_menu_entries())
        try:
            bindings.claim_bot(self._database, self.binding, await connection.open())
            interval = platform.session_interval_seconds
            if interval and (
                wait_seconds := bindings.acquire_session(self._database, self.binding.id, interval)
            ):
                raise RateLimitError(
                    wait_seconds, "It has connected very often, and waits to spare the day's sessions."
                )
            await self._listen_until_failure(connection)
        finally:
            self._holder.detach_connection()
            await connection.close()

    async def _listen_until_failure(self, connection: PlatformConnection) -> None:
        self._holder.attach_connection(connection)
        tasks = [
            asyncio.create_task(connection.listen(self)),
            asyncio.create_task(self._holder.raise_next_failure()),
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            results = await asyncio.gather(*tasks, return_exceptions=True)
        errors = (result for result in results if isinstance(result, Exception))
        raise next(errors, PlatformUnavailableError("The connection ended."))

    def _is_stable(self) -> bool:
        return bool(self._connected_at and time.monotonic() - self._connected_at > STABLE_SESSION_SECONDS)

    def _explain_error(self, error: Exception) -> str:
        if isinstance(error, sqlite3.Error):
            return str(explain_sqlite_error(error, self._database.paths))
        if isinstance(error, UserFacingError):
            return str(error)
        log.error("%s: the connection failed.", self.binding.name, exc_info=error)
        return f"An unexpected {type(error).__name__}. The worker's log has the details."

    def _set_status(self, state: ConnectionState, reason: str = "") -> None:
        if (state, reason) != self.status:
            self.status = ConnectionStatus(state, reason)
            self._on_status_change()
