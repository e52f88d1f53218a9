"""The platform registry: every platform fact that needs no platform library.

Every command imports it, so it loads only the `spec` modules. Renderers and onboarding load on demand.
"""

import re
from importlib import import_module
from typing import TYPE_CHECKING, cast

from common.platforms.discord.spec import DISCORD
from common.platforms.slack.spec import SLACK
from common.platforms.telegram.spec import TELEGRAM
from common.platforms.types import BotInfo, Onboarding, PlatformSpec, normalise_credential

if TYPE_CHECKING:
    from common.markup.document import Renderer

__all__ = [
    "PLATFORMS",
    "PLATFORM_NAMES",
    "BotInfo",
    "PlatformSpec",
    "detect_platform",
    "extract_bot_identifiers",
    "get_missing_token_prefix",
    "get_platform",
    "guess_platform",
    "is_bot_credential",
    "load_onboarding",
    "load_renderer",
    "normalise_credential",
]

PLATFORMS = (TELEGRAM, SLACK, DISCORD)
_PLATFORMS_BY_NAME = {platform.name: platform for platform in PLATFORMS}
PLATFORM_NAMES = tuple(_PLATFORMS_BY_NAME)


def get_platform(name: str) -> PlatformSpec:
    return _PLATFORMS_BY_NAME[name]


def load_renderer(name: str) -> "Renderer":
    """Import the renderer of the platform `name`, and of no other."""
    return cast("Renderer", import_module(f"{__name__}.{name}.renderer"))


def load_onboarding(name: str) -> Onboarding:
    """Import the setup instructions and the live check of the platform `name`. This imports aiohttp."""
    return cast(Onboarding, import_module(f"{__name__}.{name}.onboarding"))


def detect_platform(credential: str) -> PlatformSpec | None:
    """Return the platform whose format `credential` has."""
    return next((platform for platform in PLATFORMS if platform.is_valid_credential(credential)), None)


def guess_platform(credential: str) -> PlatformSpec | None:
    """Return the platform that a malformed `credential` was meant for, judging by its prefix."""
    return next((platform for platform in PLATFORMS if credential.startswith(platform.vendor_prefixes)), None)


def is_bot_credential(secret: str) -> bool:
    """Return whether `secret` is certainly all or part of a bot's credential, and not an API key."""
    return any(
        secret.startswith(platform.token_prefixes)
        or (platform.has_distinctive_credential and platform.is_valid_credential(secret))
        for platform in PLATFORMS
    )


def get_missing_token_prefix(secret: str) -> str | None:
    """Return the prefix of the token that is missing, if `secret` is one token of a credential with two."""
    if len(secret.split()) != 1:
        return None
    for platform in PLATFORMS:
        if secret.startswith(platform.token_prefixes) and secret not in platform.token_prefixes:
            return next(prefix for prefix in platform.token_prefixes if not secret.startswith(prefix))
    return None


def extract_bot_identifiers(credential: str) -> set[str]:
    """Return the tokens and the embedded ids of `credential`. Two credentials of one bot share one."""
    bot_ids = (bot_id for platform in PLATFORMS for bot_id in re.findall(platform.bot_id_pattern, credential))
    return {*credential.split(), *bot_ids}
