"""The listing and removal of senders' notes."""

from dataclasses import dataclass

from common.admin.operations import records
from common.errors import UserFacingError
from common.state import audit, notes, senders
from common.state.audit import AuditKind
from common.state.database import Database


@dataclass(frozen=True, slots=True)
class NoteInfo:
    binding: str
    sender: str  # The platform's user id.
    slug: str
    content: str
    untrusted: bool  # Whether it was written after untrusted content.


def list_notes(database: Database, binding: str | None = None) -> list[NoteInfo]:
    """Return the notes of `binding`, or of all bindings if it is None."""
    binding_id = None if binding is None else records.find_binding(database, binding).id
    return [
        NoteInfo(
            binding=actor.binding_name or "",
            sender=actor.user_id or "",
            slug=note.slug,
            content=note.content,
            untrusted=bool(note.has_untrusted_content),
        )
        for sender_id, actor in senders.list_sender_actors(database, binding_id).items()
        for note in notes.list_notes(database, sender_id)
    ]


def remove_note(database: Database, binding: str, user_id: str, slug: str) -> str:
    """Delete the note, and return the stored spelling of `slug`."""
    slug = notes.normalise_slug(slug)
    with database.begin_transaction(durable=True):
        binding_id = records.find_binding(database, binding).id
        for sender_id, actor in senders.list_sender_actors(database, binding_id).items():
            is_match = (actor.user_id or "").lower() == user_id.strip().lower()
            if is_match and notes.delete_note(database, sender_id, slug):
                audit.record_event(database, AuditKind.SETTING, f"note remove {slug}", actor)
                return slug
    raise UserFacingError("That sender has no such note. `otw-chat note list` shows the ids and the slugs.")
