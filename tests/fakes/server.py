"""The base of every fake server: a loopback listener, a request log, fault injection and waiting."""

import asyncio
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class RecordedRequest:
    """One HTTP request, or one frame that a client sent on a WebSocket."""

    operation: str
    payload: dict
    timestamp: float = field(default_factory=time.perf_counter)


@dataclass
class Fault:
    operation: str
    kind: str
    count: float = 1  # The number of requests that it affects.
    skip_count: int = 0  # The number of matching requests that succeed first.
    retry_after_seconds: float = 1  # For the kind "429".
    predicate: Callable[[dict], object] | None = None  # Selects requests by their payload.
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    release: asyncio.Event = field(default_factory=asyncio.Event)


class FakeServer:
    """A subclass adds its routes to `application`, and passes each request through `serve_request`."""

    def __init__(self):
        self.application = web.Application(client_max_size=64 * 2**20)
        self.requests = []
        self.violations = []  # Requests that the real service would have rejected.
        self.latency_seconds = 0.0  # Per round trip.
        self.port = 0
        self.ssl_context = None  # Set it before `start` to serve TLS.
        self._faults = []
        self._waiters = set()
        self._runner = None

    @property
    def origin(self):
        return f"{'https' if self.ssl_context else 'http'}://127.0.0.1:{self.port}"

    @property
    def websocket_origin(self):
        return self.origin.replace("http", "ws")

    async def start(self):
        """Start listening. After `stop`, the port and the data are the same as before."""
        listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self.port = listener.getsockname()[1]
        self._runner = web.AppRunner(
            self.application, access_log=None, shutdown_timeout=0.01, handler_cancellation=True
        )
        await self._runner.setup()
        await web.SockSite(self._runner, listener, ssl_context=self.ssl_context).start()
        return self

    async def stop(self):
        if self._runner:
            runner, self._runner = self._runner, None
            await runner.cleanup()

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        await self.stop()

    def notify_waiters(self):
        for waiter in self._waiters:
            waiter.set()

    async def wait_until(self, condition, timeout_seconds=20):
        """Return the first true value of `condition()`, which is evaluated at each `notify_waiters`."""
        waiter = asyncio.Event()
        self._waiters.add(waiter)
        try:
            async with asyncio.timeout(timeout_seconds):
                while not (value := condition()):
                    await waiter.wait()
                    waiter.clear()
            return value
        finally:
            self._waiters.discard(waiter)

    def get_requests(self, operation):
        return [request for request in self.requests if request.operation == operation]

    def inject_fault(self, operation, kind, **options):
        """Make the next request of `operation` fail. `options` are fields of the returned `Fault`.

        The kind "drop" aborts the connection before the request takes effect, and "lose" after it.
        "hold" waits for `Fault.release` before the effect, and "hold-answer" after it.
        A status such as "429" or "502" is returned in the service's own format, with no effect.
        """
        fault = Fault(operation, kind, **options)
        self._faults.append(fault)
        return fault

    def clear_faults(self):
        for fault in self._faults:
            fault.release.set()
        self._faults.clear()

    def build_fault_response(self, fault):
        """Return the response for a fault whose kind is an HTTP status."""
        headers = {"Retry-After": f"{fault.retry_after_seconds:g}"} if fault.kind == "429" else {}
        return web.Response(status=int(fault.kind), headers=headers)

    async def serve_request(self, request, operation, payload, respond):
        """Record the request and return `await respond()`, subject to any injected fault."""
        if self.latency_seconds:
            await asyncio.sleep(self.latency_seconds / 2)
        self.requests.append(RecordedRequest(operation, payload))
        fault = self._consume_fault(operation, payload)
        kind = fault.kind if fault else ""
        self.notify_waiters()
        if kind in ("drop", "hold") or kind.isdigit():
            fault.reached.set()
        if kind.isdigit():
            return self.build_fault_response(fault)
        if kind == "hold":
            await fault.release.wait()
        response = web.Response() if kind == "drop" else await respond()
        self.notify_waiters()
        if kind in ("lose", "hold-answer"):
            fault.reached.set()
        if kind == "hold-answer":
            await fault.release.wait()
        if kind in ("drop", "lose") and request.transport:
            request.transport.abort()
        if self.latency_seconds:
            await asyncio.sleep(self.latency_seconds / 2)
        return response

    def _consume_fault(self, operation, payload):
        for fault in self._faults:
            is_active = fault.operation == operation and fault.count > 0
            if is_active and (not fault.predicate or fault.predicate(payload)):
                if fault.skip_count:
                    fault.skip_count -= 1
                    continue
                fault.count -= 1
                return fault
        return None
