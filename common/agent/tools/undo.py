"""Selects the writes that an undo reverses, and plans their inverses."""

from collections.abc import Sequence
from typing import NamedTuple

from common.agent.context import RunContext
from common.approval.plan import PlannedWrite
from common.approval.planner import WritePlanner
from common.approval.receipt import load_completed_write
from common.approval.request import ToolRequest
from common.approval.undo import UndoDeclinedError
from common.conversation import ToolDefinition
from common.errors import ToolCallError
from common.i18n.messages import approval as messages
from common.state import writes
from common.state.writes import SENT_OUTCOMES, WriteRecord

UNDO_TOOL = ToolDefinition(
    name="undo_write",
    description=(
        "Undo writes exactly, from the stored rows, after the user's approval. "
        "Always use it for 'undo that'. Without ids, it undoes the latest approval."
    ),
    schema={
        "type": "object",
        "properties": {
            "ids": {
                "type": "array",
                "items": {"type": "integer"},
                "description": "Ids from the changes table of query_rows.",
            }
        },
    },
    is_read_only=False,
)


class InverseWrite(NamedTuple):
    plan: PlannedWrite
    undone_id: int


def list_latest_writes(run: RunContext) -> list[WriteRecord]:
    """Return the sent writes of the sender's latest approval that is neither an undo nor undone."""
    nonce = writes.find_latest_nonce(run.database, run.identity.sender_id)
    return writes.list_sent_writes(run.database, run.identity.sender_id, nonce) if nonce else []


def list_requested_writes(run: RunContext, request: ToolRequest) -> list[WriteRecord]:
    """Return the writes that an `undo_write` call names, or raise `ToolCallError`."""
    write_ids = request.arguments.get("ids")
    if request.arguments.keys() - {"ids"} or not (
        write_ids is None or (isinstance(write_ids, list) and all(type(item) is int for item in write_ids))
    ):
        raise ToolCallError("Not run: the only argument is `ids`, a list of integers from the changes table.")
    if not write_ids:
        return list_latest_writes(run)
    records = writes.list_writes_by_id(run.database, run.identity.sender_id, write_ids)
    if unknown_ids := set(write_ids) - {record.id for record in records if record.outcome in SENT_OUTCOMES}:
        raise ToolCallError(f"Not run: no stored change of this user has the id {min(unknown_ids)}.")
    return records


async def plan_inverse_writes(planner: WritePlanner, records: Sequence[WriteRecord]) -> list[InverseWrite]:
    """Return the inverses of those `records` that are not yet undone, or raise `UndoDeclinedError`."""
    if not records:
        raise UndoDeclinedError(messages.NOTHING_TO_UNDO())
    if any(record.undone_id for record in records):
        raise UndoDeclinedError(messages.UNDO_OF_UNDO())
    if not (records := [record for record in records if not record.is_undone]):
        raise UndoDeclinedError(messages.ALREADY_UNDONE())
    completed_writes = {record.id: write for record in records if (write := load_completed_write(record))}
    if not completed_writes:  # Otherwise the prompt shows which writes the undo covers.
        raise UndoDeclinedError(messages.UNDO_UNVERIFIED(call=records[-1].title))
    plans = await planner.plan_undo(list(completed_writes.values()))
    return [InverseWrite(*pair) for pair in zip(plans, reversed(completed_writes), strict=True)]
