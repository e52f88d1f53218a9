from types import SimpleNamespace

import pytest

from common.agent.tools.reads import check_read_result
from common.mcp import Catalog, ToolResult
from common.resources import RowReadError, count_dependents, fetch_rows, load_profiles, prompt_ids
from common.resources.prompt import build_app_section
from tests.fakes.app.server import OLDEST_RELEASE


@pytest.fixture
def bearer(server):
    return server.add_token({"journal": "rwd", "todos": "r", "time": "rw"})


@pytest.fixture
async def catalog(mcp_client):
    catalog = Catalog(mcp_client)
    await catalog.discover_tools()
    return catalog


async def test_section_follows_the_levels(catalog, server, bearer):
    text = await build_app_section(catalog)
    assert text.index("## trades: GET,POST") < text.index("## todos: GET /api/todos; GET /api/todos/{id}\n")
    assert "due_date" not in text

    server.set_levels(bearer, {"time": "rw"})
    await catalog.discover_tools()
    text = await build_app_section(catalog)
    assert "POST /api/time/projects/{id}/start" in text  # A module without a profile is listed if it fits.
    assert "trades" not in text

    server.set_levels(bearer, {})
    await catalog.discover_tools()
    assert "no module" in await build_app_section(catalog)


async def test_ids_are_read_again_after_a_write_or_the_maximum_age(catalog, mcp_client, server, monkeypatch):
    cache = prompt_ids.PromptIdCache(mcp_client, catalog)
    text = await cache.fetch_section()
    assert f'"Default" {server.categories[0]["id"]} (default)' in text
    assert (await cache.fetch_section(), len(server.get_requests("prompt_ids"))) == (text, 2)

    monkeypatch.setattr(prompt_ids, "MAX_AGE_SECONDS", 0)
    write = {"method": "POST", "path": "/api/journal/strategies", "body": {"name": 'Gap\n"up"'}}
    await mcp_client.call_tool("otw_write", write, is_repeatable=False)
    assert '"Gap\\n\\"up\\""' in await cache.fetch_section()

    for number in range(prompt_ids.MAX_ROWS + 1):
        server.add_row("strategies", name=f"Strategy {number}")
    assert (await cache.fetch_section()).endswith("2 more in the table strategies.")


async def test_oversized_list_is_an_error_but_can_be_counted(mcp_client, server):
    async def read(arguments):
        return await mcp_client.call_tool("otw_read", arguments, is_repeatable=True)

    trade = server.add_trade()
    server.trades[:] = [trade] * 14_000  # Even the ids alone exceed the app's size limit.

    with pytest.raises(RowReadError, match="could not be read in full"):
        await fetch_rows(load_profiles()["trades"], read)
    counts = await count_dependents(load_profiles()["categories"], trade["category_id"], read)
    assert [row_count for _, row_count in counts] == [14_000]


@pytest.mark.parametrize("release", [OLDEST_RELEASE])
async def test_release_without_warnings_has_unverified_filters_only_without_a_profile(catalog):
    run, result = SimpleNamespace(app=SimpleNamespace(catalog=catalog)), ToolResult("{}")

    assert "unverified" in check_read_result(run, "/api/time/projects?name=a", result).text
    for path in ("/api/time/projects", "/api/journal/trades?ticker=A"):
        assert check_read_result(run, path, result) == result
