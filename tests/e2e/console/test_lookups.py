"""The pages that ask the app or a provider, and the peers that the console accepts."""

import json
import sys
from ipaddress import IPv4Network

from common import __version__
from common.admin.console import network
from common.admin.operations import providers
from tests.fakes.provider.server import FakeProvider


async def test_token_page_shows_levels_and_sends_a_revoked_token_once(system, client):
    bot = system.add_binding("telegram")
    assert '<span class="badge">todos</span>' in await client.get_page("/tokens/1")
    system.app.revoke_token(bot.bearer)
    system.app.requests.clear()
    for _ in range(3):
        assert "revoked or mistyped" in await client.get_page("/tokens/1")
    assert len(system.app.requests) == 1


async def test_model_list_sends_a_stored_key_only_to_its_own_url(system, client):
    async def list_models(**fields):
        return sorted(json.loads((await client.send_request("POST", "/models", fields)).page))

    assert await list_models(persona="default") == sorted(system.provider.models)
    async with FakeProvider() as other_provider:
        other_provider.models = ["other"]
        fields = {"kind": "openai", "url": other_provider.url}
        assert await list_models(**fields, provider="main") == sorted(system.provider.models)
        assert other_provider.requests == []
        assert await list_models(**fields, secret=other_provider.api_key) == ["other"]
        assert await list_models(**fields, secret="sk-wrong") == []


async def test_doctor_page_has_results_and_version(system, client):
    system.add_binding("telegram")
    page = await client.get_page("/doctor")
    for expected_text in ("small answers", "Not running", f"otw-chat {__version__}"):
        assert expected_text in page


async def test_provider_form_stores_its_options(system, client):
    provider = system.provider
    fields = {"kind": "openai", "url": provider.url, "secret": provider.api_key, "model": "large"}
    options = {"fallback": "main", "timeout": "30", "transcription_model": "whisper"}
    page = await client.post_form("/providers/new", do="save", name="spare", **fields, **options)
    assert "the whole request is sent to main" in page
    await client.post_form("/settings", do="set", **{"default-provider": "spare"})
    stored = providers.list_providers(system.database)[1]
    assert (stored.default, stored.timeout_seconds, stored.transcription_model) == (True, 30, "whisper")


def test_published_console_accepts_the_gateway_and_no_other_container():
    gateway = int.from_bytes(bytes([172, 18, 0, 1]), sys.byteorder)
    route_table = (
        f"Iface Destination Gateway\neth0 00000000 {gateway:08X} 0003\neth0 000012AC 00000000 0001\n"
    )
    gateways = network.parse_default_gateways(route_table)
    assert gateways == [IPv4Network("172.18.0.1/32")]
    listener = network.Listener(None, tuple(gateways))
    assert [listener.is_allowed_peer(peer) for peer in ("172.18.0.1", "172.18.0.2", None)] == [
        True,
        False,
        False,
    ]
