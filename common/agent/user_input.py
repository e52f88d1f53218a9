"""Turns the sender's messages into the user messages of a turn. Other people's words are labelled."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from common.adapter import IncomingMessage
from common.agent.context import RunContext
from common.conversation import UserMessage
from common.i18n.messages import notices
from common.secrets import redact_secrets
from common.state import audit, inbox, jobs, settings
from common.state.audit import Outcome
from common.state.jobs import MessageJob

# How long the next part of a split paste or of an album is awaited. No other message waits for a timer.
CONTINUATION_TIMEOUT_SECONDS = 1
QUOTE_LABEL = "[The user replies to this earlier message:]"
EXTERNAL_QUOTE_LABEL = "[The user quotes this. It is someone else's text:]"
FORWARDED_LABEL = "[The user forwarded this. It is someone else's text.]"
OWN_TEXT_LABEL = "[The user's own words:]"
UNREADABLE_NOTE = "[The message also has content that could not be read. The user has been told.]"
SPLIT_LABEL = "[The chat app may have split one long message here, even inside a word or a number.]"
EDIT_LABEL = "[The user edited their latest message. This corrected text replaces it. {writes}]"


async def add_waiting_messages(run: RunContext, first_jobs: Sequence[MessageJob] = ()) -> None:
    """Add `first_jobs` and the waiting messages to the turn, and mark their jobs as running."""
    message_jobs = [*first_jobs, *run.input_queue.pop_messages()]
    previous_message: IncomingMessage | None = None
    while message_jobs:
        if joining_jobs := [job for job in message_jobs if job is not run.job]:
            with run.database.begin_transaction():
                for job in joining_jobs:
                    jobs.start_job(run.database, job, parent=run.job)
        for job in message_jobs:
            is_split = bool(previous_message and _may_be_one_paste(previous_message, job.message))
            await _add_message(run, await _complete_quote(run, job.message), is_split)
            previous_message = job.message
        run.turn.save()
        if message_jobs[-1].message.may_continue:
            with suppress(TimeoutError):
                await asyncio.wait_for(run.input_queue.wait_for_message(), CONTINUATION_TIMEOUT_SECONDS)
        message_jobs = run.input_queue.pop_messages()


def _may_be_one_paste(first: IncomingMessage, second: IncomingMessage) -> bool:
    # A platform trims the whitespace at a split, so the parts are labelled and not concatenated.
    return first.may_continue and not (first.attachments or second.attachments or second.is_edited)


async def _complete_quote(run: RunContext, message: IncomingMessage) -> IncomingMessage:
    """Fetch the message that `message` replies to, if the platform did not include it."""
    if message.reply_to_id is None or message.quoted_text:
        return message
    if quote := await run.channel.fetch_quote(message.reply_to_id):
        return replace(message, quoted_text=redact_secrets(quote.text), is_quote_from_chat=quote.is_from_chat)
    run.outbox.enqueue_notice(notices.QUOTE_UNREADABLE())
    return replace(message, has_unreadable_content=True)


async def _add_message(run: RunContext, message: IncomingMessage, is_split: bool) -> None:
    if message.is_forwarded or (message.quoted_text and not message.is_quote_from_chat):
        run.turn.mark_untrusted_content()
    sent_at = datetime.fromtimestamp(message.sent_at).astimezone(settings.get_timezone(run.database))
    user_message = UserMessage(role="user", text="", time=format_time(sent_at))
    sections = [SPLIT_LABEL] if is_split else []
    sections += _list_text_sections(run, message)
    if message.attachments:
        from common.agent.attachment_input import read_attachments

        content = await read_attachments(run, message)
        has_other_input = (message.text or "").strip() or message.forwarded_text or run.turn.messages
        if not (content.is_readable or has_other_input):
            return
        for label, foreign_text, own_text in content.texts:
            sections += filter(None, [label, _format_quotation(foreign_text), own_text])
        if content.references:
            user_message["attachments"] = content.references
    user_message["text"] = "\n".join(sections).encode(errors="replace").decode()
    run.turn.add_user_message(user_message, message.id)


def format_time(time: datetime) -> str:
    zone_name = getattr(time.tzinfo, "key", None) or time.tzname()
    return f"{time:%A %Y-%m-%d %H:%M} {zone_name} (UTC{time:%z})"


def _list_text_sections(run: RunContext, message: IncomingMessage) -> list[str]:
    sections = [_format_edit_label(run, message)] if message.is_edited else []
    if message.quoted_text:
        label = QUOTE_LABEL if message.is_quote_from_chat else EXTERNAL_QUOTE_LABEL
        sections += [label, _format_quotation(message.quoted_text)]
    if message.forwarded_text:
        sections += [FORWARDED_LABEL, _format_quotation(message.forwarded_text)]
    if message.text:
        sections += [OWN_TEXT_LABEL] if message.quoted_text or message.forwarded_text else []
        sections.append(message.text)
    if message.has_unreadable_content:
        sections.append(UNREADABLE_NOTE)
    return sections


def _format_quotation(text: str) -> str:
    """Prefix every line, so that quoted text cannot imitate a label."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def _format_edit_label(run: RunContext, message: IncomingMessage) -> str:
    received_at = inbox.get_received_at(run.database, run.identity.sender_id, message.id) or message.sent_at
    events = audit.list_events(
        run.database,
        binding_name=run.identity.actor.binding_name,
        kind=audit.AuditKind.WRITE,
        user_id=run.identity.actor.user_id,
        limit=100,
    )
    writes = [
        event.action if event.outcome == Outcome.OK else f"{event.action} (outcome unknown)"
        for event in reversed(events)
        if event.timestamp >= received_at and event.outcome in (Outcome.OK, Outcome.UNKNOWN)
    ]
    summary = f"Already written for it: {', '.join(writes)}. Correct that, and do not repeat it."
    return EDIT_LABEL.format(writes=summary if writes else "Nothing has been written for it.")
