"""Owns a chat's approval prompts: sends one, waits for the decision, and displays the receipt."""

import asyncio
import math
import secrets
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from common.adapter import Button, IncomingMessage
from common.approval import replies
from common.approval.batch_prompt import Prompt
from common.approval.receipt import WriteOutcome, build_receipt
from common.approval.replies import PendingPrompt, ReplyKind
from common.delivery.channel import OutboundChannel
from common.delivery.outbox import Outbox
from common.delivery.rendering import MessagePart, join_lines
from common.i18n import Message
from common.i18n.messages import approval as messages
from common.state import approvals, settings
from common.state.audit import Outcome
from common.state.database import Database
from common.state.jobs import Job, MessageJob
from common.state.writes import WriteRecord

OUTCOME_RESERVE = "⚠" * 200  # Longer than a receipt's outcome lines, in any platform's unit of length.


class Answer(StrEnum):
    """How a prompt ended. The value starts the data of the button that gives the answer."""

    APPROVED = "yes"
    ONE_BY_ONE = "each"
    REFUSED = "no"
    TIMED_OUT = "timeout"


@dataclass(frozen=True, slots=True)
class ApprovalDecision:
    answer: Answer
    nonce: str  # Identifies the prompt.
    reply_text: str = ""  # The sender's message, if it refused.


_SINGLE_BUTTONS = {Answer.APPROVED: messages.APPROVE_BUTTON, Answer.REFUSED: messages.REFUSE_BUTTON}
_BATCH_BUTTONS = {
    Answer.APPROVED: messages.APPROVE_ALL_BUTTON,
    Answer.ONE_BY_ONE: messages.ONE_BY_ONE_BUTTON,
    Answer.REFUSED: messages.REFUSE_BUTTON,
}


class ApprovalManager:
    def __init__(self, database: Database, channel: OutboundChannel, outbox: Outbox) -> None:
        # While a prompt is being sent, its position in the message order is unknown. The session holds
        # incoming messages until `on_prompt_sent`.
        self.is_sending_prompt = False
        self.on_prompt_sent: Callable[[], None] = lambda: None
        self._database, self._channel, self._outbox = database, channel, outbox
        self._decision: asyncio.Future[ApprovalDecision] | None = None
        self._on_refusal: Callable[[ApprovalDecision], None] = lambda _: None
        self._prompt: PendingPrompt | None = None
        self._nonce = ""
        self._button_answers: dict[str, Answer] = {}  # By the data of the open prompt's buttons.
        self._previous_prompt_id = 0  # The id of the previous prompt's last message.
        self._must_guard_next_prompt = False
        self._clock_offset = -math.inf  # The platform's clock minus ours, from a message before the prompt.

    @property
    def has_open_prompt(self) -> bool:
        return self._decision is not None and not self._decision.done()

    async def request_approval(
        self,
        job: Job,
        write_ids: Mapping[int, int],
        prompt: Prompt,
        *,
        may_be_spoofed: bool,
        on_refusal: Callable[[ApprovalDecision], None],
    ) -> ApprovalDecision:
        """Send `prompt` and wait for the decision. `write_ids` maps each displayed number to its audit row.

        `may_be_spoofed` means that the preceding text may imitate a prompt. `on_refusal` is called before
        the refusing message's job is deleted, so that it can store the text. A `PlatformError` means that the
        prompt may be incomplete.
        """
        self._decision = future = asyncio.get_running_loop().create_future()
        self._nonce, self._on_refusal = secrets.token_urlsafe(12), on_refusal
        try:
            self.is_sending_prompt = True
            try:
                label = [messages.MODEL_TEXT_ABOVE()] if may_be_spoofed else []
                async with self._outbox.hold_delivery():
                    message_ids = await self._send_prompt(job, write_ids, label, prompt)
                # The comparison is true for a run's later prompts, and for a job that waited behind one.
                follows_prompt = not isinstance(job, MessageJob) or job.message.id < self._previous_prompt_id
                needs_guard = may_be_spoofed or follows_prompt or self._must_guard_next_prompt
                self._must_guard_next_prompt = False
                self._prompt = PendingPrompt(message_ids, time.monotonic(), needs_guard)
                self._previous_prompt_id = message_ids[-1]
            finally:
                self.is_sending_prompt = False
                asyncio.get_running_loop().call_soon(self.on_prompt_sent)
            await asyncio.wait([future], timeout=settings.get_integer(self._database, "confirm-seconds"))
        finally:
            self.close_open_prompt()
        return future.result() if future.done() else ApprovalDecision(Answer.TIMED_OUT, self._nonce)

    def guard_next_prompt(self) -> None:
        """Apply the guard interval to the next prompt, since a reply may be meant for an earlier message."""
        self._must_guard_next_prompt = True

    def close_open_prompt(self) -> None:
        """Make the open prompt ignore every later reply, even while its cancelled run is still unwinding."""
        self._decision = self._prompt = None
        self._on_refusal = lambda _: None  # It refers to the run.

    def handle_message(self, message: IncomingMessage, can_consume: bool) -> ReplyKind | None:
        """Apply `message` to the open prompt, or return None if there is none.

        With `can_consume`, the text of a refusal goes into the decision. Otherwise it becomes a job.
        """
        now = time.monotonic()
        if not (self._prompt and self.has_open_prompt):
            self._clock_offset = message.sent_at - now
            return None
        resolution = self._channel.holder.platform.timestamp_resolution_seconds
        sent_at = replies.estimate_send_time(message.sent_at - self._clock_offset, now, resolution)
        kind = replies.classify_reply(message, self._prompt, sent_at)
        if kind is ReplyKind.APPROVAL:
            self._set_decision(Answer.APPROVED)
        elif kind is ReplyKind.REFUSAL:
            self._set_decision(Answer.REFUSED, (message.text or "") if can_consume else "")
        return kind

    def handle_button_press(self, data: str) -> bool:
        """Apply the press, and return False if it is not a button of the open prompt."""
        if not self.has_open_prompt or data not in self._button_answers:
            return False
        self._set_decision(self._button_answers[data])
        return True

    def get_last_call(self, job: Job) -> WriteRecord | None:
        """Return the last sent write of the job's latest prompt, or its last write if none was sent."""
        prompt = approvals.get_latest_prompt(self._database, job.id)
        records = list(prompt.records.values()) if prompt else []
        sent_records = [record for record in records if record.outcome is not Outcome.NOT_SENT]
        return next(reversed(sent_records or records), None)

    def show_outcome(
        self, job: Job, unsent_outcome: WriteOutcome | None = None, notes: Sequence[Message] = ()
    ) -> None:
        """Add the receipt to the job's latest prompt. `unsent_outcome` explains the writes not sent."""
        prompt = approvals.get_latest_prompt(self._database, job.id)
        if not prompt or prompt.elements is None:
            return
        receipt = build_receipt(prompt.records, prompt.nonce, self._channel.locale, unsent_outcome)
        details = [*receipt.details, *notes]
        rendered = self._channel.render_parts(*prompt.elements, *join_lines([*receipt.outcomes, *details]))
        if len(rendered) > 1:
            rendered = self._channel.render_parts(*prompt.elements, *join_lines(receipt.outcomes))
            self._outbox.enqueue_notice(*join_lines(details))
        self._outbox.enqueue_edit(prompt.message_id, rendered[0], receipt.buttons)
        if unsent_outcome is not WriteOutcome.SENDING:
            with suppress(sqlite3.Error), self._database.begin_transaction():  # At worst it is repeated.
                self._outbox.store_entries()
                approvals.mark_prompt_closed(self._database, prompt.id)

    def _set_decision(self, answer: Answer, reply_text: str = "") -> None:
        assert self._decision
        self._decision.set_result(decision := ApprovalDecision(answer, self._nonce, reply_text))
        if answer is Answer.REFUSED:
            with suppress(sqlite3.Error):  # The run stores the decision again, and reports the error.
                self._on_refusal(decision)

    async def _send_prompt(
        self, job: Job, write_ids: Mapping[int, int], label: Sequence[Message], prompt: Prompt
    ) -> tuple[int, ...]:
        channel, is_batch = self._channel, len(write_ids) > 1
        labels = _BATCH_BUTTONS if is_batch else _SINGLE_BUTTONS
        self._button_answers = {f"{answer}:{self._nonce}": answer for answer in labels}
        buttons = [
            Button(channel.localize(labels[answer]()), data, is_primary=answer is Answer.APPROVED)
            for data, answer in self._button_answers.items()
        ]
        leading_parts, last_parts = self._split_prompt(label, prompt)
        leading_messages = channel.render_parts(*leading_parts)
        message_ids = [await channel.send_until_attempted(message) for message in leading_messages]
        instructions = messages.BATCH_INSTRUCTIONS() if is_batch else messages.INSTRUCTIONS()
        (last_message,) = channel.render_parts(*last_parts, instructions)
        message_ids.append(await channel.send_until_attempted(last_message, buttons))
        elements = channel.to_elements(*last_parts)
        approvals.add_prompt(self._database, job.id, message_ids[-1], self._nonce, elements, write_ids)
        return tuple(message_ids)

    def _split_prompt(
        self, label: Sequence[Message], prompt: Prompt
    ) -> tuple[Sequence[MessagePart], Sequence[MessagePart]]:
        """Return the parts before the message with the buttons, and those in it, with room for a receipt."""
        calls = [*label, *prompt.calls]
        whole_prompt = [*calls, *prompt.summary]
        for leading_parts, last_parts in (
            ([], whole_prompt),
            (calls, prompt.summary),
            (whole_prompt, prompt.brief),
        ):
            if len(self._channel.render_parts(*last_parts, OUTCOME_RESERVE)) == 1:
                return leading_parts, last_parts
        return whole_prompt, []
