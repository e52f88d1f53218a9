"""Reserves the markers of approval prompts and receipts for text that this program wrote.

Rules:
- Each prompt starts with `PROMPT_MARKER`, and each receipt with one of `RECEIPT_MARKERS`.
- In all other text, a marker or a similar emoji is replaced by a monochrome symbol of the same meaning.
- A line of other text that starts with the wording of a prompt or a receipt, in any language, is labelled.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from operator import eq

from common.i18n import Locale
from common.i18n.locale import LOCALES_DIRECTORY
from common.i18n.messages import approval, iter_templates
from common.i18n.messages.markup import MODEL_TEXT_LABEL
from common.markup.document import Paragraph, Span, merge_spans, sanitize_text

PROMPT_MARKER = "🔐"
RECEIPT_MARKERS = "✅❌⏳⌛🚫↩❓"
TRANSLATED_PHRASES_PATH = LOCALES_DIRECTORY / "reserved_phrases.json"  # Spares loading every catalog.
_QUOTATION_LABEL = "💬 "

# Each substitute has no emoji presentation. Slack expands the shortcodes in a message's fallback text.
_MARKERS_BY_SUBSTITUTE = {
    "✓": "✅ ✔ ☑ 🗹 :white_check_mark: :heavy_check_mark: :ballot_box_with_check:",
    "✗": "❌ ❎ 🗙 :x: :negative_squared_cross_mark:",
    "×": "✖ :heavy_multiplication_x:",
    "◷": "⏳ ⌛ :hourglass: :hourglass_flowing_sand:",
    "⊘": "🚫 ⛔ 🛇 :no_entry_sign: :no_entry:",
    "↵": "↩ ↪ :leftwards_arrow_with_hook: :arrow_right_hook:",
    "?": "❓ ❔ :question: :grey_question:",
    "◆": "🔐 🔒 🔏 🔓 :closed_lock_with_key: :lock: :lock_with_ink_pen: :unlock:",
}
_SUBSTITUTES = {marker: key for key, markers in _MARKERS_BY_SUBSTITUTE.items() for marker in markers.split()}
_EMOJI = re.compile(f"([{''.join(marker for marker in _SUBSTITUTES if len(marker) == 1)}])[\ufe0e\ufe0f]*")
_SHORTCODE = re.compile(
    rf"(?<![\w:])({'|'.join(marker for marker in _SUBSTITUTES if len(marker) > 1)})(?!\w)"
)

# A shorter phrase, such as "Done", is also an ordinary answer. An ideograph counts as three letters.
_MIN_PHRASE_BYTES = 12
_LIST_NUMBER = re.compile(r"^\W*\d+[.)] ")
_NOT_ALPHANUMERIC = re.compile(r"[\W_\u115f\u1160]+")  # Hangul fillers are invisible letters.
_ASCII_HOMOGLYPHS = str.maketrans("i10", "llo")


def neutralize_markers(text: str) -> str:
    """Return literal foreign `text` in a form that cannot pass for a prompt or a receipt."""
    lines = replace_markers(sanitize_text(text.replace("\r\n", "\n"))).split("\n")
    return "\n".join(
        _QUOTATION_LABEL + line.removeprefix(_QUOTATION_LABEL) if _has_reserved_wording(line) else line
        for line in lines
    )


def escape_markers(json_text: str) -> str:
    """Write each marker in `json_text` as a Unicode escape, which leaves the JSON value unchanged."""
    return _EMOJI.sub(lambda match: json.dumps(match[0])[1:-1], json_text)


def replace_markers(text: str) -> str:
    for pattern in (_EMOJI, _SHORTCODE):
        text = pattern.sub(lambda match: _SUBSTITUTES[match[1]], text)
    return text


def sanitize_model_text(text: str) -> str:
    """Call this on decoded text: an entity or a surrogate pair can also spell a marker."""
    return replace_markers(sanitize_text(text))


def label_reserved_wording(paragraph: Paragraph, locale: Locale) -> Paragraph:
    """Attribute to the model each line of `paragraph` that reads like a prompt or a receipt. Idempotent."""
    is_reserved = [_has_reserved_wording(line) for line in paragraph.text.split("\n")]
    if not any(is_reserved):
        return paragraph
    labels = (Span(MODEL_TEXT_LABEL().localize(locale) if needs_label else "") for needs_label in is_reserved)
    spans = [next(labels)]
    for text, style in paragraph.spans:
        *line_ends, remainder = text.split("\n")
        for line_end in line_ends:
            spans += [Span(line_end + "\n", style), next(labels)]
        spans.append(Span(remainder, style))
    return replace(paragraph, spans=merge_spans(spans))


def iter_reserved_phrases(translate: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Yield how prompts and receipts start. `translate` returns the forms of an English text."""
    for _, template in iter_templates():
        if template.text.lstrip("*")[:1] in PROMPT_MARKER + RECEIPT_MARKERS:
            yield from (re.split(r"[{\n]", text)[0] for text in translate(template.text))
    for template in (approval.INSTRUCTIONS, approval.BATCH_INSTRUCTIONS):
        yield from (re.split("[.。]", text)[0] for text in translate(template.text))


def _has_reserved_wording(line: str) -> bool:
    if len(line) < _MIN_PHRASE_BYTES and line.isascii():
        return False
    skeleton = _get_skeleton(_LIST_NUMBER.sub("", line))
    if skeleton.isascii():
        return skeleton.startswith(_load_reserved_skeletons())
    return any(_starts_with_homoglyphs(skeleton, reserved) for reserved in _load_reserved_skeletons())


def _starts_with_homoglyphs(skeleton: str, reserved: str) -> bool:
    """Treat any non-ASCII letter as a homoglyph, provided that a fifth of the letters are identical."""
    return (
        len(skeleton) >= len(reserved)
        and 5 * sum(map(eq, skeleton, reserved)) >= len(reserved)
        and all(
            actual == expected or (expected.isascii() and not actual.isascii())
            for actual, expected in zip(skeleton, reserved, strict=False)
        )
    )


def _get_skeleton(text: str) -> str:
    """Reduce `text` to its letters and digits, without case, accents or font variants."""
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", text).lower()).translate(_ASCII_HOMOGLYPHS)


@cache
def _load_reserved_skeletons() -> tuple[str, ...]:
    phrases = [*iter_reserved_phrases(lambda text: [text]), *json.loads(TRANSLATED_PHRASES_PATH.read_bytes())]
    skeletons = set(map(_get_skeleton, phrases))
    return tuple(skeleton for skeleton in skeletons if len(skeleton.encode()) >= _MIN_PHRASE_BYTES)
