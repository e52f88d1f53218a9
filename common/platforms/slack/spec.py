"""Slack's origin, credential format, app manifest and scopes."""

import json
import re
from pathlib import Path
from typing import Any, Literal

from common.adapter import BotConfigurationError
from common.platforms.types import PlatformSpec

TokenKind = Literal["xapp", "xoxb"]  # The app-level token and the bot token.

SLACK = PlatformSpec(
    name="slack",
    title="Slack",
    origin="https://slack.com",
    library_module="slack_bolt",
    icon_path="M10 5 8.5 19M15.5 5 14 19M5.5 9.5h14M4.5 14.5h14",
    css_color="light-dark(#b32a70, #f08bbd)",
    credential_pattern=r"xapp-[\w.-]+ xoxb-[\w.-]+",
    credential_description="both tokens, xapp-… and xoxb-…, with a space between",
    bot_id_pattern=r"(?<=xapp-\d-)A\w+",
    token_prefixes=("xapp-", "xoxb-"),
    vendor_prefixes=("xapp-", "xox"),
    typing_seconds=None,
    bot_wide_operations=("edit", "delete", "upload", "fetch", "check"),
    stream_updates_per_minute=24,  # chat.update allows about 50, and final text needs the rest.
    command_prefix="!",  # Slack's client intercepts slash commands.
)
MANIFEST: dict[str, Any] = json.loads(Path(__file__).with_name("manifest.json").read_bytes())
BOT_SCOPES = ("chat:write", "im:history")
LANGUAGE_SCOPE = "users:read"
OPTIONAL_SCOPE_PURPOSES = {
    "files:read": "to receive files",
    "files:write": "to send charts and CSV files",
    LANGUAGE_SCOPE: "to follow each sender's language",
}
FILE_DOMAINS = ("slack.com",)
SCOPES_HEADER = "x-oauth-scopes"
APP_TOKEN_FIX = "Make one with connections:write under Basic Information > App-Level Tokens."
_TOKEN_ERROR_PATTERN = (
    r"invalid_auth|not_authed|token_\w+|account_inactive|not_allowed_token_type|missing_scope"
)


def parse_tokens(credential: str) -> dict[TokenKind, str]:
    """Return both tokens of `credential`, which may list them in either order."""
    if not SLACK.is_valid_credential(credential):
        raise BotConfigurationError(
            "Slack needs two tokens, xapp-… and xoxb-…. Give both, with a space between."
        )
    app_token, bot_token = sorted(credential.split())
    return {"xapp": app_token, "xoxb": bot_token}


def is_token_error(error_code: str) -> bool:
    """Return whether the `error` field of a Web API response means that the token was rejected."""
    return bool(re.fullmatch(_TOKEN_ERROR_PATTERN, error_code))


def find_missing_scopes(scopes_header: str | None, scopes: tuple[str, ...] = BOT_SCOPES) -> list[str]:
    """Return the `scopes` that `scopes_header` omits, or none if Slack sent no such header."""
    if scopes_header is None:
        return []
    granted_scopes = re.split(", ?", scopes_header)
    return [scope for scope in scopes if scope not in granted_scopes]
