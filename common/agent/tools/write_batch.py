"""Takes planned writes through their approval prompts, and sends the approved ones in order.

- A write is sent only after the approval of a prompt that showed exactly its request.
- Every prompt is built from a fresh read. If a row changes before its send, the rest is prompted again.
- A refusal, a timeout, a failure, an unknown outcome or a failed verification drops the rest.
"""

import asyncio
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial

from common.adapter import DeliveryUnknownError
from common.agent.context import RunContext
from common.agent.tools.reads import execute_read
from common.agent.tools.registry import LOCAL_WRITES
from common.agent.tools.write_queue import QueuedWrite, WriteQueue
from common.agent.tools.write_sender import WriteSender
from common.agent.turn import SUPERSEDED_RESULT
from common.approval.batch_prompt import build_batch_prompt, count_prompt_writes
from common.approval.manager import Answer, ApprovalDecision
from common.approval.plan import PlannedWrite
from common.approval.planner import WritePlanner
from common.approval.receipt import WriteOutcome
from common.approval.undo import UndoDeclinedError
from common.errors import ToolCallError, UserFacingError
from common.i18n.messages import approval as messages
from common.state import settings
from common.state.audit import Decision

SLOW_WRITE_SECONDS = 0.5
REFUSED_RESULT = (
    "The user refused this write, and nothing was sent. Do not try it again unless they ask for a change."
)
TIMED_OUT_RESULT = (
    "The user did not answer in time, so this write was refused and not sent. Ask for no more writes now."
)
UNREADABLE_RESULT = "Not sent: the row could not be read again after the approval. Tell the user."
STOPPED_RESULT = "Not sent: an earlier write of this response did not complete as approved."


class BatchEnd(Enum):
    VERIFIED = auto()  # Every write is done and verified.
    TIMED_OUT = auto()
    OTHER = auto()


def create_planner(run: RunContext) -> WritePlanner:
    timezone = settings.get_timezone(run.database)
    read = partial(execute_read, run, run.app.client, decision=Decision.FOR_PROMPT)
    return WritePlanner(read, run.app.catalog, timezone, run.turn.list_context_messages(), run.app.tools)


class WriteBatch:
    def __init__(self, run: RunContext, planner: WritePlanner, queued_writes: Sequence[QueuedWrite]) -> None:
        self.queue = WriteQueue(run, queued_writes)
        self._run, self._planner = run, planner
        self._sender = WriteSender(run, planner, self.queue)
        self._single_prompt_writes: list[QueuedWrite] = []  # Those for which the sender chose One by one.
        self._is_repeat = False  # The next prompt follows a change of a row.

    async def execute_writes(self, *, needs_replanning: bool = False) -> BatchEnd:
        """Prompt for the writes and send them. Set `needs_replanning` if the plans are not fresh."""
        while self.queue.pending:
            if needs_replanning and not await self._replan_next_writes():
                return BatchEnd.OTHER
            needs_replanning = True
            shown_writes = self._select_prompt_writes()
            decision = await self._request_approval(shown_writes)
            if decision is None:
                self.queue.store_decision(self.queue.pending, Decision.BLOCKED)
                self.queue.drop_pending(SUPERSEDED_RESULT)
                return BatchEnd.OTHER
            if decision.answer is Answer.ONE_BY_ONE:
                self._single_prompt_writes = shown_writes
                self._show_receipt(WriteOutcome.ONE_BY_ONE)
            elif decision.answer is not Answer.APPROVED:
                self._store_refusal(shown_writes, decision)
                self._show_receipt(dropped_count=self._count_later_writes(shown_writes))
                return BatchEnd.TIMED_OUT if decision.answer is Answer.TIMED_OUT else BatchEnd.OTHER
            elif not await self._send_approved_writes(shown_writes):
                return BatchEnd.OTHER
        return BatchEnd.VERIFIED if self._sender.is_all_verified else BatchEnd.OTHER

    def _select_prompt_writes(self) -> list[QueuedWrite]:
        pending = self.queue.pending
        if pending[0] in self._single_prompt_writes:
            return pending[:1]
        return pending[: count_prompt_writes([write.plan for write in pending])]

    def _count_later_writes(self, shown_writes: Sequence[QueuedWrite]) -> int:
        return len(self.queue.writes) - self.queue.get_number(shown_writes[-1])

    async def _replan_next_writes(self) -> bool:
        """Plan the next prompt's writes from a fresh read. If one no longer applies, drop them all."""
        plans: list[PlannedWrite] = []
        # A new plan may be smaller, and so make room for another write.
        while len(plans) < len(self._select_prompt_writes()):
            write = self.queue.pending[len(plans)]
            try:
                if local_write := LOCAL_WRITES.get(write.plan.request.tool):
                    write.plan = local_write.plan(self._run, write.plan.original)
                else:
                    write.plan = await self._planner.replan_write(write.plan, plans)
            except (ToolCallError, UndoDeclinedError) as error:
                title = write.plan.request.title
                result_text = f"Not sent, because {title} no longer applies. {error}"
                self.queue.drop_pending(result_text)
                self._run.reply.enqueue_notice(
                    error.message
                    if isinstance(error, UndoDeclinedError)
                    else messages.NO_LONGER_APPLICABLE(call=title)
                )
                return False
            plans.append(write.plan)
        return True

    async def _request_approval(self, shown_writes: Sequence[QueuedWrite]) -> ApprovalDecision | None:
        """Return the decision, or None if the sender wrote again before the prompt."""
        run, queue = self._run, self.queue
        queue.store_pending()
        prompt = build_batch_prompt(
            [write.plan for write in shown_writes],
            first_number=queue.get_number(shown_writes[0]),
            total_count=len(queue.writes),
            has_untrusted_content=run.turn.has_untrusted_content,
            is_repeat=self._is_repeat,
        )
        self._is_repeat = False
        await run.reply.flush()
        run.authorize_call(run.app.client)
        if run.input_queue.has_message():
            return None
        try:
            return await run.approvals.request_approval(
                run.job,
                {queue.get_number(write): write.id for write in shown_writes},
                prompt,
                may_be_spoofed=run.turn.may_be_spoofed,
                on_refusal=partial(self._store_refusal, shown_writes),
            )
        except DeliveryUnknownError:
            raise UserFacingError(messages.PROMPT_NOT_DELIVERED()) from None

    def _store_refusal(self, shown_writes: Sequence[QueuedWrite], decision: ApprovalDecision) -> None:
        has_timed_out = decision.answer is Answer.TIMED_OUT
        result_text = TIMED_OUT_RESULT if has_timed_out else REFUSED_RESULT
        # The last result has the sender's words, so that they are the last thing that the model reads.
        last_text = f"{result_text} They said: {decision.reply_text}" if decision.reply_text else result_text
        with self._run.database.begin_transaction():
            self.queue.store_decision(self.queue.pending, Decision.BLOCKED)
            self.queue.store_decision(shown_writes, Decision.TIMED_OUT if has_timed_out else Decision.REFUSED)
            self.queue.drop_pending(result_text, last_text, decision.nonce)

    async def _send_approved_writes(self, approved_writes: Sequence[QueuedWrite]) -> bool:
        """Send the writes and show the receipt. Return whether the batch continues."""
        run, queue = self._run, self.queue
        queue.store_decision(approved_writes, Decision.APPROVED)
        progress_timer = asyncio.get_running_loop().call_later(SLOW_WRITE_SECONDS, self._show_progress)
        try:
            for write in approved_writes:
                if (outcome := await self._sender.send_write(write)) is not WriteOutcome.DONE:
                    break
        finally:
            progress_timer.cancel()
        if outcome is WriteOutcome.DONE:
            self._show_receipt()
            return True
        if outcome is WriteOutcome.CHANGED:
            self._show_receipt(outcome)
            queue.renew_pending()
            self._is_repeat = True
            return True
        is_unreadable = outcome is WriteOutcome.UNREADABLE
        result_text = UNREADABLE_RESULT if is_unreadable else STOPPED_RESULT
        queue.drop_pending(result_text)
        self._show_receipt(outcome if is_unreadable else None, self._count_later_writes(approved_writes))
        if outcome is WriteOutcome.UNKNOWN:
            run.reply.enqueue_notice(messages.RESPONSE_LOST(call=write.plan.request.title))
        return False

    def _show_progress(self) -> None:
        self._run.approvals.show_outcome(self._run.job, WriteOutcome.SENDING)

    def _show_receipt(self, unsent_outcome: WriteOutcome | None = None, dropped_count: int = 0) -> None:
        run = self._run
        notes = [messages.REMAINDER_DROPPED(write_count=dropped_count)] if dropped_count else []
        run.approvals.show_outcome(run.job, unsent_outcome, notes)
        run.reply.start_typing(delay_seconds=SLOW_WRITE_SECONDS)
