import asyncio

import pytest

from common.mcp import Catalog, McpClient, McpError, TokenRejectedError, parse_levels
from common.mcp.catalog_parser import condense_page
from common.mcp.endpoints import parse_endpoint
from common.resources.prompt import build_app_section
from tests.fakes.app.server import NEWEST_RELEASE, OLDEST_RELEASE

on_both_releases = pytest.mark.parametrize("release", [OLDEST_RELEASE, NEWEST_RELEASE])


@pytest.fixture
def bearer(server):
    return server.add_token(dict.fromkeys(server.modules, "rwd"))


@pytest.fixture
def catalog(mcp_client):
    return Catalog(mcp_client)


async def get_section(catalog):
    await catalog.discover_tools()
    return await build_app_section(catalog)


async def test_cached_discovery_sends_two_concurrent_requests(catalog, server):
    await get_section(catalog)
    server.requests.clear()
    faults = [server.inject_fault(operation, "hold") for operation in ("tools/list", "otw_catalog")]

    task = asyncio.create_task(get_section(catalog))
    await server.wait_until(lambda: all(fault.reached.is_set() for fault in faults))
    server.clear_faults()
    await task

    assert len(server.requests) == 2


async def test_first_discovery_takes_three_round_trips(catalog, http, server, bearer):
    await get_section(Catalog(McpClient(http, server.url, bearer)))
    request_count = len(server.requests)
    server.requests.clear()
    second_round_faults = [
        server.inject_fault(name, "hold")
        for name in ("notifications/initialized", "tools/list", "otw_catalog")
    ]
    third_round_fault = server.inject_fault("otw_catalog", "hold", count=99)

    task = asyncio.create_task(get_section(catalog))
    await server.wait_until(lambda: len(server.requests) == 4)
    for fault in second_round_faults:
        fault.release.set()
    await server.wait_until(lambda: len(server.requests) == request_count)
    third_round_fault.release.set()

    await task
    assert len(server.requests) == request_count


async def test_rejected_token_is_sent_once_per_discovery(catalog, server, bearer):
    await get_section(catalog)
    server.revoke_token(bearer)
    request_counts = []

    for _ in range(3):
        server.requests.clear()
        with pytest.raises(TokenRejectedError):
            await get_section(catalog)
        request_counts.append(len(server.requests))

    assert request_counts == [2, 1, 1]


async def test_failed_page_is_fetched_again(catalog, mcp_client, server):
    server.inject_fault("otw_catalog", "502", skip_count=1)
    with pytest.raises(McpError, match="restarting"):
        await get_section(catalog)

    assert await get_section(catalog) == await get_section(Catalog(mcp_client))


@on_both_releases
async def test_schema_is_cached_until_the_next_discovery(catalog, server):
    await get_section(catalog)
    server.requests.clear()

    schemas = [await catalog.fetch_schema("PATCH", f"/api/todos/{row_id}") for row_id in "12"]
    assert len(server.requests) == 1
    await catalog.discover_tools()
    server.requests.clear()

    assert [await catalog.fetch_schema("PATCH", "/api/todos/3")] * 2 == schemas
    assert len(server.requests) == 1


def test_endpoint_with_only_names_has_an_untyped_schema():
    text = "POST /api/a — Add.\n  query params: dry, mode*\n  body fields: name*, due\nPUT /api/a — Set.\n"

    endpoint = parse_endpoint(text, "POST /api/a")

    assert endpoint.schema == {"properties": {"name": {}, "due": {}}, "required": ["name"]}
    assert endpoint.query_parameters == {"dry", "mode"}
    assert parse_endpoint(text, "PUT /api/a").schema is None


def test_description_of_a_query_parameter_is_not_a_name():
    text = "GET /api/a — A.\n  query params: kind (a|b): A; not b.; offset (integer, default 0); q* (string)"

    assert parse_endpoint(text, "GET /api/a").query_parameters == {"kind", "offset", "q"}


def test_body_schema_is_condensed_to_a_field_list():
    page = condense_page(
        "## goals — Goals (read+write)\n"
        "POST /api/goals — Add.\n"
        '  body schema: {"required":["name"],"properties":{"name":{"type":"string"},"extra":true,'
        '"by":{"type":["string","null"],"description":"`YYYY-MM-DD`."},"side":{"enum":["a","b",null]},'
        '"ids":{"type":"array","items":{"type":"string","format":"uuid"}}}}\n'
        "PUT /api/goals/{id} — Replace.\n"
        '  body schema: {"oneOf":\n'
    )

    assert page == (
        "POST /api/goals — Add.\n"
        '  body fields: name*: string, extra: any, by: string (`YYYY-MM-DD`), side: "a"|"b", ids: [uuid]\n'
        "PUT /api/goals/{id} — Replace.\n"
        "  body fields: see otw_catalog"
    )


def test_repeated_field_list_is_deduplicated():
    fields = "  body fields: name, details, due_date, due_time, category"

    text = condense_page(f"POST /api/a — Add.\n{fields}\nPATCH /api/a/{{id}} — Edit.\n{fields}")

    assert text.endswith("— Edit.\n  body fields: as for POST /api/a")


def test_levels_are_parsed_from_the_index():
    index_text = (
        "A header — with a dash.\n\n"
        "todos — ToDo List (read-only, 1 endpoint)\n"
        "prompt-store — Prompts (saved) (read+write, 4 endpoints)\n"
        "journal — Journal (full (read+write+delete), 33 endpoints)\n"
    )

    assert parse_levels(index_text) == {"todos": "r", "prompt-store": "rw", "journal": "rwd"}
