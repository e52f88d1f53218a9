"""Writes that run with no model call: Ask again, the prompt after a restart, and undo.

They enter the history as tool calls with their results, like those of the model.
"""

import secrets
from collections.abc import Sequence

from common.agent.context import RunContext
from common.agent.tools import undo
from common.agent.tools.registry import LOCAL_WRITES
from common.agent.tools.write_batch import WriteBatch, create_planner
from common.agent.tools.write_queue import QueuedWrite
from common.approval.plan import PlannedWrite
from common.approval.undo import UndoDeclinedError
from common.conversation import ToolCall
from common.errors import UserFacingError
from common.i18n.messages import approval as messages
from common.state import writes
from common.state.writes import WriteRecord

CLOSING_TEXT = "[The approval prompt shows the user the outcome.]"


async def repeat_writes(run: RunContext, records: Sequence[WriteRecord], history_note: str) -> None:
    """Prompt again for `records`, which were never sent. `run.app` must be set."""
    offered_tools = {tool.name for tool in run.app.tools} | LOCAL_WRITES.keys()
    planned = [(PlannedWrite.from_json(record.plan), record.undone_id) for record in records if record.plan]
    for plan, _ in planned:
        if plan.request.tool not in offered_tools:
            raise UserFacingError(messages.NO_LONGER_APPLICABLE(call=plan.request.title))
    batch = _create_batch(run, planned, history_note)
    with run.database.begin_transaction():
        writes.close_writes(run.database, [record.id for record in records])
        batch.queue.store_pending()
    await batch.execute_writes(needs_replanning=True)
    close_turn(run)


async def undo_writes(run: RunContext, records: Sequence[WriteRecord], history_note: str) -> None:
    await run.discover_tools()
    try:
        inverses = await undo.plan_inverse_writes(create_planner(run), records)
    except UndoDeclinedError as error:
        run.turn.add_exchange(history_note, str(error))
        run.reply.enqueue_notice(error.message)
        return
    await _create_batch(run, inverses, history_note).execute_writes()
    close_turn(run)


def close_turn(run: RunContext) -> None:
    """End a turn whose answer is a receipt, so that the model does not take it for an interrupted one."""
    run.turn.add_response({"role": "assistant", "text": CLOSING_TEXT, "calls": []})


def _create_batch(
    run: RunContext, planned: Sequence[tuple[PlannedWrite, int | None]], history_note: str
) -> WriteBatch:
    planner = create_planner(run)
    calls = [
        ToolCall(
            id=f"call_{secrets.token_hex(8)}", name=plan.original.tool, arguments=plan.original.arguments
        )
        for plan, _ in planned
    ]
    run.turn.add_user_message({"role": "user", "text": history_note}, 0)
    result_messages = run.turn.add_response({"role": "assistant", "text": "", "calls": calls})
    queued_writes = [
        QueuedWrite(plan, result_message, undone_id)
        for (plan, undone_id), result_message in zip(planned, result_messages, strict=True)
    ]
    return WriteBatch(run, planner, queued_writes)
