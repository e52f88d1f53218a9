"""Units of work, each stored before its trigger is acknowledged and deleted when it ends.

Only a waiting job may start. A job that is found running after a restart is reported, not run again.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from common.adapter import Attachment, AttachmentKind, IncomingMessage
from common.state.database import Database

# The stored key of each `IncomingMessage` field. The keys are a released format.
_PAYLOAD_KEYS = {
    "id": "id",
    "chat_id": "chat",
    "user_id": "sender",
    "user_name": "name",
    "text": "text",
    "sent_at": "sent_at",
    "is_direct": "direct",
    "is_human": "human",
    "is_edited": "edited",
    "is_forwarded": "forwarded",
    "reply_to_id": "reply_to",
    "forwarded_text": "forwarded_text",
    "quoted_text": "quoted_text",
    "is_quote_from_chat": "quote_from_chat",
    "has_unreadable_content": "unreadable",
    "has_redacted_secret": "redacted",
    "may_continue": "may_continue",
    "language": "language",
}


class JobPhase(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"


class JobTrigger(StrEnum):
    MESSAGE = "message"
    BUTTON = "button"
    SCHEDULE = "schedule"


@dataclass(frozen=True, slots=True)
class MessageJob:
    id: int
    message: IncomingMessage


@dataclass(frozen=True, slots=True)
class ButtonJob:
    """A press of a button that starts work, as opposed to one that answers the open approval prompt."""

    id: int
    data: str
    pressed_at: float


@dataclass(frozen=True, slots=True)
class ScheduleJob:
    id: int
    schedule_id: int
    due_at: float


Job = MessageJob | ButtonJob | ScheduleJob


def add_message_job(database: Database, sender_id: int, message: IncomingMessage) -> MessageJob:
    payload = {key: getattr(message, field) for field, key in _PAYLOAD_KEYS.items()}
    payload["attachments"] = [
        (item.kind, item.reference, item.name, item.media_type, item.size_bytes)
        for item in message.attachments
    ]
    return MessageJob(_add_job(database, sender_id, JobTrigger.MESSAGE, payload, message.id), message)


def add_button_job(database: Database, sender_id: int, data: str) -> ButtonJob:
    return ButtonJob(_add_job(database, sender_id, JobTrigger.BUTTON, {"data": data}), data, time.time())


def add_schedule_job(database: Database, sender_id: int, schedule_id: int, due_at: float) -> ScheduleJob:
    payload = {"schedule_id": schedule_id, "due_at": due_at}
    return ScheduleJob(_add_job(database, sender_id, JobTrigger.SCHEDULE, payload), schedule_id, due_at)


def list_jobs(database: Database, sender_id: int, phase: JobPhase) -> list[Job]:
    """Return the sender's jobs in `phase`, oldest first, except those that joined another job."""
    sql = "SELECT * FROM jobs WHERE sender_id = ? AND phase = ? AND parent_id IS NULL ORDER BY id"
    return [_parse_job(row) for row in database.fetch_all(sql, sender_id, phase)]


def list_joined_jobs(database: Database, parent: Job) -> list[Job]:
    return [
        _parse_job(row) for row in database.fetch_all("SELECT * FROM jobs WHERE parent_id = ?", parent.id)
    ]


def start_job(database: Database, job: Job, parent: Job | None = None) -> None:
    """Mark `job` as running. With a `parent`, it ends together with that job."""
    database.update_row("jobs", job.id, phase=JobPhase.RUNNING, parent_id=parent and parent.id)


def finish_job(database: Database, job: Job) -> None:
    database.execute_sql("DELETE FROM jobs WHERE id = ?", job.id)


def set_draft_ids(database: Database, job: Job, message_ids: Sequence[int]) -> None:
    database.update_row("jobs", job.id, draft_ids=json.dumps(message_ids))


def get_draft_ids(database: Database, job: Job) -> list[int]:
    return list(json.loads(database.fetch_value("SELECT draft_ids FROM jobs WHERE id = ?", job.id) or "[]"))


def delete_binding_jobs(database: Database, binding_id: int) -> None:
    sql = "DELETE FROM jobs WHERE sender_id IN (SELECT id FROM senders WHERE binding_id = ?)"
    database.execute_sql(sql, binding_id)


def delete_all_jobs(database: Database) -> None:
    database.execute_sql("DELETE FROM jobs")


def _add_job(
    database: Database, sender_id: int, trigger: JobTrigger, payload: object, message_id: int | None = None
) -> int:
    return database.insert_row(
        "jobs",
        sender_id=sender_id,
        created_at=time.time(),
        trigger=trigger,
        message_id=message_id,
        payload=json.dumps(payload),
    )


def _parse_job(row: Any) -> Job:
    payload = json.loads(row["payload"])
    if row["trigger"] == JobTrigger.BUTTON:
        return ButtonJob(row["id"], payload["data"], row["created_at"])
    if row["trigger"] == JobTrigger.SCHEDULE:
        return ScheduleJob(row["id"], payload["schedule_id"], payload["due_at"])
    fields = {field: payload[key] for field, key in _PAYLOAD_KEYS.items() if key in payload}
    attachments = tuple(
        Attachment(AttachmentKind(kind), *rest) for kind, *rest in payload.get("attachments", ())
    )
    return MessageJob(row["id"], IncomingMessage(**fields, attachments=attachments))
