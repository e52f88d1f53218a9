"""The live checks, against fake servers for the app, a provider and the three platforms."""

import json
from asyncio import to_thread
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from common.admin import checks
from common.admin.checks.providers import list_usable_models
from common.errors import UserFacingError
from common.net.http import HttpClient
from common.platforms import load_onboarding
from common.providers.types import ModelInfo
from tests.fakes.app.server import NEWEST_RELEASE, OLDEST_RELEASE, FakeApp
from tests.fakes.discord import validation
from tests.fakes.discord.server import FakeDiscord
from tests.fakes.provider.server import FakeProvider
from tests.fakes.slack.server import FakeSlack
from tests.fakes.telegram.server import FakeTelegram

FAKE_PLATFORMS = {"telegram": FakeTelegram, "slack": FakeSlack, "discord": FakeDiscord}


@pytest.fixture
async def http():
    async with HttpClient() as http:
        yield http


@pytest.fixture
async def app():
    async with FakeApp() as app:
        yield app


@pytest.fixture
async def provider():
    async with FakeProvider() as provider:
        yield provider


@pytest.fixture(params=FAKE_PLATFORMS)
def platform_name(request):
    return request.param


@pytest.fixture
async def platform(platform_name, monkeypatch):
    async with FAKE_PLATFORMS[platform_name]() as platform:
        monkeypatch.setenv(*platform.environment.popitem())
        yield platform
        assert platform.violations == []


async def test_app_is_found_among_other_servers_without_token(http, app, provider):
    stopped_app = await FakeApp().start()
    await stopped_app.stop()
    assert await checks.find_app(http, [stopped_app.url, provider.url, app.url]) == app.url
    assert [request.operation for request in app.requests] == ["demo"]
    with pytest.raises(UserFacingError, match="unreachable"):
        await checks.find_app(http, [stopped_app.url, provider.url])
    with pytest.raises(UserFacingError, match="not OpenTraderWorld"):
        await checks.find_app(http, [provider.url])


async def test_demo_mode_is_rejected(http, app):
    app.is_demo = True
    with pytest.raises(UserFacingError, match="demo mode"):
        await checks.check_app(http, app.url)


@pytest.mark.parametrize("release", [OLDEST_RELEASE, NEWEST_RELEASE])
async def test_token_check_returns_levels(http, release):
    levels = {"todos": "rwd", "journal": "r", "backtest": "rw"}
    async with FakeApp(release) as app:
        token = app.add_token(levels)
        assert await checks.check_token(http, app.url, token) == levels
        assert await to_thread(checks.validate_token, app.url, token) is None
        assert "no module" in await to_thread(checks.validate_token, app.url, app.add_token({}))


@pytest.mark.parametrize(
    ("invalidation_method", "expected_text"),
    [("revoke_token", "revoked or mistyped"), ("expire_token", "expired")],
)
async def test_invalid_token_is_rejected_after_one_request(app, invalidation_method, expected_text):
    token = app.add_token({"todos": "r"})
    getattr(app, invalidation_method)(token)
    with pytest.raises(checks.InvalidValueError, match=expected_text):
        await to_thread(checks.validate_token, app.url, token)
    assert len(app.requests) == 1


@pytest.mark.parametrize(("path", "expected_text"), [("/settings", "web page"), ("/api/other", "no MCP")])
async def test_non_mcp_url_is_rejected(app, path, expected_text):
    with pytest.raises(checks.InvalidValueError, match=expected_text):
        await to_thread(checks.validate_token, app.origin + path, app.add_token({"todos": "r"}))


async def test_redirect_is_rejected(app, provider):
    app.inject_fault("initialize", "308")
    provider.inject_fault("models", "308")
    with pytest.raises(checks.InvalidValueError, match="redirect"):
        await to_thread(checks.validate_token, app.url, app.add_token({"todos": "r"}))
    with pytest.raises(checks.InvalidValueError, match="redirect"):
        await to_thread(checks.validate_provider, "p", "openai", provider.url, provider.api_key, "small")


async def test_inconclusive_token_check_returns_warning(app):
    async def get_warning():
        return await to_thread(checks.validate_token, app.url, app.add_token({"todos": "r"}))

    app.inject_fault("initialize", "hold")
    assert "did not answer" in await get_warning()
    app.is_enabled = False
    assert "switched off" in await get_warning()
    app.is_demo = True
    assert "demo mode" in await get_warning()
    await app.stop()
    assert "unreachable" in await get_warning()


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
async def test_provider_validation_probes_with_a_tool(provider, kind):
    async def validate_provider(model="small", api_key=provider.api_key):
        return await to_thread(checks.validate_provider, "p", kind, provider.url, api_key, model)

    assert await validate_provider() is None
    assert provider.model_requests[-1].body["tools"]
    with pytest.raises(checks.InvalidValueError, match="no such model"):
        await validate_provider("smal")
    with pytest.raises(checks.InvalidValueError, match="refused the key"):
        await validate_provider(api_key="sk-wrong")
    for status in ("403", "404"):
        provider.inject_fault("models", status)
        assert await validate_provider() is None
    provider.inject_fault("complete", "402")
    assert "no credit" in await validate_provider()
    await provider.stop()
    assert "cannot be reached" in await validate_provider()


async def test_model_that_cannot_serve_a_chat_is_named(provider):
    async def validate_provider():
        return await to_thread(
            checks.validate_provider, "p", "openai", provider.url, provider.api_key, "small"
        )

    provider.model_fields["small"] = {"shutdown_date": "2999-01-14"}
    assert "shuts down on 2999-01-14" in await validate_provider()
    provider.context_tokens = 4096
    for quirk, expected_text in (("no tools", "cannot use tools"), ("ollama", "OLLAMA_CONTEXT_LENGTH")):
        provider.quirks.clear()
        provider.quirks.add(quirk)
        with pytest.raises(checks.InvalidValueError, match=expected_text):
            await validate_provider()


def test_only_usable_models_are_offered_and_deprecated_ones_last():
    models = [
        ModelInfo("ending", is_deprecated=True),
        ModelInfo("text-embedding-4"),
        ModelInfo("tiny", context_tokens=4096),
        ModelInfo("newest"),
        ModelInfo("older"),
    ]
    assert list_usable_models(models) == ["newest", "older", "ending"]


async def test_web_page_is_rejected_as_provider(app):
    with pytest.raises(checks.InvalidValueError, match="web page"):
        await to_thread(checks.validate_provider, "p", "openai", f"{app.origin}/v1", "sk-any", "small")


async def test_bot_is_identified_without_listening(http, platform):
    bot = platform.add_bot()
    bot_info = await checks.check_bot(http, platform.name, bot.credential)
    assert (bot_info.id, bot_info.name, bot_info.configuration_error) == (bot.id, bot.name, "")
    assert bot.id in bot_info.chat_link or bot_info.chat_link == f"https://t.me/{bot.name}"
    assert (f"client_id={bot.id}&scope=bot" in bot_info.invite_link) == (platform.name == "discord")
    assert await to_thread(checks.validate_bot, platform.name, bot.credential) is None
    assert platform.get_requests("listen") == []


async def test_invalid_credential_is_rejected_and_not_printed(platform):
    bot = platform.add_bot()
    platform.revoke_credential(bot)
    for credential in (bot.credential, "not/a?token"):
        with pytest.raises(checks.InvalidValueError, match=platform.name.title()) as error_info:
            await to_thread(checks.validate_bot, platform.name, credential)
        assert credential[-10:] not in str(error_info.value)


@pytest.mark.parametrize("fault", ["429", "502", "504", "drop", "hold"])
async def test_platform_failure_returns_warning(platform, fault):
    bot = platform.add_bot()
    platform.inject_fault("open", fault, count=9)
    warning = await to_thread(checks.validate_bot, platform.name, bot.credential)
    assert warning.startswith(platform.name.title())
    assert bot.credential[-10:] not in warning


async def test_bot_configuration_error_is_reported(platform, monkeypatch):
    bot = platform.add_bot()
    if platform.name == "telegram":
        platform.set_webhook(bot, "https://elsewhere.example/hook")
    elif platform.name == "slack":
        bot.scopes.remove("im:history")
    else:
        monkeypatch.setitem(validation.APPLICATION, "interactions_endpoint_url", "https://elsewhere.example")
    expected_texts = {
        "telegram": "deleteWebhook",
        "slack": "lacks im:history.",
        "discord": "Interactions Endpoint",
    }
    assert expected_texts[platform.name] in await to_thread(
        checks.validate_bot, platform.name, bot.credential
    )


@pytest.mark.parametrize("platform_name", ["slack"])
async def test_slack_error_names_invalid_token(platform):
    app_token, bot_token = platform.add_bot().credential.split()
    assert await to_thread(checks.validate_bot, "slack", f"{bot_token} {app_token}") is None
    for credential, kind in ((f"{app_token}0 {bot_token}", "xapp"), (f"{app_token} {bot_token}0", "xoxb")):
        with pytest.raises(checks.InvalidValueError, match=f"refuses the {kind}- token"):
            await to_thread(checks.validate_bot, "slack", credential)


def test_slack_link_contains_manifest():
    query = parse_qs(urlsplit(load_onboarding("slack").SETUP_INSTRUCTIONS.link).query)
    manifest = Path(__file__).parents[3] / "deploy/slack-manifest.json"
    assert json.loads(query["manifest_json"][0]) == json.loads(manifest.read_bytes())
