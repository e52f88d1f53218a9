"""Outgoing HTTP. A credential follows no redirect, and is never sent in cleartext to a public address."""

import asyncio
import errno
import ipaddress
import os
import socket
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from common.errors import UserFacingError
from common.i18n.messages.platforms import UNSUPPORTED_PROXY
from common.i18n.messages.providers import CAUSE_CLEARTEXT
from common.net.json_values import JsonObject, JsonTooDeepError, parse_json_object

KEEP_ALIVE_SECONDS = 110  # Below the two minutes after which many routers drop an idle connection.
# A TLS connection takes about 300 KiB, so a burst of requests to one host shares a few connections.
MAX_PENDING_REQUESTS = 16
SLOW_REQUEST_SECONDS = 1  # A request that is pending for this long no longer counts, so it blocks no other.
CLEARTEXT_REASON = str(CAUSE_CLEARTEXT())


class ResponseTooLargeError(Exception):
    """The response body exceeds its size limit."""


class HttpClient:
    """The keep-alive connections to apps and providers, shared by a whole process."""

    def __init__(self) -> None:
        self._sessions: dict[bool, aiohttp.ClientSession] = {}  # Keyed by whether they serve https.
        self._semaphores: defaultdict[str, asyncio.Semaphore] = defaultdict(  # Keyed by host and port.
            lambda: asyncio.Semaphore(MAX_PENDING_REQUESTS)
        )

    @asynccontextmanager
    async def request(
        self, method: str, url: str, *, bypass_proxy: bool = False, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request without following redirects. `options` are those of `ClientSession.request`.

        It first waits for its turn at the host, which its `timeout` does not count. The turn ends with the
        response's headers, so a stream holds none.
        """
        proxy_url = None if bypass_proxy else get_proxy_url(url)
        session = self._get_session(is_https=url.lower().startswith("https:"))
        async with _hold_briefly(self._semaphores[urlsplit(url).netloc]):
            if session.closed:
                raise aiohttp.ClientConnectionError("The client was closed.")
            response = await session.request(method, url, proxy=proxy_url, allow_redirects=False, **options)
        async with response:
            yield response

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def __aenter__(self) -> "HttpClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _get_session(self, is_https: bool) -> aiohttp.ClientSession:
        if is_https not in self._sessions:
            connector = aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=KEEP_ALIVE_SECONDS,
                socket_factory=None if is_https else _create_private_socket,
            )
            self._sessions[is_https] = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar()
            )
        return self._sessions[is_https]


@asynccontextmanager
async def _hold_briefly(semaphore: asyncio.Semaphore) -> AsyncIterator[None]:
    """Hold `semaphore` until the block ends, or for `SLOW_REQUEST_SECONDS` if that is sooner."""
    await semaphore.acquire()

    def release_once() -> None:
        if not timer.cancelled():
            timer.cancel()
            semaphore.release()

    timer: asyncio.TimerHandle = asyncio.get_running_loop().call_later(SLOW_REQUEST_SECONDS, release_once)
    try:
        yield
    finally:
        release_once()


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Read the whole body, or raise `ResponseTooLargeError` as soon as it exceeds `max_bytes`."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise ResponseTooLargeError
    return bytes(body)


async def read_json_object(response: aiohttp.ClientResponse, max_bytes: int) -> JsonObject:
    """Return the body if it is a JSON object of at most `max_bytes`, and otherwise an empty object."""
    try:
        return parse_json_object(await read_body(response, max_bytes))
    except (ResponseTooLargeError, JsonTooDeepError):
        return {}


def get_proxy_url(url: str) -> str | None:
    """Return HTTPS_PROXY, unless NO_PROXY matches the host. Loopback and http:// never use a proxy."""
    url_parts = urlsplit(url)
    host = url_parts.hostname or ""
    if url_parts.scheme not in ("https", "wss") or _is_loopback(host) or _is_in_no_proxy(host):
        return None
    if not (value := _get_proxy_variable("https_proxy").strip()):
        return None
    proxy_url = value if "://" in value else f"http://{value}"
    if not proxy_url.lower().startswith(("http://", "https://")):
        raise UserFacingError(UNSUPPORTED_PROXY())  # The value can contain a password.
    return proxy_url


async def resolve_platform_origin(platform: str, default_origin: str) -> str:
    """Validate and return the origin in OTW_CHAT_<PLATFORM>_API, or `default_origin` if it is unset."""
    variable_name = f"OTW_CHAT_{platform.upper()}_API"
    origin = os.environ.get(variable_name, "").strip().rstrip("/") or default_origin
    url_parts = urlsplit(origin)
    if url_parts.scheme not in ("http", "https") or not url_parts.hostname:
        raise UserFacingError(f"{variable_name} is not a URL. Set it like {default_origin}, or unset it.")
    if url_parts.scheme == "http" and not _is_loopback(url_parts.hostname):
        try:
            address_infos = await asyncio.get_running_loop().getaddrinfo(url_parts.hostname, None)
        except OSError as error:
            raise UserFacingError(
                f"The host in {variable_name} cannot be found ({error.strerror})."
            ) from None
        if any(is_public_address(str(address_info[4][0])) for address_info in address_infos):
            raise UserFacingError(f"{variable_name} is refused: {CLEARTEXT_REASON}.")
    get_proxy_url(origin)  # Raises for an unsupported proxy.
    return origin


def is_public_address(address: str) -> bool:
    return ipaddress.ip_address(address).is_global


def is_cleartext_refusal(error: BaseException) -> bool:
    """Return whether `HttpClient` refused the connection because it was http:// to a public address.

    aiohttp merges the errors of a host's addresses into one `OSError`, in which only their text survives.
    """
    return isinstance(error, aiohttp.ClientConnectorError) and CLEARTEXT_REASON in str(error)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _get_proxy_variable(name: str) -> str:
    """Read the variable `name`. By convention, its lowercase form takes precedence, even when empty."""
    return os.environ.get(name, os.environ.get(name.upper(), ""))


def _is_in_no_proxy(host: str) -> bool:
    no_proxy = _get_proxy_variable("no_proxy").lower()
    domains = [entry.strip().lstrip(".") for entry in no_proxy.split(",")]
    return no_proxy == "*" or any(f".{host}".endswith(f".{domain}") for domain in domains if domain)


def _create_private_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    # The resolved address is checked, so that a later DNS response cannot bypass the check.
    family, socket_type, protocol, _, address = address_info
    if is_public_address(str(address[0])):
        raise OSError(errno.EACCES, CLEARTEXT_REASON)
    return socket.socket(family, socket_type, protocol)
