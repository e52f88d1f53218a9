"""Selects the source of a secret: a linked file, a hidden prompt or standard input."""

import sys
from pathlib import Path

from common.admin.operations.credentials import SecretSource, get_missing_token_prefix
from common.admin.terminal.input import read_secret
from common.errors import UserFacingError
from common.secrets import MAX_SECRET_CHARS

TOKEN_LABEL = "MCP token"
API_KEY_LABEL = "API key, or Enter for none"
BOT_CREDENTIAL_LABEL = "Bot credential"


def select_source(label: str, secret_file: Path | None) -> SecretSource:
    """Return `secret_file`, or a function that reads the secret once the other arguments are validated."""
    return secret_file or (
        lambda: _prompt_for_secret(label) if sys.stdin and sys.stdin.isatty() else _read_piped_secret()
    )


def select_replacement_source(
    label: str, should_read_secret: bool, secret_file: Path | None
) -> SecretSource | None:
    """Return the source of the secret that replaces the stored one, or None to keep that."""
    if should_read_secret and secret_file:
        raise UserFacingError("Both --secret and --secret-file were given. Choose one.")
    return select_source(label, secret_file) if should_read_secret or secret_file else None


def _read_piped_secret() -> str:
    return sys.stdin.buffer.read(MAX_SECRET_CHARS + 1).decode(errors="replace") if sys.stdin else ""


def _prompt_for_secret(label: str) -> str:
    raw_input = read_secret(f"{label} (hidden): ", use_stderr=True)
    if label == BOT_CREDENTIAL_LABEL and (missing_prefix := get_missing_token_prefix(raw_input)):
        raw_input += read_secret(f"Now the {missing_prefix} token (hidden): ", use_stderr=True)
    return raw_input
