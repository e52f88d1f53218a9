"""The platform registry and its credential formats."""

import subprocess
import sys

import pytest

from common import platforms
from common.adapter import BotConfigurationError
from common.platforms.slack.spec import find_missing_scopes, parse_tokens
from tests.support.cli_host import API_KEY, BOT_CREDENTIALS, MCP_TOKEN
from tests.support.harness import ROOT


def test_import_loads_no_http_client_renderer_or_onboarding():
    script = "import sys, common.platforms; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"aiohttp", "markdown_it", "common.markup"} & set(modules)
    assert not [module for module in modules if module.endswith((".renderer", ".onboarding"))]


@pytest.mark.parametrize("platform_name", platforms.PLATFORM_NAMES)
def test_credential_identifies_its_platform(platform_name):
    assert platforms.detect_platform(BOT_CREDENTIALS[platform_name]) is platforms.get_platform(platform_name)


@pytest.mark.parametrize("secret", [API_KEY, MCP_TOKEN, "header.payload.signature", ""])
def test_api_key_is_not_classified_as_bot_credential(secret):
    assert not platforms.is_bot_credential(secret)


@pytest.mark.parametrize("credential", ["xapp-1-a xoxb-2", "xoxb-2\nxapp-1-a", "xapp-1.a xoxb-2.b"])
def test_slack_credential_accepted_by_cli_is_accepted_by_worker(credential):
    assert platforms.detect_platform(credential).name == "slack"
    tokens = parse_tokens(credential)
    assert set(tokens.values()) == set(credential.split())
    assert all(token.startswith(kind) for kind, token in tokens.items())


@pytest.mark.parametrize("credential", ["xapp-1", "xoxb-1 xoxb-2", "xapp-1 xoxp-2", "xapp-1 xoxb-é"])
def test_malformed_slack_credential_is_rejected_by_cli_and_worker(credential):
    assert platforms.detect_platform(credential) is None
    assert platforms.guess_platform(credential).name == "slack"
    with pytest.raises(BotConfigurationError, match="two tokens"):
        parse_tokens(credential)


@pytest.mark.parametrize(
    ("secret", "expected_prefix"),
    [("xapp-1", "xoxb-"), ("xoxb-2", "xapp-"), ("xapp-1 xoxb-2", None), ("xapp-", None), ("1:a", None)],
)
def test_missing_token_prefix(secret, expected_prefix):
    assert platforms.get_missing_token_prefix(secret) == expected_prefix


@pytest.mark.parametrize(
    ("scopes_header", "expected_scopes"),
    [(None, []), ("im:history, chat:write", []), ("chat:write,users:read", ["im:history"])],
)
def test_missing_slack_scopes(scopes_header, expected_scopes):
    assert find_missing_scopes(scopes_header) == expected_scopes
