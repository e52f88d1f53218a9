"""A credential never follows a redirect, and is never sent in cleartext to a public address."""

import shutil
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from common.admin.operations import providers, tokens
from tests.fakes.server import FakeServer
from tests.support.harness import ROOT, SystemHarness

STATUSES = (301, 302, 303, 307, 308)
LOOPBACK_ONLY = ("unshare", "--user", "--map-root-user", "--net")


class RedirectServer(FakeServer):
    """Redirects every request to `target`, or accepts it if `target` is None."""

    def __init__(self, target=None):
        super().__init__()
        self.target, self.status = target, 307
        self.application.router.add_route("*", "/{path:.*}", self._handle_request)

    async def _handle_request(self, request):
        async def build_response():
            if not self.target:
                return web.json_response({})
            return web.Response(
                status=self.status, headers={"Location": self.target.origin + request.path_qs}
            )

        return await self.serve_request(request, request.path, dict(request.headers), build_response)


@pytest.fixture
async def redirect_server():
    async with AsyncExitStack() as stack:
        target = await stack.enter_async_context(RedirectServer())
        yield await stack.enter_async_context(RedirectServer(target))


async def test_token_and_api_key_do_not_follow_redirects(tmp_path, redirect_server):
    async with SystemHarness(tmp_path, ["telegram"]) as system:
        owner = await system.create_owner("telegram")
        providers.update_provider(system.database, "main", url=f"{redirect_server.origin}/v1")
        for redirect_server.status in STATUSES:
            await owner.send_and_wait("hello", "a key never follows a redirect")
        tokens.update_token(system.database, owner.bot.name, url=f"{redirect_server.origin}/api/mcp")
        await system.wait_until(lambda: redirect_server.get_requests("/api/demo"))
        await owner.bot.wait_until_connected()
        for redirect_server.status in STATUSES:
            await owner.send_and_wait("hello", "a token follows no redirect")
    assert redirect_server.target.requests == []


async def test_bot_credential_does_not_follow_redirects(system, platform, worker, redirect_server):
    system.extra_environment[f"OTW_CHAT_{platform.upper()}_API"] = redirect_server.origin
    bot = system.add_binding(platform)
    await worker.start()
    await system.wait_until(
        lambda: redirect_server.target.requests or bot.status.state in ("retrying", "stopped")
    )
    assert redirect_server.requests
    assert redirect_server.target.requests == []


def test_cleartext_to_a_public_address_is_rejected_before_connecting():
    if (
        not shutil.which("unshare")
        or subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode
    ):
        pytest.skip("This test names public addresses, so it runs only in a network namespace of its own.")
    command = *LOOPBACK_ONLY, sys.executable, "-m", "tests.invariants.cleartext_probe"
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    error_lines = process.stdout.splitlines()
    assert len(error_lines) == 9
    assert all("it is a public address" in line and "https://" in line for line in error_lines), error_lines
