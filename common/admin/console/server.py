"""The HTTP server. Database work runs in threads, so that a live check blocks no other request."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from common.admin.console import auth, forms, network, render
from common.admin.console.context import RecordNotFoundError
from common.admin.console.routes import LIVE_UPDATE_HEADER, ROUTES, PageHandler, Route
from common.admin.operations import persona_export
from common.errors import UserFacingError
from common.state.paths import StatePaths

MAX_BODY_BYTES = persona_export.MAX_EXPORT_BYTES + 2**16
MAX_HEADER_BYTES = 2**17  # Browsers also send the cookies of every other web app on this host.

_log = logging.getLogger(__name__)
# A malformed request receives status 400. It is not logged, because its traceback would quote the headers.
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class ConsoleServer:
    def __init__(self, paths: StatePaths, port: int, idle_timeout_seconds: float) -> None:
        self._listener = network.open_listener(port)
        self._authenticator = auth.ConsoleAuthenticator(self._listener.socket.getsockname()[1])
        self._page_handler = PageHandler(paths, self._authenticator.root_path)
        self._idle_timeout_seconds = idle_timeout_seconds
        self._last_activity_at = time.monotonic()
        self._closed_event = asyncio.Event()
        self.link = self._authenticator.link

    async def __aenter__(self) -> "ConsoleServer":
        render.compile_templates()
        app = web.Application(middlewares=[self._authenticate_request], client_max_size=MAX_BODY_BYTES)
        app.on_response_prepare.append(_add_security_headers)
        app.router.add_static("/static", Path(__file__).with_name("static"), name="static")
        app.router.add_get("/open/{key}", self._handle_link, name="open", allow_head=False)
        app.router.add_post("/{root}/close", self._handle_close)
        app.router.add_post("/{root}/models", self._handle_model_list)
        for path, route in ROUTES.items():
            app.router.add_get("/{root}" + path, partial(self._handle_get, route), allow_head=False)
            app.router.add_post("/{root}" + path, partial(self._handle_post, route))
        self._runner = web.AppRunner(
            app, access_log=None, logger=_log, shutdown_timeout=5, max_field_size=MAX_HEADER_BYTES
        )
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener.socket).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def close(self) -> None:
        self._closed_event.set()

    async def wait_until_closed(self) -> None:
        """Wait until `close` is called, or until `idle_timeout_seconds` pass without user activity."""
        while not self._closed_event.is_set():
            remaining_seconds = self._last_activity_at + self._idle_timeout_seconds - time.monotonic()
            if remaining_seconds <= 0:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closed_event.wait(), remaining_seconds)

    @web.middleware
    async def _authenticate_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._listener.is_allowed_peer(request.remote):
            return render.render_error_page(403, "Access denied", "The console answers only its own host.")
        try:
            self._authenticator.require_host(request)
            if request.match_info.route.name in ("static", "open"):
                return await handler(request)
            self._authenticator.require_session(request)
        except auth.AccessDeniedError as error:
            return render.render_error_page(403, "Access denied", str(error))
        if request.headers.get(LIVE_UPDATE_HEADER) != "idle":
            self._last_activity_at = time.monotonic()
        return await self._run_handler(request, handler)

    async def _run_handler(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Run `handler` for an authenticated request, and render an expected error as a page."""
        render_error = partial(render.render_error_page, root_path=self._authenticator.root_path)
        try:
            return await handler(request)
        except (RecordNotFoundError, web.HTTPNotFound):
            return render_error(404, "Not found", "The record has been removed, or the URL is mistyped.")
        except forms.InvalidFormError as error:
            return render_error(400, "Nothing was changed", str(error))
        except UserFacingError as error:
            return render_error(503, "The state cannot be read", str(error))

    async def _handle_link(self, request: web.Request) -> web.Response:
        response = self._authenticator.redeem_link(request)
        self._last_activity_at = time.monotonic()
        return response

    async def _handle_close(self, _: web.Request) -> web.Response:
        self.close()
        return render.render_closed_page()

    async def _handle_model_list(self, request: web.Request) -> web.Response:
        return await asyncio.to_thread(self._page_handler.handle_model_list, await forms.read_form(request))

    async def _handle_get(self, route: Route, request: web.Request) -> web.Response:
        return await asyncio.to_thread(self._page_handler.handle_get, route, request)

    async def _handle_post(self, route: Route, request: web.Request) -> web.Response:
        form = await forms.read_form(request)
        return await asyncio.to_thread(self._page_handler.handle_post, route, request, form)


async def _add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(auth.SECURITY_HEADERS)
