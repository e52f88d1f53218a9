"""Finds where the source of a long reply can be split, so that the text before it is never parsed again."""

import re
from typing import NamedTuple

from markdown_it.token import Token

from common.markup.markdown_config import tokenize_blocks
from common.markup.splitting import find_grapheme_start

_LAST_WORD_START = re.compile(r"(?s).*[.!?] (?=[^\W\d_])|.* (?=[^\W\d_])")


class SplitPoint(NamedTuple):
    offset: int
    separator: str = "\n"  # Between the two sides.
    is_inside_block: bool = False  # One paragraph or code block continues across the split.
    block_header: str = ""  # The fence or the table header, which must be repeated after the split.


def find_split_point(window: str) -> SplitPoint:
    """Split between the least nested blocks of `window`, or else inside the single block that fills it."""
    has_complete_lines = window.rfind("\n") > len(window) // 2
    source = window[: window.rfind("\n")] if has_complete_lines else window
    lines = source.split("\n")
    tokens = tokenize_blocks(source + "\n")
    if block_starts := [(-token.level, token.map[0]) for token in tokens if token.map and token.map[0]]:
        line_index = max(block_starts)[1]
        separator = "\n" if lines[line_index - 1].strip(" \t>") else "\n\n"
        return SplitPoint(sum(map(len, lines[:line_index])) + line_index, separator)

    last_line_offset = len(source) - len(lines[-1])
    block = next((token for token in tokens if not token.nesting), None)
    if not block or not block.map or block.map[1] < len(lines):
        if has_complete_lines:
            return SplitPoint(len(source), "\n\n")
        return SplitPoint(last_line_offset or len(source))
    block_header = _get_block_header(block, lines)
    if len(block_header) > len(window) // 4:
        block_header = ""
    if has_complete_lines:
        offset = last_line_offset if last_line_offset > len(window) // 2 else len(source) + 1
        if block.type == "table":
            return SplitPoint(offset, "\n\n", block_header=block_header)
        if offset > len(source) and block.type == "fence" and block.content.count("\n") < len(lines) - 1:
            return SplitPoint(offset)  # The last line closes the fence.
        return SplitPoint(offset, "\n", is_inside_block=True, block_header=block_header)
    fallback_offset = find_grapheme_start(window, 0, len(window) - 1)
    if block.type == "fence":
        return SplitPoint(fallback_offset, "", is_inside_block=True, block_header=block_header)
    if word_start := _LAST_WORD_START.match(window, len(window) // 2):
        return SplitPoint(word_start.end(), " ", is_inside_block=True)
    # The halves of a word are not rejoined: they could form an address that the URL filter has not checked.
    return SplitPoint(fallback_offset)


def _get_block_header(block: Token, lines: list[str]) -> str:
    if block.type == "fence":
        return lines[0].removesuffix(block.info) + "\n"
    return f"{lines[0]}\n{lines[1]}\n" if block.type == "table" else ""
