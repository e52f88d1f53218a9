"""A reverse proxy that measures the requests to a model provider, in any wire format."""

import json
import time
from bisect import bisect_left
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from common.net.http import get_proxy_url
from tests.fakes.server import FakeServer

PROMPT_FIELDS = (
    "tools",
    "system",
    "instructions",
    "messages",
    "input",
)  # In the order of a provider's cache.
FORWARDED_HEADERS = ("authorization", "x-api-key", "anthropic-version", "anthropic-beta", "content-type")
MAX_REQUEST_BYTES = 64 * 10**6


@dataclass(frozen=True)
class MeteredRequest:
    size_bytes: int
    uncached_bytes: int  # After the longest prefix that it shares with an earlier request.


def count_shared_bytes(first, second):
    """Return the length of the common prefix."""
    return bisect_left(range(len(first)), True, key=lambda index: first[: index + 1] != second[: index + 1])


class MeteringProxy(FakeServer):
    def __init__(self, upstream_url):
        super().__init__()
        self.metered_requests = []
        self.answered_at = None  # When the latest request got a response with no tool call.
        self._upstream_url, self._earlier_prompts = upstream_url.rstrip("/"), []
        self.application.router.add_route("*", "/v1/{path:.*}", self._forward_request)

    @property
    def url(self):
        return f"{self.origin}/v1"

    def _record_request(self, body):
        fields = json.loads(body)
        prompt = json.dumps(
            [fields.get(name) for name in PROMPT_FIELDS], ensure_ascii=False, separators=(",", ":")
        )
        prompt = prompt.encode()
        cached_bytes = max(
            (count_shared_bytes(prompt, earlier) for earlier in self._earlier_prompts), default=0
        )
        self._earlier_prompts.append(prompt)
        self.answered_at = None
        self.metered_requests.append(MeteredRequest(len(body), len(prompt) - cached_bytes))

    async def _forward_request(self, request):
        body = await request.clone(client_max_size=MAX_REQUEST_BYTES).read()
        if request.method == "POST":
            self._record_request(body)
        url = f"{self._upstream_url}/{request.match_info['path']}"
        headers = {name: request.headers[name] for name in FORWARDED_HEADERS if name in request.headers}
        options = {"data": body, "headers": headers, "params": request.query, "proxy": get_proxy_url(url)}
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
            session.request(request.method, url, allow_redirects=False, **options) as upstream,
        ):
            content = await upstream.read()
        if request.method == "POST" and upstream.ok and b'"arguments"' not in content:
            self.answered_at = time.monotonic()
        return web.Response(status=upstream.status, body=content, content_type=upstream.content_type)
