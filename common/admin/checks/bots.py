"""The check of a bot's credential. Each platform's `onboarding` module makes the API calls."""

import aiohttp

from common.adapter import BotConfigurationError
from common.admin.checks.execution import InvalidValueError
from common.errors import UserFacingError
from common.net.http import HttpClient, resolve_platform_origin
from common.platforms import BotInfo, get_platform, load_onboarding


async def check_bot(http: HttpClient, platform_name: str, credential: str) -> BotInfo:
    """Verify `credential` and return its bot, without opening a poll, socket or session."""
    platform = get_platform(platform_name)
    origin = await resolve_platform_origin(platform.name, platform.origin)
    origin_variable = f"OTW_CHAT_{platform.name.upper()}_API"
    try:
        return await load_onboarding(platform.name).fetch_bot_info(http, origin, credential)
    except BotConfigurationError as error:
        raise InvalidValueError(error.message) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:  # Their text may contain the credential.
        raise UserFacingError(
            f"{platform.title} cannot be reached ({type(error).__name__}). "
            f"Check the network, HTTPS_PROXY and {origin_variable}."
        ) from None
    except (LookupError, TypeError):
        raise UserFacingError(
            f"{platform.title} gave no usable response. "
            f"If this persists, check HTTPS_PROXY and {origin_variable}."
        ) from None
