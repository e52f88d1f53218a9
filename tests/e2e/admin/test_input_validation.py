"""Pasted input is normalised, or rejected with an error that names the cause."""

from datetime import date
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.admin.operations import bindings, config, credentials, dates, personas, tokens, validation
from common.errors import UserFacingError
from tests.support.cli_host import BOT_CREDENTIALS, MCP_TOKEN, UNREACHABLE_URL

PASTE_TEMPLATES = [
    "  {} ",
    '"{}"',
    "'{}'\r\n",
    "\ufeff{}\n",
    "“{}”",
    "`{}`",
    "Bearer {}",
    "Bot {}",
    "Authorization: Bearer '{}'",
    "{}\u200b",
]


@pytest.mark.parametrize("template", [*PASTE_TEMPLATES, "TOKEN={}", 'export MY_API_KEY="{}"\n'])
def test_pasted_credentials_are_normalised(template):
    assert credentials.parse_token(template.format(MCP_TOKEN)).text == MCP_TOKEN
    for platform, credential in BOT_CREDENTIALS.items():
        assert credentials.parse_bot_credential(template.format(credential)) == (
            platform,
            credentials.Secret(credential),
        )


@pytest.mark.parametrize(
    "secret",
    [MCP_TOKEN, f"OTW_TOKEN={MCP_TOKEN}", BOT_CREDENTIALS["telegram"], *BOT_CREDENTIALS["slack"].split()],
)
def test_app_token_or_bot_credential_is_rejected_as_provider_key(secret):
    with pytest.raises(UserFacingError, match="Give the provider's API key"):
        credentials.parse_provider_key(secret)


def test_bot_prefix_and_slack_token_order_are_normalised():
    assert (
        credentials.parse_bot_credential(f"bot{BOT_CREDENTIALS['telegram']}")[1].text
        == BOT_CREDENTIALS["telegram"]
    )
    app_token, bot_token = BOT_CREDENTIALS["slack"].split()
    for separator in (" ", "\r\n", ", ", '" "', ",", ";", '","', "\nBearer "):
        for first, second in ((app_token, bot_token), (bot_token, app_token)):
            assert (
                credentials.parse_bot_credential(first + separator + second)[1].text
                == BOT_CREDENTIALS["slack"]
            )
    for key in ("user,pass;word", "KEY=", "A_KEY=="):
        assert credentials.parse_provider_key(key).text == key
    with pytest.raises(UserFacingError, match="both tokens"):
        credentials.parse_bot_credential(bot_token)


@pytest.mark.parametrize(
    "raw_input",
    ["nas:5454", "http://nas:5454/", " <HTTP://NAS:5454/api/mcp/> ", "nas:5454/api", "nas:5454/API/MCP"],
)
def test_app_url_is_normalised(raw_input):
    assert validation.parse_app_url(raw_input) == "http://nas:5454/api/mcp"


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1/messages"])
def test_provider_url_is_normalised(path):
    assert validation.parse_provider_url(f"llm.example.com{path}") == "https://llm.example.com/v1"


@pytest.mark.parametrize(
    ("raw_input", "expected_error"),
    [
        ("http://8.8.8.8", "public address"),
        ("https://me:pass@nas", "user name or password"),
        ("https://nas/?key=1", r"no \? or #"),
        (f"https://nas/{MCP_TOKEN}", "hold a secret"),
        ("http//nas", "not an http"),
        ("nas:port", "not an http"),
        ("", "not an http"),
    ],
)
def test_invalid_url_is_rejected(raw_input, expected_error):
    with pytest.raises(UserFacingError, match=expected_error):
        validation.parse_app_url(raw_input)


@pytest.mark.parametrize(
    "raw_input",
    [
        *("2030-09-25", "2030/9/25", "20300925", "25.09.2030", "9/25/2030", "25-Sep-2030", "25 Sept 2030"),
        *("September 25th, 2030", " '2030-09-25 14:00' ", "2030-09-24T23:30:00Z"),
    ],
)
def test_date_formats_are_parsed(raw_input):
    assert dates.parse_date(raw_input, ZoneInfo("Europe/Paris")) == date(2030, 9, 25)


@pytest.mark.parametrize("raw_input", ["2030-02-30", "25/09/30", "tomorrow", "9999-12-31", "03/04/2030"])
def test_invalid_or_ambiguous_date_is_rejected(raw_input):
    with pytest.raises(UserFacingError, match="Write"):
        dates.parse_date(raw_input, None)


@given(st.text() | st.text("0123456789-/.:[]%@ TZ+htps"))
def test_arbitrary_text_is_parsed_or_raises_a_user_facing_error(raw_input):
    parsers = (
        validation.parse_name,
        validation.parse_app_url,
        validation.parse_provider_url,
        credentials.parse_bot_credential,
        lambda text: dates.parse_date(text, None),
    )
    for parse in parsers:
        try:
            parsed = parse(raw_input)
        except UserFacingError:
            continue
        if parse in (validation.parse_name, validation.parse_app_url):
            assert parse(parsed) == parsed


def test_name_lookup_ignores_case_and_unicode_composition(host):
    with host.open_database() as database:
        personas.add_persona(database, " Émile  Z ", prompt="Be brief.")
        assert bindings.update_binding(database, "PHONE", persona="e\u0301mile z").record.persona == "Émile Z"
        with pytest.raises(UserFacingError, match="exists already"):
            personas.add_persona(database, "émile z", prompt="Be long.")


def test_token_keeps_its_last_day_after_a_timezone_change(host):
    with host.open_database() as database:
        config.update_setting(database, "timezone", "pacific/auckland")
        tokens.update_token(database, "desk", expires="2999-06-30")
        config.update_setting(database, "timezone", "america/los angeles")
        assert tokens.list_tokens(database)[0].expires == "2999-06-30"


def test_renewed_credential_is_detected_as_the_same_bot(host):
    with host.open_database() as database:
        tokens.add_token(database, "other", "another-token", url=UNREACHABLE_URL, is_external=True)
        with pytest.raises(UserFacingError, match="already serves the binding phone"):
            bindings.add_binding(database, "tablet", "700100200:Renewed", token="other")
