"""Builds an approval prompt from the values that will be sent. A call is never truncated."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from common.approval.field_lines import join_messages
from common.approval.formatting import format_identifier, format_json
from common.approval.plan import Action, PlannedWrite
from common.approval.request import WRITE_TOOL, ToolRequest
from common.errors import ToolCallError
from common.i18n import Message
from common.i18n.messages import summary as messages
from common.markup import CodeBlock

PromptPart = Message | CodeBlock | str
MAX_PROMPT_CHARS = 12_000
MAX_BATCH_SIZE = 25
FRAME_CHARS = 400  # Reserved for the title, the notes and the counts.
_PLAIN_CALL = re.compile(r"[A-Z]+ /[!#-\[\]-_a-~]*")  # Visible ASCII that needs no escape.


@dataclass(frozen=True, slots=True)
class Prompt:
    calls: list[PromptPart]  # The title and the exact calls.
    summary: list[PromptPart]
    brief: list[PromptPart]  # Displayed beside the buttons if `summary` does not fit there.

    @property
    def parts(self) -> list[PromptPart]:
        return self.calls + self.summary


def build_batch_prompt(
    plans: Sequence[PlannedWrite],
    *,
    first_number: int = 1,
    total_count: int | None = None,
    has_untrusted_content: bool = False,
    is_repeat: bool = False,
) -> Prompt:
    """Return the prompt for `plans`, which are numbered from `first_number` among `total_count` writes."""
    title = _build_title(first_number, len(plans), total_count or first_number + len(plans) - 1)
    notes = [messages.ROW_CHANGED()] * is_repeat + [messages.UNDO_NOTE()] * plans[0].is_undo
    warnings = [messages.UNTRUSTED_CONTENT()] * has_untrusted_content
    if len(plans) == 1:
        calls, brief = format_call(plans[0].request), plans[0].headline
        summary = _end_lines([*notes, brief, *plans[0].details, *warnings])
    else:
        numbered_plans = list(enumerate(plans, first_number))
        calls = "\n\n".join(f"{number}. {format_call(plan.request)}" for number, plan in numbered_plans)
        summary, brief = _end_lines(notes), _count_actions(plans)
        separator = ["\n"] if any(plan.details for plan in plans) else []
        for number, plan in numbered_plans:
            headline = messages.NUMBERED_HEADLINE(number=number, headline=plan.headline)
            summary += [*_end_lines([headline, *plan.details]), *separator]
        summary += _end_lines([brief, *warnings])
    return Prompt([title, CodeBlock(calls)], summary, _end_lines([brief, *warnings]))


def count_prompt_writes(plans: Sequence[PlannedWrite]) -> int:
    """Return how many of the leading `plans` share the next prompt."""
    char_count = FRAME_CHARS
    for index, plan in enumerate(plans[:MAX_BATCH_SIZE]):
        char_count += _measure_write(plan)
        if index and (plans[0].needs_own_prompt or plan.needs_own_prompt or char_count > MAX_PROMPT_CHARS):
            return index
    return min(len(plans), MAX_BATCH_SIZE)


def check_call_size(request: ToolRequest) -> None:
    """Raise `ToolCallError` if `request` alone exceeds `MAX_PROMPT_CHARS`."""
    _check_length(len(format_call(request)))


def check_prompt_size(plan: PlannedWrite) -> None:
    """Raise `ToolCallError` if the prompt for `plan` alone exceeds `MAX_PROMPT_CHARS`."""
    _check_length(FRAME_CHARS + _measure_write(plan))


def format_call(request: ToolRequest) -> str:
    """Return "METHOD path" and the body, or the tool's name and all of its arguments."""
    arguments, head = request.arguments, f"{request.method} {request.path}"
    if (
        request.tool == WRITE_TOOL
        and arguments.keys() <= {"method", "path", "body"}
        and _PLAIN_CALL.fullmatch(head)
    ):
        return f"{head}\n{format_json(arguments['body'])}" if "body" in arguments else head
    return f"{format_identifier(request.tool)}\n{format_json(arguments)}"


def _build_title(first_number: int, write_count: int, total_count: int) -> Message:
    if total_count == 1:
        return messages.TITLE()
    if write_count == 1:
        return messages.NUMBERED_TITLE(number=first_number, total_count=total_count)
    if write_count == total_count:
        return messages.BATCH_TITLE(total_count=total_count)
    last_number = first_number + write_count - 1
    return messages.RANGE_TITLE(first_number=first_number, last_number=last_number, total_count=total_count)


def _count_actions(plans: Sequence[PlannedWrite]) -> Message:
    counts = Counter(plan.action for plan in plans)
    return join_messages(
        [messages.ACTION_COUNTS[key](write_count=counts[key]) for key in Action if counts[key]]
    )


def _end_lines(lines: Iterable[Message]) -> list[PromptPart]:
    return [part for line in lines for part in (line, "\n")]


def _measure_write(plan: PlannedWrite) -> int:
    numbering_chars = 2 * len("25. \n\n")
    summary_chars = sum(len(str(line)) + 1 for line in (plan.headline, *plan.details))
    return len(format_call(plan.request)) + summary_chars + numbering_chars


def _check_length(char_count: int) -> None:
    if char_count > MAX_PROMPT_CHARS:
        raise ToolCallError(
            f"Not run: the approval prompt for this write would be {char_count:,} characters or more, and at "
            f"most {MAX_PROMPT_CHARS:,} can be shown for approval. Make it smaller, or split it into several "
            "writes."
        )
