"""Checks of each app, its MCP switch and its tokens."""

import asyncio
import time
from urllib.parse import urljoin

from common.admin import checks
from common.admin.checks.app import NO_MODULES_MESSAGE, ModuleLevels, format_wrong_server_message
from common.admin.doctor.context import DoctorContext
from common.admin.doctor.rejected_tokens import MAX_CONCURRENT_CHECKS, RejectedTokenCache
from common.admin.doctor.results import CheckResult, format_set_command
from common.admin.terminal import output
from common.errors import UserFacingError
from common.i18n.messages.mcp import MCP_DISABLED
from common.state.tokens import Token

_SKIPPED_MESSAGE = (
    "Not tried: more invalid tokens could lock everyone out of the app. Replace the rejected ones first."
)


async def run_checks(context: DoctorContext) -> list[CheckResult]:
    tokens_by_origin: dict[str, list[Token]] = {}
    for token in context.snapshot.tokens:
        tokens_by_origin.setdefault(urljoin(token.url, "/").rstrip("/"), []).append(token)
    rejected_tokens = RejectedTokenCache(context.paths)
    result_groups = await asyncio.gather(
        *(
            AppDiagnostics(context, rejected_tokens).run_checks(origin, tokens)
            for origin, tokens in tokens_by_origin.items()
        )
    )
    return [result for group in result_groups for result in group]


class AppDiagnostics:
    """Checks one app and the tokens that point to it."""

    def __init__(self, context: DoctorContext, rejected_tokens: RejectedTokenCache) -> None:
        self._context = context
        self._rejected_tokens = rejected_tokens
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_CHECKS)
        self._has_accepted_token = False
        self._is_mcp_disabled = False

    async def run_checks(self, origin: str, tokens: list[Token]) -> list[CheckResult]:
        app_result = await self._check_origin(origin)
        if app_result.verdict == "failed":
            return [app_result]
        token_outcomes = await asyncio.gather(*map(self._check_token, tokens))
        if self._is_mcp_disabled:
            return [app_result, CheckResult("mcp", "", "failed", str(MCP_DISABLED()))]
        results = [app_result]
        if self._has_accepted_token:
            results.append(CheckResult("mcp", "", "ok", "Switched on in the app."))
        for token, (verdict, message) in zip(tokens, token_outcomes, strict=True):
            results.append(CheckResult("token", token.name, verdict, message))
        return results

    async def _check_origin(self, origin: str) -> CheckResult:
        try:
            is_app = await self._context.deadline.run_with_timeout(
                f"The app at {origin}", checks.check_app(self._context.http, origin)
            )
        except UserFacingError as error:
            return CheckResult("app", "", "failed", str(error))
        if is_app:
            return CheckResult("app", "", "ok", f"OpenTraderWorld answers at {origin}.")
        return CheckResult("app", "", "warning", format_wrong_server_message(origin))

    async def _check_token(self, token: Token) -> tuple[output.Verdict, str]:
        if token.expires_at is not None and token.expires_at <= time.time():
            renew_command = format_set_command("token", token.name, "--secret --expires DATE")
            return "failed", f"It has expired. Renew it: {renew_command}."
        try:
            secret = await self._context.load_secret(token)
            return await self._context.deadline.run_with_timeout(
                "The app", self._send_token(token.url, secret)
            )
        except checks.InvalidTokenError as error:
            return "failed", f"{error} Then run {format_set_command('token', token.name, '--secret')}."
        except checks.InvalidValueError as error:
            return "failed", f"{error} Run {format_set_command('token', token.name, '--url URL')}."
        except UserFacingError as error:
            self._is_mcp_disabled |= error.code is MCP_DISABLED
            return "failed", str(error)

    async def _send_token(self, url: str, secret: str) -> tuple[output.Verdict, str]:
        """Send the token to the app, unless that could trigger the app's lockout."""
        async with self._semaphore:
            if cached_reason := self._rejected_tokens.get_reason(url, secret):
                raise checks.InvalidTokenError(cached_reason)
            if self._rejected_tokens.is_limit_reached():
                return "warning", _SKIPPED_MESSAGE
            try:
                levels = await checks.check_token(self._context.http, url, secret)
            except checks.InvalidTokenError as error:
                self._rejected_tokens.add_rejection(url, secret, str(error))
                raise
        self._has_accepted_token = True
        return _describe_levels(levels)


def _describe_levels(levels: ModuleLevels | None) -> tuple[output.Verdict, str]:
    if levels is None:
        return "ok", "Accepted."
    if not levels:
        return "warning", NO_MODULES_MESSAGE
    level_summaries = (
        f"{level_name} on {output.pluralise(len(modules), 'module')}"
        for level_name, modules in output.group_modules_by_level(levels).items()
    )
    return "ok", f"Accepted, with {', '.join(level_summaries)}."
