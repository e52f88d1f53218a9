"""Inline rules for what models write that CommonMark would misread: operators, LaTeX, `<br>` and CJK bold.

Where an asterisk could be an operator or emphasis, it is an operator. The rules have markdown-it's signature.
"""

import re

from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Delimiter

from common.markup.latex import match_math

_OPERAND_END = r"(?:[^\W_]|[)\]}%$€£¥₿）])"
_NUMBER_START = r"[-+−~]?[$€£¥₿]?[-+−]?\.?\d"
_VERBATIM_TEXT = re.compile(
    rf"""://(?:(?!\*\*)[^\s<>`\]\\])*[^\s<>`\]\\*_~.,:;!?)'"]  # the rest of a bare URL
    | <((?i:https?)://[^\s<>]+)>
    | (?<={_OPERAND_END})\*(?=[^\W_]|[(\[{{$€£¥₿√（]|[-+−][(A-Z]|{_NUMBER_START})  # 2%*$5
    | (?<=[\d%)]\ )\*(?=\(|{_NUMBER_START})  # 2 *3
    | (?<=[\d)])\*++(?=\d)                   # 2**8
    | (?<=[\d%])~~(?={_NUMBER_START})        # 5~~10
    | __[a-z]+__                             # __init__
    """,
    re.VERBOSE,
)
_POWER_OPERATOR = re.compile(rf"(?<=[A-Za-z0-9)\]%$€£¥₿])\*\*(?=[(]|[A-Za-z]\b(?!\*\*)|{_NUMBER_START})")
_STRONG_MARKER = re.compile(r"(?<!\*)\*{2,3}(?!\*)")
_PADDED_LABEL_END = re.compile(r"(?<=[:：] )\*\*")  # As in `**Stop: **95`.
_LINE_BREAK = re.compile(r"<br ?/?>\n?", re.IGNORECASE)


def parse_verbatim_text(state: StateInline, is_silent: bool) -> bool:
    search_range = (state.src, state.pos, state.posMax)
    match = _VERBATIM_TEXT.match(*search_range)
    if not match and not state.env.get("is_strong_open"):
        match = _POWER_OPERATOR.match(*search_range)
    return bool(match and _emit_text(state, is_silent, match[match.lastindex or 0], match.end()))


def parse_line_break(state: StateInline, is_silent: bool) -> bool:
    match = _LINE_BREAK.match(state.src, state.pos, state.posMax)
    return bool(match and _emit_text(state, is_silent, "\n", match.end()))


def parse_math(state: StateInline, is_silent: bool) -> bool:
    result = state.src[state.pos] in "$\\" and match_math(state.src, state.pos, state.posMax)
    return bool(result and _emit_text(state, is_silent, *result))


def parse_strong_marker(state: StateInline, is_silent: bool) -> bool:
    """Also accept `**` between punctuation and a letter, as in `**Stop:**95` or Chinese."""
    match = _STRONG_MARKER.match(state.src, state.pos, state.posMax)
    if is_silent or not match:
        return False
    can_open, can_close, length = state.scanDelims(state.pos, True)
    previous_char, next_char = state.src[state.pos - 1 : state.pos], state.src[match.end() : match.end() + 1]
    is_open = state.env.get("is_strong_open")
    if is_open and (previous_char.strip() or _PADDED_LABEL_END.match(state.src, state.pos)):
        can_open, can_close = False, True
    elif not is_open and previous_char.isalnum() and next_char.strip() and length == 2:
        can_open = True
    state.env["is_strong_open"] = not can_close if is_open else can_open
    for _ in range(length):
        state.push("text", "", 0).content = "*"
        state.delimiters.append(
            Delimiter(
                marker=ord("*"),
                length=length,
                token=len(state.tokens) - 1,
                end=-1,
                open=can_open,
                close=can_close,
            )
        )
    state.pos = match.end()
    return True


def _emit_text(state: StateInline, is_silent: bool, text: str, end: int) -> bool:
    if not is_silent:
        state.push("text", "", 0).content = text
    state.pos = end
    return True
