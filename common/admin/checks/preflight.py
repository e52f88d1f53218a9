"""Quick validation of a value before it is stored.

Each function raises `InvalidValueError` for a value that is certainly invalid, returns a warning if the check
is inconclusive, and returns None if it passes. They block: from an event loop, use `asyncio.to_thread`.
"""

from common.admin.checks.app import NO_MODULES_MESSAGE, check_token
from common.admin.checks.bots import check_bot
from common.admin.checks.execution import Check, InvalidValueError, run_check, run_with_timeout
from common.admin.checks.providers import (
    PROBE_TIMEOUT_SECONDS,
    check_model,
    check_provider,
    find_model_warning,
)
from common.errors import UserFacingError
from common.net.http import HttpClient
from common.platforms import get_platform
from common.providers import ModelEndpoint, ProviderError

TIMEOUT_SECONDS = 2.5


def validate_token(url: str, secret: str) -> str | None:
    async def find_warning(http: HttpClient) -> str | None:
        return NO_MODULES_MESSAGE if await check_token(http, url, secret) == {} else None

    return _run_preflight("The app", find_warning)


def validate_provider(name: str, kind: str, url: str, api_key: str, model: str) -> str | None:
    """List the models, which shows quickly whether the server is up, and then probe `model` with a tool."""
    endpoint, subject = ModelEndpoint(name, kind, url, api_key, model), f"The provider {name}"

    async def find_warning(http: HttpClient) -> str | None:
        try:
            models = await run_with_timeout(TIMEOUT_SECONDS, subject, check_provider(http, endpoint))
        except ProviderError as error:
            if not error.http_status:
                raise
            models = []  # A working API may have no list.
        await check_model(http, endpoint)
        return find_model_warning(models, model)

    return _run_preflight(subject, find_warning, PROBE_TIMEOUT_SECONDS)


def validate_bot(platform_name: str, credential: str) -> str | None:
    async def find_warning(http: HttpClient) -> str | None:
        return (await check_bot(http, platform_name, credential)).configuration_error or None

    return _run_preflight(get_platform(platform_name).title, find_warning)


def _run_preflight(
    subject: str, find_warning: Check[str | None], timeout_seconds: float = TIMEOUT_SECONDS
) -> str | None:
    try:
        return run_check(lambda http: run_with_timeout(timeout_seconds, subject, find_warning(http)))
    except InvalidValueError:
        raise
    except UserFacingError as error:
        return str(error)
