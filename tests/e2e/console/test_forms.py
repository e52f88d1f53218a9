"""How the console's forms store values, preserve input and hide secrets."""

import asyncio
import io
import json
import re

import aiohttp

from common.admin.console.routes import ROUTES
from common.admin.operations import bindings, persona_export, personas, providers, senders, tokens
from common.state import audit, settings
from tests.fakes.provider.server import FakeProvider
from tests.support.browser import extract_alert
from tests.support.harness import DEFAULT_LEVELS

MARKUP = "<i>\"'x"


def extract_fingerprints(page):
    """Return the hidden fields that hold the fingerprints of the displayed values."""
    return dict(re.findall(r'name="(was-[\w-]+)" value="(\w+)"', page))


async def fetch_all_pages(client, record_ids=("new", 1)):
    paths = {path.format(id=record_id) for path in ROUTES for record_id in record_ids}
    return "".join([await client.get_page(path) for path in paths])


async def test_pages_contain_no_secret_and_escape_stored_text(system, client):
    assert "Three steps" in await fetch_all_pages(client, ["new"])
    bot, database = system.add_binding("slack"), system.database
    for table in ("bindings", "tokens", "providers", "personas"):
        database.update_row(table, 1, name=MARKUP)
    database.update_row("bindings", 1, bot_name=MARKUP, model=MARKUP, trouble=MARKUP)
    database.update_row("personas", 1, prompt=f"</textarea>{MARKUP}", skills=json.dumps([MARKUP]))
    database.insert_row("skills", name=MARKUP, description="", enabled=True, body="")
    database.insert_row("senders", binding_id=1, user=MARKUP, name=MARKUP, paired_at=0)
    actor = audit.Actor(MARKUP, "slack", MARKUP)
    audit.record_event(database, "write", f"GET /\u202e{MARKUP}", actor, detail=MARKUP * 100, outcome=MARKUP)
    pages = await fetch_all_pages(client) + await client.get_page(f"/audit?binding={MARKUP}&sender={MARKUP}")
    assert "&lt;i&gt;&#34;&#39;x" in pages
    assert "GET /\\u202e" in pages
    for forbidden_text in (
        "<i>",
        "\"'x",
        "\u202e",
        bot.bearer,
        system.provider.api_key,
        *bot.account.credential.split(),
    ):
        assert forbidden_text not in pages


async def test_error_page_preserves_input_but_no_secret_in_any_field(system, client):
    bearer = system.app.add_token(DEFAULT_LEVELS)
    fields = {"do": "save", "name": "journal", "secret": bearer, "url": system.app.url, "external": "yes"}
    page = await client.post_form("/tokens/new", **fields, expires="soon")
    assert "not a date" in extract_alert(page)
    for expected_text in (
        'value="journal"',
        f'value="{system.app.url}"',
        'value="soon"',
        'value="yes" checked',
    ):
        assert expected_text in page
    assert bearer not in page

    bot_credential = system.platforms["telegram"].add_bot().credential
    for field, value, secret in [
        ("name", bot_credential, bot_credential),
        ("name", f"Authorization: Bearer {bot_credential}", bot_credential),
        ("url", "http://me:swordfish@127.0.0.1:9", "swordfish"),
        ("url", "http://127.0.0.1:9/?key=swordfish", "swordfish"),
        ("expires", bot_credential, bot_credential),
    ]:
        page = await client.post_form("/tokens/new", **fields | {field: value})
        assert extract_alert(page)
        assert secret not in page
    assert tokens.list_tokens(system.database) == []


async def test_stored_secret_is_not_sent_to_another_server(system, client):
    system.add_binding("telegram")
    async with FakeProvider() as other_provider:
        page = await client.post_form("/tokens/1", do="save", url=other_provider.url, is_external="yes")
        assert "Paste it again" in extract_alert(page)
        moved_fields = {"do": "save", "kind": "openai", "url": other_provider.url, "model": "small"}
        assert "Paste it again" in extract_alert(await client.post_form("/providers/1", **moved_fields))
        assert other_provider.requests == []

        other_provider.api_key = ""
        assert "Saved main" in await client.post_form("/providers/1", **moved_fields, keyless="yes")
        [provider] = providers.list_providers(system.database)
        assert (provider.url, provider.has_key) == (other_provider.url, False)


async def test_stale_page_stores_only_its_changed_fields(system, client):
    system.add_binding("telegram")
    fields = {"do": "save", "url": system.app.url, "external": "yes"} | extract_fingerprints(
        await client.get_page("/tokens/1")
    )
    assert "Nothing was changed" in await client.post_form("/tokens/1", **fields)
    tokens.update_token(system.database, "bot1", is_external=False)
    error_page = await client.post_form("/tokens/1", **fields, expires="soon")
    await client.post_form("/tokens/1", **fields | extract_fingerprints(error_page), expires="2999-01-31")
    [token] = tokens.list_tokens(system.database)
    assert (token.external, token.expires) == (False, "2999-01-31")

    bindings.remove_binding(system.database, "bot1")
    system.bots.clear()
    tokens.remove_token(system.database, "bot1")
    system.add_binding("telegram")  # A new binding with the same name.
    assert (await client.send_request("POST", "/bindings/1", {"do": "remove"})).status == 404
    assert len(bindings.list_bindings(system.database)) == 1


async def test_settings_are_stored_atomically(system, client):
    page = await client.post_form("/settings", do="set", **{"pairing-minutes": "30", "timezone": "Atlantis"})
    assert "timezone takes" in extract_alert(page)
    assert settings.get_value(system.database, "pairing-minutes") == 60
    await client.post_form("/settings", do="set", **{"pairing-minutes": "30", "timezone": "europe/paris"})
    assert [settings.get_value(system.database, name) for name in ("pairing-minutes", "timezone")] == [
        30,
        "Europe/Paris",
    ]


async def test_hanging_check_blocks_no_other_request(system, client):
    fault = system.app.inject_fault("initialize", "hold")
    fields = {
        "do": "save",
        "name": "journal",
        "secret": system.app.add_token(DEFAULT_LEVELS),
        "url": system.app.url,
    }
    save_task = asyncio.create_task(client.post_form("/tokens/new", **fields))
    await (
        fault.reached.wait()
    )  # The fake app shares the console's event loop, so this hangs if it is blocked.
    assert "Chat access is off" in await client.post_form("/", do="switch", on="no")
    page = await save_task
    assert "Saved journal" in page
    assert "did not answer in time" in page
    assert len(system.app.get_requests("initialize")) == 1


async def test_record_is_removed_only_when_unused(system, client):
    personas.add_persona(system.database, "coach", prompt="You review trades.")
    system.add_binding("discord", persona="coach")
    for path in ("/tokens/1", "/providers/1", "/personas/2"):
        assert "bot1" in extract_alert(await client.post_form(path, do="remove"))
    for path in ("/bindings/1", "/tokens/1", "/providers/1", "/personas/2"):
        assert "Removed" in await client.post_form(path, do="remove")
        assert (await client.send_request("GET", path)).status == 404


async def test_replaced_pairing_code_is_no_longer_shown(system, client):
    system.add_binding("telegram")
    assert 'id="code"' in await client.post_form("/bindings/1", do="pair")
    senders.issue_pairing_code(system.database, "bot1")
    page = await client.get_page("/bindings/1")
    assert 'id="code"' not in page
    assert "made elsewhere" in page


async def test_token_form_defaults_to_the_app_url_and_blocked_binding_names_its_token(system, client):
    assert f'value="{system.app.url}"' in await client.get_page("/tokens/new")
    system.add_binding("telegram")
    tokens.update_token(system.database, "bot1", is_external=False)
    assert "Its token is not external. Change <bdi>bot1</bdi> under Tokens." in await client.get_page("/")


async def test_skill_is_removed(system, client):
    personas.import_personas(
        system.database, json.dumps({"skills": [{"name": "recap", "body": "Sum up."}]}).encode()
    )
    assert 'name="skill" value="recap"' in await client.get_page("/personas")
    assert "Removed recap" in await client.post_form("/personas", do="remove", skill="recap")
    assert "no skill by that name" in extract_alert(
        await client.post_form("/personas", do="remove", skill="recap")
    )
    assert personas.list_skill_names(system.database) == []


async def test_import_reports_an_invalid_or_oversized_file(system, client):
    async def upload_export(content):
        data = aiohttp.FormData({"do": "import"})
        data.add_field("file", io.BytesIO(content), filename="persona_export.json")
        return await client.send_request("POST", "/personas", data)

    assert "not JSON" in extract_alert((await upload_export(b"{")).page)
    assert "over 16 MiB" in (await upload_export(b" " * (persona_export.MAX_EXPORT_BYTES + 2**20))).page
    assert len(personas.list_personas(system.database)) == 1


async def test_audit_pagination_keeps_its_filters(system, client):
    with system.database.begin_transaction():
        for index in range(180):
            actor = audit.Actor("gone", "slack", "U1" if index % 3 else "U2")
            audit.record_event(system.database, "read", f"GET /api/todos/{index}", actor)
    query, todo_ids = "?binding=GONE&kind=read&sender=u2", []
    while query:
        page = await client.get_page(f"/audit{query}")
        todo_ids += map(int, re.findall(r"/api/todos/(\d+)", page))
        older_link = re.search(r'href="(.*)">Older', page)
        query = older_link and older_link[1].replace("&amp;", "&")
    assert todo_ids == list(range(177, -1, -3))
    assert "no such kind" in extract_alert(await client.get_page("/audit?kind=unknown"))
    assert "/api/todos/179" in await client.get_page("/audit?before=" + "9" * 5000)
