"""A console process, an HTTP client for it, and a Chromium that can reach only loopback."""

import asyncio
import html
import re
import shutil
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from playwright.async_api import async_playwright

from tests.support.cli_host import CLI_COMMAND
from tests.support.harness import TIMEOUT_SECONDS

CHROMIUM_PATH = shutil.which("chromium")
OFFLINE_ARGUMENTS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
]


@asynccontextmanager
async def start_console_process(system, *options):
    """Yield the process and its one-time link."""
    command = *CLI_COMMAND, "console", *options
    pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*command, env=system.environment, cwd=system.cwd, **pipes)
    try:
        link = (await asyncio.wait_for(process.stdout.readline(), TIMEOUT_SECONDS)).decode().strip()
        assert link, await process.stderr.read()
        yield process, link
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


@asynccontextmanager
async def launch_chromium():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=OFFLINE_ARGUMENTS)
        try:
            yield browser
        finally:
            await browser.close()


@dataclass
class ConsoleClient:
    """An authenticated client that sends the same headers as a browser on the console's own pages."""

    http: object
    origin: str
    root_path: str
    cookie: str

    @classmethod
    async def open_link(cls, http, link):
        async with http.get(link, allow_redirects=False) as response:
            assert response.status == 303
            cookie = response.headers["Set-Cookie"].partition(";")[0]
            return cls(http, str(response.url.origin()), response.headers["Location"].rstrip("/"), cookie)

    async def send_request(self, method, path, data=None, *, root_path=None, **headers):
        """Return the response, with its body as `page`. A header whose value is None is omitted."""
        headers = {"Cookie": self.cookie, "Origin": self.origin} | headers
        sent_headers = {name: value for name, value in headers.items() if value is not None}
        url = self.origin + (self.root_path if root_path is None else root_path) + path
        async with self.http.request(
            method, url, data=data, headers=sent_headers, allow_redirects=False
        ) as response:
            response.page = await response.text()
            return response

    async def get_page(self, path):
        response = await self.send_request("GET", path)
        assert response.status == 200, response.page
        return response.page

    async def post_form(self, path, **fields):
        """Submit `fields`, follow any redirect, and return the resulting page."""
        response = await self.send_request("POST", path, fields)
        if response.status == 303:
            return await self.get_page(response.headers["Location"].removeprefix(self.root_path))
        assert response.status == 422, response.page
        return response.page


def extract_alert(page):
    """Return the text of the error on `page`, or an empty string."""
    match = re.search(r'<p role="alert".*?>(.*?)</p>', page, re.DOTALL)
    return html.unescape(re.sub("<.*?>", "", match[1])) if match else ""
