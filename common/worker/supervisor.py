"""Reconciles a platform's connections with the state file, which it polls every second."""

import asyncio
import logging
import os
import signal
import sqlite3
import time
from contextlib import suppress

from common import health
from common.adapter import PlatformAdapter
from common.errors import UserFacingError
from common.gate import rules
from common.net.http import HttpClient
from common.providers import ModelClient
from common.runner.context import WorkerContext
from common.scheduling.occurrences import apply_owner_zone
from common.state import audit, bindings, entities, retention, schedules
from common.state.bindings import Binding, ConnectionState
from common.state.database import Database, explain_sqlite_error
from common.tasks import BackgroundTasks, get_aligned_delay
from common.worker.binding_connection import BindingConnection, ConnectionStatus
from common.worker.demo_mode import DemoModeMonitor

log = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 1
PRUNE_INTERVAL_SECONDS = 3600
WATCHDOG_TIMEOUT_SECONDS = 120  # An event loop that is blocked this long ends the process, for a restart.
SHUTDOWN_TIMEOUT_SECONDS = 1.5
SHUTDOWN_WRITE_TIMEOUT_SECONDS = 1.2  # How long a stopping worker waits for the response to a sent write.
IDLE_STATUS = ConnectionStatus(ConnectionState.IDLE)
DEMO_STATUS = ConnectionStatus(
    ConnectionState.DEMO, "The app is in demo mode, so no bot connects. Turn that off in the app."
)
HEALTHY_STATES = (ConnectionState.IDLE, ConnectionState.CONNECTED, ConnectionState.DEMO)


class Supervisor:
    def __init__(self, database: Database, http: HttpClient, adapter: PlatformAdapter) -> None:
        self._database, self._adapter = database, adapter
        self._loop = asyncio.get_running_loop()
        self._worker = WorkerContext(
            database=database,
            http=http,
            model_client=ModelClient(http),
            request_recheck=self._request_recheck,
        )
        self._demo_monitor = DemoModeMonitor(http, self._request_reconcile)
        self._background_tasks = BackgroundTasks()
        self._connections: dict[int, BindingConnection] = {}  # By binding id, like the next two.
        self._connection_tasks: dict[int, asyncio.Task[None]] = {}  # The latest one, until it has ended.
        self._reported_statuses: dict[int, ConnectionStatus] = {}
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._poll_timer = self._loop.call_later(0, self._poll_state)
        self._reconciled_version: int | None = None
        self._has_linked_secrets = False  # A secret file can change while the state file does not.
        self._registered_secrets: set[tuple[bytes | None, str | None]] = set()
        self._setup_advice = self._state_error = ""
        self._file_stat = database.paths.state_file.stat()
        self._next_heartbeat_at = 0.0
        self._next_prune_at = self._loop.time() + 5
        self._retention_clock = retention.RetentionClock(database)

    def stop(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)

    async def run(self) -> None:
        try:
            await self._stopped
        finally:
            self._poll_timer.cancel()
            for connection in self._connections.values():
                connection.close()
            write_tasks = self._worker.write_tasks
            await asyncio.gather(
                self._demo_monitor.close(),
                self._background_tasks.wait_for_tasks(SHUTDOWN_TIMEOUT_SECONDS),
                write_tasks.wait_for_tasks(SHUTDOWN_WRITE_TIMEOUT_SECONDS),
            )
            await asyncio.gather(self._background_tasks.close(), write_tasks.close())
            health.write_heartbeat(self._database.paths, self._adapter.name, False)
        with suppress(sqlite3.Error):
            self._store_denial_counts()

    def _request_recheck(self) -> None:
        self._demo_monitor.cancel_polls()
        self._request_reconcile()

    def _request_reconcile(self) -> None:
        self._reconciled_version = None
        self._schedule_poll(0)

    def _schedule_poll(self, delay_seconds: float) -> None:
        self._poll_timer.cancel()
        if not self._stopped.done():
            self._poll_timer = self._loop.call_later(delay_seconds, self._poll_state)

    def _poll_state(self) -> None:
        self._schedule_poll(get_aligned_delay(POLL_INTERVAL_SECONDS))
        try:
            state_error = self._apply_state() or next(iter(self._worker.commit_errors.values()), "")
            if state_error != self._state_error:
                log.log(
                    logging.ERROR if state_error else logging.INFO,
                    state_error or "The state file works again.",
                )
                self._state_error, self._next_heartbeat_at = state_error, 0
            if self._loop.time() >= self._next_heartbeat_at:
                self._write_heartbeat()
        except Exception as error:
            if not self._stopped.done():
                self._stopped.set_exception(error)

    def _apply_state(self) -> str:
        """Apply any change of the state file, and return the error message if the file is unusable."""
        self._require_same_file()
        try:
            data_version = self._database.get_data_version()
            if data_version != self._reconciled_version or self._has_linked_secrets:
                self._database.check_schema_version()
                self._register_secrets()
                self._reconcile_connections()
                apply_owner_zone(self._database, self._adapter.name, time.time())
                self._reconciled_version = data_version
            for binding_id, user_id in schedules.list_due_senders(self._database, time.time()):
                if connection := self._connections.get(binding_id):
                    connection.start_due_work(user_id)
            self._store_denial_counts()
            self._database.erase_deleted_text()
            if self._loop.time() >= self._next_prune_at:
                has_more = retention.prune_batch(self._database, self._retention_clock.get_time())
                self._next_prune_at = self._loop.time() + (0 if has_more else PRUNE_INTERVAL_SECONDS)
        except sqlite3.Error as error:
            return str(explain_sqlite_error(error, self._database.paths))
        return ""

    def _require_same_file(self) -> None:
        """Raise if the file was replaced. SQLite would keep the old one, which `otw-chat off` misses."""
        path = self._database.paths.state_file
        with suppress(OSError):
            if os.path.samestat(self._file_stat, path.stat()):
                return
        raise UserFacingError(f"The state file {path} was removed or replaced. Start the worker again.")

    def _register_secrets(self) -> None:
        """Load every stored secret, so that one that is pasted into a chat is always redacted."""
        stored_secrets = set(entities.list_all_secrets(self._database))
        for encrypted, file in stored_secrets:
            if file or (encrypted, file) not in self._registered_secrets:
                with suppress(UserFacingError):  # It is reported where the secret is needed.
                    self._database.load_secret(encrypted, file)
        self._registered_secrets = stored_secrets

    def _reconcile_connections(self) -> None:
        all_bindings = bindings.list_platform_bindings(self._database, self._adapter.name)
        enabled_bindings = [binding for binding in all_bindings if not rules.check_switches(binding)]
        self._has_linked_secrets = any(binding.secret_file for binding in enabled_bindings)
        self._demo_monitor.set_urls({binding.app_url for binding in enabled_bindings})
        for binding_id in self._connections.keys() - {binding.id for binding in enabled_bindings}:
            self._close_connection(binding_id)
        statuses = {binding.id: IDLE_STATUS for binding in all_bindings}
        statuses |= {binding.id: self._reconcile_binding(binding) for binding in enabled_bindings}
        for binding in all_bindings:
            self._report_status(binding, statuses[binding.id])
        self._reported_statuses = statuses
        self._log_setup_advice(all_bindings)

    def _reconcile_binding(self, binding: Binding) -> ConnectionStatus:
        connection, is_demo = self._connections.get(binding.id), self._demo_monitor.is_demo(binding.app_url)
        try:
            credential = self._database.load_secret(binding.secret, binding.secret_file)
        except UserFacingError as error:
            self._close_connection(binding.id)
            return ConnectionStatus(ConnectionState.STOPPED, str(error))
        if not is_demo and connection and _is_up_to_date(connection, binding, credential):
            connection.recheck_access()
            return connection.status
        self._close_connection(binding.id)
        if is_demo is not False:
            return DEMO_STATUS if is_demo else ConnectionStatus(ConnectionState.CONNECTING)
        self._connections[binding.id] = connection = BindingConnection(
            worker=self._worker,
            adapter=self._adapter,
            binding=binding,
            credential=credential,
            on_status_change=self._request_reconcile,
        )
        tasks = {binding_id: task for binding_id, task in self._connection_tasks.items() if not task.done()}
        tasks[binding.id] = self._background_tasks.start_task(connection.run(tasks.get(binding.id)))
        self._connection_tasks = tasks
        return connection.status

    def _close_connection(self, binding_id: int) -> None:
        if connection := self._connections.pop(binding_id, None):
            connection.close()

    def _report_status(self, binding: Binding, status: ConnectionStatus) -> None:
        if status != self._reported_statuses.get(binding.id):
            bindings.set_connection_state(self._database, binding.id, *status)
            self._reported_statuses[binding.id], self._next_heartbeat_at = status, 0
            if status.state is not ConnectionState.CONNECTING:
                level = logging.INFO if status.state in HEALTHY_STATES else logging.WARNING
                log.log(level, "%s: %s. %s", binding.name, *status)

    def _log_setup_advice(self, all_bindings: list[Binding]) -> None:
        advice = ""
        if not all_bindings:
            advice = f"No {self._adapter.name} binding yet. Add one with `otw-chat setup`."
        elif all_bindings[0].on_since is None:
            advice = "Switched off. `otw-chat on` connects the bots."
        if advice and advice != self._setup_advice:
            log.info(advice)
        self._setup_advice = advice

    def _store_denial_counts(self) -> None:
        if denial_counts := self._worker.denial_counts:
            with self._database.begin_transaction():
                for (actor, reason), count in denial_counts.items():
                    audit.count_denials(self._database, actor, reason, count)
            denial_counts.clear()

    def _write_heartbeat(self) -> None:
        self._next_heartbeat_at = self._loop.time() + health.HEARTBEAT_INTERVAL_SECONDS
        signal.alarm(WATCHDOG_TIMEOUT_SECONDS)
        for connection in self._connections.values():
            connection.check_health()
        is_healthy = all(status.state in HEALTHY_STATES for status in self._reported_statuses.values())
        health.write_heartbeat(self._database.paths, self._adapter.name, is_healthy, self._state_error)


def _is_up_to_date(connection: BindingConnection, binding: Binding, credential: str) -> bool:
    """Return False after an off and on between two polls, and after a rejected secret was set again."""
    previous = connection.binding
    if connection.status.state is ConnectionState.STOPPED and previous.secret != binding.secret:
        return False
    previous_values = connection.credential, previous.name, previous.on_since, previous.enabled_since
    return previous_values == (credential, binding.name, binding.on_since, binding.enabled_since)
