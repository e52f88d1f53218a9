"""Listing the audit trail."""

from collections.abc import Iterator
from dataclasses import dataclass

from common.admin.operations import dates, validation
from common.errors import UserFacingError
from common.state import audit, entities, settings
from common.state.audit import AuditKind
from common.state.database import Database

AUDIT_KINDS = tuple(kind.value for kind in AuditKind)
DEFAULT_PAGE_ROWS, MAX_PAGE_ROWS = 50, 100_000
BATCH_ROWS = 200


@dataclass(frozen=True, slots=True)
class AuditEventInfo:
    id: int
    at: str
    kind: str
    binding: str | None
    platform: str | None
    sender: str | None
    action: str
    detail: str | None
    decision: str | None
    outcome: str | None
    count: int


def list_events(
    database: Database,
    *,
    binding: str | None = None,
    kind: str | None = None,
    sender: str | None = None,
    before: int | None = None,
    limit: int = DEFAULT_PAGE_ROWS,
) -> list[AuditEventInfo]:
    """Return one page, newest first. For the next page, pass the last event's id as `before`."""
    _validate_limit(limit)
    events = audit.list_events(
        database,
        binding_name=binding and _resolve_binding_name(database, binding),
        kind=AuditKind(validation.parse_choice(kind, AUDIT_KINDS, "kind")) if kind else None,
        # Slack's user ids are upper case, and the other platforms' are digits.
        user_id=sender and validation.validate_text(sender, "sender").strip().upper(),
        before_id=before,
        limit=limit,
    )
    timezone = settings.get_timezone(database)
    return [
        AuditEventInfo(
            id=event.id,
            at=dates.format_timestamp(event.timestamp, timezone),
            kind=event.kind,
            binding=event.actor.binding_name,
            platform=event.actor.platform,
            sender=event.actor.user_id,
            action=event.action,
            detail=event.detail,
            decision=event.decision,
            outcome=event.outcome,
            count=event.count,
        )
        for event in events
    ]


def iter_events(
    database: Database, *, before: int | None, limit: int, **filters: str | None
) -> Iterator[AuditEventInfo]:
    """Yield the events of `list_events`, holding at most `BATCH_ROWS` in memory."""
    _validate_limit(limit)
    while limit and (events := list_events(database, before=before, limit=min(limit, BATCH_ROWS), **filters)):
        yield from events
        before, limit = events[-1].id, limit - len(events)


def _validate_limit(limit: int) -> None:
    if not 1 <= limit <= MAX_PAGE_ROWS:
        raise UserFacingError(f"A page holds 1 to {MAX_PAGE_ROWS:,} rows.")


def _resolve_binding_name(database: Database, raw_input: str) -> str:
    """Return the stored spelling of a binding's name. Any valid name passes: it may have been removed."""
    names = {validation.normalise_name(name): name for name in entities.list_names(database, "binding")}
    return names.get(validation.normalise_name(raw_input)) or validation.parse_name(raw_input)
