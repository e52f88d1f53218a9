"""The `pairing_codes` table. A code has six digits, is single-use, and is stored as a keyed hash."""

import json
import re
import secrets
import time
from collections import Counter
from dataclasses import dataclass, replace

from common.adapter import IncomingMessage
from common.state import audit, inbox, jobs, senders, settings
from common.state.audit import Actor, AuditKind, Outcome
from common.state.bindings import Binding, StoredBinding
from common.state.database import Database

MAX_ATTEMPTS_PER_SENDER = 5
MAX_TOTAL_ATTEMPTS = 50
_CODE_PATTERN = re.compile(r"[\s`*]*(?:[/!]start\s+)?([0-9]{3})[\s-]?([0-9]{3})[\s`*.]*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class UnexpiredCode:
    binding_id: int
    is_cancelled: bool
    expires_at: float


@dataclass(frozen=True, slots=True)
class _OpenCode:
    digest: bytes
    failed_attempts: Counter[str]  # By user id.


def extract_code(text: str | None) -> str | None:
    match = _CODE_PATTERN.fullmatch(text or "")
    return match[1] + match[2] if match else None


def issue_code(database: Database, binding: Binding | StoredBinding) -> tuple[str, float]:
    """Replace the binding's code, and return the new code and its expiry time."""
    code = f"{secrets.randbelow(10**6):06}"
    with database.begin_transaction(durable=True):
        expires_at = time.time() + 60 * settings.get_integer(database, "pairing-minutes")
        digest = database.keyring.compute_digest(database.key_id, f"{binding.id}:{code}")
        database.get_table("pairing_codes").insert(
            {"binding_id": binding.id, "digest": digest, "expires_at": expires_at}, replace=True
        )
        audit.record_event(database, AuditKind.PAIRING, "code issued", Actor(binding.name, binding.platform))
    return code, expires_at


def redeem_code(database: Database, binding: Binding, message: IncomingMessage, code: str) -> bool:
    """Pair the author of `message` and return True if `code` is correct. Otherwise count the attempt."""
    actor = Actor(binding.name, binding.platform, message.user_id)
    # Checked first without the write lock, which a flood of guesses must not be able to hold.
    if not _find_open_code(database, binding, message.user_id):
        return False
    with database.begin_transaction(durable=True):
        if not (open_code := _find_open_code(database, binding, message.user_id)):
            return False
        if _is_correct_code(database, binding, open_code, code):
            database.execute_sql("DELETE FROM pairing_codes WHERE binding_id = ?", binding.id)
            sender_id = senders.add_sender(database, binding.id, message)
            # As a job, the welcome is as reliable as any other reply. The code stays out of the file.
            start_message = replace(message, text="/start", is_forwarded=False, sent_at=time.time())
            inbox.record_message(database, sender_id, start_message)
            jobs.add_message_job(database, sender_id, start_message)
            audit.record_event(database, AuditKind.PAIRING, "paired", actor)
            return True
        failed_attempts = open_code.failed_attempts + Counter([message.user_id])
        is_cancelled = failed_attempts.total() >= MAX_TOTAL_ATTEMPTS
        database.execute_sql(
            "UPDATE pairing_codes SET digest = ?, misses = ? WHERE binding_id = ?",
            None if is_cancelled else open_code.digest,
            json.dumps(failed_attempts),
            binding.id,
        )
        outcome = Outcome.CODE_CANCELLED if is_cancelled else None
        audit.record_event(database, AuditKind.PAIRING, "wrong code", actor, outcome=outcome)
    return False


def is_open_code(database: Database, binding: Binding, message: IncomingMessage) -> bool:
    """Return whether `message` holds the correct code, without redeeming it or counting an attempt."""
    if not (code := extract_code(message.text)):
        return False
    open_code = _find_open_code(database, binding, message.user_id)
    return open_code is not None and _is_correct_code(database, binding, open_code, code)


def list_unexpired_codes(database: Database) -> list[UnexpiredCode]:
    return [
        UnexpiredCode(row["binding_id"], not row["digest"], row["expires_at"])
        for row in database.get_table("pairing_codes").rows_where("expires_at > ?", [time.time()])
    ]


def delete_all_codes(database: Database) -> None:
    with database.begin_transaction():
        database.get_table("pairing_codes").delete_where()


def _find_open_code(database: Database, binding: Binding, user_id: str) -> _OpenCode | None:
    """Return the binding's code, unless it is expired or cancelled, or `user_id` has no attempt left."""
    row = database.fetch_one(
        "SELECT digest, misses FROM pairing_codes"
        " WHERE binding_id = ? AND digest NOT NULL AND expires_at > ?",
        binding.id,
        time.time(),
    )
    if not row:
        return None
    open_code = _OpenCode(row["digest"], Counter(json.loads(row["misses"])))
    return open_code if open_code.failed_attempts[user_id] < MAX_ATTEMPTS_PER_SENDER else None


def _is_correct_code(database: Database, binding: Binding, open_code: _OpenCode, code: str) -> bool:
    return database.keyring.is_matching_digest(open_code.digest, f"{binding.id}:{code}")
