"""/memory: lists the sender's notes, or deletes one."""

from common.agent.context import RunContext
from common.delivery.rendering import MessagePart, join_lines
from common.errors import UserFacingError
from common.i18n.messages import scheduling as messages
from common.markup import format_foreign_line
from common.state import audit, notes
from common.state.audit import AuditKind


async def manage_notes(run: RunContext, argument: str) -> list[MessagePart]:
    database, sender_id = run.database, run.identity.sender_id
    if not argument:
        lines = [
            messages.NOTE_LINE(slug=note.slug, content=format_foreign_line(note.content))
            for note in notes.list_notes(database, sender_id)
        ]
        return join_lines([*lines, "", messages.MEMORY_USAGE()]) if lines else [messages.NO_NOTES()]
    verb, _, name = argument.partition(" ")
    if verb.lower() not in ("delete", "remove", "forget") or not name:
        raise UserFacingError(messages.MEMORY_USAGE())
    if not notes.delete_note(database, sender_id, slug := notes.normalise_slug(name)):
        raise UserFacingError(messages.UNKNOWN_NOTE())
    audit.record_event(database, AuditKind.SETTING, f"note delete {slug}", run.identity.actor)
    return [messages.NOTE_DELETED(slug=slug)]
