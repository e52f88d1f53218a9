"""The client against a server that sends unusual or invalid responses."""

import json

import pytest
from aiohttp import web

from common.mcp import McpClient, McpError, OutcomeUnknownError, ToolResult
from common.mcp.client import MAX_TOOL_PAGES
from common.mcp.transport import MAX_RESPONSE_BYTES
from common.net.json_values import MAX_JSON_DEPTH
from tests.fakes.server import FakeServer

DONE_RESULT = {"content": [{"type": "text", "text": "done"}]}


class ScriptedMcpServer(FakeServer):
    """`handlers` maps each method to a function from the request to a result or an HTTP response."""

    def __init__(self):
        super().__init__()
        self.handlers = {
            "initialize": lambda _: {"protocolVersion": "2025-03-26"},
            "notifications/initialized": lambda _: web.Response(status=202),
        }
        self.version_headers = {}
        self.application.router.add_post("/", self._handle_request)

    async def _handle_request(self, request):
        message = await request.json()
        self.version_headers[message["method"]] = request.headers.get("MCP-Protocol-Version")

        async def build_response():
            result = self.handlers[message["method"]](message)
            if isinstance(result, web.Response):
                return result
            return web.json_response({"id": message["id"], "result": result})

        return await self.serve_request(request, message["method"], message.get("params"), build_response)

    def use_stateless_protocol(self, supported_version="2026-07-28"):
        error = {"error": {"code": -32601, "message": "Method not found"}}
        self.handlers["initialize"] = lambda request: web.json_response(
            error | {"id": request["id"]}, status=404
        )
        self.handlers["server/discover"] = lambda _: {"supportedVersions": [supported_version]}


@pytest.fixture
async def server():
    async with ScriptedMcpServer() as server:
        yield server


@pytest.fixture
def mcp_client(http, server):
    return McpClient(http, server.origin, "bearer")


def build_event_stream(*events):
    text = "".join(
        f"{event if isinstance(event, str) else 'data: ' + json.dumps(event)}\n\n" for event in events
    )
    return web.Response(text=text, content_type="text/event-stream")


def make_nested_handler(depth):
    return lambda request: web.Response(
        text=f'{{"id":{request["id"]},"result":{{"structuredContent":{"[" * depth}{"]" * depth}}}}}'
    )


async def test_requests_after_the_handshake_carry_the_negotiated_version(mcp_client, server):
    server.handlers["tools/list"] = lambda _: {"tools": []}

    await mcp_client.list_tools()

    negotiated_version = "2025-03-26"
    assert server.version_headers == {
        "initialize": None,
        "notifications/initialized": negotiated_version,
        "tools/list": negotiated_version,
    }


async def test_unsupported_protocol_version_is_rejected(mcp_client, server):
    server.use_stateless_protocol(supported_version="2099-01-01")

    with pytest.raises(McpError, match="no revision of MCP"):
        await mcp_client.list_tools()


@pytest.mark.parametrize(
    "annotations", [None, {}, {"readOnlyHint": "true"}, {"readOnlyHint": 1}, {"destructiveHint": False}, []]
)
async def test_tool_is_read_only_only_if_its_hint_is_true(mcp_client, server, annotations):
    server.handlers["tools/list"] = lambda _: {"tools": [{"name": "a", "annotations": annotations}, {}, None]}

    assert [(tool.name, tool.is_read_only) for tool in await mcp_client.list_tools()] == [("a", False)]


@pytest.mark.parametrize(
    ("get_next_cursor", "page_count"),
    [
        ({None: "", "": "b"}.get, 3),
        (lambda _: "same", 2),
        (lambda cursor: f"{cursor}+", MAX_TOOL_PAGES),
    ],
    ids=["empty cursor", "repeated cursor", "endless"],
)
async def test_pagination_terminates(mcp_client, server, get_next_cursor, page_count):
    def build_page(request):
        cursor = request["params"].get("cursor")
        return {
            "tools": [{"name": f"at {cursor}"}, {"name": "always"}],
            "nextCursor": get_next_cursor(cursor),
        }

    server.handlers["tools/list"] = build_page

    assert len(await mcp_client.list_tools()) == page_count + 1
    assert len(server.get_requests("tools/list")) == page_count


async def test_pages_share_one_size_limit(mcp_client, server):
    tool = {"name": "a", "description": "x" * (MAX_RESPONSE_BYTES // 3)}
    server.handlers["tools/list"] = lambda request: {"tools": [tool], "nextCursor": str(request["id"])}

    with pytest.raises(McpError, match="past the limit"):
        await mcp_client.list_tools()


@pytest.mark.parametrize(
    "properties",
    [
        {"a": {"type": "number", "x-mcp-header": "A"}},
        {"a": {"type": "string", "x-mcp-header": ""}},
        {"a": {"type": "string", "x-mcp-header": "A\n"}},
        {"a": {"type": "string", "x-mcp-header": 7}},
        {"a": {"type": "string", "x-mcp-header": "A"}, "b": {"type": "string", "x-mcp-header": "a"}},
        {"a": {"type": "array", "items": {"type": "string", "x-mcp-header": "A"}}},
        {"a": {"anyOf": [{"properties": {"b": {"type": "string", "x-mcp-header": "B"}}}]}},
    ],
)
async def test_tool_with_an_invalid_header_annotation_is_excluded(mcp_client, server, properties):
    server.use_stateless_protocol()
    unannotated_properties = {"x-mcp-header": {"type": "object", "default": {"x-mcp-header": 1}}}
    tools = [
        {"name": "bad", "inputSchema": {"properties": properties}},
        {"name": "good", "inputSchema": {"properties": unannotated_properties}},
    ]
    server.handlers["tools/list"] = lambda _: {"tools": tools}

    assert [tool.name for tool in await mcp_client.list_tools()] == ["good"]


async def test_event_stream_is_read_up_to_the_matching_response(mcp_client, server):
    server.handlers["tools/call"] = lambda request: build_event_stream(
        ": a comment",
        "id: 1\ndata:",
        {"method": "notifications/message", "params": {}},
        {"id": request["id"] + 1, "result": {"content": []}},
        {"id": request["id"], "result": DONE_RESULT},
    )

    assert await mcp_client.call_tool("a", {}, is_repeatable=False) == ToolResult("done")


@pytest.mark.parametrize(
    ("handler", "expected_text"),
    [
        (lambda _: web.Response(text='{"id": 2, "resu'), "is not MCP"),
        (lambda _: web.Response(body=b"\xff\xfe\xfd"), "is not MCP"),
        (lambda _: web.Response(status=202), "is not MCP"),
        (lambda _: web.json_response([]), "is not MCP"),
        (lambda _: web.json_response({"id": "another", "result": DONE_RESULT}), "is not MCP"),
        (lambda _: web.Response(text="<html>", content_type="text/html"), "web page"),
        (lambda _: web.json_response({"error": {"code": -32603}}, status=500), r"failed \(500\)"),
        (lambda _: {"content": "done"}, "holds no result"),
        (lambda _: build_event_stream({"method": "notifications/progress"}), "was cut"),
        (lambda _: {"content": [{"text": "x" * MAX_RESPONSE_BYTES}]}, "limit of 4 MiB"),
        (lambda _: build_event_stream(":" + "x" * MAX_RESPONSE_BYTES), "limit of 4 MiB"),
        (make_nested_handler(MAX_JSON_DEPTH), "nested past"),
        (make_nested_handler(100_000), "nested past"),
    ],
)
async def test_write_with_an_invalid_response_has_unknown_outcome(mcp_client, server, handler, expected_text):
    server.handlers["tools/call"] = handler

    with pytest.raises(OutcomeUnknownError, match=expected_text):
        await mcp_client.call_tool("a", {}, is_repeatable=False)
    assert len(server.get_requests("tools/call")) == 1


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"content": []}, ""),
        ({"content": [], "structuredContent": {"é": 1}}, '{"é": 1}'),
        ({"content": [{"text": "a"}, {"type": "resource", "resource": {"text": "b"}}]}, "a\nb"),
        ({"content": [{"type": "resource_link", "uri": "note://1"}]}, "[A link to note://1]"),
        ({"content": [{"type": "image", "data": "AAAA"}]}, "[Content that is not text was left out.]"),
        ({"content": [{"text": "half \ud83d"}], "resultType": "complete"}, "half ?"),
    ],
)
async def test_every_content_type_is_converted_to_text(mcp_client, server, result, text):
    server.handlers["tools/call"] = lambda _: result

    assert await mcp_client.call_tool("a", {}, is_repeatable=True) == ToolResult(text)


async def test_redirect_is_not_followed(mcp_client, server):
    async with ScriptedMcpServer() as redirect_target:
        server.handlers["initialize"] = lambda _: web.Response(
            status=307, headers={"Location": redirect_target.origin}
        )

        with pytest.raises(McpError, match="redirects"):
            await mcp_client.list_tools()
        assert redirect_target.requests == []


async def test_error_response_that_echoes_the_token_is_not_quoted(http, server):
    server.handlers["initialize"] = lambda _: web.json_response({"error": "otw_mcp_secret"}, status=403)

    with pytest.raises(McpError, match="403") as exc_info:
        await McpClient(http, server.origin, "otw_mcp_secret").list_tools()
    assert "otw_mcp_secret" not in str(exc_info.value)
