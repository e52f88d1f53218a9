"""Configures markdown-it so that it drops none of a model's text.

Raw HTML, link reference definitions and links other than http(s) are not parsed, and remain text.
"""

from markdown_it import MarkdownIt
from markdown_it.token import Token

from common.markup import block_rules, inline_rules


def tokenize_blocks(source: str) -> list[Token]:
    """Return only the block tokens. Their content is left for `tokenize_inline`."""
    tokens: list[Token] = []
    _parser.block.parse(source, _parser, {}, tokens)
    return tokens


def tokenize_inline(source: str) -> list[Token]:
    return _parser.inline.parse(source, _parser, {}, [])


class _MarkdownParser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url.replace(" ", "%20")

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://"))


_parser = _MarkdownParser("commonmark", {"html": False})
_parser.enable(["table", "strikethrough"]).disable(["reference", "autolink", "html_block", "html_inline"])
# "alt" lists the blocks that a rule may interrupt.
_block_ruler, _inline_ruler = _parser.block.ruler, _parser.inline.ruler
_block_ruler.at("table", block_rules.parse_table, {"alt": ["paragraph"]})
_block_ruler.at("blockquote", block_rules.parse_blockquote, {"alt": ["paragraph", "blockquote", "list"]})
_block_ruler.at("heading", block_rules.parse_heading, {"alt": ["paragraph", "blockquote"]})
_block_ruler.at("lheading", block_rules.parse_underlined_heading)
_block_ruler.after("fence", "display_math", block_rules.parse_display_math, {"alt": ["paragraph"]})
_block_ruler.before("table", "overnested_block", block_rules.parse_overnested_block)
_inline_ruler.before("newline", "verbatim_text", inline_rules.parse_verbatim_text)
_inline_ruler.before("newline", "line_break", inline_rules.parse_line_break)
_inline_ruler.before("newline", "math", inline_rules.parse_math)
_inline_ruler.before("emphasis", "strong_marker", inline_rules.parse_strong_marker)
