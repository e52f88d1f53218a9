"""Checks of each provider's model, and of each model that a persona or a binding sets."""

import asyncio
from contextlib import suppress

from common.admin import checks
from common.admin.checks.providers import PROBE_TIMEOUT_SECONDS, find_model_warning
from common.admin.doctor.context import DoctorContext, ModelSetting
from common.admin.doctor.results import CheckResult
from common.admin.terminal.output import Verdict
from common.errors import UserFacingError
from common.providers import ModelClient, ModelEndpoint, ProviderError


async def run_checks(context: DoctorContext) -> list[CheckResult]:
    """Probe each provider and model once, because a probe costs tokens. Advice names the first setting."""
    settings: dict[tuple[int, str], ModelSetting] = {}
    for setting in context.snapshot.model_settings:
        settings.setdefault((setting.provider.id, setting.model), setting)
    return await asyncio.gather(*(_check_setting(context, setting) for setting in settings.values()))


async def _check_setting(context: DoctorContext, setting: ModelSetting) -> CheckResult:
    try:
        verdict, message = await _probe_model(context, setting)
    except UserFacingError as error:
        verdict, message = "failed", str(error)
    if setting.source.level == "provider":
        return CheckResult("provider", setting.provider.name, verdict, message)
    return CheckResult("model", f"{setting.source.level} {setting.source.name}", verdict, message)


async def _probe_model(context: DoctorContext, setting: ModelSetting) -> tuple[Verdict, str]:
    provider, client, models = setting.provider, ModelClient(context.http), []
    api_key = await context.load_secret(provider)
    if setting.model == provider.transcription_model:
        return (
            "warning",
            f"{setting.model} only transcribes, so it was not tried. Send a voice note to check it.",
        )
    endpoint = ModelEndpoint(
        provider.name, provider.kind, provider.url, api_key, setting.model, model_source=setting.source
    )
    with suppress(ProviderError):  # The probe gives the better error. Only a hung server ends the check here.
        models = await context.deadline.run_with_timeout("The provider", client.describe_models(endpoint))
    try:
        await checks.run_with_timeout(PROBE_TIMEOUT_SECONDS, "The provider", client.check_endpoint(endpoint))
    except checks.CheckTimeoutError:
        return (
            "warning",
            f"{setting.model} did not answer within {PROBE_TIMEOUT_SECONDS} seconds. It may be loading.",
        )
    if warning := find_model_warning(models, setting.model):
        return "warning", warning
    return "ok", f"{setting.model} answers a request with a tool."
