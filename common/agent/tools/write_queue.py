"""The writes of one response that are not yet decided, and their stored state and tool results."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from common.agent.context import RunContext
from common.agent.turn import NOT_RUN_RESULT, set_result
from common.approval.plan import PlannedWrite
from common.conversation import ToolResultMessage
from common.mcp import ToolResult
from common.state import audit, writes
from common.state.audit import AuditKind, Decision, Outcome

NOT_RUN = ToolResult(NOT_RUN_RESULT, is_error=True)


@dataclass(eq=False, slots=True)
class QueuedWrite:
    plan: PlannedWrite
    result_message: ToolResultMessage  # Shared by the writes of one `undo_write` call.
    undone_id: int | None = None
    id: int = 0  # Of its audit row, once it has one.
    outcome: Outcome = Outcome.NOT_SENT
    result: ToolResult = NOT_RUN


class WriteQueue:
    """Each method changes the audit trail, the `writes` table and the turn in one transaction."""

    def __init__(self, run: RunContext, queued_writes: Iterable[QueuedWrite]) -> None:
        self._run = run
        self.writes = list(queued_writes)
        self.pending = list(self.writes)  # Those that may still be sent, in order.

    def get_number(self, write: QueuedWrite) -> int:
        return self.writes.index(write) + 1

    def store_pending(self) -> None:
        """Store the current plans, with the values that are true if the worker dies before the decision."""
        run, database = self._run, self._run.database
        with database.begin_transaction():
            writes.withdraw_offer(database, run.identity.sender_id)
            for write in self.pending:
                request, plan = write.plan.request, write.plan.to_json()
                if write.id:
                    writes.set_plan(database, write.id, plan, json.dumps(request.arguments))
                    continue
                write.id = audit.record_event(
                    database,
                    AuditKind.WRITE,
                    request.title,
                    run.identity.actor,
                    detail=json.dumps(request.arguments),
                    decision=Decision.UNANSWERED,
                    outcome=Outcome.NOT_SENT,
                )
                writes.add_write(
                    database, write.id, run.identity.sender_id, run.job.id, plan, write.undone_id
                )
            run.turn.save()

    def renew_pending(self) -> None:
        """Give the pending writes new audit rows, so that an earlier approval does not apply to them."""
        with self._run.database.begin_transaction():
            writes.close_writes(self._run.database, [write.id for write in self.pending])
            for write in self.pending:
                write.id = 0
            self.store_pending()

    def store_decision(self, decided_writes: Iterable[QueuedWrite], decision: Decision) -> None:
        with self._run.database.begin_transaction():
            for write in decided_writes:
                audit.set_decision(self._run.database, write.id, decision)

    def store_result(self, write: QueuedWrite, result: ToolResult, outcome: Outcome) -> None:
        """Store the outcome of `write`, which from now on is never prompted for again."""
        with self._run.database.begin_transaction():
            writes.close_writes(self._run.database, [write.id])
            audit.set_outcome(self._run.database, write.id, outcome)
            self.set_result(write, result)
            self._run.turn.save()
        write.outcome = outcome
        if write in self.pending:
            self.pending.remove(write)

    def drop_pending(self, result_text: str, last_text: str = "", offer_nonce: str = "") -> None:
        """End the pending writes with `result_text`, and the last of them with `last_text` if it is given.

        With `offer_nonce`, the Ask again button of that prompt can repeat them.
        """
        run, write_ids = self._run, [write.id for write in self.pending]
        for write in self.pending:
            text = last_text if last_text and write is self.pending[-1] else result_text
            self.set_result(write, ToolResult(text, is_error=True))
        with run.database.begin_transaction():
            if offer_nonce:
                writes.offer_writes(run.database, write_ids, offer_nonce)
            else:
                writes.close_writes(run.database, write_ids)
            run.turn.save()
        self.pending = []

    def set_result(self, write: QueuedWrite, result: ToolResult) -> None:
        write.result = result
        siblings = [other for other in self.writes if other.result_message is write.result_message]
        if len(siblings) > 1:
            text = "\n".join(f"{other.plan.request.title}: {other.result.text}" for other in siblings)
            result = ToolResult(text, any(other.result.is_error for other in siblings))
        set_result(write.result_message, result)
