"""Block rules that keep what CommonMark would drop: comparison signs, number signs and table cells.

The rules have markdown-it's signature. With `is_silent`, a rule only tests for a match.
"""

import re

from markdown_it.rules_block import StateBlock, blockquote, heading, lheading, paragraph, table

MAX_NESTING_DEPTH = 12  # A list takes two levels. markdown-it discards content beyond its own limit.

_CELL_DELIMITER = re.compile(r"(?<!\\)\|")
_COMPARISON = re.compile(r">+(?:=|\s*(?!\d+[.)] )[*_(]*[-+−~±]?[$€£¥₿]?[-+−]?\.?\d)")
_NUMBER_SIGN = re.compile(r"# +(?:(?:of|de|di|der|von|Of) |[^:]+[:=] *\**[-+]?\d[\d.,]*\** *$)|#+ .* # *$")
_LONE_OPERATORS = ("=", "==", "-")
_MATH_DELIMITERS = {"$$": "$$", "\\[": "\\]"}
_MAX_MATH_LINES = 40


def parse_blockquote(state: StateBlock, start_line: int, end_line: int, is_silent: bool) -> bool:
    is_comparison = _COMPARISON.match(_get_line(state, start_line))
    return not is_comparison and blockquote(state, start_line, end_line, is_silent)


def parse_heading(state: StateBlock, start_line: int, end_line: int, is_silent: bool) -> bool:
    is_number_sign = _NUMBER_SIGN.match(_get_line(state, start_line))
    return not is_number_sign and heading(state, start_line, end_line, is_silent)


def parse_underlined_heading(state: StateBlock, start_line: int, end_line: int, is_silent: bool) -> bool:
    token_count = len(state.tokens)
    if not lheading(state, start_line, end_line, is_silent):
        return False
    if is_operator := _get_line(state, state.line - 1).strip() in _LONE_OPERATORS:
        del state.tokens[token_count:]
        state.line = start_line
    return not is_operator


def parse_display_math(state: StateBlock, start_line: int, end_line: int, is_silent: bool) -> bool:
    """Emit a formula of several lines as one paragraph, so that a leading operator starts no list."""
    if not (closing_delimiter := _MATH_DELIMITERS.get(_get_line(state, start_line).strip())):
        return False
    lines = []
    for line_index in range(start_line, min(end_line, start_line + _MAX_MATH_LINES)):
        lines.append(_get_line(state, line_index))
        if line_index > start_line and lines[-1].strip() == closing_delimiter:
            if not is_silent:
                token = state.push("inline", "", 0)
                token.content, token.map = "\n".join(lines), [start_line, line_index + 1]
                state.line = line_index + 1
            return True
    return False


def parse_overnested_block(state: StateBlock, start_line: int, end_line: int, is_silent: bool) -> bool:
    return state.level >= MAX_NESTING_DEPTH and paragraph(state, start_line, end_line, is_silent)


def parse_table(state: StateBlock, start_line: int, end_line: int, is_silent: bool) -> bool:
    """Emit one token with every cell. The built-in rule truncates long rows and pads short rows."""
    if not table(state, start_line, end_line, True):
        return False
    if not is_silent:
        next_line = start_line + 2
        while (
            next_line < end_line
            and state.sCount[next_line] >= state.blkIndent
            and "|" in _get_line(state, next_line)
        ):
            next_line += 1
        token = state.push("table", "table", 0)
        token.map = [start_line, next_line]
        token.meta = {"rows": [_split_cells(_get_line(state, line)) for line in range(start_line, next_line)]}
        state.line = next_line
    return True


def _get_line(state: StateBlock, line_index: int) -> str:
    """Return the line without its indentation."""
    return state.src[state.bMarks[line_index] + state.tShift[line_index] : state.eMarks[line_index]]


def _split_cells(row: str) -> list[str]:
    cells = _CELL_DELIMITER.split(row.strip().removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in (cells if cells[-1] else cells[:-1])]
