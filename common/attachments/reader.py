"""Reads a text file or a spreadsheet, by way of `parser_process`."""

import asyncio
import json
import signal
from pathlib import PurePosixPath
from typing import NamedTuple

from common.attachments.protocol import LENGTH_BYTES, Ambiguity, encode_length
from common.child_process import open_child_process
from common.errors import UserFacingError
from common.i18n.messages import attachments as messages
from common.secrets import redact_secrets

_PIPE_CHUNK_BYTES = 2**18


class EncodedTable(NamedTuple):
    columns: dict[str, str]
    row_count: int
    description: str
    ambiguities: list[Ambiguity]
    rows_json: bytes


class FileContent(NamedTuple):
    text: str
    tables: list[EncodedTable]  # The largest is first. Empty for a text file.
    has_redacted_secret: bool


def get_declared_format(filename: str, media_type: str) -> str:
    """Return "table" if the name or the media type says CSV or TSV, and otherwise "unknown"."""
    has_table_suffix = PurePosixPath(filename.lower()).suffix in (".csv", ".tsv")
    has_table_type = media_type.startswith(("text/csv", "text/tab-separated-values"))
    return "table" if has_table_suffix or has_table_type else "unknown"


async def read_file(content: bytes, declared_format: str) -> FileContent:
    """Return the file's text or tables with secrets redacted, or raise `UserFacingError`."""
    async with open_child_process("common.attachments.parser_process", declared_format) as process:
        try:
            return await _exchange_frames(process, content)
        except (ConnectionError, asyncio.IncompleteReadError):
            is_over_limit = await process.wait() in (-signal.SIGABRT, -signal.SIGKILL, -signal.SIGXCPU)
    raise UserFacingError(messages.EXPANDS_TOO_FAR() if is_over_limit else messages.CORRUPT_FILE())


async def _exchange_frames(process: asyncio.subprocess.Process, content: bytes) -> FileContent:
    await _write_frame(process, content)
    texts = await _read_frame(process)
    # Secrets are ASCII, so any single-byte decoding finds them, and this one does not widen the string.
    redacted_texts = redact_secrets(texts.decode("latin-1")).encode("latin-1")
    await _write_frame(process, redacted_texts)
    result = json.loads(await _read_frame(process))
    if "error" in result:
        raise UserFacingError(getattr(messages, result["error"])(**result["values"]))
    tables = [
        EncodedTable(
            columns,
            row_count,
            description,
            [Ambiguity(*fields) for fields in ambiguities],
            await _read_frame(process),
        )
        for columns, row_count, description, ambiguities in result["tables"]
    ]
    return FileContent(result["text"], tables, has_redacted_secret=redacted_texts != texts)


async def _write_frame(process: asyncio.subprocess.Process, frame: bytes) -> None:
    assert process.stdin
    process.stdin.write(encode_length(frame))
    for start_index in range(0, len(frame), _PIPE_CHUNK_BYTES):
        process.stdin.write(frame[start_index : start_index + _PIPE_CHUNK_BYTES])
        await process.stdin.drain()


async def _read_frame(process: asyncio.subprocess.Process) -> bytes:
    assert process.stdout
    return await process.stdout.readexactly(int.from_bytes(await process.stdout.readexactly(LENGTH_BYTES)))
