"""Interactive prompts, and the retry loops that repeat them until the input is valid."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import TypeVar

import click

from common.admin import checks
from common.admin.checks.execution import Check
from common.admin.operations.validation import normalise_name
from common.admin.terminal import output
from common.admin.terminal.input import read_line, read_secret
from common.errors import UserFacingError

CHECK_TIMEOUT_SECONDS = 12

T = TypeVar("T")


class InputCancelledError(Exception):
    """The owner chose to enter another value. Any error has already been printed."""


def ask_text(label: str, default: str = "") -> str:
    return read_line(_format_prompt(label, default)) or default


def ask_secret(label: str) -> str:
    return read_secret(_format_prompt(label))


def ask_confirmation(label: str, *, default: bool) -> bool:
    answers = {"": default, "y": True, "yes": True, "n": False, "no": False}
    while (raw_input := read_line(_format_prompt(label, "Y/n" if default else "y/N")).lower()) not in answers:
        output.print_verdict("failed", "Answer y or n.")
    return answers[raw_input]


def print_numbered_list(items: Sequence[str]) -> None:
    for number, item in enumerate(items, 1):
        output.print_wrapped(item, click.style(f"  {number:>3}  ", fg="cyan"))


def match_options(raw_input: str, numbered_options: Sequence[str], all_options: Sequence[str]) -> list[str]:
    """Return the option whose number or name is `raw_input`, or else all that contain each of its words."""
    query = normalise_name(raw_input).strip("\"'`")
    options_by_number = {str(number): option for number, option in enumerate(numbered_options, 1)}
    options_by_name = {option.casefold(): option for option in all_options}
    if exact_match := options_by_number.get(query) or options_by_name.get(query):
        return [exact_match]
    return [option for option in all_options if all(word in option.casefold() for word in query.split())]


def retry_until_valid(read_value: Callable[[], T]) -> T:
    """Call `read_value` until it returns, and print each error."""
    while True:
        try:
            return read_value()
        except UserFacingError as error:
            output.print_verdict("failed", str(error))
        except InputCancelledError:
            pass


def run_check_with_retry(subject: str, check: Check[T]) -> T:
    """Run `check`, and offer a retry unless the value is invalid, so that it need not be pasted again."""
    while True:
        try:
            return checks.run_check(
                lambda http: checks.run_with_timeout(CHECK_TIMEOUT_SECONDS, subject, check(http))
            )
        except checks.InvalidValueError:
            raise
        except UserFacingError as error:
            output.print_verdict("failed", str(error))
            if not ask_confirmation("Try it again?", default=True):
                raise InputCancelledError from None


def generate_unique_name(base_name: str, existing_names: Sequence[str]) -> str:
    """Return `base_name`, with the lowest suffix (-2, -3, …) that makes it unique if it exists."""
    normalised_names = set(map(normalise_name, existing_names))
    candidates = (base_name if number == 1 else f"{base_name}-{number}" for number in count(1))
    return next(name for name in candidates if name not in normalised_names)


def _format_prompt(label: str, hint: str = "") -> str:
    styled_hint = click.style(f" [{output.sanitize_line(hint)}]", dim=True) if hint else ""
    suffix = " " if label.endswith("?") else ": "
    return f"  {click.style('›', fg='cyan')} {output.sanitize_line(label)}{styled_hint}{suffix}"
