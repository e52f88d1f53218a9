"""The tools that otw-chat implements itself, which the model is offered beside the app's."""

from common.agent.tools.local_tool import LocalTool, LocalWrite
from common.agent.tools.memory import MEMORY_DELETE, MEMORY_READ, MEMORY_SEARCH, MEMORY_WRITE
from common.agent.tools.query import QUERY_ROWS
from common.agent.tools.schedules import CREATE_SCHEDULE, DELETE_SCHEDULE
from common.agent.tools.skills import LOAD_SKILL

LOCAL_TOOLS: tuple[LocalTool, ...] = (
    QUERY_ROWS,
    LOAD_SKILL,
    MEMORY_READ,
    MEMORY_SEARCH,
)
LOCAL_WRITES: dict[str, LocalWrite] = {
    write.definition.name: write for write in (MEMORY_WRITE, MEMORY_DELETE, CREATE_SCHEDULE, DELETE_SCHEDULE)
}
