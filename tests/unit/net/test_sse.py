import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.net.http import ResponseTooLargeError
from common.net.sse import iter_events


def make_response(*chunks, eof_event=None):
    """Return a response with exactly these chunks. A real socket could merge or split them."""

    async def iter_any():
        for chunk in filter(None, chunks):
            yield chunk
        if eof_event:
            await eof_event.wait()

    return SimpleNamespace(content=SimpleNamespace(iter_any=iter_any))


async def read_events(*chunks, max_stream_bytes=10**8, **limits):
    return [data async for data in iter_events(make_response(*chunks), max_stream_bytes, **limits)]


def split_stream(stream, split_offsets):
    split_offsets = sorted(offset % (len(stream) + 1) for offset in split_offsets)
    return [stream[start:end] for start, end in zip([0, *split_offsets], [*split_offsets, None], strict=True)]


lines = st.text("a é😀:\u2028\x85", max_size=5).map("x{}".format)
split_offsets = st.lists(st.integers(0, 1000), max_size=40)


@given(
    st.lists(st.lists(lines, min_size=1, max_size=3)), st.sampled_from(["\n", "\r", "\r\n"]), split_offsets
)
async def test_events_are_parsed_with_any_line_ending_and_chunking(events, line_ending, split_offsets):
    noise = ": comment\n\ndata:\n\ndata: : keepalive\n\nevent: message\nid: 1\n"
    text = "".join("".join(f"data: {line}\n" for line in event) + "\n" + noise for event in events)
    stream = ("\ufeff" + text.replace("\n", line_ending)).encode()
    assert await read_events(*split_stream(stream, split_offsets)) == ["\n".join(event) for event in events]


@given(
    st.lists(st.sampled_from([b"data:", b"\r", b"\n", b" ", b"a", b"\xc3", b"\xa9", b"\xff"])), split_offsets
)
async def test_parsing_of_invalid_input_is_independent_of_chunking(fragments, split_offsets):
    stream = b"".join(fragments)
    assert await read_events(*split_stream(stream, split_offsets)) == await read_events(stream)


@pytest.mark.parametrize("line_ending", [b"\n\n", b"\r\r", b"\r\n\r\n"])
async def test_event_is_yielded_as_soon_as_it_is_complete(line_ending):
    events = iter_events(make_response(b"data:a" + line_ending, eof_event=asyncio.Event()), 100)
    assert await anext(events) == "a"
    await events.aclose()


async def test_incomplete_event_is_dropped():
    assert await read_events(b"data: a\n\ndata: b\n") == ["a"]


async def test_stream_and_event_limits_are_enforced():
    assert await read_events(b"data: a\n\n", max_stream_bytes=9) == ["a"]
    with pytest.raises(ResponseTooLargeError):
        await read_events(b": a\n\n", b": b\n\n", max_stream_bytes=9)
    assert len(await read_events(*[b"data: a\n\n"] * 50, max_event_bytes=20)) == 50
    with pytest.raises(ResponseTooLargeError):
        await read_events(*[b"data: a\n"] * 50, max_event_bytes=20)


async def test_long_line_in_small_chunks_is_reassembled():
    assert await read_events(b"data: ", *[b"x" * 50] * 100_000, b"\n\n") == ["x" * 5_000_000]
