"""Live checks of the app, tokens, providers and bots. None of them affects a running worker.

Each `check_*` coroutine returns its result or raises `UserFacingError`, which is an `InvalidValueError` if a
retry cannot succeed. The caller sets the timeout with `run_with_timeout`. Each `validate_*` function is a
blocking form with a short timeout.
"""

from common.admin.checks.app import InvalidTokenError, check_app, check_token, find_app
from common.admin.checks.bots import check_bot
from common.admin.checks.execution import CheckTimeoutError, InvalidValueError, run_check, run_with_timeout
from common.admin.checks.preflight import validate_bot, validate_provider, validate_token
from common.admin.checks.providers import InvalidApiKeyError, check_model, check_provider

__all__ = [
    "CheckTimeoutError",
    "InvalidApiKeyError",
    "InvalidTokenError",
    "InvalidValueError",
    "check_app",
    "check_bot",
    "check_model",
    "check_provider",
    "check_token",
    "find_app",
    "run_check",
    "run_with_timeout",
    "validate_bot",
    "validate_provider",
    "validate_token",
]
