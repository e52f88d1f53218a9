"""How to create a Slack app, and the live check of its two tokens."""

import json
from urllib.parse import quote

from common.adapter import BotConfigurationError
from common.net.http import HttpClient
from common.platforms.api import HttpResponse, request_json
from common.platforms.slack import spec
from common.platforms.types import BotInfo, SetupInstructions
from common.tasks import gather_pair

_ENCODED_MANIFEST = quote(json.dumps(spec.MANIFEST, separators=(",", ":")), safe=":,")
SETUP_INSTRUCTIONS = SetupInstructions(
    summary="Type `slack` here for a link that makes the app",
    steps=(
        "Open the link below, and create the app.",
        "Under Basic Information > App-Level Tokens, make a token with connections:write (xapp-…).",
        "Under OAuth & Permissions, install the app and copy its bot token (xoxb-…).",
    ),
    link=f"https://api.slack.com/apps?new_app=1&manifest_json={_ENCODED_MANIFEST}",
)
_TOKEN_FIXES: dict[spec.TokenKind, str] = {
    "xapp": spec.APP_TOKEN_FIX,
    "xoxb": "Install the app under OAuth & Permissions, and copy its Bot User OAuth Token.",
}


async def fetch_bot_info(http: HttpClient, origin: str, credential: str) -> BotInfo:
    """Verify both tokens and the bot's scopes, without opening a socket."""
    tokens = spec.parse_tokens(credential)

    async def call_method(method: str, token_kind: spec.TokenKind, required_field: str) -> HttpResponse:
        headers = {"Authorization": f"Bearer {tokens[token_kind]}"}
        response = await request_json(http, "POST", f"{origin}/api/{method}", headers)
        if spec.is_token_error(error_code := response.body.get("error", "")):
            raise BotConfigurationError(
                f"Slack refuses the {token_kind}- token ({error_code}). {_TOKEN_FIXES[token_kind]}"
            )
        if required_field not in response.body:
            raise KeyError(required_field)
        return response

    # The second call only issues a socket URL, which is not used.
    auth_response, _ = await gather_pair(
        call_method("auth.test", "xoxb", "user_id"), call_method("apps.connections.open", "xapp", "url")
    )
    bot, configuration_error = auth_response.body, ""
    scopes_header = auth_response.headers.get(spec.SCOPES_HEADER)
    if missing_scopes := spec.find_missing_scopes(scopes_header):
        configuration_error = (
            f"The bot lacks {' and '.join(missing_scopes)}. "
            "Add that under OAuth & Permissions, and reinstall the app."
        )
    return BotInfo(
        id=bot["user_id"],
        name=bot["user"],
        chat_link=f"https://slack.com/app_redirect?channel={bot['user_id']}&team={bot['team_id']}",
        configuration_error=configuration_error,
        configuration_note=_describe_optional_scopes(scopes_header),
    )


def _describe_optional_scopes(scopes_header: str | None) -> str:
    purposes = spec.OPTIONAL_SCOPE_PURPOSES
    missing_scopes = spec.find_missing_scopes(scopes_header, tuple(purposes))
    scope_list = " and ".join(f"{scope} ({purposes[scope]})" for scope in missing_scopes)
    return scope_list and f"Optional: add {scope_list} under OAuth & Permissions, and reinstall the app."
