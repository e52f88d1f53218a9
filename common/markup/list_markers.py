"""Chooses the marker of each list item. A `+` or `-` that may be a sign or an operator remains as written."""

import re
from collections.abc import Sequence

from markdown_it.token import Token

BULLET = "•"

_AMOUNT_START = r"[*_`(]*(?:[A-Z]{0,2}[$€£¥₿]|(?:USD|EUR|GBP|CHF|JPY) )? ?\.?\d"
_STARTS_WITH_AMOUNT = re.compile(_AMOUNT_START)
_IS_AMOUNT = re.compile(rf"{_AMOUNT_START}[\d.,' ]*(?:[%$€£¥kKMR]|[A-Z]{{3}})?[*_`)]*(?: \(.*\))?(?:\n|$)")
_CHECKBOX = re.compile(r"\[([ xX])\] +")


def assign_list_markers(tokens: Sequence[Token]) -> None:
    """Set `meta["marker"]` of each item, and remove a task's checkbox from its text."""
    # A change of marker starts a new list, so the `+` lines of a calculation are adjacent lists.
    plus_boundaries = {line for token in tokens if token.markup == "+" for line in token.map or ()}
    open_lists: list[list[tuple[Token, Token]]] = []  # Each item with the token that has its text.
    for index, token in enumerate(tokens):
        if token.type.endswith("_list_open"):
            open_lists.append([])
        elif token.type == "list_item_open":
            has_text = tokens[index + 1].type == "paragraph_open"
            open_lists[-1].append((token, tokens[index + 2] if has_text else token))
        elif token.type.endswith("_list_close"):
            items = open_lists.pop()
            is_calculation = all(_STARTS_WITH_AMOUNT.match(text.content) for _, text in items) or any(
                line in plus_boundaries for item, _ in items for line in item.map or ()
            )
            for item, text in items:
                item.meta["marker"] = _choose_marker(item, text, is_calculation)


def _choose_marker(item: Token, text: Token, is_calculation: bool) -> str:
    if item.info:  # An item's number remains text, because a platform's ordered list would renumber it.
        return item.info + item.markup
    if checkbox := _CHECKBOX.match(text.content):
        text.content = text.content[checkbox.end() :]
        return "☐" if checkbox[1] == " " else "✓"
    is_operator = (
        item.markup == "+" or (item.markup == "-" and is_calculation) or _IS_AMOUNT.match(text.content)
    )
    return item.markup if is_operator else BULLET
