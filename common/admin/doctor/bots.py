"""The check of each enabled binding's bot."""

import asyncio

from common.admin import checks
from common.admin.doctor.context import DoctorContext
from common.admin.doctor.results import CheckResult, format_set_command
from common.errors import UserFacingError
from common.platforms import get_platform
from common.state.bindings import StoredBinding


async def run_checks(context: DoctorContext) -> list[CheckResult]:
    bindings = [binding for binding in context.snapshot.bindings if binding.enabled_since is not None]
    return await asyncio.gather(*(_build_result(context, binding) for binding in bindings))


async def _build_result(context: DoctorContext, binding: StoredBinding) -> CheckResult:
    try:
        return CheckResult("bot", binding.name, "ok", await _check_bot(context, binding))
    except UserFacingError as error:
        return CheckResult("bot", binding.name, "failed", str(error))


async def _check_bot(context: DoctorContext, binding: StoredBinding) -> str:
    credential, platform = await context.load_secret(binding), get_platform(binding.platform)
    try:
        bot_info = await context.deadline.run_with_timeout(
            platform.title, checks.check_bot(context.http, platform.name, credential)
        )
    except checks.InvalidValueError as error:
        set_command = format_set_command("binding", binding.name, "--secret")
        raise UserFacingError(f"{error} Then run {set_command}.") from None
    if bot_info.configuration_error:
        raise UserFacingError(bot_info.configuration_error)
    return f"{platform.title} identifies it as {bot_info.name}. {bot_info.configuration_note}".rstrip()
