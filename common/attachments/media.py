"""Recognises the files that a model reads itself, by their content. They are never decoded here."""

import re

from common.errors import UserFacingError
from common.i18n.messages import attachments as messages

PDF_MEDIA_TYPE = "application/pdf"
# Each format's signature, and a marker that a truncated file lacks.
_FORMATS = (
    ("image/png", rb"\x89PNG\r\n\x1a\n", b"IEND"),
    ("image/jpeg", rb"\xff\xd8\xff", b"\xff\xd9"),
    ("image/gif", rb"GIF8[79]a", b"\x00;"),
    ("image/webp", rb"RIFF....WEBP", b"VP8"),
    (PDF_MEDIA_TYPE, rb"\s{0,16}%PDF-", b"%%EOF"),
)


def detect_media_type(content: bytes) -> str | None:
    """Return the media type of an image or a PDF, or None for another file. Raise if it is truncated."""
    for media_type, signature, required_marker in _FORMATS:
        if re.match(signature, content, re.DOTALL):
            if required_marker not in content:
                raise UserFacingError(messages.CORRUPT_FILE())
            return media_type
    return None
