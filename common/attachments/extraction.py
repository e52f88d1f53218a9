"""Extracts a file's text, or the cells of its sheets. It runs only in `parser_process`."""

import io
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from common.attachments import delimited, limits
from common.attachments.layout import Line, Sheet
from common.errors import UserFacingError
from common.i18n.messages import attachments as messages

MAX_LINES = 5 * limits.MAX_ROWS  # With the blank ones.
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A few bytes cannot tell one single-byte code page from another, so only the Western one is a candidate.
# With cp1250 or cp1251 among them, the pound sign of an English export becomes a letter.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030", "big5", "cp932", "cp949"),
)


class SheetBuilder:
    """Collects the rows that are not blank, and applies the limits to all sheets together."""

    def __init__(self) -> None:
        self._row_count = self._cell_count = self._char_count = 0

    def build_sheet(self, name: str, rows: Iterable[tuple[int, list[Any]]], delimiter: str = "") -> Sheet:
        lines = []
        for line_number, raw_cells in rows:
            if line_number > MAX_LINES or any(raw_cells[limits.MAX_COLUMNS :]):
                raise _build_size_error()
            cells = [_normalise_cell(cell) for cell in raw_cells[: limits.MAX_COLUMNS]]
            while cells and cells[-1] == "":
                cells.pop()
            if cells:
                self._count_row(cells)
                lines.append(Line(line_number, cells))
        return Sheet(name, delimiter, lines)

    def _count_row(self, cells: list[str | float]) -> None:
        self._row_count += 1
        self._cell_count += len(cells)
        self._char_count += sum(len(str(cell)) for cell in cells)
        if (
            self._row_count > limits.MAX_ROWS
            or self._cell_count > limits.MAX_CELLS
            or self._char_count > limits.MAX_TABLE_MEGABYTES * 10**6
        ):
            raise _build_size_error()


def _build_size_error() -> UserFacingError:
    return UserFacingError(
        messages.TABLE_TOO_LARGE(
            max_rows=limits.MAX_ROWS,
            max_columns=limits.MAX_COLUMNS,
            max_cells=limits.MAX_CELLS,
            max_megabytes=limits.MAX_TABLE_MEGABYTES,
        )
    )


def _normalise_cell(cell: object) -> str | float:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return cell
    return unicodedata.normalize("NFC", str(cell)).strip("\0").strip()


def _iter_workbook_sheets(content: bytes) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CellError, SheetVisibleEnum, load_workbook

    builder = SheetBuilder()
    try:
        if content.startswith(b"PK"):
            members = zipfile.ZipFile(io.BytesIO(content)).infolist()
            if sum(member.file_size for member in members) > limits.MAX_EXPANDED_BYTES:
                raise UserFacingError(messages.EXPANDS_TOO_FAR())
        workbook = load_workbook(io.BytesIO(content))
        for metadata in workbook.sheets_metadata:
            if metadata.visible != SheetVisibleEnum.Visible:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            if sheet.height > MAX_LINES or sheet.width > limits.MAX_COLUMNS:
                raise _build_size_error()
            rows = (
                [cell.value if isinstance(cell, CellError) else cell for cell in cells]
                for cells in (sheet.iter_rows(preserve_errors=True) if sheet.start else ())
            )
            yield builder.build_sheet(metadata.name, enumerate(rows, 1))
    except (CalamineError, zipfile.BadZipFile):
        raise UserFacingError(messages.UNREADABLE_WORKBOOK()) from None


def _decode_text(content: bytes) -> str:
    import chardet

    encoding = chardet.detect(content, max_bytes=limits.MAX_DOWNLOAD_BYTES, include_encodings=ENCODINGS)[
        "encoding"
    ]
    if not encoding:
        raise UserFacingError(messages.UNKNOWN_TYPE())
    try:
        return content.decode(encoding)
    except UnicodeDecodeError:
        raise UserFacingError(messages.CORRUPT_FILE()) from None


def extract_content(content: bytes, declared_format: str) -> str | list[Sheet]:
    """Return the text or the sheets. `declared_format` is "table", "text" or "unknown"."""
    if content.startswith(WORKBOOK_SIGNATURES):
        return list(_iter_workbook_sheets(content))
    if len(content) > 2 * limits.MAX_TABLE_MEGABYTES * 10**6:  # UTF-16 has two bytes a character.
        if declared_format == "table":
            raise _build_size_error()
        content = content[: 8 * limits.MAX_TEXT_CHARS]  # Enough to name the reason for the refusal.
        declared_format = "text"
    text = _decode_text(content)
    if not text.strip():
        raise UserFacingError(messages.EMPTY_FILE())
    if declared_format == "table" or (declared_format == "unknown" and delimited.is_delimited(text)):
        delimiter = delimited.detect_delimiter(text[: 2**18])
        return [SheetBuilder().build_sheet("", delimited.iter_rows(text, delimiter), delimiter)]
    if len(text) > limits.MAX_TEXT_CHARS:
        raise UserFacingError(messages.TEXT_TOO_LONG(max_chars=limits.MAX_TEXT_CHARS))
    return text
