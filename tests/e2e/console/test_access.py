"""The console's authentication, security headers and lifetime."""

import asyncio
import dataclasses
import signal
import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from common.admin.console.routes import ROUTES
from common.admin.console.server import ConsoleServer
from common.state import settings
from tests.support.browser import ConsoleClient, start_console_process
from tests.support.harness import TIMEOUT_SECONDS, wait_until

SWITCH_OFF_FORM = {"do": "switch", "on": "no"}


async def test_link_works_once_and_is_not_consumed_by_a_prefetch(console, http):
    async def fetch_status(method, link, **headers):
        async with http.request(method, link, headers=headers, allow_redirects=False) as response:
            assert "Set-Cookie" not in response.headers
            return response.status

    assert await fetch_status("GET", console.link[:-1]) == 403
    assert await fetch_status("GET", console.link + "é") == 403
    assert await fetch_status("HEAD", console.link) == 403
    assert await fetch_status("GET", console.link, **{"Sec-Purpose": "prefetch"}) == 403
    assert await fetch_status("GET", console.link, Host="console.example") == 403
    client = await ConsoleClient.open_link(http, console.link)
    assert "Chat access is on" in await client.get_page("/")
    assert await fetch_status("GET", console.link) == 403
    assert client.root_path not in console.link


async def test_cookie_and_root_path_are_both_required(system, client):
    system.add_binding("telegram")
    incomplete_clients = [
        dataclasses.replace(client, root_path=""),
        dataclasses.replace(client, root_path="/guess"),
        dataclasses.replace(client, cookie=None),
        dataclasses.replace(client, cookie=client.cookie[:-1]),
    ]
    for incomplete_client in incomplete_clients:
        for path in [*(path.format(id=1) for path in ROUTES), "/close", "/static"]:
            for response in (
                await incomplete_client.send_request("GET", path),
                await incomplete_client.send_request("POST", path, SWITCH_OFF_FORM),
            ):
                assert response.status == 403, path
                assert client.root_path not in response.page + str(response.headers)
    assert settings.is_switch_on(system.database)


async def test_host_and_origin_are_checked(system, client):
    port = urlsplit(client.origin).port
    for host in (f"console.example:{port}", f"127.0.0.1:{port + 1}", "127.0.0.1"):
        assert (await client.send_request("GET", "/", Host=host)).status == 403
        assert (
            await client.send_request("POST", "/", SWITCH_OFF_FORM, Host=host, Origin=f"http://{host}")
        ).status == 403
    for origin in (None, "null", f"http://127.0.0.1:{port + 1}", f"http://localhost:{port}"):
        assert (await client.send_request("POST", "/", SWITCH_OFF_FORM, Origin=origin)).status == 403
        assert (await client.send_request("POST", "/close", Origin=origin)).status == 403
    await client.get_page("/?do=switch&on=no")
    assert settings.is_switch_on(system.database)

    localhost_headers = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert (await client.send_request("POST", "/", SWITCH_OFF_FORM, **localhost_headers)).status == 303
    assert not settings.is_switch_on(system.database)


async def test_cookies_of_other_local_apps_do_not_break_authentication(client):
    other_cookies = ['prefs={"a": [1, 2]}', "bare", *(f"big{index}={'x' * 4000}" for index in range(5))]
    assert (
        await client.send_request("GET", "/", Cookie="; ".join([*other_cookies, client.cookie]))
    ).status == 200


async def test_every_response_has_the_security_headers(client):
    responses = [
        await client.send_request("GET", "/"),
        await client.send_request("GET", "/nowhere"),
        await client.send_request("GET", "/", Cookie=None),
        await client.send_request("GET", "/static/live.js", root_path=""),
        await client.send_request("POST", "/", {"do": "unknown"}),
        await client.send_request("POST", "/", b"--", **{"Content-Type": "multipart/form-data"}),
        await client.send_request(
            "POST", "/", b"do=\xff", **{"Content-Type": "application/x-www-form-urlencoded"}
        ),
    ]
    assert [response.status for response in responses] == [200, 404, 403, 200, 400, 400, 400]
    for response in responses:
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["Cache-Control"] == "no-store"


async def test_only_authenticated_user_activity_resets_the_idle_timeout(system, http):
    async with ConsoleServer(system.paths, 0, idle_timeout_seconds=0.5) as console:
        client = await ConsoleClient.open_link(http, console.link)
        await asyncio.sleep(0.5)
        last_activity_at = time.monotonic()
        await client.get_page("/")
        close_task = asyncio.create_task(console.wait_until_closed())
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while not close_task.done():
                assert (await client.send_request("GET", "/", **{"Live-Update": "idle"})).status == 200
                assert (await client.send_request("GET", "/", Cookie=None)).status == 403
                assert (await client.send_request("GET", "/static/live.js", root_path="")).status == 200
        assert time.monotonic() - last_activity_at >= 0.5


async def test_command_listens_on_loopback_until_interrupted(system, http, tmp_path):
    browser_script, arguments_file = tmp_path / "browser", tmp_path / "arguments"
    browser_script.write_text(f'#!/bin/sh\necho "$@" > {arguments_file}\n')
    browser_script.chmod(0o700)
    system.extra_environment["BROWSER"] = str(browser_script)
    async with start_console_process(system) as (process, link):
        port = urlsplit(link).port
        assert [tuple(connection.laddr) for connection in psutil.Process(process.pid).net_connections()] == [
            ("127.0.0.1", port)
        ]
        browser_arguments = await wait_until(
            lambda: arguments_file.exists() and arguments_file.read_text().strip()
        )
        redirect_file = Path(unquote(urlsplit(browser_arguments).path))
        assert link not in browser_arguments
        assert link in redirect_file.read_text()
        assert redirect_file.parent.stat().st_mode & 0o077 == 0

        exit_status, stdout, stderr = await system.run_cli("console", "--no-browser", "--port", port)
        assert (exit_status, stdout, stderr.count("\n")) == (1, "", 1)
        assert "--port" in stderr

        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"GET / HTTP/1.1\r\nnot a header\r\n\r\n")
        assert b" 400 " in await reader.readline()
        writer.close()

        await ConsoleClient.open_link(http, link)
        process.send_signal(signal.SIGINT)
        _, stderr = await process.communicate()
        assert process.returncode == 0
        assert stderr.decode().splitlines()[1:] == ["The console has closed."]
        assert not redirect_file.exists()
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", port)
