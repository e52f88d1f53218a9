"""Handles one binding's events: the gate, pairing, recording before acknowledgement, and catch-up."""

import asyncio
import logging
import sqlite3
import time
from dataclasses import replace

from common.adapter import ButtonPress, IncomingMessage, PlatformError, RateLimitError, UndeliverableError
from common.agent.discovery import McpClientCache
from common.agent.input_queue import InputQueue
from common.approval.manager import ApprovalManager
from common.delivery.channel import OutboundChannel
from common.delivery.connection import ConnectionHolder
from common.delivery.outbox import Outbox
from common.gate import rules
from common.gate.authorizer import SenderAuthorizer, SenderIdentity
from common.gate.rules import DenialReason, RateLimiter
from common.i18n import LocalizedText
from common.i18n.messages import notices
from common.runner.context import ChatContext, WorkerContext
from common.runner.language import LocaleResolver
from common.runner.notices import format_excerpt
from common.runner.session import ChatSession
from common.secrets import redact_secrets
from common.state import bindings, inbox, jobs, pairing, senders
from common.state.audit import Actor
from common.state.bindings import Binding
from common.state.senders import Sender
from common.tasks import BackgroundTasks, iter_backoff_delays

log = logging.getLogger(__name__)
CATCH_UP_TIMEOUT_SECONDS = 5  # New messages wait this long for missed ones.


class MessageDispatcher:
    def __init__(self, worker: WorkerContext, binding: Binding, holder: ConnectionHolder) -> None:
        self._worker, self._database, self._holder = worker, worker.database, holder
        self._binding_id, self._actor = binding.id, Actor(binding.name, binding.platform)
        self._mcp_clients, self._rate_limiter = McpClientCache(worker.database, worker.http), RateLimiter()
        self._sessions: dict[int, ChatSession] = {}  # By sender id.
        self._catch_up_tasks: dict[int, asyncio.Task[None]] = {}  # By sender id.
        self._background_tasks = BackgroundTasks()
        self._is_replaying = self._is_closed = False

    def on_connected(self) -> None:
        self._is_replaying = True  # A platform that replays its backlog does so in this loop iteration.
        asyncio.get_running_loop().call_soon(setattr, self, "_is_replaying", False)
        for sender in senders.list_binding_senders(self._database, self._binding_id):
            if sender.chat_id and not self._is_closed:
                if earlier_task := self._catch_up_tasks.get(sender.id):
                    earlier_task.cancel()
                session = self._get_session(sender, sender.chat_id)
                session.begin_catch_up()
                catch_up = self._catch_up(sender, sender.chat_id, session)
                self._catch_up_tasks[sender.id] = self._background_tasks.start_task(catch_up)

    def on_message(self, message: IncomingMessage) -> None:
        if not message.is_human:  # Slack and Discord echo each of the bot's own messages.
            return
        binding, sender = self._load_binding_and_sender(message.user_id)
        is_direct = rules.is_direct_message(message)
        if binding and sender and is_direct:
            self._record_message(binding, sender, message)
            return
        reason = rules.check_access(binding, time.time(), is_direct=is_direct, is_paired=False)
        if binding and reason is DenialReason.UNPAIRED and self._try_pairing(binding, message):
            return
        if reason:
            self._worker.denial_counts[self._actor, reason] += 1

    def on_button_press(self, press: ButtonPress) -> LocalizedText | None:
        binding, sender = self._load_binding_and_sender(press.user_id)
        session = self._sessions.get(sender.id) if sender and press.is_direct else None
        if reason := rules.check_access(
            binding, time.time(), is_direct=press.is_direct, is_paired=bool(sender)
        ):
            self._worker.denial_counts[self._actor, reason] += 1
            if not session or reason not in rules.TOKEN_DENIALS:
                return None
            session.recheck_access()  # This drops the prompt and reports the reason.
            return LocalizedText("")
        return session.receive_button_press(press) if session else None

    def start_due_work(self, user_id: str) -> None:
        sender = senders.find_sender(self._database, self._binding_id, user_id)
        if sender and (session := self._sessions.get(sender.id)):
            session.start_due_work()

    def recheck_access(self) -> None:
        """Apply changed settings to every session."""
        for sender_id, session in list(self._sessions.items()):
            if senders.is_paired(self._database, sender_id):
                session.recheck_access()
            else:
                self._background_tasks.start_task(self._sessions.pop(sender_id).close())

    async def close(self) -> None:
        """Close the sessions. Later messages are only recorded."""
        self._is_closed = True
        await asyncio.gather(
            self._background_tasks.close(), *(session.close() for session in self._sessions.values())
        )

    def _load_binding_and_sender(self, user_id: str) -> tuple[Binding | None, Sender | None]:
        binding = bindings.get_binding(self._database, self._binding_id)
        return binding, senders.find_sender(self._database, self._binding_id, user_id)

    def _record_message(self, binding: Binding, sender: Sender, message: IncomingMessage) -> None:
        """Store a paired sender's message, even if the gate is closed, so that they can be told later."""
        database = self._database
        if message.id <= sender.first_message_id:
            return
        if pairing.is_open_code(database, binding, message):  # A code must reach no model and no file.
            message = replace(message, text="/start")
        message = _redact_message(message)
        is_off = rules.check_switches(binding)
        if is_off:
            message = replace(message, sent_at=min(message.sent_at, time.time()))
        elif not self._is_replaying:
            # Its timestamp may be rounded down to before the switch went on, but it was not waiting then.
            message = replace(
                message, sent_at=message.sent_at + self._holder.platform.timestamp_resolution_seconds
            )
        session = None if is_off or self._is_closed else self._get_session(sender, message.chat_id)
        with database.begin_transaction(durable=True):
            is_new = inbox.record_message(database, sender.id, message)
            job = jobs.add_message_job(database, sender.id, message) if is_new else None
            if message.chat_id != sender.chat_id:
                senders.set_chat_id(database, sender.id, message.chat_id)
            if sender.id not in self._catch_up_tasks:
                senders.advance_cursor(database, sender.id, message.id)
        if session and job:
            session.receive_message(job)

    def _try_pairing(self, binding: Binding, message: IncomingMessage) -> bool:
        code = pairing.extract_code(message.text)
        latest_sent_at = message.sent_at + self._holder.platform.timestamp_resolution_seconds
        if (
            not code
            or message.is_edited
            or rules.check_message_age(binding, latest_sent_at, time.time()) is DenialReason.SENT_WHILE_OFF
        ):
            return False
        if not pairing.redeem_code(self._database, binding, message, code):
            return False
        log.info("%s: the user %s has paired.", binding.name, message.user_id)
        notice = notices.SENDER_PAIRED(
            name=format_excerpt(message.user_name or "?"), user_id=message.user_id, binding=binding.name
        )
        for sender in () if self._is_closed else senders.list_binding_senders(self._database, binding.id):
            if sender.user_id == message.user_id:
                self._get_session(sender, message.chat_id).resume_routing()
            elif sender.chat_id:
                self._get_session(sender, sender.chat_id).send_notice(notice)
        return True

    def _get_session(self, sender: Sender, chat_id: str) -> ChatSession:
        if sender.id not in self._sessions:
            actor = replace(self._actor, user_id=sender.user_id)
            identity = SenderIdentity(binding_id=self._binding_id, sender_id=sender.id, actor=actor)
            authorizer = SenderAuthorizer(self._database, identity)
            get_locale = LocaleResolver(self._database, sender.id).get_locale
            channel = OutboundChannel(self._holder, chat_id, authorizer.authorize_reply, get_locale)
            outbox = Outbox(self._database, identity, channel)
            chat = ChatContext(
                worker=self._worker,
                identity=identity,
                authorizer=authorizer,
                channel=channel,
                outbox=outbox,
                input_queue=InputQueue(),
                approvals=ApprovalManager(self._database, channel, outbox),
                mcp_clients=self._mcp_clients,
                rate_limiter=self._rate_limiter,
            )
            self._sessions[sender.id] = ChatSession(chat, sender.cursor)
        return self._sessions[sender.id]

    async def _catch_up(self, sender: Sender, chat_id: str, session: ChatSession) -> None:
        timeout_timer = asyncio.get_running_loop().call_later(
            CATCH_UP_TIMEOUT_SECONDS, session.resume_routing, True
        )
        delays = iter_backoff_delays()
        try:
            while True:
                try:
                    await self._record_missed_messages(sender, chat_id)
                    break
                except UndeliverableError as error:
                    log.warning("%s: missed messages cannot be fetched. %s", self._actor.binding_name, error)
                    break
                except (PlatformError, sqlite3.Error) as error:
                    log.warning(
                        "%s: missed messages cannot be fetched yet. %s", self._actor.binding_name, error
                    )
                    await asyncio.sleep(
                        error.retry_after_seconds if isinstance(error, RateLimitError) else next(delays)
                    )
        finally:
            timeout_timer.cancel()
        del self._catch_up_tasks[sender.id]
        session.resume_routing()

    async def _record_missed_messages(self, sender_at_connect: Sender, chat_id: str) -> None:
        connection = await self._holder.wait_for_connection()
        missed_messages = await connection.fetch_missed_messages(chat_id, sender_at_connect.cursor)
        binding, sender = self._load_binding_and_sender(sender_at_connect.user_id)
        if binding and sender and sender.id == sender_at_connect.id and missed_messages:
            for message in missed_messages:
                if message.user_id == sender.user_id and rules.is_direct_message(message):
                    self._record_message(binding, sender, message)
            senders.advance_cursor(self._database, sender.id, missed_messages[-1].id)


def _redact_message(message: IncomingMessage) -> IncomingMessage:
    """Remove the installation's own secrets, before the message is stored or reaches a model."""
    redacted = replace(
        message,
        text=message.text and redact_secrets(message.text),
        forwarded_text=redact_secrets(message.forwarded_text),
        quoted_text=redact_secrets(message.quoted_text),
    )
    return message if redacted == message else replace(redacted, has_redacted_secret=True)
