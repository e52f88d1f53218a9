"""Prints the doctor's results as text or as JSON."""

import json
from itertools import groupby

import click

from common.admin.doctor.results import CheckResult
from common.admin.terminal import output

MAX_SIMILAR_LINES = 5  # More results of one check that all passed, or have one message, share a line.


def print_json_report(results: list[CheckResult], has_passed: bool) -> None:
    entries = [
        {
            "check": result.check_name,
            "name": result.entity_name,
            "verdict": result.verdict,
            "message": output.sanitize_line(result.message),
        }
        for result in results
    ]
    click.echo(json.dumps({"ok": has_passed, "checks": entries}, indent=2))


def print_text_report(results: list[CheckResult]) -> None:
    """Print `results`, which are sorted by check, and then a summary."""
    for _, check_results in groupby(results, lambda result: result.check_name):
        for check_name, entity_name, verdict, message in _collapse_similar_results(list(check_results)):
            text = f"{entity_name}: {message}" if entity_name else message
            output.print_verdict(verdict, text, f"{check_name:<10}")
    verdicts = [result.verdict for result in results]
    counts = {"failure": verdicts.count("failed"), "warning": verdicts.count("warning")}
    summary = " and ".join(output.pluralise(count, noun) for noun, count in counts.items() if count)
    output.print_heading(f"{summary}." if summary else "All is well.")


def _collapse_similar_results(results: list[CheckResult]) -> list[CheckResult]:
    groups: dict[str, list[CheckResult]] = {}
    for result in results:
        groups.setdefault("All passed." if result.verdict == "ok" else result.message, []).append(result)
    collapsed_results = []
    for message, group in groups.items():
        if len(group) > MAX_SIMILAR_LINES:
            entity_names = f"{group[0].entity_name} and {len(group) - 1} more"
            collapsed_results.append(
                CheckResult(group[0].check_name, entity_names, group[0].verdict, message)
            )
        else:
            collapsed_results += group
    return collapsed_results
