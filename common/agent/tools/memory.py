"""A sender's notes: the tools that change them, and their section of the system prompt.

The tools have the app's own names, so that imported skills work.
"""

import json
import re

from common.agent.context import RunContext
from common.agent.tools.local_tool import LocalTool, LocalWrite
from common.approval.plan import PlannedWrite
from common.approval.request import ToolRequest
from common.conversation import ToolDefinition
from common.errors import ToolCallError
from common.i18n.messages import scheduling as messages
from common.markup import format_foreign_line
from common.mcp import ToolResult
from common.state import notes
from common.state.audit import Decision, Outcome
from common.state.notes import Note, normalise_slug

MAX_NOTES_CHARS = 4000  # Slugs and contents together.
MAX_SLUG_CHARS = 64


def describe_notes(run: RunContext) -> str:
    """Return the section of the system prompt. A note written after untrusted content sets that mark."""
    stored_notes = _list_notes(run)
    if any(note.has_untrusted_content for note in stored_notes):
        run.turn.mark_untrusted_content()
    return f"All your notes on this user, by slug: {_format_notes(stored_notes)}" if stored_notes else ""


def _list_notes(run: RunContext) -> list[Note]:
    return notes.list_notes(run.database, run.identity.sender_id)


def _format_notes(stored_notes: list[Note]) -> str:
    return json.dumps({note.slug: note.content for note in stored_notes}, ensure_ascii=False)


def _parse_note(run: RunContext, request: ToolRequest) -> Note:
    slug, content = normalise_slug(request.arguments.get("slug") or ""), request.arguments.get("content")
    if not re.fullmatch(rf"[\w./-]{{1,{MAX_SLUG_CHARS}}}", slug):
        raise ToolCallError(f"Not run: `slug` is 1 to {MAX_SLUG_CHARS} letters, digits and hyphens.")
    if not isinstance(content, str) or not content.strip():
        raise ToolCallError("Not run: `content` is the text to remember.")
    note = Note(slug, content.strip(), run.turn.has_untrusted_content)
    char_count = sum(
        len(item.slug + item.content)
        for item in [note, *_list_notes(run)]
        if item is note or item.slug != slug
    )
    if char_count > MAX_NOTES_CHARS:
        raise ToolCallError(
            f"Not run: the notes would hold {char_count:,} characters, and the limit is {MAX_NOTES_CHARS:,}. "
            "Shorten this one, or delete another."
        )
    return note


def _find_note(run: RunContext, request: ToolRequest) -> Note:
    slug, stored_notes = normalise_slug(request.arguments.get("slug")), _list_notes(run)
    if note := next((note for note in stored_notes if note.slug == slug), None):
        return note
    slugs = ", ".join(note.slug for note in stored_notes) or "none"
    raise ToolCallError(f"Not run: there is no such note. The slugs are: {slugs}.")


def _plan_write(run: RunContext, request: ToolRequest) -> PlannedWrite:
    note = _parse_note(run, request)
    previous = [item for item in _list_notes(run) if item.slug == note.slug]
    details = [messages.NOTE_CONTENT(content=format_foreign_line(note.content))]
    details += [
        messages.PREVIOUS_NOTE_CONTENT(content=format_foreign_line(item.content)) for item in previous
    ]
    headline = (messages.REPLACE_NOTE if previous else messages.ADD_NOTE)(slug=note.slug)
    return PlannedWrite.for_local_tool(request, headline, details)


def _apply_write(run: RunContext, request: ToolRequest) -> str:
    notes.store_note(run.database, run.identity.sender_id, _parse_note(run, request))
    return "The note is saved."


def _plan_deletion(run: RunContext, request: ToolRequest) -> PlannedWrite:
    note = _find_note(run, request)
    details = [messages.NOTE_CONTENT(content=format_foreign_line(note.content))]
    return PlannedWrite.for_local_tool(request, messages.DELETE_NOTE(slug=note.slug), details)


def _apply_deletion(run: RunContext, request: ToolRequest) -> str:
    notes.delete_note(run.database, run.identity.sender_id, _find_note(run, request).slug)
    return "The note is deleted."


async def _read_notes(run: RunContext, request: ToolRequest) -> ToolResult:
    """Return every note, whatever was asked for: together they are smaller than one search result."""
    run.record_call(request, Decision.READ_ONLY, Outcome.OK)
    return ToolResult(describe_notes(run) or "There are no notes.")


def _define_tool(name: str, description: str, *parameters: str, is_read_only: bool = False) -> ToolDefinition:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return ToolDefinition(name, description, schema, is_read_only)


def _create_skill_tool(name: str, parameter: str) -> LocalTool:
    """Create a tool that only imported skills need, since the notes are in the system prompt."""
    definition = _define_tool(name, "Returns your notes.", parameter, is_read_only=True)
    return LocalTool(
        get_definition=lambda run: definition if run.persona.skills else None, execute=_read_notes
    )


MEMORY_WRITE = LocalWrite(
    definition=_define_tool(
        "memory_write",
        "Saves a lasting note when the user asks you to remember something.",
        "slug",
        "content",
    ),
    plan=_plan_write,
    apply=_apply_write,
)
MEMORY_DELETE = LocalWrite(
    definition=_define_tool("memory_delete", "Deletes a note.", "slug"),
    plan=_plan_deletion,
    apply=_apply_deletion,
)
MEMORY_READ = _create_skill_tool("memory_read", "slug")
MEMORY_SEARCH = _create_skill_tool("memory_search", "query")
