"""Normalisation of pasted secrets, and their redaction from all output."""

import re
from pathlib import Path

from common.errors import UserFacingError
from common.i18n.messages import state as messages

MAX_SECRET_CHARS = 8192
MIN_REDACTED_CHARS = 8  # Shorter secrets are placeholders such as "ollama", which also occur as plain words.

_ENCLOSING_CHARS = "\"'`“”‘’<>,;"
_SEPARATOR = re.compile(rf"\s+|[{_ENCLOSING_CHARS}](?=xapp-|xoxb-)")
_INVISIBLE_CHARS = dict.fromkeys(map(ord, "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060"))
_HEADER_PREFIX = re.compile(r"(?i)(?<!\S)(?:authorization: ?|bearer |bot |bot(?=\d+:))+")
_VARIABLE_PREFIX = re.compile(r"(?m)^(?:export )?(?:[A-Z\d]+_)*(?:TOKEN|KEY|SECRET)=(?=[^\s=])")
_registered_secrets: set[str] = set()


def normalise_secret(raw_input: str) -> str:
    """Strip quotes, a BOM, and a header or variable name from `raw_input`.

    A credential of several tokens is returned with one space between them.
    """
    if len(raw_input) > MAX_SECRET_CHARS:
        raise UserFacingError(messages.SECRET_TOO_LONG(max_chars=MAX_SECRET_CHARS))
    parts = _SEPARATOR.split(_VARIABLE_PREFIX.sub("", raw_input.translate(_INVISIBLE_CHARS)))
    secret = _HEADER_PREFIX.sub("", " ".join(filter(None, (part.strip(_ENCLOSING_CHARS) for part in parts))))
    if not (secret.isascii() and secret.isprintable()):
        raise UserFacingError(messages.SECRET_NOT_ASCII())
    return secret


def read_secret_file(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8", errors="replace") as file:
            secret = normalise_secret(file.read(MAX_SECRET_CHARS + 1))
    except OSError as error:
        raise UserFacingError(messages.SECRET_FILE_UNREADABLE(path=path, error=error.strerror)) from None
    if not secret:
        raise UserFacingError(messages.SECRET_FILE_EMPTY(path=path))
    return register_secret(secret)


def register_secret(secret: str) -> str:
    """Make `redact_secrets` replace `secret` from now on, and return it."""
    # A colon is a separator too, because the one in a Telegram token is percent-encoded in a URL.
    _registered_secrets.update(
        part for part in re.split("[ :]", secret) if len(part) >= MIN_REDACTED_CHARS and not part.isdigit()
    )
    return secret


def redact_secrets(text: str) -> str:
    """Replace every secret that this process has loaded with `[secret]`."""
    for secret in sorted((secret for secret in _registered_secrets if secret in text), key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text
