"""Prints results to standard output and notes to standard error.

Names and details come from chat users and models, so control characters are always escaped.
"""

import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice

import click

from common.admin.operations.records import to_json_value
from common.admin.operations.validation import redact_secret_patterns
from common.admin.terminal.output import escape_unprintable
from common.invocation import rewrite_commands
from common.secrets import redact_secrets

TABLE_BATCH_ROWS = 1000


def print_line(text: str) -> None:
    click.echo(escape_unprintable(text))


def print_message(text: str) -> None:
    """Print a result that may name a command. Stored data goes through `print_line`, which keeps it as is."""
    print_line(rewrite_commands(text))


def print_note(text: str, label: str = "") -> None:
    """Print `text` to standard error, so that a script that reads the result does not receive it."""
    click.echo(
        label + escape_unprintable(rewrite_commands(redact_secret_patterns(redact_secrets(text)))), err=True
    )


def print_warning(text: str) -> None:
    print_note(text, click.style("Warning: ", fg="yellow", bold=True))


def print_result(text: str, warnings: Iterable[str]) -> None:
    print_line(text)
    for warning in warnings:
        print_warning(warning)


def print_json(result: object) -> None:
    click.echo(json.dumps(to_json_value(result), indent=2))


def print_json_array(results: Iterable[object]) -> None:
    """Print what `print_json` prints for a list, holding one item in memory at a time."""
    is_empty = True
    for result in results:
        item = json.dumps(to_json_value(result), indent=2).replace("\n", "\n  ")
        sys.stdout.write(f"{'[' if is_empty else ','}\n  {item}")
        is_empty = False
    click.echo("[]" if is_empty else "\n]")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], empty_note: str = "There is none."
) -> None:
    """Print `rows` in aligned columns, or `empty_note` if there are no rows.

    Rows are consumed in batches of `TABLE_BATCH_ROWS`, and a later batch may widen a column.
    """
    cell_rows = (
        ["-" if cell in (None, "") else escape_unprintable(str(cell)) for cell in row] for row in rows
    )
    widths, is_empty = list(map(len, headers)), True
    while batch := list(islice(cell_rows, TABLE_BATCH_ROWS)):
        widths = [
            max(width, *map(_get_display_width, cells)) for width, *cells in zip(widths, *batch, strict=True)
        ]
        if is_empty:
            click.secho(_format_row([header.upper() for header in headers], widths), bold=True)
        click.echo("\n".join(_format_row(cells, widths) for cells in batch))
        is_empty = False
    if is_empty:
        print_note(empty_note)


def format_to_minute(iso_timestamp: str) -> str:
    return iso_timestamp[:16].replace("T", " ")


def format_to_second(iso_timestamp: str) -> str:
    return iso_timestamp[:19].replace("T", " ")


def format_boolean(value: bool) -> str:
    return "yes" if value else "no"


def _format_row(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded_cells = (
        cell + " " * (width - _get_display_width(cell)) for cell, width in zip(cells, widths, strict=True)
    )
    return "  ".join(padded_cells).rstrip()


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char) for char in text
    )
