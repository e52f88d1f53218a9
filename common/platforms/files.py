"""File transfers, which reach only a platform's own hosts or its configured origin."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from common.adapter import Attachment, AttachmentTooLargeError, PlatformUnavailableError, UndeliverableError
from common.i18n.messages import platforms as messages
from common.net.http import HttpClient, ResponseTooLargeError, read_body

TRANSFER_TIMEOUT_SECONDS = 120
MAX_REDIRECTS = 3
_TIMEOUT = aiohttp.ClientTimeout(total=TRANSFER_TIMEOUT_SECONDS, connect=10, sock_read=30)


class FileTransfer:
    """Each transfer has a connection of its own, so that an idle bot keeps none for files."""

    def __init__(self, origin: str, domains: tuple[str, ...] = ()) -> None:
        """Allow `origin`, and https:// URLs on `domains` and their subdomains."""
        self._origin, self._domains = URL(origin), domains

    def is_allowed_url(self, url: URL) -> bool:
        origin = self._origin
        if url.user is not None or url.password is not None:
            return False
        if (url.scheme, url.host, url.port) == (origin.scheme, origin.host, origin.port):
            return True
        is_platform_host = any(f".{url.host}".endswith(f".{domain}") for domain in self._domains)
        return is_platform_host and (url.scheme, url.port) == ("https", 443)

    async def download_file(
        self, url: str, attachment: Attachment, max_bytes: int, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """Return the content of `attachment` from `url`. Each redirect's target is checked like `url`."""
        check_declared_size(attachment, max_bytes)
        async with _open_client() as http:
            target = URL(url)
            for _ in range(MAX_REDIRECTS + 1):
                if not self.is_allowed_url(target):
                    raise UndeliverableError(messages.ATTACHMENT_ON_OTHER_HOST())
                async with http.request("GET", str(target), headers=headers, timeout=_TIMEOUT) as response:
                    if not (300 <= response.status < 400 and "Location" in response.headers):
                        return await _read_file(response, attachment, max_bytes)
                    target = target.join(URL(response.headers["Location"]))
        raise UndeliverableError(messages.ATTACHMENT_UNAVAILABLE())

    async def upload_file(self, url: str, data: bytes) -> None:
        """Send `data` to `url`, which the platform issued for it. That displays nothing in a chat."""
        async with _open_client() as http:
            if not self.is_allowed_url(URL(url)):
                raise UndeliverableError("The upload URL is not on the platform's own hosts.")
            async with http.request("POST", url, data=data, timeout=_TIMEOUT) as response:
                _check_transient_status(response.status)
                if response.status != 200:
                    raise UndeliverableError(f"The platform refused the upload (HTTP {response.status}).")


def check_declared_size(attachment: Attachment, max_bytes: int) -> None:
    if attachment.size_bytes > max_bytes:
        raise build_size_error(max_bytes)


def build_size_error(max_bytes: int) -> AttachmentTooLargeError:
    unit_bytes = 10**6 if max_bytes % 2**20 else 2**20
    return AttachmentTooLargeError(messages.ATTACHMENT_TOO_LARGE(max_megabytes=f"{max_bytes / unit_bytes:g}"))


@asynccontextmanager
async def _open_client() -> AsyncIterator[HttpClient]:
    """Yield a client, and translate its errors without their text, since a URL can contain a token."""
    try:
        async with HttpClient() as http:
            yield http
    except (aiohttp.ClientError, OSError) as error:
        raise PlatformUnavailableError(f"The file transfer failed ({type(error).__name__}).") from None
    except ValueError:  # The URL is malformed.
        raise UndeliverableError(messages.ATTACHMENT_UNAVAILABLE()) from None


async def _read_file(response: aiohttp.ClientResponse, attachment: Attachment, max_bytes: int) -> bytes:
    _check_transient_status(response.status)
    is_sign_in_page = response.content_type == "text/html" and attachment.media_type != "text/html"
    if response.status != 200 or is_sign_in_page:
        raise UndeliverableError(messages.ATTACHMENT_UNAVAILABLE())
    if (response.content_length or 0) > max_bytes:
        raise build_size_error(max_bytes)
    try:
        return await read_body(response, max_bytes)
    except ResponseTooLargeError:
        raise build_size_error(max_bytes) from None


def _check_transient_status(status: int) -> None:
    if status == 429 or status >= 500:
        raise PlatformUnavailableError(f"The file transfer failed (HTTP {status}).")
