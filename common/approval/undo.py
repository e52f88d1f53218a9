"""Derives the call that undoes a write, or the reason why there is none. No I/O."""

from collections.abc import Collection
from typing import Any

from common.approval.batch_prompt import check_prompt_size
from common.approval.plan import Action, CompletedWrite, PlannedWrite, VerificationStatus
from common.approval.request import WRITE_TOOL, ToolRequest
from common.approval.summary import format_row_name
from common.approval.values import Row, list_different_fields
from common.approval.verification import list_unexpected_fields
from common.errors import ToolCallError, UserFacingError
from common.i18n import MessageTemplate
from common.i18n.messages import summary as messages
from common.resources import ResourceProfile, load_profiles

# The values, other than empty ones, that a new row has in the fields that only a PATCH sets.
_INITIAL_VALUES: dict[str, dict[str, Any]] = {
    "portfolios": {"digest": "off"},
    "portfolio_assets": {"recon_status": "ok", "div_frequency": "none"},
    "watchlists": {
        "refresh_secs": 900,
        "digest": "off",
        "digest_hour": 21,
        "columns": ["c24", "c3", "c7", "c30", "spark", "range52", "notes"],
    },
}
_ORDER_FIELD = "position"  # A recreated row goes to the end of its list.


class UndoDeclinedError(UserFacingError):
    """The write cannot be undone. `message` gives the reason."""


def build_decline(write: CompletedWrite, template: MessageTemplate, **values: object) -> UndoDeclinedError:
    plan, verification = write
    name = format_row_name(verification.after or plan.before or {}, load_profiles()[plan.resource])
    return UndoDeclinedError(template(name=name, **values))


def can_undo(write: CompletedWrite) -> bool:
    """Return whether `write` has an inverse call. A fresh read may still decline it."""
    try:
        build_inverse(write)
    except UndoDeclinedError:
        return False
    return True


def build_inverse(write: CompletedWrite) -> ToolRequest:
    """Return the inverse call. A POST has the whole deleted row, which `select_restored_fields` reduces."""
    plan, verification = write
    if not plan.resource or (plan.before is None and plan.action is not Action.CREATE):
        raise UndoDeclinedError(messages.UNDO_UNSUPPORTED(call=plan.request.title))
    if verification.status is not VerificationStatus.VERIFIED:
        raise UndoDeclinedError(messages.UNDO_UNVERIFIED(call=plan.request.title))
    profile, before, after = load_profiles()[plan.resource], plan.before or {}, verification.after or {}
    if plan.action is Action.CREATE:
        if before:
            raise build_decline(write, messages.UNDO_UPSERT)
        return ToolRequest(WRITE_TOOL, {"method": "DELETE", "path": profile.format_row_path(after["id"])})
    if plan.action is Action.DELETE:
        if plan.dependents:
            raise build_decline(write, messages.UNDO_CASCADE)
        if profile.parent and not before.get(profile.parent_field):
            raise build_decline(write, messages.UNDO_UNRESTORABLE, field_names=profile.parent_field)
        path = profile.format_create_path(before.get(profile.parent_field, ""))
        return ToolRequest(WRITE_TOOL, {"method": "POST", "path": path, "body": before})
    names = list_different_fields(before, after, plan.compared_fields)
    body = {name: before[name] for name in names}
    if lost_names := list_ignored_nulls(profile, body):
        raise build_decline(write, messages.UNDO_UNRESTORABLE, field_names=", ".join(lost_names))
    return ToolRequest(WRITE_TOOL, {"method": plan.request.method, "path": plan.request.path, "body": body})


def select_restored_fields(write: CompletedWrite, accepted_fields: Collection[str]) -> Row:
    """Return the body that recreates a deleted row, or decline if a POST cannot set one of its values."""
    plan, row = write.plan, write.plan.before or {}
    profile = load_profiles()[plan.resource]
    initial_values = _INITIAL_VALUES.get(plan.resource, {}) | {"hist_currency": row.get("currency")}
    lost_names = [
        name
        for name in plan.compared_fields
        if name not in accepted_fields and name not in (_ORDER_FIELD, *profile.label_fields)
        if row[name] and row[name] != initial_values.get(name)
    ]
    if lost_names:
        raise build_decline(write, messages.UNDO_UNRESTORABLE, field_names=", ".join(lost_names))
    return {name: value for name, value in row.items() if name in accepted_fields and value is not None}


def check_inverse(write: CompletedWrite, inverse: PlannedWrite) -> None:
    """Decline if `inverse`, planned from a fresh read, would also revert or delete somebody's later work."""
    if inverse.dependents:
        raise build_decline(write, messages.UNDO_DEPENDENTS)
    expected_row = write.verification.after
    if inverse.before is not None and (
        expected_row is None or list_unexpected_fields(expected_row, inverse.before, inverse.compared_fields)
    ):
        raise build_decline(write, messages.UNDO_ROW_CHANGED)
    try:
        check_prompt_size(inverse)
    except ToolCallError:
        raise build_decline(write, messages.UNDO_TOO_LARGE) from None


def list_ignored_nulls(profile: ResourceProfile, changes: Row) -> list[str]:
    """List the nulls in `changes` that a merging endpoint reads as "keep"."""
    if profile.update_mode != "merge":
        return []
    return [name for name, value in changes.items() if value is None and name not in profile.nullable_fields]
