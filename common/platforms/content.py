"""The parts of an incoming message that have the same text form on every platform."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from common.adapter import Attachment, AttachmentKind

# Telegram's and Slack's clients split a paste at about 4,000 characters, or at an earlier paragraph break.
MIN_SPLIT_PART_CHARS = 2000
# What reading a JSON object raises if it does not have the documented structure.
STRUCTURE_ERRORS = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


@dataclass(slots=True)
class MessageContent:
    """What one author put in a message."""

    sections: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    has_unreadable_content: bool = False

    @property
    def text(self) -> str:
        return join_lines(self.sections)

    def add_text(self, *texts: str | None) -> None:
        self.sections += filter(None, texts)

    def add_file(
        self,
        reference: str,
        *,
        name: str = "",
        media_type: str = "",
        size_bytes: int = 0,
        is_voice: bool = False,
    ) -> None:
        """Add an attachment. A video, or a file without a `reference`, is unreadable content."""
        media_type = media_type.partition(";")[0].strip().lower()
        if not reference or (media_type.startswith("video/") and not is_voice):
            self.has_unreadable_content = True
            return
        kind = AttachmentKind.PHOTO if media_type.startswith("image/") else AttachmentKind.FILE
        self.attachments.append(
            Attachment(AttachmentKind.VOICE if is_voice else kind, reference, name, media_type, size_bytes)
        )

    def format_as_quote(self) -> str:
        """Return the text, with a note for each part that a quote does not carry."""
        notes = [
            f"[A {attachment.kind} attachment, not included in the quote]" for attachment in self.attachments
        ]
        return join_lines([self.text, *notes, "[Unreadable content]" if self.has_unreadable_content else ""])


def join_lines(lines: Iterable[str | None]) -> str:
    return "\n".join(filter(None, lines))


def format_link(label: str, url: str) -> str:
    """Return `label` and `url`, or only `label` if the platform derived `url` from it."""
    if url.startswith("tel:") or url in (label, f"http://{label}", f"mailto:{label}"):
        return label or url
    return f"{label} ({url})" if label and url else label or url


def format_strikethrough(text: str) -> str:
    """Mark `text` as retracted. No other style changes what a figure means."""
    return f"~~{text}~~"


def format_table(rows: Iterable[Iterable[str]]) -> str:
    """Return `rows` as a spreadsheet pastes them: one line each, with tabs between the cells."""
    return "\n".join("\t".join(" ".join(cell.split()) for cell in row) for row in rows)


def format_poll(question: str, options: Iterable[str]) -> str:
    return join_lines([f"Poll: {question}", *(f"- {option}" for option in options)])


def strip_leading_mention(text: str, mention_pattern: str) -> str:
    """Remove a match of `mention_pattern` at the start of `text`, unless nothing else would remain."""
    return re.sub(rf"^\s*{mention_pattern}(?!\w)[,:]?\s*", "", text, flags=re.IGNORECASE) or text


def may_be_split(text: str) -> bool:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2 >= MIN_SPLIT_PART_CHARS
