"""Completes and checks a trade's times. The app dates P&L by `exit_at`, and by `entry_at` without one."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from common.approval.draft import WriteDraft
from common.approval.plan import Action
from common.approval.trade_legs import list_exits, list_legs
from common.approval.validation import raise_problems
from common.approval.values import Row, is_same_value, parse_timestamp

MAX_CLOCK_SKEW = timedelta(days=1)


def default_entry_time(draft: WriteDraft) -> None:
    changes = draft.changes
    if times := list_times(changes.get("entries") or ()):
        changes["entry_at"] = min(times, key=get_sort_time)
    elif not (changes.get("exit_at") or list_times(changes.get("exits") or ())):
        draft.set_default("entry_at", draft.now.isoformat())


def get_fill_time(draft: WriteDraft, name: str) -> str | None:
    if name == "entries" and draft.action is Action.CREATE:
        return draft.changes.get("entry_at")
    if name != "entries" and draft.changes.get("exit_at"):
        return str(draft.changes["exit_at"])
    entry_time = parse_timestamp(draft.after.get("entry_at")) or draft.now
    if draft.action is Action.CREATE and entry_time.astimezone(draft.timezone).date() < draft.now.date():
        raise_problems(
            ["exit_at is required for a past trade that has an exit: its P&L is booked on that date."]
        )
    if name != "entries":
        draft.defaulted_fields.add("exit_at")
    return max(draft.now, entry_time).isoformat()


def complete_entry_time(draft: WriteDraft) -> None:
    """Open the trade at its earliest entry, if the write changes that entry's time."""
    old_entries, entries = (list_legs(row, "entries") for row in (draft.stored, draft.after))
    if (
        not draft.changes.get("entry_at")
        and old_entries
        and entries
        and all(leg.get("at") for leg in entries)
    ):
        time = min(list_times(entries), key=get_sort_time)
        old_time = min(list_times(old_entries), key=get_sort_time, default=None)
        if not is_same_value(time, old_time):
            draft.changes["entry_at"] = time


def complete_exit_time(draft: WriteDraft) -> None:
    """Book the P&L on the latest exit."""
    changes, trade = draft.changes, draft.after
    old_exits, exits = list_exits(draft.stored), list_exits(trade)
    had_exit, has_exit = (
        bool(legs) or (not row.get("advanced") and row.get("exit_price") is not None)
        for legs, row in ((old_exits, draft.stored), (exits, trade))
    )
    times = list_times(exits) if trade.get("advanced") else []
    if changes.get("exit_at"):
        if not has_exit:
            raise_problems(["exit_at alone leaves the trade open. Send exit_price too."])
        changes["exit_at"] = max([changes["exit_at"], *times], key=get_sort_time)
    elif had_exit and not has_exit:
        changes["exit_at"] = None
    elif times and not is_same_value(times, list_times(old_exits)):
        changes["exit_at"] = max(times, key=get_sort_time)
    elif has_exit and not had_exit:
        changes["exit_at"] = get_fill_time(draft, "exits")
    elif has_exit and "exit_at" in changes:
        raise_problems(["exit_at: null books the P&L on the entry date. To reopen, remove the exit."])


def check_times(draft: WriteDraft) -> None:
    times = {name: parse_timestamp(draft.after.get(name)) for name in ("entry_at", "exit_at")}
    changed_times = {name: time for name, time in times.items() if name in draft.changes}
    for index, leg in enumerate(draft.changes.get("entries") or ()):
        changed_times[f"entries[{index}].at"] = parse_timestamp(leg.get("at"))
    problems = [
        f"{name}: {time.isoformat()} is in the future. The time is now {draft.now.isoformat()}."
        for name, time in changed_times.items()
        if time and time > draft.now + MAX_CLOCK_SKEW
    ]
    entry_time, exit_time = times.values()
    if draft.changes.keys() & times.keys() and entry_time and exit_time and exit_time < entry_time:
        problems.append(f"exit_at ({exit_time.isoformat()}) is before entry_at ({entry_time.isoformat()}).")
    raise_problems(problems)


def list_times(legs: Sequence[Row]) -> list[str]:
    return [leg["at"] for leg in legs if leg.get("at")]


def get_sort_time(value: Any) -> datetime:
    return parse_timestamp(value) or datetime.min.replace(tzinfo=UTC)
