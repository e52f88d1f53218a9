"""`otw-chat doctor`: runs every check concurrently, with a timeout. It changes no setting."""

import asyncio

from common.admin import checks
from common.admin.doctor import app, bots, host, models, report
from common.admin.doctor.context import Deadline, DoctorContext
from common.admin.doctor.results import CHECK_NAMES, CheckResult
from common.net.http import HttpClient
from common.state.paths import StatePaths

TIMEOUT_SECONDS = 3.5


def run_doctor(as_json: bool) -> int:
    """Run the checks, print their results and return the exit status."""
    results = collect_results(StatePaths.from_environment())
    has_passed = all(result.verdict != "failed" for result in results)
    if as_json:
        report.print_json_report(results, has_passed)
    else:
        report.print_text_report(results)
    return 0 if has_passed else 1


def collect_results(paths: StatePaths) -> list[CheckResult]:
    """Run the checks, and return their results in the order of `CHECK_NAMES`."""
    results = checks.run_check(lambda http: _run_checks(http, paths))
    return sorted(results, key=lambda result: CHECK_NAMES.index(result.check_name))


async def _run_checks(http: HttpClient, paths: StatePaths) -> list[CheckResult]:
    deadline = Deadline(TIMEOUT_SECONDS)
    snapshot = await host.load_snapshot(paths, deadline)
    if isinstance(snapshot, CheckResult):
        return [snapshot]
    context = DoctorContext(http=http, paths=paths, snapshot=snapshot, deadline=deadline)
    result_groups = await asyncio.gather(
        host.run_checks(context),
        app.run_checks(context),
        models.run_checks(context),
        bots.run_checks(context),
    )
    results = [result for group in result_groups for result in group]
    # If a bot failed its own check, the worker's error for that binding would only repeat the failure.
    failed_bot_names = {
        result.entity_name for result in results if (result.check_name, result.verdict) == ("bot", "failed")
    }
    return [
        result
        for result in results
        if not (result.check_name == "binding" and result.entity_name in failed_bot_names)
    ]
