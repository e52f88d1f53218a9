"""Pairing codes, and the listing and removal of senders."""

import time
from dataclasses import dataclass

from common.admin.operations import dates, records
from common.errors import UserFacingError
from common.platforms import get_platform
from common.state import audit, pairing, senders, settings
from common.state.audit import Actor, AuditKind
from common.state.database import Database


@dataclass(frozen=True, slots=True)
class SenderInfo:
    id: str  # The platform's user id.
    name: str
    binding: str
    platform: str
    paired_at: str


@dataclass(frozen=True, slots=True)
class IssuedCode:
    binding: str
    platform: str
    bot_name: str | None
    code: str
    link: str | None  # Set if the platform has pairing links and the bot has connected once.
    until: str
    seconds_left: int
    expires_at: float  # It also distinguishes a code from the next one.


def list_senders(database: Database, binding: str | None = None) -> list[SenderInfo]:
    """Return the senders of `binding`, or of all bindings if it is None."""
    timezone = settings.get_timezone(database)
    binding_id = None if binding is None else records.find_binding(database, binding).id
    return [
        SenderInfo(
            id=user.user_id,
            name=user.user_name,
            binding=user.binding_name,
            platform=user.platform,
            paired_at=dates.format_timestamp(user.paired_at, timezone),
        )
        for user in senders.list_paired_users(database, binding_id)
    ]


def issue_pairing_code(database: Database, binding: str) -> IssuedCode:
    """Replace the code of `binding`. Only its hash is stored, so it cannot be displayed again."""
    with database.begin_transaction(durable=True):
        stored_binding = records.find_binding(database, binding)
        code, expires_at = pairing.issue_code(database, stored_binding)
    return IssuedCode(
        binding=stored_binding.name,
        platform=stored_binding.platform,
        bot_name=stored_binding.bot_name,
        code=code,
        link=get_platform(stored_binding.platform).build_pairing_link(stored_binding.bot_name, code),
        until=dates.format_timestamp(expires_at, settings.get_timezone(database)),
        seconds_left=round(expires_at - time.time()),
        expires_at=expires_at,
    )


def remove_sender(database: Database, binding: str, user_id: str) -> str:
    """Delete the sender and the conversation, and return the stored spelling of `user_id`."""
    query = user_id.strip().lower()
    with database.begin_transaction(durable=True):
        stored_binding = records.find_binding(database, binding)
        paired_ids = [user.user_id for user in senders.list_paired_users(database, stored_binding.id)]
        stored_id = next((paired_id for paired_id in paired_ids if paired_id.lower() == query), None)
        if not stored_id:
            fix = f"Choose from: {records.format_names(paired_ids)}." if paired_ids else "It has no senders."
            raise UserFacingError(f"Nobody with that id is paired to {stored_binding.name}. {fix}")
        senders.delete_sender(database, stored_binding.id, stored_id)
        actor = Actor(stored_binding.name, stored_binding.platform, stored_id)
        audit.record_event(database, AuditKind.PAIRING, "sender removed", actor)
    return stored_id
