"""Parses a message as Discord's client does: left to right, by the first rule that matches.

This is not CommonMark. Emphasis ignores code spans inside it, and a fence ends at any three backticks.
A heading counts as bold. List markers stay in the text.
"""

import re

MAX_CONTENT_CHARS = 2000

ESCAPE = re.compile(r"\\([^0-9A-Za-z\s])")
FENCE = re.compile(r"```(?:[A-Za-z0-9_+\-.#]+\n)?\n*([^\n].*?)\n*```", re.S)
CODE = re.compile(r"(``?)(.*?[^`])\1(?!`)", re.S)
SPACE_BESIDE_BACKTICK = re.compile(r"^ (?= *`)|(` *) \Z")
QUOTE_TO_END = re.compile(r" *>>> (.*)", re.S)
QUOTED_LINES = re.compile(r" *> [^\n]*(?:\n *> [^\n]*)*")
QUOTE_MARK = re.compile(r"^ *> ", re.M)
LINE_STYLES = (
    ("bold", re.compile(r" *#{1,3} +(?![# ])([^\n]+?)#* *(?=\n|\Z)")),
    ("subtext", re.compile(r" *-# +(?!-#)([^\n]+)")),
)
# Of several matches, the longest wins, and then the first.
SPAN_STYLES = (
    ("italic", re.compile(r"_((?:__|\\.|[^\\_])+?)_(?![0-9A-Za-z_])", re.S)),
    ("italic", re.compile(r"\*(?=\S)((?:\s*(?:\*\*|\\.|[^\s*\\]))+?)\*(?!\*)", re.S)),
    ("bold", re.compile(r"\*\*((?:\\.|[^\\])+?)\*\*(?!\*)", re.S)),
    ("underline", re.compile(r"__((?:\\.|[^\\])+?)__(?!_)", re.S)),
    ("strike", re.compile(r"~~(.+?)~~(?!_)", re.S)),
    ("spoiler", re.compile(r"\|\|(.+?)\|\|", re.S)),
)
MASKED_LINK = re.compile(
    r"\[((?:\\.|[^\[\]\\])+)\]\((?:<(https?://[^\s>]+)>|(https?://(?:[^\s()]|\(\S*?\))+))\)"
)
BRACKETED_URL = re.compile(r"<([^:\s>]+:/[^\s>]+)>")
BARE_URL = re.compile(r"""https?://[^\s<]+[^<.,:;"'\]\s]""")
# A user, role, channel, time, emoji or command, which the client replaces with a widget.
WIDGET = re.compile(r"<(?:@[!&]?|#|a?:\w+:|/[\w -]+:)\d+>|<t:-?\d+(?::[A-Za-z])?>")
PLAIN = re.compile(r"\n|.(?:(?!https?://)[^\\`*_~|\[<\n])*")


def parse_message(text, rich_content=()):
    """Return (text, styled_spans, links), as in `DisplayedMessage`. Raise ValueError if Discord would."""
    if rich_content:
        raise ValueError("Discord accepts no rich_content.")
    if len(text) > MAX_CONTENT_CHARS:
        raise ValueError(f"Must be {MAX_CONTENT_CHARS} or fewer in length.")
    if not text.strip():
        raise ValueError("Cannot send an empty message")
    parser = _MarkupParser()
    return parser.parse_text(text.strip(), allows_blocks=True), parser.styled_spans, parser.links


class _MarkupParser:
    def __init__(self):
        self.styled_spans = []
        self.links = []
        self.is_in_quote = False

    def parse_text(self, text, *, allows_blocks=False):
        fragments, index = [], 0
        while index < len(text):
            is_line_start = text[index - 1] == "\n" if index else allows_blocks
            fragment, index = (is_line_start and self._parse_block(text, index)) or self._parse_span(
                text, index
            )
            fragments.append(fragment)
        return "".join(fragments)

    def _parse_styled(self, style, inner_text, **options):
        span_index = len(self.styled_spans)
        plain_text = self.parse_text(inner_text, **options)
        self.styled_spans.insert(span_index, (style, plain_text))
        return plain_text

    def _parse_block(self, text, index):
        if not self.is_in_quote and (
            match := QUOTE_TO_END.match(text, index) or QUOTED_LINES.match(text, index)
        ):
            inner_text = match[1] if match.re is QUOTE_TO_END else QUOTE_MARK.sub("", match[0])
            self.is_in_quote = True
            plain_text = self._parse_styled("quote", inner_text, allows_blocks=True)
            self.is_in_quote = False
            return plain_text, match.end()
        for style, rule in LINE_STYLES:
            if match := rule.match(text, index):
                return self._parse_styled(style, match[1]), match.end()
        return None

    def _parse_span(self, text, index):
        if match := ESCAPE.match(text, index):
            return match[1], match.end()
        if match := FENCE.match(text, index):
            self.styled_spans.append(("pre", match[1]))
            return match[1], match.end()
        if match := CODE.match(text, index):
            code = SPACE_BESIDE_BACKTICK.sub(r"\1", match[2])
            self.styled_spans.append(("code", code))
            return code, match.end()
        if link := self._parse_link(text, index):
            return link
        if match := WIDGET.match(text, index):
            return "\N{OBJECT REPLACEMENT CHARACTER}", match.end()
        if candidates := [
            (style, match) for style, rule in SPAN_STYLES if (match := rule.match(text, index))
        ]:
            style, match = max(candidates, key=lambda candidate: candidate[1].end())
            return self._parse_styled(style, match[1]), match.end()
        match = PLAIN.match(text, index)
        return match[0], match.end()

    def _parse_link(self, text, index):
        # A label that is itself a URL could deceive, so the client leaves such a link unmasked.
        if (match := MASKED_LINK.match(text, index)) and not BARE_URL.search(match[1]):
            label, url, end = self.parse_text(match[1]), match[2] or match[3], match.end()
        elif match := BRACKETED_URL.match(text, index):
            label, url, end = match[1], match[1], match.end()
        elif match := BARE_URL.match(text, index):
            url = match[0]
            if url.endswith(")") and url.count(")") > url.count("("):
                url = url[:-1]
            label, end = url, index + len(url)
        else:
            return None
        self.links.append((label, url))
        return label, end
