"""Provider options, and the checks of a model that is set on a persona or a binding."""

import json

import pytest

from common.admin.operations import config, providers, validation
from common.errors import UserFacingError
from tests.support.cli_host import UNREACHABLE_URL


def test_fallback_timeout_and_transcription_model_are_set_and_cleared(host):
    result = host.run_ok(
        f"provider add spare --kind openai --url {UNREACHABLE_URL} --model m --no-check"
        " --fallback LOCAL --timeout 45 --transcription-model whisper"
    )
    assert f"sent to local, at {UNREACHABLE_URL}/v1: the system prompt, the conversation" in result.stderr
    host.run_ok("config set default-provider spare")
    keys = ("default", "fallback", "timeout_seconds", "transcription_model")
    assert [host.run_json("provider list")[1][key] for key in keys] == [True, "local", 45, "whisper"]
    host.run_ok("provider set spare --fallback '' --timeout '' --transcription-model ''")
    assert [host.run_json("provider list")[1][key] for key in keys] == [True, None, None, None]
    with host.open_database() as database:
        providers.update_provider(database, "local", fallback="spare")
        providers.remove_provider(database, "spare")
        assert [(provider.default, provider.fallback) for provider in providers.list_providers(database)] == [
            (True, None)
        ]
        assert {setting.name: setting.value for setting in config.list_settings(database)}[
            "default-provider"
        ] == "auto"


@pytest.mark.parametrize(
    ("fields", "expected_text"),
    [
        ({"fallback": "Local"}, "its own fallback"),
        ({"fallback": "nobody"}, "no provider by that name"),
        ({"timeout": "0"}, "from 1 to"),
        ({"timeout": "s"}, "from 1 to"),
        ({"kind": "anthropic", "transcription_model": "whisper"}, "takes no audio"),
        ({"transcription_model": "AQ.Ab8RN6Kx0123456789abcdefghij"}, "looks like a secret"),
    ],
)
def test_invalid_provider_option_changes_nothing(host, fields, expected_text):
    before = host.dump_database()
    with host.open_database() as database, pytest.raises(UserFacingError, match=expected_text):
        providers.update_provider(database, "local", **fields)
    assert host.dump_database() == before


@pytest.mark.parametrize(
    "path", ["", "/", "/openai/deployments/d/chat/completions?api-version=2025-01-01-preview"]
)
def test_azure_endpoint_becomes_its_base(path):
    origin = "https://desk.openai.azure.com"
    assert validation.parse_provider_url(origin + path) == f"{origin}/openai/v1"


@pytest.mark.parametrize(("kind", "name"), [("binding", "bot1"), ("persona", "default")])
async def test_own_model_is_checked_when_set_and_by_the_doctor(system, kind, name):
    system.add_binding("telegram")
    exit_status, _, stderr = await system.run_cli(kind, "set", name, "--model", "typo")
    assert (exit_status, "no such model" in stderr) == (1, True)
    assert (await system.run_cli(kind, "set", name, "--model", "large"))[0] == 0
    assert system.provider.model_requests[-1].model == "large"
    await system.run_cli(kind, "set", name, "--model", "typo", "--no-check")
    report = json.loads((await system.run_cli("doctor", "--json"))[1])
    [result] = [entry for entry in report["checks"] if entry["check"] == "model"]
    assert result["verdict"] == "failed"
    assert f"`otw-chat {kind} set {name} --model ID`" in result["message"]
