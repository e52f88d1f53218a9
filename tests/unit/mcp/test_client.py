"""The client against the fake app: round trips, faults and error messages."""

import asyncio

import pytest

from common.i18n.messages import mcp as messages
from common.mcp import McpClient, McpError, OutcomeUnknownError, TokenRejectedError, errors, is_demo_mode
from tests.fakes.app.server import LARGE_PATH, LOCKOUT_FAILURES, OLDEST_RELEASE

ADD_TODO = {"method": "POST", "path": "/api/todos", "body": {"name": "check margin"}}
LIST_TODOS = {"path": "/api/todos"}


@pytest.fixture
def bearer(server):
    return server.add_token({"todos": "rw", "backtest": "rw", "histdata": "r"})


async def test_handshake_runs_once_and_each_tool_list_is_one_request(mcp_client, server):
    await asyncio.gather(mcp_client.list_tools(), mcp_client.list_tools())
    await mcp_client.list_tools()

    operations = sorted(request.operation for request in server.requests)
    assert operations == ["initialize", "notifications/initialized", *["tools/list"] * 3]


async def test_compute_tool_is_read_only(mcp_client, server):
    assert {tool.name: tool.is_read_only for tool in await mcp_client.list_tools()}["otw_compute"]

    result = await mcp_client.call_tool(
        "otw_compute", {"path": "/api/backtest/run", "body": {}}, is_repeatable=False
    )

    assert server.runs[0]["id"] in result.text
    assert server.writes == []


async def test_largest_result_is_received_completely(mcp_client):
    result = await mcp_client.call_tool("otw_read", {"path": LARGE_PATH}, is_repeatable=True)

    assert 500 * 1024 < len(result.text) <= 512 * 1024
    assert result.text.endswith("}]}")


@pytest.mark.parametrize("fault_kind", ["drop", "lose", "408", "500", "502", "503", "504"])
async def test_write_without_response_has_unknown_outcome_and_is_not_retried(mcp_client, server, fault_kind):
    await mcp_client.list_tools()
    server.inject_fault("otw_write", fault_kind)

    with pytest.raises(OutcomeUnknownError, match="may or may not"):
        await mcp_client.call_tool("otw_write", ADD_TODO, is_repeatable=False)

    assert await mcp_client.list_tools()
    assert len(server.get_requests("otw_write")) == 1
    assert len(server.writes) == (fault_kind == "lose")


@pytest.mark.parametrize(
    ("operation", "fault_kind"),
    [("otw_write", status) for status in ("301", "307", "400", "401", "403", "404", "413", "429")]
    + [("initialize", "502"), ("initialize", "drop")],
)
async def test_rejected_write_does_not_have_unknown_outcome(mcp_client, server, operation, fault_kind):
    server.inject_fault(operation, fault_kind, count=9)

    with pytest.raises(McpError) as exc_info:
        await mcp_client.call_tool("otw_write", ADD_TODO, is_repeatable=False)

    assert not isinstance(exc_info.value, OutcomeUnknownError)
    assert len(server.get_requests("otw_write")) == (operation == "otw_write")


async def test_timed_out_write_has_unknown_outcome(http, server, bearer):
    server.inject_fault("otw_write", "hold-answer")

    with pytest.raises(OutcomeUnknownError, match=r"within 0\.2 seconds"):
        await McpClient(http, server.url, bearer, call_timeout_seconds=0.2).call_tool(
            "otw_write", ADD_TODO, is_repeatable=False
        )

    assert len(server.get_requests("otw_write")) <= 1


@pytest.mark.parametrize("operation", ["initialize", "tools/list"])
async def test_tool_list_times_out(http, server, bearer, operation):
    server.inject_fault(operation, "hold")

    with pytest.raises(McpError, match="did not answer"):
        await McpClient(http, server.url, bearer, lookup_timeout_seconds=0.2).list_tools()


@pytest.mark.parametrize("operation", ["initialize", "tools/list", "otw_read"])
async def test_one_dropped_connection_is_retried(mcp_client, server, operation):
    server.inject_fault(operation, "drop")

    assert await mcp_client.list_tools()
    assert not (await mcp_client.call_tool("otw_read", LIST_TODOS, is_repeatable=True)).is_error


async def test_read_is_retried_only_once(mcp_client, server):
    server.inject_fault("otw_read", "lose", count=9)

    with pytest.raises(McpError, match="was cut") as exc_info:
        await mcp_client.call_tool("otw_read", LIST_TODOS, is_repeatable=True)

    assert not isinstance(exc_info.value, OutcomeUnknownError)
    assert len(server.get_requests("otw_read")) == 2


async def test_unreachable_app_ran_nothing_and_client_reconnects_later(mcp_client, server):
    await server.stop()
    with pytest.raises(
        McpError, match=rf"unreachable at 127.0.0.1:{server.port} \(connection refused\)"
    ) as exc_info:
        await mcp_client.call_tool("otw_write", ADD_TODO, is_repeatable=False)
    await server.start()

    assert not isinstance(exc_info.value, OutcomeUnknownError)
    assert await mcp_client.list_tools()


@pytest.mark.parametrize("is_in_container", [True, False])
def test_network_advice_is_given_only_in_a_container(is_in_container):
    error_text = str(
        errors.build_unreachable_error("127.0.0.1:5454", TimeoutError(), is_in_container=is_in_container)
    )

    for advice_text in ("host networking", "deploy/compose.app-network.yaml", "http://core:8080/api/mcp"):
        assert (advice_text in error_text) == is_in_container


async def test_expired_token_is_reported(mcp_client, server, bearer):
    server.expire_token(bearer)

    with pytest.raises(TokenRejectedError, match="has expired"):
        await mcp_client.list_tools()
    assert len(server.requests) == 1


@pytest.mark.parametrize("release", [OLDEST_RELEASE])
async def test_lockout_is_not_a_token_rejection(mcp_client, http, server):
    for _ in range(LOCKOUT_FAILURES):
        with pytest.raises(TokenRejectedError):
            await McpClient(http, server.url, "otw_mcp_wrong").list_tools()

    with pytest.raises(McpError, match="ten wrong") as exc_info:
        await mcp_client.list_tools()
    assert not isinstance(exc_info.value, TokenRejectedError)


@pytest.mark.parametrize(
    ("url", "expected_text"),
    [
        ("http://127.0.0.1:{port}/", "leads to a web page"),
        ("https://127.0.0.1:{port}/api/mcp", "No secure connection"),
        ("ftp://127.0.0.1:{port}/api/mcp", "malformed"),
        ("127.0.0.1:{port}/api/mcp", "malformed"),
        ("http://owner:hunter2@127.0.0.1:{port}/api/mcp", "malformed"),
    ],
)
async def test_invalid_url_is_reported_without_secrets(http, server, bearer, url, expected_text):
    with pytest.raises(McpError, match=expected_text) as exc_info:
        await McpClient(http, url.format(port=server.port), bearer).list_tools()

    assert errors.is_url_error(exc_info.value) == (exc_info.value.code is not messages.TLS_FAILED)
    assert bearer not in str(exc_info.value)
    assert "hunter2" not in str(exc_info.value)


async def test_token_with_a_newline_is_not_sent(http, server, bearer):
    with pytest.raises(McpError, match="malformed") as exc_info:
        await McpClient(http, server.url, f"{bearer}\nmore").list_tools()

    assert bearer not in str(exc_info.value)
    assert server.requests == []


async def test_non_finite_number_is_not_sent(mcp_client, server):
    with pytest.raises(McpError, match="not sent"):
        await mcp_client.call_tool(
            "otw_write", ADD_TODO | {"body": {"fees": float("nan")}}, is_repeatable=False
        )

    assert server.get_requests("otw_write") == []


async def test_unknown_tool_returns_an_error_result(mcp_client):
    result = await mcp_client.call_tool("otw_sell", {}, is_repeatable=False)

    assert result.is_error
    assert "otw_sell" in result.text


@pytest.mark.parametrize("fault_kind", ["drop", "502", "hold"])
async def test_failed_demo_probe_returns_false(http, server, fault_kind):
    server.is_demo = True
    server.inject_fault("demo", fault_kind, count=9)

    assert not await is_demo_mode(http, server.url)
