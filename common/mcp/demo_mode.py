"""Detection of the app's demo mode, without a token."""

from urllib.parse import urljoin

import aiohttp

from common.net.http import HttpClient, read_json_object

TIMEOUT_SECONDS = 1.5
MAX_RESPONSE_BYTES = 512


async def is_demo_mode(http: HttpClient, url: str) -> bool:
    """Return whether the app at `url` is a public demo.

    A failed request returns False, which is safe because a demo also rejects every token.
    """
    timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
    try:
        async with http.request(
            "GET", urljoin(url, "/api/demo"), bypass_proxy=True, timeout=timeout
        ) as response:
            demo_status = await read_json_object(response, MAX_RESPONSE_BYTES)
    except (aiohttp.ClientError, OSError, ValueError):
        return False
    return demo_status.get("demo") is True
