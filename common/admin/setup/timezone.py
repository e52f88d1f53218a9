"""The time zone step: stores the host's time zone, because a worker may run where the clock is in UTC."""

import warnings
from contextlib import suppress

import tzlocal

from common.admin.operations import config
from common.admin.setup import prompts
from common.admin.terminal import output
from common.errors import UserFacingError
from common.state import settings
from common.state.database import Database


def configure_timezone(database: Database) -> None:
    """Detect the time zone or ask for it, unless one is stored."""
    if settings.is_stored(database, "timezone"):
        return
    with (
        warnings.catch_warnings(action="ignore"),
        suppress(LookupError, ValueError, OSError, UserFacingError),
    ):
        # Servers and containers use UTC wherever their owners live, so UTC is not accepted without asking.
        if (zone_name := tzlocal.get_localzone_name()) and not zone_name.endswith("UTC"):
            config.update_setting(database, "timezone", zone_name)
    if not settings.get_timezone(database):
        label = "Your time zone, such as Europe/Paris"
        prompts.retry_until_valid(
            lambda: config.update_setting(database, "timezone", prompts.ask_text(label, "UTC"))
        )
    output.print_verdict("ok", f"The time zone is {settings.get_value(database, 'timezone')}.")
