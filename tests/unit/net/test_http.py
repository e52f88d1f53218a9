import asyncio

import pytest
from aiohttp import web

from common.errors import UserFacingError
from common.net import http as http_module
from common.net.http import (
    MAX_PENDING_REQUESTS,
    HttpClient,
    ResponseTooLargeError,
    get_proxy_url,
    read_body,
    read_json_object,
    resolve_platform_origin,
)
from tests.fakes.server import FakeServer

PROXY_URL = "http://proxy.test:3128"
API_URL = "https://api.service.test/v1"


async def read_served_body(read_response, body, max_bytes):
    async def serve_body(_):
        return web.Response(body=body)

    server = FakeServer()
    server.application.router.add_get("/", serve_body)
    async with server, HttpClient() as http, http.request("GET", server.origin) as response:
        return await read_response(response, max_bytes)


async def test_body_is_read_up_to_its_limit():
    assert await read_served_body(read_body, b"x" * 200_000, 200_000) == b"x" * 200_000
    with pytest.raises(ResponseTooLargeError):
        await read_served_body(read_body, b"x" * 200_001, 200_000)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        pytest.param(b'{"a": 1}', {"a": 1}, id="object"),
        pytest.param(b"[1]", {}, id="array"),
        pytest.param(b"<html>", {}, id="not JSON"),
        pytest.param(b"[" * 100_000, {}, id="too deep"),
        pytest.param(b'{"a": "' + b"x" * 100_000 + b'"}', {}, id="too large"),
    ],
)
async def test_any_body_but_a_small_json_object_is_empty(body, expected):
    assert await read_served_body(read_json_object, body, 100_000) == expected


@pytest.mark.parametrize(
    ("url", "environment", "expected"),
    [
        (API_URL, {}, PROXY_URL),
        ("wss://api.service.test", {}, PROXY_URL),
        ("http://api.service.test", {}, None),
        ("https://localhost", {}, None),
        ("https://[::1]", {}, None),
        (API_URL, {"https_proxy": "http://other.test"}, "http://other.test"),
        (API_URL, {"https_proxy": "other.test:3128"}, "http://other.test:3128"),
        (API_URL, {"https_proxy": ""}, None),
        (API_URL, {"NO_PROXY": "*"}, None),
        (API_URL, {"NO_PROXY": "api.service.test"}, None),
        (API_URL, {"no_proxy": "other.test, .Service.test"}, None),
        (API_URL, {"NO_PROXY": "vice.test,"}, PROXY_URL),
    ],
)
def test_proxy_is_selected_from_the_environment(monkeypatch, url, environment, expected):
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in ({"HTTPS_PROXY": PROXY_URL} | environment).items():
        monkeypatch.setenv(name, value)
    assert get_proxy_url(url) == expected


async def test_socks_proxy_is_refused_without_its_password(monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://user:hunter2@proxy.test:1080")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(UserFacingError, match="SOCKS is not supported") as error_info:
        await resolve_platform_origin("example", API_URL)
    assert "hunter2" not in str(error_info.value)


async def send_burst(handle_request, request_count):
    server = FakeServer()
    server.application.router.add_get("/", handle_request)
    async with server, HttpClient() as http, asyncio.timeout(20):

        async def fetch_body():
            async with http.request("GET", server.origin) as response:
                return await response.read()

        assert await asyncio.gather(*(fetch_body() for _ in range(request_count))) == [b"ok"] * request_count


async def test_burst_shares_a_bounded_number_of_connections(monkeypatch):
    monkeypatch.setattr(http_module, "SLOW_REQUEST_SECONDS", 60)
    peer_addresses = set()

    async def record_peer(request):
        peer_addresses.add(request.transport.get_extra_info("peername"))
        return web.Response(body=b"ok")

    await send_burst(record_peer, 100)
    assert len(peer_addresses) == MAX_PENDING_REQUESTS


@pytest.mark.parametrize("is_stream", [False, True])
async def test_long_polls_and_streams_block_no_other_request(monkeypatch, is_stream):
    monkeypatch.setattr(http_module, "SLOW_REQUEST_SECONDS", 60 if is_stream else 0.01)
    barrier = asyncio.Barrier(3 * MAX_PENDING_REQUESTS)

    async def respond_once_all_have_arrived(request):
        response = web.StreamResponse()
        if is_stream:
            await response.prepare(request)
        await barrier.wait()
        await response.prepare(request)
        await response.write(b"ok")
        return response

    await send_burst(respond_once_all_have_arrived, barrier.parties)
