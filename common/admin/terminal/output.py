"""Prints wrapped text. Control characters are escaped and secrets are redacted."""

import io
import re
import shutil
import sys
import textwrap
from collections.abc import Mapping
from typing import Literal

import click

from common.invocation import rewrite_commands
from common.secrets import redact_secrets

Verdict = Literal["ok", "warning", "failed"]

MAX_LINE_COLUMNS = 100
MIN_LINE_COLUMNS = 40
VERDICT_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red")}
LEVEL_NAMES = {"r": "read", "rw": "read and write", "rwd": "full"}
_SPACE_PLACEHOLDER = "\0"
_ZERO_WIDTH_JOINER = "\u200d"


def configure_stdout() -> None:
    """Print a question mark for a character that the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def print_wrapped(text: str = "", prefix: str = "  ") -> None:
    """Print `text` after `prefix`, indenting continuation lines to the width of `prefix`.

    A URL or a command in backticks is never split, so that it can be copied.
    """
    indent = len(click.unstyle(prefix))
    width = max(min(shutil.get_terminal_size().columns - 1, MAX_LINE_COLUMNS) - indent, MIN_LINE_COLUMNS)
    protected_text = re.sub(
        "`[^`]*`", lambda match: match[0].replace(" ", _SPACE_PLACEHOLDER), sanitize_line(text)
    )
    lines = textwrap.wrap(protected_text, width, break_long_words=False, break_on_hyphens=False)
    click.echo((prefix + f"\n{' ' * indent}".join(lines)).replace(_SPACE_PLACEHOLDER, " ").rstrip())


def print_verdict(verdict: Verdict, text: str, label: str = "") -> None:
    mark, colour = VERDICT_MARKS[verdict]
    print_wrapped(text, f"  {click.style(mark, fg=colour)} {label}")


def print_heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def sanitize_line(text: str) -> str:
    """Return `text` as one printable line with its secrets redacted and its commands rewritten."""
    return escape_unprintable(rewrite_commands(redact_secrets(text)).replace("\n", " "))


def escape_unprintable(text: str, allowed_char: str = _ZERO_WIDTH_JOINER) -> str:
    """Escape control, invisible and bidirectional characters, except `allowed_char`.

    The default keeps emoji sequences intact.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char == allowed_char else ascii(char)[1:-1] for char in text)


def group_modules_by_level(module_levels: Mapping[str, str]) -> dict[str, list[str]]:
    """Map the display name of each level in use to its modules."""
    groups = {
        level_name: [module for module in module_levels if module_levels[module] == level]
        for level, level_name in LEVEL_NAMES.items()
    }
    return {level_name: modules for level_name, modules in groups.items() if modules}


def pluralise(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
