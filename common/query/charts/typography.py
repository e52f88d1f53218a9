"""Measures and fits text in the bundled fonts. resvg neither wraps text nor reports a missing glyph."""

import struct
import unicodedata
from bisect import bisect_right
from functools import cache
from pathlib import Path

from anyascii import anyascii

FONT_FAMILY = "DejaVu Sans"
# In fallback order. The second font has Chinese, Japanese and Korean.
FONT_PATHS = [
    Path(__file__).with_name("fonts") / name for name in ("DejaVuSans.ttf", "DroidSansFallback.ttf")
]

_MAX_TEXT_CHARS = 300  # More than two lines can display.
_ELLIPSIS = "…"


class _FontMetrics:
    """The advance widths of a TrueType font that has a format 12 character map."""

    def __init__(self, path: Path) -> None:
        font = path.read_bytes()

        def read_uint16(offset: int) -> int:
            return int.from_bytes(font[offset : offset + 2])

        tables = dict(struct.iter_unpack(">4s4xI4x", font[12 : 12 + 16 * read_uint16(4)]))
        cmap = tables[b"cmap"]
        encodings = struct.iter_unpack(">4xI", font[cmap + 4 : cmap + 4 + 8 * read_uint16(cmap + 2)])
        subtable = next(cmap + offset for (offset,) in encodings if read_uint16(cmap + offset) == 12)
        (length,) = struct.unpack_from(">I", font, subtable + 4)
        # Each group has its first code point, its last code point and its first glyph.
        self._groups = font[subtable + 16 : subtable + length]
        self._metrics = font[tables[b"hmtx"] : tables[b"hmtx"] + 4 * read_uint16(tables[b"hhea"] + 34)]
        self._units_per_em = read_uint16(tables[b"head"] + 18)

    def get_advance(self, char: str) -> float | None:
        """Return the width of `char` in ems, or None if the font has no glyph for it."""
        offsets = range(0, len(self._groups), 12)
        index = bisect_right(offsets, ord(char), key=lambda offset: self._read_group(offset)[0]) - 1
        first, last, first_glyph = self._read_group(offsets[index])
        if not first <= ord(char) <= last:
            return None
        offset = min(4 * (first_glyph + ord(char) - first), len(self._metrics) - 4)
        return int.from_bytes(self._metrics[offset : offset + 2]) / self._units_per_em

    def _read_group(self, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(">III", self._groups, offset)


def to_renderable_text(text: str) -> str:
    """Return `text` on one line, with each character that no font has transliterated to ASCII."""
    chars = unicodedata.normalize("NFC", " ".join(text[:_MAX_TEXT_CHARS].split()))
    return "".join(
        char if _get_advance(char) is not None else anyascii(char) or "?"
        for char in chars
        if char.isprintable() and char not in "\ufe0e\ufe0f"
    )


def measure_text(text: str, font_size: float) -> float:
    return font_size * sum(_get_advance(char) or 0 for char in text)


def wrap_text(text: str, font_size: float, max_width: float, max_lines: int = 1) -> list[str]:
    """Fit `text` in at most `max_lines` lines. Text that is still too long loses its middle."""
    text = to_renderable_text(text)
    if measure_text(text, font_size) <= max_width:
        return [text]
    if max_lines > 1:
        end = _count_fitting_chars(text, font_size, max_width)
        end = max(text.rfind(" ", end // 3, end + 1), 0) or end
        return [text[:end], *wrap_text(text[end:], font_size, max_width, max_lines - 1)]
    # Similar labels often differ only at their ends.
    width = max_width - measure_text(_ELLIPSIS, font_size)
    head_length = _count_fitting_chars(text, font_size, width * 0.6)
    tail_length = _count_fitting_chars(text[::-1], font_size, width * 0.4)
    return [text[:head_length] + _ELLIPSIS + text[len(text) - tail_length :]]


def _count_fitting_chars(text: str, font_size: float, max_width: float) -> int:
    return bisect_right(
        range(len(text)), max_width, key=lambda index: measure_text(text[: index + 1], font_size)
    )


def _get_advance(char: str) -> float | None:
    advances = (_load_metrics(path).get_advance(char) for path in FONT_PATHS)
    return next((advance for advance in advances if advance is not None), None)


@cache
def _load_metrics(path: Path) -> _FontMetrics:
    return _FontMetrics(path)
