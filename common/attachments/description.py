"""Describes an uploaded table to the model."""

import json

from common.attachments.protocol import Ambiguity
from common.attachments.tables import UploadedTable

MAX_PREVIEW_ROWS = 5
MAX_PREVIEW_CHARS = 2000
MAX_SKIPPED_LINES = 8
MAX_CELL_CHARS = 60
IMPORT_GUIDANCE = (
    "[Read the upload with query_rows, and never total or import from this preview. To import it, first "
    "select the rows that `trades` lacks, with NOT EXISTS on ticker, currency, date(entry_at), quantity and "
    "entry_price. A sale may instead be the exit of a trade: compare it with exit_at and exit_price. Then "
    "make all the writes in one response, so that the user approves them together, and say how many "
    "duplicates you skipped. Write each time with the user's UTC offset, and use 12:00 if the file has none.]"
)


def explain_ambiguity(ambiguity: Ambiguity) -> str:
    alternatives = " or ".join(f"{value} ({name})" for name, value in ambiguity.values_by_column.items())
    return (
        f"{ambiguity.column} is ambiguous: {ambiguity.text!r} in line {ambiguity.line_number} could be "
        f"{alternatives}. Do not guess. Unless the user has said which, ask, and then select that column."
    )


def describe_table(table: UploadedTable) -> str:
    """Return the columns, the first rows and what was skipped. All of it is the file's own content."""
    lines = [f"Sheet: {table.sheet_name}"] if table.sheet_name else []
    lines.append("Columns: " + ", ".join(f"{name} {kind}" for name, kind in table.columns.items()))
    char_count = 0
    for row in table.rows[:MAX_PREVIEW_ROWS]:
        if char_count < MAX_PREVIEW_CHARS:
            cells = [cell[:MAX_CELL_CHARS] if isinstance(cell, str) else cell for cell in row]
            lines.append(json.dumps(cells, ensure_ascii=False, separators=(",", ":")))
            char_count += len(lines[-1])
    lines += [*table.notes, *map(explain_ambiguity, table.ambiguities)]
    for line in table.skipped_lines[:MAX_SKIPPED_LINES]:
        text = " | ".join(str(cell) for cell in line.cells if cell != "")
        lines.append(f"Line {line.number} is not in the table: {text[: 2 * MAX_CELL_CHARS]}")
    if (other_count := len(table.skipped_lines) - MAX_SKIPPED_LINES) > 0:
        lines.append(f"{other_count} more titles, totals or footers are not in the table.")
    return "\n".join(lines)
