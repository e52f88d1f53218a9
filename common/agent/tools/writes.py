"""Plans the write calls of one model response, and executes them as one batch."""

from collections.abc import Sequence
from dataclasses import replace

from common.agent.context import RunContext
from common.agent.tools import undo
from common.agent.tools.registry import LOCAL_WRITES
from common.agent.tools.write_batch import TIMED_OUT_RESULT, BatchEnd, WriteBatch, create_planner
from common.agent.tools.write_queue import QueuedWrite
from common.agent.turn import SUPERSEDED_RESULT, set_result
from common.approval.planner import WritePlanner
from common.approval.request import WRITE_TOOL, ToolRequest, normalise_request, strip_reserved_arguments
from common.approval.undo import UndoDeclinedError
from common.conversation import ToolCall, ToolDefinition, ToolResultMessage
from common.errors import ToolCallError
from common.mcp import ToolResult
from common.state.audit import AuditKind, Decision, Outcome
from common.state.writes import SENT_OUTCOMES

FINAL_ARGUMENT = "final"
FINAL_SCHEMA = {
    "type": "boolean",
    "description": "true if this response's writes complete the request and you have nothing to add: "
    "the user gets a receipt, and you are called again only if something goes wrong.",
}
INVALID_BATCH_RESULT = (
    "Not run: another write of this response was rejected, so the user was not asked. "
    "Correct that one, then send all the writes again in one response."
)
PendingCall = tuple[ToolCall, ToolResultMessage]


class WriteExecutor:
    """Executes the writes of one run."""

    def __init__(self, run: RunContext) -> None:
        self.has_sent_write = False
        self._run, self._has_timed_out = run, False
        tools = [strip_reserved_arguments(tool) for tool in run.app.tools if not tool.is_read_only]
        tools += (
            [undo.UNDO_TOOL]
            if run.app.catalog.is_app and any(tool.name == WRITE_TOOL for tool in tools)
            else []
        )
        tools += [local_write.definition for local_write in LOCAL_WRITES.values()]
        # Another server's tool may have an argument of that name itself.
        self._tools_with_final = {tool.name for tool in tools if _can_add_final_argument(tool)}
        self.tools = {
            tool.name: _add_final_argument(tool) if tool.name in self._tools_with_final else tool
            for tool in tools
        }

    async def execute_writes(self, pending_calls: Sequence[PendingCall]) -> bool:
        """Fill in the results. Return whether the model marked the writes as final, and all are verified."""
        if self._run.input_queue.has_message():
            for _, result_message in pending_calls:
                set_result(result_message, ToolResult(SUPERSEDED_RESULT, is_error=True))
            return False
        if self._has_timed_out:  # A late "yes" must not approve another prompt.
            for pending_call in pending_calls:
                self._block_call(pending_call, TIMED_OUT_RESULT)
            return False
        planner = create_planner(self._run)
        if not (queued_writes := await self._plan_calls(planner, pending_calls)):
            return False
        batch = WriteBatch(self._run, planner, queued_writes)
        batch_end = await batch.execute_writes()
        self.has_sent_write |= any(write.outcome in SENT_OUTCOMES for write in queued_writes)
        self._has_timed_out = batch_end is BatchEnd.TIMED_OUT
        return batch_end is BatchEnd.VERIFIED and any(
            call["name"] in self._tools_with_final and call["arguments"].get(FINAL_ARGUMENT) is True
            for call, _ in pending_calls
        )

    async def _plan_calls(
        self, planner: WritePlanner, pending_calls: Sequence[PendingCall]
    ) -> list[QueuedWrite]:
        """Plan every call. If one is invalid, return none, so that the corrected batch needs one approval."""
        queued_writes: list[QueuedWrite] = []
        errors: dict[int, str] = {}
        for index, pending_call in enumerate(pending_calls):
            try:
                queued_writes += await self._plan_call(planner, pending_call, queued_writes)
            except ToolCallError as error:
                errors[index] = str(error)
            except UndoDeclinedError as error:
                errors[index] = f"Not run: the undo is declined. Tell the user why: {error}"
        if not errors:
            return queued_writes
        for index, pending_call in enumerate(pending_calls):
            self._block_call(pending_call, errors.get(index, INVALID_BATCH_RESULT))
        return []

    async def _plan_call(
        self, planner: WritePlanner, pending_call: PendingCall, earlier_writes: Sequence[QueuedWrite]
    ) -> list[QueuedWrite]:
        call, result_message = pending_call
        arguments = dict(call["arguments"])
        if call["name"] in self._tools_with_final:
            arguments.pop(FINAL_ARGUMENT, None)
        request = normalise_request(call["name"], arguments)
        if local_write := LOCAL_WRITES.get(request.tool):
            return [QueuedWrite(local_write.plan(self._run, request), result_message)]
        if request.tool != undo.UNDO_TOOL.name:
            self._run.authorize_call(self._run.app.client)
            plan = await planner.plan_write(request, [write.plan for write in earlier_writes])
            return [QueuedWrite(plan, result_message)]
        if any(write.undone_id for write in earlier_writes):
            raise ToolCallError("Not run: a response may call undo_write once. Put all the ids in that call.")
        inverses = await undo.plan_inverse_writes(planner, undo.list_requested_writes(self._run, request))
        return [QueuedWrite(plan, result_message, undone_id) for plan, undone_id in inverses]

    def _block_call(self, pending_call: PendingCall, reason: str) -> None:
        call, result_message = pending_call
        request = ToolRequest(call["name"], call["arguments"])
        self._run.record_call(request, Decision.BLOCKED, Outcome.NOT_SENT, AuditKind.WRITE)
        set_result(result_message, ToolResult(reason, is_error=True))


def _can_add_final_argument(tool: ToolDefinition) -> bool:
    properties = tool.schema.get("properties")
    return isinstance(properties, dict) and FINAL_ARGUMENT not in properties


def _add_final_argument(tool: ToolDefinition) -> ToolDefinition:
    properties = {**tool.schema["properties"], FINAL_ARGUMENT: FINAL_SCHEMA}
    return replace(tool, schema={**tool.schema, "properties": properties})
