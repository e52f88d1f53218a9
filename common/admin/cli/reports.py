"""The read-only commands: `otw-chat status`, `doctor`, `audit` and `usage`."""

import shlex
import sys
from collections.abc import Iterable, Iterator

import click

from common.admin.cli import options, output
from common.admin.cli.base import CliCommand
from common.admin.operations import audit, usage
from common.admin.operations.status import BindingState, BindingStatus, get_status
from common.admin.terminal.output import escape_unprintable
from common.state.database import open_database

MAX_DETAIL_CHARS = 100
_STATE_COLOURS = {
    BindingState.CONNECTED: "green",
    BindingState.STOPPED: "red",
    BindingState.BLOCKED: "red",
    BindingState.NO_WORKER: "red",
}
_binding_option = click.option(
    "--binding",
    metavar="NAME",
    shell_complete=options.build_name_completer("binding"),
    help="Only this binding.",
)


@click.command("status", cls=CliCommand, epilog="otw-chat status\notw-chat status --json")
@options.json_option
def show_status(as_json: bool) -> None:
    """Show the switch, and each binding's state, reason and senders."""
    with open_database() as database:
        status = get_status(database)
    if as_json:
        return output.print_json(status)
    output.print_message(
        "The switch is on." if status.on else "The switch is off. Turn it on with `otw-chat on`."
    )
    if not status.bindings:
        output.print_message("Nothing is set up yet. Run `otw-chat setup`.")
    for binding in status.bindings:
        _print_binding_status(binding)
        _print_pairing_status(binding)
    return None


def _print_binding_status(binding: BindingStatus) -> None:
    styled_name = click.style(escape_unprintable(binding.name), bold=True)
    bot_label = escape_unprintable(f"{binding.platform} {binding.bot_name or ''}".strip())
    styled_state = click.style(binding.state, fg=_STATE_COLOURS.get(binding.state, "yellow"))
    if binding.is_failing:
        styled_state = click.style(f"{binding.state}, but the last message failed", fg="red")
    click.echo(f"\n{styled_name} ({bot_label}): {styled_state}")
    if binding.reason and binding.state != BindingState.OFF:
        output.print_line(f"  {binding.reason}")
    references = {
        "token": binding.token,
        "persona": binding.persona,
        "provider": binding.provider,
        "model": binding.model,
    }
    output.print_line(f"  Uses {', '.join(f'{kind} {name}' for kind, name in references.items() if name)}.")


def _print_pairing_status(binding: BindingStatus) -> None:
    for sender in binding.senders:
        output.print_line(
            f"  Sender {sender.id} ({sender.name}), paired {output.format_to_minute(sender.paired_at)}."
        )
    pair_command = f"`otw-chat pair {shlex.quote(binding.name)}`"
    if binding.pairing and binding.pairing.state == "open":
        output.print_line(f"  A pairing code is open until {output.format_to_minute(binding.pairing.until)}.")
    elif binding.pairing:
        output.print_message(
            f"  The pairing code was cancelled after too many wrong codes. Make another with {pair_command}."
        )
    elif not binding.senders:
        output.print_message(f"  Nobody is paired. Make a code with {pair_command}.")


@click.command("doctor", cls=CliCommand, epilog="otw-chat doctor")
@options.json_option
def run_diagnostics(as_json: bool) -> None:
    """Check everything live, and name the fix for each failure."""
    from common.admin.doctor import run_doctor

    sys.exit(run_doctor(as_json))


@click.command(
    "audit",
    cls=CliCommand,
    epilog="otw-chat audit --kind write --binding phone\notw-chat audit --json --limit 1000",
)
@_binding_option
@click.option(
    "--kind",
    metavar="KIND",
    shell_complete=options.build_choice_completer(audit.AUDIT_KINDS),
    help=f"{', '.join(audit.AUDIT_KINDS)}.",
)
@click.option("--sender", metavar="ID", help="Only this sender.")
@click.option("--before", type=int, metavar="ROW", help="Only rows older than this one.")
@click.option(
    "--limit",
    type=int,
    metavar="N",
    default=audit.DEFAULT_PAGE_ROWS,
    help=f"The maximum row count. Default: {audit.DEFAULT_PAGE_ROWS}.",
)
@options.json_option
def show_audit_trail(
    binding: str | None, kind: str | None, sender: str | None, before: int | None, limit: int, as_json: bool
) -> None:
    """Show the audit trail, newest first.

    It records pairings, changes of settings, refusals at the gate and every tool call. The JSON contains
    each detail in full.
    """
    row_count = last_id = 0

    def track_events(events: Iterable[audit.AuditEventInfo]) -> Iterator[audit.AuditEventInfo]:
        nonlocal row_count, last_id
        for event in events:
            row_count, last_id = row_count + 1, event.id
            yield event

    with open_database() as database:
        events = track_events(
            audit.iter_events(database, binding=binding, kind=kind, sender=sender, before=before, limit=limit)
        )
        if as_json:
            output.print_json_array(events)
        else:
            headers = ("row", "time", "kind", "binding", "sender", "what")
            output.print_table(headers, map(_format_audit_row, events), "There are no such rows.")
    if row_count == limit:
        output.print_note(f"For older rows, add --before {last_id}, or raise --limit.")


def _format_audit_row(event: audit.AuditEventInfo) -> tuple[object, ...]:
    time = output.format_to_second(event.at)
    return event.id, time, event.kind, event.binding, event.sender, _format_event(event)


def _format_event(event: audit.AuditEventInfo) -> str:
    tags = ", ".join(
        filter(None, (event.decision, event.outcome, f"{event.count} times" if event.count > 1 else ""))
    )
    detail = event.detail or ""
    if len(detail) > MAX_DETAIL_CHARS:
        detail = f"{detail[:MAX_DETAIL_CHARS]}…"
    return f"{event.action}{tags and f' [{tags}]'}{detail and f': {detail}'}"


@click.command("usage", cls=CliCommand, epilog="otw-chat usage --days 7 --binding phone")
@click.option(
    "--days", "day_count", type=click.IntRange(1, 36_500), metavar="N", default=30, help="Default: 30."
)
@_binding_option
@options.json_option
def show_usage(day_count: int, binding: str | None, as_json: bool) -> None:
    """Show model tokens per day, and any cost that was reported."""
    with open_database() as database:
        daily_usage = usage.list_daily_usage(database, days=day_count, binding=binding)
    if as_json:
        return output.print_json(daily_usage)
    active_days = [entry for entry in daily_usage if entry.tokens]
    rows = [_format_usage_row(entry.day, entry.tokens, entry.cost) for entry in active_days]
    if active_days:
        costs = [entry.cost for entry in active_days if entry.cost is not None]
        total_tokens = sum(entry.tokens for entry in active_days)
        rows.append(_format_usage_row("total", total_tokens, sum(costs) if costs else None))
    return output.print_table(("day", f"{'tokens':>13}", "cost"), rows, "No model was called in that time.")


def _format_usage_row(label: str, token_count: int, cost: float | None) -> tuple[str, str, str]:
    return label, f"{token_count:>13,}", "" if cost is None else f"{cost:.4f}"
