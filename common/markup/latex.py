"""Converts the LaTeX that models write to Unicode text. An unknown macro remains as written."""

import re
import unicodedata

_GREEK_LETTERS = (
    "alpha beta gamma delta epsilon eta theta kappa lambda mu nu pi rho sigma tau phi chi psi omega"
)
_NAMES_BY_SYMBOL = {
    "×": "times", "·": "cdot", "÷": "div", "±": "pm", "∓": "mp", "*": "ast", "≈": "approx", "~": "sim",
    "≃": "simeq", "≡": "equiv", "≠": "ne neq", "≤": "le leq leqslant", "≥": "ge geq geqslant", "<": "lt",
    ">": "gt", "≪": "ll", "≫": "gg", "∝": "propto", "∈": "in", "∞": "infty", "∑": "sum", "∏": "prod",
    "∫": "int", "∂": "partial", "→": "to rightarrow longrightarrow", "←": "gets leftarrow",
    "⇒": "Rightarrow Longrightarrow implies", "⇐": "Leftarrow", "↔": "leftrightarrow",
    "⇔": "Leftrightarrow iff", "↑": "uparrow", "↓": "downarrow", "…": "dots ldots cdots", "°": "degree circ",
    "•": "bullet", "✓": "checkmark", "∴": "therefore", "€": "euro", "£": "pounds",
    "|": "mid vert lvert rvert", "⌊": "lfloor", "⌋": "rfloor", "⌈": "lceil", "⌉": "rceil", "ε": "varepsilon",
}  # fmt: skip
_SYMBOLS = {name: symbol for symbol, names in _NAMES_BY_SYMBOL.items() for name in names.split()} | {
    spelling: unicodedata.lookup(f"GREEK {case} LETTER {name.replace('lambda', 'lamda')}")
    for name in _GREEK_LETTERS.split()
    for spelling, case in ((name, "SMALL"), (name.title(), "CAPITAL"))
}
_SUBSTITUTIONS = (
    _SYMBOLS
    | {name: f" {name} " for name in ("min", "max", "log", "ln", "exp", "sin", "cos", "tan", "lim")}
    | {char: char for char in "$%&#_{}"}
    | dict.fromkeys(("left", "right", "big", "Big", "bigl", "bigr", "displaystyle", "!"), "")
    | dict.fromkeys(("quad", "qquad", ",", ";", ":", " "), " ")
    | {"\\": "\n"}
)
_TEXT_MACRO = re.compile(r"\\(text(bf|it|rm|tt)?|math(bf|it|rm|sf|bb|cal)|boxed|operatorname|boldsymbol)")
_FRACTION_MACRO = re.compile(r"\\[dtc]?frac")
_LAYOUT_SYNTAX = re.compile(
    r"\\(?:begin|end)\{(?:aligned|align|equation|gather)\*?\}|(?<!\\)&(?=\s*[=\\])|\^(?=\\circ)"
)
_UNBRACED_FRACTION = re.compile(r"(?<=frac) ?(\d) ?(\d)")
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|.", re.DOTALL)
_OPERAND = re.compile(r"[$€£]?(?:\d+(?:[.,]\d+)*%?|[^\W\d_]+)")
_MAX_GROUP_DEPTH = 20

_MATH = re.compile(
    r"\$\$(?P<display>[^$]*+(?:(?<=\\)\$[^$]*+)*+)\$\$(?!\d)"
    r"|\$(?P<dollar>(?:\\.|[^$\\\n`])++)\$(?![A-Za-z0-9])"
    r"|\\\((?P<round>(?:\\[^()]|[^\\])++)\\\)|\\\[(?P<square>(?:\\[^][]|[^\\])++)\\\]"
)
_MACRO = re.compile(r"\\(?:[A-Za-z]{2}|[$%])")
_PLAIN_FORMULA = re.compile(r"[A-Za-z](?:[_^ =<>+*/(-].*[\w)}])?|\d.*=.*[\w)}]")
_PROSE_WORD = re.compile(r"(?<![\\{\w])[^\W\d_]{2}")
_TEXT_GROUP = re.compile(r"\{[^{}]*\}")
_BARE_MACRO = re.compile(r"(?<![A-Za-z:.\\])\\([A-Za-z]+)(?![\\_]|\.\w)")  # Not part of a Windows path.


def match_math(source: str, start: int, end: int) -> tuple[str, int] | None:
    """Return the text and the end offset of the formula or symbol macro at `start`, if there is one."""
    if (match := _MATH.match(source, start, end)) and _is_formula(match):
        return _convert_formula(match[match.lastindex or 0]), match.end()
    if (match := _BARE_MACRO.match(source, start, end)) and match[1] in _SYMBOLS:
        return _SYMBOLS[match[1]], match.end()
    return None


def _convert_formula(formula: str) -> str:
    formula = _UNBRACED_FRACTION.sub(r"{\1}{\2}", _LAYOUT_SYNTAX.sub("", formula)).replace("\n", " ")
    lines = _convert_tokens(_TOKEN.findall(formula)).strip().split("\n")
    return "\n".join(" ".join(line.split()) for line in lines)


def _is_formula(match: re.Match[str]) -> bool:
    """Distinguish a formula from two prices, and from escaped brackets."""
    content = match[match.lastindex or 0]
    has_macro = bool(_MACRO.search(content))
    if match.lastgroup != "dollar":
        return has_macro or bool(re.search(r"[=^_*/+]|^\s.*\s$", content, re.DOTALL))
    has_prose = bool(_PROSE_WORD.search(_TEXT_GROUP.sub("", content)))
    if content[0].isdigit() and (has_prose or content[-1].isspace()):
        return False
    return has_macro or (not has_prose and bool(_PLAIN_FORMULA.fullmatch(content)))


def _convert_tokens(tokens: list[str], depth: int = 0) -> str:
    """Consume `tokens` up to the brace that closes the current group."""
    text = ""
    while tokens and ((token := tokens.pop(0)) != "}" or not depth):
        arguments = _take_groups(tokens, depth) if token[0] in "\\^_" and _takes_groups(token) else []
        next_token = next((token for token in tokens if not token.isspace()), " ")
        if _FRACTION_MACRO.fullmatch(token) and len(arguments) == 2:
            fraction = "/".join(map(_parenthesize, arguments))
            # Without parentheses, 2\frac{1}{2} would read as 21/2.
            is_adjacent = re.search(r"[\w/÷^)]\s*$", text) or re.match(r"[\w^!(]|\\.?frac|\\sqrt", next_token)
            text += f"({fraction})" if is_adjacent else fraction
        elif token in ("\\sqrt", "^", "_") and len(arguments) == 1:
            operand = f"({arguments[0]})" if next_token[0].isalnum() else _parenthesize(arguments[0])
            text += token.replace("\\sqrt", "√") + operand
        elif _TEXT_MACRO.fullmatch(token) and arguments:
            text += " ".join(arguments)
        elif token == "{" and depth < _MAX_GROUP_DEPTH:
            group = _convert_tokens(tokens, depth + 1)
            text += group if len(group) == 1 else _parenthesize(group)  # As in 1{,}000.
        else:
            text += _SUBSTITUTIONS.get(token[1:], token) + "".join(f"{{{group}}}" for group in arguments)
    return text


def _takes_groups(token: str) -> bool:
    return token[1:] not in _SUBSTITUTIONS


def _take_groups(tokens: list[str], depth: int) -> list[str]:
    groups = []
    while tokens[:1] == ["{"] and depth < _MAX_GROUP_DEPTH:
        del tokens[0]
        groups.append(_convert_tokens(tokens, depth + 1))
    return groups


def _parenthesize(expression: str) -> str:
    expression = expression.strip()
    return expression if _OPERAND.fullmatch(expression) else f"({expression})"
