"""The `load_skill` tool, which returns the body of one of the persona's skills."""

from common.agent.context import RunContext
from common.agent.tools.local_tool import LocalTool
from common.approval.request import ToolRequest
from common.conversation import ToolDefinition
from common.mcp import ToolResult
from common.state import personas
from common.state.audit import Decision, Outcome
from common.state.personas import Persona

_DEFINITION = ToolDefinition(
    "load_skill",
    "Returns the instructions of one of your skills.",
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
    is_read_only=True,
)


def describe_skills(persona: Persona) -> str:
    """Return the system prompt's list of skills, or "" if `persona` has none."""
    lines = "\n".join(f"- {name}: {description}" for name, description in persona.skills.items())
    return lines and f"Your skills. When one fits the request, call {_DEFINITION.name} first.\n{lines}"


async def _load_skill(run: RunContext, request: ToolRequest) -> ToolResult:
    persona = run.persona
    query = str(request.arguments.get("name")).strip().lower()
    name = next((name for name in persona.skills if name.lower() == query), None)
    run.record_call(request, Decision.READ_ONLY, Outcome.OK if name else Outcome.FAILED)
    if not name:
        return ToolResult(f"There is no such skill. Yours are: {', '.join(persona.skills)}.", is_error=True)
    return ToolResult(personas.get_skill_body(run.database, name))


LOAD_SKILL = LocalTool(
    get_definition=lambda run: _DEFINITION if run.persona.skills else None,
    execute=_load_skill,
    can_truncate_result=False,
)
