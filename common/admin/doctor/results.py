"""The result of one of the doctor's checks."""

import shlex
from typing import NamedTuple

from common.admin.terminal.output import Verdict

# In the order of the report.
CHECK_NAMES = (
    "state",
    "key",
    "switch",
    "app",
    "mcp",
    "token",
    "provider",
    "model",
    "bot",
    "worker",
    "binding",
)


class CheckResult(NamedTuple):
    check_name: str
    entity_name: str  # The token, provider, binding or platform that was checked, if any.
    verdict: Verdict
    message: str


def format_set_command(entity_kind: str, entity_name: str, options: str) -> str:
    return f"`otw-chat {entity_kind} set {shlex.quote(entity_name)} {options}`"
