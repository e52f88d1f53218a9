"""Parses a stream of server-sent events."""

import codecs
import io
import math
from collections.abc import AsyncGenerator

import aiohttp

from common.net.http import ResponseTooLargeError


async def iter_events(
    response: aiohttp.ClientResponse, max_stream_bytes: int, max_event_bytes: float = math.inf
) -> AsyncGenerator[str, None]:
    """Yield each event's data as soon as it is complete, skipping keep-alives and an incomplete last event.

    Raise `ResponseTooLargeError` if the stream exceeds `max_stream_bytes`, or if more than
    `max_event_bytes` are buffered for one event.
    """
    decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    is_after_carriage_return = False
    stream_bytes = buffered_bytes = 0
    partial_line = io.StringIO()
    data_fields: list[str] = []
    async for chunk in response.content.iter_any():
        stream_bytes += len(chunk)
        if stream_bytes > max_stream_bytes or buffered_bytes > max_event_bytes:
            raise ResponseTooLargeError
        buffered_bytes += len(chunk)
        if not (text := decoder.decode(chunk)):
            continue
        # A CR ends its line immediately, so the next chunk may start with the LF of a CRLF.
        start = 1 if is_after_carriage_return and text[0] == "\n" else 0
        is_after_carriage_return = text[-1] == "\r"
        *lines, remainder = text[start:].replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines and partial_line.tell():
            lines[0] = partial_line.getvalue() + lines[0]
            partial_line = io.StringIO()
        partial_line.write(remainder)
        for line in lines:
            if line.startswith("data:"):
                data_fields.append(line[5:].removeprefix(" "))
            elif not line:
                data = "\n".join(data_fields)
                data_fields.clear()
                buffered_bytes = 0
                if data.strip() and not data.startswith(":"):
                    yield data
