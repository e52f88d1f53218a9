"""Says what a write does to which row: a headline, and the lines under it."""

from common.approval import field_lines, trade_summary
from common.approval.completion import REMINDER_TIME_FIELDS, get_reminder_start
from common.approval.draft import WriteDraft
from common.approval.field_lines import describe_field, format_amount, get_field_label
from common.approval.formatting import format_text
from common.approval.plan import Action
from common.approval.request import ToolRequest
from common.approval.row_lookup import get_label
from common.approval.values import SERVER_MANAGED_FIELDS, Row
from common.i18n import Message
from common.i18n.messages import resources as resource_messages
from common.i18n.messages import summary as messages
from common.resources import ResourceProfile

MAX_CHANGE_LINES = 30
MAX_ROW_LINES = 12
MAX_DELETED_ROW_LINES = 6
_HEADLINES = {
    Action.CREATE: messages.CREATE_HEADLINES,
    Action.UPDATE: messages.UPDATE_HEADLINES,
    Action.DELETE: messages.DELETE_HEADLINES,
}


def format_row_name(row: Row, profile: ResourceProfile | None) -> Message:
    """Return the row's quoted name. An operation is named by its asset's symbol."""
    return format_text(str(row.get(profile.label_fields[-1]) or "") if profile else get_label(row))


def build_headline(draft: WriteDraft, request: ToolRequest) -> Message:
    row = draft.before or draft.parent_row | draft.changes
    is_identified = draft.before or (draft.profile and draft.action is Action.CREATE)
    if not is_identified or not (draft.profile or get_label(row)):
        return messages.SEND_CALL(call=_format_title(request))
    name = format_row_name(row, draft.profile)
    if not draft.profile:
        return (messages.DELETE_ROW if draft.action is Action.DELETE else messages.UPDATE_ROW)(name=name)
    is_trade_update = draft.resource == "trades" and draft.action is Action.UPDATE
    template = trade_summary.get_trade_headline(draft) if is_trade_update else None
    return (template or _HEADLINES[draft.action][draft.resource])(name=name)


def build_details(draft: WriteDraft, dependents: dict[str, int]) -> list[Message]:
    if draft.action is Action.OTHER:
        return []
    if draft.action is Action.CREATE:
        lines = field_lines.truncate_lines(_describe_row(draft, draft.changes), MAX_ROW_LINES)
        return [*lines, messages.ALREADY_EXISTS()] if draft.before else lines
    if draft.before is None:
        return [messages.ROW_UNREADABLE()]
    if draft.action is Action.DELETE:
        lines = field_lines.truncate_lines(_describe_row(draft, draft.before), MAX_DELETED_ROW_LINES)
        return lines + _describe_dependents(draft, dependents)
    return field_lines.truncate_lines(_describe_update(draft), MAX_CHANGE_LINES) or [messages.NO_CHANGES()]


def _format_title(request: ToolRequest) -> str:
    return "".join(
        character if character.isascii() and character != "`" else "?" for character in request.title
    )


def _describe_row(draft: WriteDraft, row: Row) -> list[Message]:
    if not (profile := draft.profile):
        label_fields = [name for name, value in row.items() if value == get_label(row)]
        return field_lines.describe_fields(draft, row, [*SERVER_MANAGED_FIELDS, *label_fields])
    if profile.name == "trades":
        return trade_summary.describe_trade(draft, row)
    lines, hidden_fields = [], [profile.label_fields[-1]]
    if profile.name == "reminders" and (start := get_reminder_start(row)):
        hidden_fields += REMINDER_TIME_FIELDS
        lines.append(describe_field(draft, "start_at", start.isoformat()))
    if profile.name == "portfolio_operations" and (template := messages.OPERATIONS.get(row.get("side", ""))):
        hidden_fields += ["side", "quantity", "price", "currency"]
        price = format_amount(row.get("price"), row.get("currency") or draft.parent_row.get("currency"))
        lines.append(template(quantity=format_amount(row.get("quantity"), None), price=price))
    # Of a stored row, only the fields that the profile lists help to recognise it.
    names = dict.fromkeys([*profile.fields, *(row if draft.action is Action.CREATE else ())])
    lines += field_lines.describe_fields(
        draft, {name: row[name] for name in names if name in row}, hidden_fields
    )
    return lines + _describe_owner(draft)


def _describe_owner(draft: WriteDraft) -> list[Message]:
    """Name the portfolio or the watchlist that the row belongs to."""
    row = draft.parent_row | draft.stored
    return [
        describe_field(draft, name, row[name]) for name in ("portfolio_id", "watchlist_id") if row.get(name)
    ]


def _describe_update(draft: WriteDraft) -> list[Message]:
    if draft.resource == "trades":
        return trade_summary.describe_trade_changes(draft)
    if draft.resource != "reminders":
        return (_describe_owner(draft) if draft.profile else []) + field_lines.describe_changes(draft)
    old, new = (start and start.isoformat() for start in map(get_reminder_start, (draft.stored, draft.after)))
    lines = list(field_lines.iter_change_lines(draft, "start_at", get_field_label("start_at"), old, new))
    lines += field_lines.describe_changes(draft, REMINDER_TIME_FIELDS if lines else ())
    may_fire_again = draft.stored.get("fired_count") and old == new and draft.after.get("active")
    return [*lines, messages.REMINDER_RESTARTS()] if may_fire_again else lines


def _describe_dependents(draft: WriteDraft, dependents: dict[str, int]) -> list[Message]:
    if not draft.profile:  # Neither the catalog nor the row shows what else a delete removes.
        lines = [
            messages.POSSIBLE_DEPENDENTS(
                resource=get_field_label(name, is_profiled=False), row_count=row_count
            )
            for name, row_count in dependents.items()
        ]
        return [*(lines or [messages.UNKNOWN_DEPENDENTS()]), messages.IRREVERSIBLE()]
    lines = [
        (messages.DELETED_DEPENDENTS if cascade.effect == "delete" else messages.UNLINKED_DEPENDENTS)(
            resource=resource_messages.PLURAL_NAMES[cascade.name](), row_count=dependents[cascade.name]
        )
        for cascade in draft.profile.cascades
        if cascade.name in dependents
    ]
    return [*lines, messages.IRREVERSIBLE()] if lines else []
