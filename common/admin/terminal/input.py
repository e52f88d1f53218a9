"""Reads lines and secrets from the terminal.

Type-ahead is discarded, so that a stray line cannot answer a later prompt.
"""

import codecs
import os
import re
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

import click

PASTE_GAP_SECONDS = 0.15
MAX_MASK_CHARS = 24
_ERASE_CHAR_KEYS = "\b\x7f"
_ERASE_LINE_KEYS = "\x15\x17"
_END_OF_FILE_KEY = "\x04"
_ESCAPE_SEQUENCE = re.compile(r"\x1b[\[O][\d;]*[~A-Za-z]")  # Arrow keys and bracketed-paste markers.


def read_line(prompt: str) -> str:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    click.echo(prompt, nl=False)
    return _ESCAPE_SEQUENCE.sub("", _read_chunk().decode(errors="replace")).strip()


def read_secret(prompt: str, *, use_stderr: bool = False) -> str:
    """Read a secret, echoing a mask character for each key.

    A line break ends the input only if nothing follows within `PASTE_GAP_SECONDS`, so the rest of a
    multi-line paste is neither echoed nor left in the input queue.
    """
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    buffer: list[str] = []
    with _disable_echo():
        click.echo(prompt, nl=False, err=use_stderr)
        while buffer[-1:] not in (["\n"], ["\r"]) or _has_pending_input():
            previous_length = _get_mask_length(buffer)
            _apply_keys(buffer, _ESCAPE_SEQUENCE.sub("", decoder.decode(_read_chunk())))
            length_delta = _get_mask_length(buffer) - previous_length
            click.echo("•" * length_delta + "\b \b" * -length_delta, nl=False, err=use_stderr)
    click.echo(err=use_stderr)
    return _ESCAPE_SEQUENCE.sub("", "".join(buffer))


def _has_pending_input() -> bool:
    return bool(select.select([sys.stdin], [], [], PASTE_GAP_SECONDS)[0])


def _get_mask_length(buffer: list[str]) -> int:
    return len("".join(buffer[:MAX_MASK_CHARS]).strip())


def _apply_keys(buffer: list[str], keys: str) -> None:
    for key in keys:
        if key == _END_OF_FILE_KEY:
            raise EOFError
        if key in _ERASE_CHAR_KEYS:
            del buffer[-1:]
        elif key in _ERASE_LINE_KEYS:
            buffer.clear()
        else:
            buffer.append(key)


def _read_chunk() -> bytes:
    if chunk := os.read(sys.stdin.fileno(), 2**16):
        return chunk
    raise EOFError


@contextmanager
def _disable_echo() -> Iterator[None]:
    original_attributes = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, original_attributes)
