"""How this installation runs its commands.

Messages are written with `otw-chat …`, and are rewritten where they are displayed. The launcher (`run`,
compose.yaml or the systemd unit) names its own command in the environment.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

PROGRAM_NAME = "otw-chat"
CONTAINER_MARKER_FILES = ("/.dockerenv", "/run/.containerenv")
# Each of these variables replaces a whole subcommand.
_SUBCOMMAND_VARIABLES = {"start": "OTW_CHAT_START_COMMAND", "console": "OTW_CHAT_CONSOLE_COMMAND"}
_CODE_SPAN = re.compile(r"`([^`]*)`")


def get_program_command() -> str:
    """Return the command line that stands for `otw-chat`, such as `./run`."""
    return os.environ.get("OTW_CHAT_COMMAND", "").strip() or PROGRAM_NAME


def export_script_command(script_path: str) -> None:
    """Name the running `otw-chat` script by its path if PATH lacks it, here and in the workers."""
    if Path(script_path).name == PROGRAM_NAME and not shutil.which(PROGRAM_NAME):
        os.environ.setdefault("OTW_CHAT_COMMAND", shlex.quote(str(Path(script_path).absolute())))


def get_service_start_command() -> str:
    """Return the command that starts the workers if a service manager runs them, and otherwise ""."""
    return os.environ.get(_SUBCOMMAND_VARIABLES["start"], "").strip()


def rewrite_command(command_line: str) -> str:
    """Return `command_line` as this installation runs it, or unchanged if it is not an otw-chat command."""
    program, _, arguments = command_line.partition(" ")
    if program != PROGRAM_NAME or not arguments:
        return command_line
    subcommand, _, subcommand_arguments = arguments.partition(" ")
    if replacement := os.environ.get(_SUBCOMMAND_VARIABLES.get(subcommand, ""), "").strip():
        return f"{replacement} {subcommand_arguments}".strip()
    command = get_program_command()
    if " < " in arguments or " > " in arguments:  # Compose allocates a terminal unless it gets -T.
        command = command.replace("compose run --rm ", "compose run --rm -T ")
    return f"{command} {arguments}"


def rewrite_commands(text: str) -> str:
    """Apply `rewrite_command` to each span in backticks. Pass our own messages only, never stored data."""
    return _CODE_SPAN.sub(lambda match: f"`{rewrite_command(match[1])}`", text)


def is_in_container() -> bool:
    return any(Path(marker_file).exists() for marker_file in CONTAINER_MARKER_FILES)
