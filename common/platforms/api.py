"""The plain HTTP call that onboarding makes to a platform's API."""

from collections.abc import Mapping
from typing import NamedTuple

from common.net.http import HttpClient, read_json_object
from common.net.json_values import JsonObject

MAX_RESPONSE_BYTES = 2**18


class HttpResponse(NamedTuple):
    status: int
    body: JsonObject  # Empty unless it is a JSON object of at most MAX_RESPONSE_BYTES.
    headers: Mapping[str, str]


async def request_json(
    http: HttpClient, method: str, url: str, headers: Mapping[str, str] | None = None
) -> HttpResponse:
    async with http.request(method, url, headers=headers) as response:
        body = await read_json_object(response, MAX_RESPONSE_BYTES)
        return HttpResponse(response.status, body, response.headers)
