"""Finds a model's control markers in streamed text, where one may span several chunks."""

import re
from collections.abc import Sequence

BACKTICK_RUN = re.compile("`+")  # Each run opens or closes code.


class MarkerSet:
    def __init__(self, markers: Sequence[str]) -> None:
        # A marker directly after a backtick is quoted text.
        self.pattern = re.compile(f"((?<!`)(?:{'|'.join(map(re.escape, markers))}))")
        self._prefixes = {marker[:length] for marker in markers for length in range(1, len(marker))}
        self._first_chars = {marker[0] for marker in markers}

    def split_partial_marker(self, text: str) -> tuple[str, str]:
        """Split `text` before a suffix that the next chunk could complete to a marker."""
        index = max(map(text.rfind, self._first_chars))
        return (text[:index], text[index:]) if text[index:] in self._prefixes else (text, "")
