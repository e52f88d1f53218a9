"""The process that reads a text file or a spreadsheet. See `protocol`.

A workbook of a few kilobytes can expand to gigabytes. Here that ends only this process, and neither the
libraries nor the cells occupy the worker's memory.
"""

import json
import resource
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from common.attachments import limits
from common.attachments.description import describe_table
from common.attachments.extraction import extract_content
from common.attachments.layout import Sheet
from common.attachments.protocol import LENGTH_BYTES, TEXT_SEPARATOR, encode_length
from common.attachments.tables import build_tables
from common.errors import UserFacingError
from common.i18n.messages import attachments as messages


def main() -> None:
    for limit_name, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, limits.MAX_PARSER_CPU_SECONDS),
        (resource.RLIMIT_DATA, limits.MAX_PARSER_MEMORY_BYTES),
    ):
        with suppress(ValueError, OSError):  # The hard limit is already lower, or macOS rejects this one.
            resource.setrlimit(limit_name, (value, value))
    content: str | list[Sheet] = ""
    try:
        try:
            content = extract_content(_read_frame(), declared_format=sys.argv[1])
        finally:  # The worker expects this exchange before an error too.
            content = _redact_texts([content])[0] if isinstance(content, str) else _redact_sheets(content)
        frames = _build_result_frames(content)
    except MemoryError:
        frames = [_encode_error(UserFacingError(messages.EXPANDS_TOO_FAR()))]
    except UserFacingError as error:
        frames = [_encode_error(error)]
    for frame in frames:
        _write_frame(frame)


def _build_result_frames(content: str | list[Sheet]) -> list[bytes]:
    if isinstance(content, str):
        return [_encode_json({"text": content, "tables": []})]
    tables = build_tables(content)
    summaries = [
        (table.columns, len(table.rows), describe_table(table), table.ambiguities) for table in tables
    ]
    return [_encode_json({"text": "", "tables": summaries}), *(_encode_json(table.rows) for table in tables)]


def _redact_texts(texts: Sequence[str]) -> list[str]:
    _write_frame(
        TEXT_SEPARATOR.join(text.replace(TEXT_SEPARATOR, "") for text in texts).encode(errors="replace")
    )
    return _read_frame().decode().split(TEXT_SEPARATOR)


def _redact_sheets(sheets: list[Sheet]) -> list[Sheet]:
    cells = (cell for sheet in sheets for line in sheet.lines for cell in line.cells if isinstance(cell, str))
    texts = ["", *{*cells, *(sheet.name for sheet in sheets)}]
    pairs = zip(texts, _redact_texts(texts), strict=True)
    replacements: dict[Any, str] = {text: redacted for text, redacted in pairs if redacted != text}
    for sheet in sheets:
        for line in sheet.lines:
            line.cells[:] = [replacements.get(cell, cell) for cell in line.cells]
    return [sheet._replace(name=replacements.get(sheet.name, sheet.name)) for sheet in sheets]


def _encode_error(error: UserFacingError) -> bytes:
    template_name = next(name for name, template in vars(messages).items() if template is error.code)
    return _encode_json({"error": template_name, "values": error.message.values})


def _encode_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _read_frame() -> bytes:
    return sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES)))


def _write_frame(frame: bytes) -> None:
    sys.stdout.buffer.writelines([encode_length(frame), frame])
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
