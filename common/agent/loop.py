"""The agent loop: discovers the tools, then alternates model calls and tool calls until an answer."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from common.agent.context import RunContext
from common.agent.model_call import ModelCaller
from common.agent.system_prompt import build_system_prompts
from common.agent.tools.executor import ToolExecutor
from common.agent.user_input import add_waiting_messages
from common.errors import UserFacingError
from common.i18n.messages import agent as messages
from common.providers import Completion

MAX_ROUNDS = 25
RECEIPT_ONLY_NOTE = "[I added nothing to the receipt that the user saw.]"


async def run_agent(run: RunContext) -> None:
    await run.discover_tools()
    executor = ToolExecutor(run)
    caller = ModelCaller(run, executor.tools, *build_system_prompts(run))
    for _ in range(MAX_ROUNDS):
        completion = await _complete_with_latest_input(run, caller.request_completion)
        await run.reply.render_backlog()
        response, has_text = completion.message, run.reply.end_section()
        for omission_notice in caller.pop_notices():
            run.reply.enqueue_notice(omission_notice)
        if not has_text and not response["calls"]:
            if not executor.has_sent_write:
                raise UserFacingError(messages.EMPTY_ANSWER())
            # The error advises sending the message again, which would repeat the write.
            response = {"role": "assistant", "text": RECEIPT_ONLY_NOTE, "calls": []}
        result_messages = run.turn.add_response(response)
        if not response["calls"]:
            if completion.is_truncated:
                run.reply.enqueue_notice(messages.ANSWER_TRUNCATED())
            return
        await executor.execute_tool_calls(response["calls"], result_messages)
        if executor.is_final:
            return
        if executor.limit_notice:
            break
    notice = executor.limit_notice or messages.ROUND_LIMIT(limit=MAX_ROUNDS)
    run.turn.add_response({"role": "assistant", "text": str(notice), "calls": []})
    run.reply.enqueue_notice(notice)


async def _complete_with_latest_input(
    run: RunContext, request_completion: Callable[[Callable[[str], None]], Coroutine[Any, Any, Completion]]
) -> Completion:
    """Request a completion, and restart the request if a message arrives before the first text."""
    has_text = False

    def on_text(text: str) -> None:
        nonlocal has_text
        has_text = has_text or bool(text.strip())
        run.reply.append_text(text)

    async def cancel_on_message(request_task: asyncio.Task[Completion]) -> None:
        await run.input_queue.wait_for_message()
        if not has_text:
            request_task.cancel()

    while True:
        await add_waiting_messages(run)
        run.reply.begin_section(run.turn.build_url_filter())
        request_task = asyncio.create_task(request_completion(on_text))
        input_task = asyncio.create_task(cancel_on_message(request_task))
        try:
            await asyncio.wait([request_task])
        finally:
            input_task.cancel()
            request_task.cancel()
        if not request_task.cancelled():
            return request_task.result()
