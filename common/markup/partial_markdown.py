"""Prepares the end of a streaming reply for display: incomplete syntax is omitted or closed."""

import re

from common.markup.links import has_link

_INCOMPLETE_LINE = re.compile(r"[\s#>*+=_~`|:-]*(\d+[.)]\s*)?|[\s>]*(\||```|~~~).*")
_PARTIAL_LINK = re.compile(r"!?(?<!\w)\[([^\[\]\n]*+)(?:\](?:\([^)\n]*+)?)?\Z")
_PARTIAL_SCHEME = re.compile(r"\W*https?(:/?)?", re.IGNORECASE)
_INLINE_MARKER = re.compile(r"\\.|`+|\*+|~~|(?<!\w)_(?!_)|_(?!\w)")


def strip_incomplete_suffix(source: str) -> str:
    """Remove a last line that is a partial marker or table row, or a last word that is a partial address."""
    *lines, last_line = source.split("\n")
    if _INCOMPLETE_LINE.fullmatch(last_line):
        is_table_row = [line.lstrip(" >").startswith("|") for line in lines[-2:]]
        # A header row becomes a table only when its delimiter row is complete.
        if is_table_row in ([True], [False, True]):
            lines.pop()
        return "".join(line + "\n" for line in lines)
    last_word = "" if last_line[-1].isspace() else last_line.rsplit(maxsplit=1)[-1]
    if has_link(last_word) or _PARTIAL_SCHEME.fullmatch(last_word):
        label_end = "".join(last_word.partition("](")[:2]) if "](" in last_word else ""
        return source[: -len(last_word)] + label_end
    return source[:-1] if "\ud800" <= source[-1] <= "\udbff" else source


def close_open_markers(source: str) -> str:
    """Replace a partial link by its label, and append a closing marker for each open one."""
    text = _PARTIAL_LINK.sub(r"\1", source).rstrip("*_~`\\ \n")
    open_markers: list[str] = []
    for match in _INLINE_MARKER.finditer(text):
        marker = match[0]
        previous_char, next_char = text[match.start() - 1 : match.start()], text[match.end() :][:1]
        if open_markers and open_markers[-1] == marker and (marker[0] == "`" or not previous_char.isspace()):
            open_markers.pop()
        elif marker[0] == "\\" or (open_markers and open_markers[-1][0] == "`"):
            continue
        elif marker[0] == "`" or (not previous_char.isalnum() and not next_char.isspace()):
            open_markers.append(marker)
    return text + "".join(reversed(open_markers))
