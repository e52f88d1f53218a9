"""A fake OpenTraderWorld: its MCP endpoint, and methods for what its owner can do in the browser.

The operations, for `get_requests` and `inject_fault`, are "initialize", "notifications/initialized",
"tools/list", "demo", and each tool's name, whose payload is the call's arguments. The reads of the ids
in the system prompt are the operation "prompt_ids", so that "otw_read" means the reads of a run.
"""

import json
import secrets
import time
import uuid

from aiohttp import web

from tests.fakes.app.catalog import Endpoint, FakeCatalog, build_table_endpoints
from tests.fakes.app.holdings import Portfolios, Watchlists
from tests.fakes.app.journal import Journal
from tests.fakes.app.planning import EventTable, GoalTable, ReminderTable
from tests.fakes.app.tables import ApiError, Field, TodoTable, format_timestamp, parse_body
from tests.fakes.app.timers import ProjectTable
from tests.fakes.app.tool_list import INSTRUCTIONS
from tests.fakes.app.tools import FakeTools, InvalidArgumentsError
from tests.fakes.server import FakeServer

OLDEST_RELEASE, NEWEST_RELEASE = "0.0.6", "0.2.4"
LARGE_PATH = "/api/histdata/bars"  # Its result is just under 512 KiB.
BARS = [{"t": 1_700_000_000 + 60 * minute, "close": 100.25, "volume": 1000} for minute in range(11_390)]
PROMPT_ID_PATHS = ("/api/journal/categories", "/api/journal/strategies")
MAX_REQUEST_BYTES = 2 * 2**20
LOCKOUT_FAILURES, LOCKOUT_SECONDS = 10, 60


class FakeApp(FakeServer):
    def __init__(self, release=NEWEST_RELEASE):
        super().__init__()
        self.release = release
        self.is_enabled = True
        self.is_demo = False
        self.feed_items = []
        self.runs = []  # The backtest history.
        self._is_oldest = {OLDEST_RELEASE: True, NEWEST_RELEASE: False}[release]
        self._levels_by_bearer = {}
        self._expired_bearers = set()
        self._auth_failure_count, self._first_failure_at = 0, 0.0
        self._journal, self._reminder_table = Journal(self._is_oldest), ReminderTable(self._is_oldest)
        self._portfolios, self._watchlists = Portfolios(self._is_oldest), Watchlists(self._is_oldest)
        self._tables = {  # By profile name.
            **self._journal.tables,
            **self._portfolios.tables,
            **self._watchlists.tables,
            "todos": TodoTable(),
            "reminders": self._reminder_table,
            "events": EventTable(),
            "goals": GoalTable(),
        }
        self.todos, self.categories, self.trades = map(self.list_rows, ("todos", "categories", "trades"))
        self.notifications = self._reminder_table.notifications  # Oldest first.
        self.add_notification = self._reminder_table.add_notification
        self.fire_reminders = self._reminder_table.fire_reminders
        self._catalog = FakeCatalog(self._build_endpoints(), self._is_oldest)
        self.modules = list(self._catalog.modules)
        self._tools = FakeTools(self._catalog, self._is_oldest)
        self.writes = self._tools.writes  # Each write that ran, as (method, path, body).
        self.application.router.add_route("*", "/api/mcp", self._handle_mcp_request)
        self.application.router.add_get("/api/demo", self._handle_demo_request)
        self.application.router.add_route("*", "/{path:.*}", self._handle_other_request)

    @property
    def url(self):
        return f"{self.origin}/api/mcp"

    def add_token(self, levels):
        bearer = f"otw_mcp_{secrets.token_hex(32)}"
        self.set_levels(bearer, levels)
        return bearer

    def set_levels(self, bearer, levels):
        assert set(levels) <= set(self.modules)
        assert set(levels.values()) <= {"r", "rw", "rwd"}
        self._levels_by_bearer[bearer] = dict(levels)

    def revoke_token(self, bearer):
        del self._levels_by_bearer[bearer]

    def expire_token(self, bearer):
        assert not self._is_oldest, f"release {self.release} has no token expiry"
        self._expired_bearers.add(bearer)

    @property
    def fx_rates(self):
        """The USD value of one unit of each currency. A trade in any other stays unconverted."""
        return self._journal.fx_rates

    @fx_rates.setter
    def fx_rates(self, fx_rates):
        self._journal.fx_rates = fx_rates

    def add_row(self, profile_name, /, parent_id="", **fields):
        table = self._tables[profile_name]
        return table.handle_create(parent_id, parse_body(table.fields, fields, 400))[table.singular_name]

    def list_rows(self, profile_name):
        return self._tables[profile_name].rows

    def add_todo(self, name, **fields):
        return self.add_row("todos", name=name, **fields)

    def add_trade(self, **fields):
        return self.add_row("trades", **{"category_id": self.categories[0]["id"], **fields})

    def add_feed_item(self, title, summary=None, url=None):
        item = {"id": str(uuid.uuid4()), "feed_id": str(uuid.uuid4()), "title": title, "url": url}
        item |= {"summary": summary, "source_name": "Wire", "source_type": "rss"}
        item |= dict.fromkeys(("published_at", "fetched_at", "sort_key"), format_timestamp())
        self.feed_items.append(item)
        return item

    def build_fault_response(self, fault):
        status = int(fault.kind)
        if status in (502, 503, 504):  # These come from the reverse proxy, without a JSON body.
            return web.Response(status=status)
        reasons = {403: "MCP is disabled", 408: "out of time", 429: "locked after failed auth attempts"}
        return _build_error_response(status, reasons.get(status, "refused"))

    def _build_endpoints(self):
        todos = self._tables["todos"]
        done_fields = {"done": Field("boolean", is_required=True)}
        backtest_fields = {"ticker": Field(default="SPY"), "settings": Field("object", {}), "view": Field()}
        return [
            *build_table_endpoints("todos", "/api/todos", todos),
            Endpoint(
                "todos",
                "PATCH",
                "/api/todos/{id}/done",
                "Tick or untick a todo.",
                todos.handle_set_done,
                done_fields,
            ),
            *self._journal.build_endpoints(),
            *self._portfolios.build_endpoints(),
            *self._watchlists.build_endpoints(),
            *self._reminder_table.build_endpoints(),
            *build_table_endpoints(
                "calendar", "/api/calendar/events", self._tables["events"], ("from", "to")
            ),
            *build_table_endpoints("goals", "/api/goals", self._tables["goals"]),
            *ProjectTable().build_endpoints(),
            Endpoint("news", "GET", "/api/feed-items", "Headlines.", lambda *_: {"items": self.feed_items}),
            Endpoint(
                "backtest",
                "POST",
                "/api/backtest/run",
                "Simulate.",
                self._run_backtest,
                backtest_fields,
                is_compute=True,
            ),
            Endpoint("backtest", "GET", "/api/backtest/runs", "Past runs.", lambda *_: {"runs": self.runs}),
            Endpoint("histdata", "GET", LARGE_PATH, "Price bars.", lambda *_: {"bars": BARS}),
        ]

    def _run_backtest(self, _, values):
        self.runs.append({"id": str(uuid.uuid4()), **values})
        return {"run_id": self.runs[-1]["id"], "stats": {"trades": 42, "sharpe": 1.3, "max_drawdown": 0.12}}

    async def _handle_other_request(self, request):
        if self._catalog.find_endpoint(request.method, request.path)[0]:
            return _build_error_response(401, "nobody is signed in")
        if request.path.startswith("/api/"):
            return web.Response(status=404)
        return web.Response(text="<!doctype html><title>OpenTraderWorld</title>", content_type="text/html")

    async def _handle_demo_request(self, request):
        async def build_response():
            reset_fields = (
                {"next_reset_at": int(time.time()) + 900, "reset_minutes": 15} if self.is_demo else {}
            )
            return web.json_response({"demo": self.is_demo, **reset_fields})

        return await self.serve_request(request, "demo", {}, build_response)

    async def _handle_mcp_request(self, request):
        body = await request.read()
        try:
            message = json.loads(body)
        except ValueError:
            message = None
        match message:
            case {
                "method": "tools/call",
                "params": {"arguments": {"path": str(path), "pick": list(pick)}},
            } if path in PROMPT_ID_PATHS and pick == [path.rpartition("/")[2]]:
                operation, payload = "prompt_ids", message["params"]["arguments"]
            case {"method": "tools/call", "params": {"name": str(operation)} as params}:
                payload = params.get("arguments", {})
            case {"method": str(operation)}:
                payload = message.get("params", {})
            case _:
                operation, payload = "unreadable", {}

        async def build_response():
            bearer = request.headers.get("Authorization", "").partition("Bearer ")[2]
            error_response = self._check_request(request, len(body), bearer)
            return self._handle_message(message, bearer) if error_response is None else error_response

        return await self.serve_request(request, operation, payload, build_response)

    def _check_request(self, request, size_bytes, bearer):
        """Apply the app's checks in its order. Return the error response, or None if all pass."""
        if self.is_demo:
            return web.json_response({"error": "demo_disabled", "message": "not in a demo"}, status=403)
        if request.method != "POST" or size_bytes > MAX_REQUEST_BYTES:
            self.violations.append(f"{request.method} of {size_bytes} bytes")
            return web.Response(status=413 if request.method == "POST" else 405)
        if request.headers.get("Origin", self.origin) != self.origin:
            self.violations.append("a foreign Origin")
            return _build_error_response(403, "foreign origin")
        if not self.is_enabled:
            return _build_error_response(403, "MCP is disabled")
        if time.monotonic() - self._first_failure_at > LOCKOUT_SECONDS:
            self._auth_failure_count = 0
        is_locked_out = self._auth_failure_count >= LOCKOUT_FAILURES
        if is_locked_out and (self._is_oldest or not bearer.startswith("otw_mcp_")):
            return _build_error_response(429, "locked after failed auth attempts")
        if bearer not in self._levels_by_bearer:
            if not self._auth_failure_count:
                self._first_failure_at = time.monotonic()
            self._auth_failure_count += 1
            return _build_error_response(401, "unknown bearer")
        return (
            _build_error_response(401, "this token has expired") if bearer in self._expired_bearers else None
        )

    def _handle_message(self, message, bearer):
        if not isinstance(message, dict):
            self.violations.append("not one JSON object")
            error_code = -32700 if message is None else -32600
            return _build_rpc_response(None, error={"code": error_code, "message": "unreadable"})
        if "id" not in message:
            return web.Response(status=202)
        request_id, params = message["id"], message.get("params") or {}
        match message.get("method"):
            case "initialize":
                result = self._build_initialize_result(params.get("protocolVersion"))
                return _build_rpc_response(request_id, result=result)
            case "ping":
                return _build_rpc_response(request_id, result={})
            case "tools/list":
                tools = self._tools.list_tools(self._levels_by_bearer[bearer])
                return _build_rpc_response(request_id, result={"tools": tools})
            case "tools/call":
                response_fields = self._call_tool(params.get("name"), params.get("arguments") or {}, bearer)
                return _build_rpc_response(request_id, **response_fields)
        self.violations.append(f"the method {message.get('method')}")
        return _build_rpc_response(request_id, error={"code": -32601, "message": "no such method"})

    def _build_initialize_result(self, requested_version):
        versions = ["2025-11-25"] * (not self._is_oldest) + ["2025-06-18", "2025-03-26", "2024-11-05"]
        return {
            "protocolVersion": requested_version if requested_version in versions else versions[0],
            "capabilities": {"tools": {"listChanged": False}},
            "serverInfo": {"name": "opentraderworld", "title": "OpenTraderWorld", "version": self.release},
            "instructions": INSTRUCTIONS,
        }

    def _call_tool(self, name, arguments, bearer):
        """Return the `result` or the `error` member of the JSON-RPC response, in a dict."""
        if not self._tools.has_tool(name):
            return {"error": {"code": -32602, "message": f"no tool is named {name}"}}
        try:
            text, is_error = (
                self._tools.call_tool(name, arguments, bearer, self._levels_by_bearer[bearer]),
                False,
            )
        except (InvalidArgumentsError, ApiError) as error:
            if self._is_oldest and isinstance(error, InvalidArgumentsError):
                return {"error": {"code": -32602, "message": str(error)}}
            text, is_error = str(error), True
        return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}


def _build_error_response(status, reason):
    return web.json_response({"error": reason}, status=status)


def _build_rpc_response(request_id, **response_fields):
    return web.json_response({"jsonrpc": "2.0", "id": request_id, **response_fields})
