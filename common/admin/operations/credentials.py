"""Parsing of the secrets that the owner enters, and their conversion to stored columns."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from common import platforms, secrets
from common.admin.operations import validation
from common.errors import UserFacingError
from common.state import entities
from common.state.database import Database
from common.state.entities import EntityKind, SecretColumns

# The pasted secret, a file to link, or a function that prompts for it once all other input is valid.
SecretSource = str | Path | Callable[[], str]
# A word typed at the wrong prompt. Registering it as a secret would redact it from all later output.
_PLAIN_WORD = re.compile(r"[A-Za-z-]{,15}")
_BOT_TOKEN_IN_TEXT = re.compile(r"(?<![\w:-])\d{5,}:[\w-]{30,}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Secret:
    text: str
    file: str | None = None

    def __repr__(self) -> str:
        return "Secret(…)"

    def build_columns(self, database: Database) -> SecretColumns:
        """Encrypt the secret, unless it is linked. Call this in the transaction that stores the result."""
        encrypted = database.encrypt_secret(self.text) if self.text and not self.file else None
        return {"secret": encrypted, "secret_file": self.file}


def parse_token(source: SecretSource) -> Secret:
    secret = _parse_api_secret(source, "the app's", "MCP token")
    if not secret.text:
        raise UserFacingError("No token was given. Make one in the app's MCP settings, and paste it.")
    return secret


def parse_provider_key(source: SecretSource) -> Secret:
    """Parse an API key, which is empty for a local server that requires none."""
    secret = _parse_api_secret(source, "the provider's", "API key")
    if secret.text.startswith("otw_mcp_"):
        raise UserFacingError(
            "That is the app's MCP token, which no provider may see. Give the provider's API key."
        )
    return secret


def parse_bot_credential(source: SecretSource, platform: str | None = None) -> tuple[str, Secret]:
    """Return the platform's name and the credential. If `platform` is None, it is detected."""
    if not isinstance(source, Path):
        source = _extract_bot_token(source() if callable(source) else source)
    secret = _read_secret(source)
    secret = replace(secret, text=platforms.normalise_credential(secret.text))
    if detected := platforms.detect_platform(secret.text):
        if platform not in (None, detected.name):
            raise UserFacingError(
                f"That is a {detected.title} credential, and the binding is on {platform}. Check both."
            )
        secrets.register_secret(secret.text)
        return detected.name, secret
    expected = platforms.get_platform(platform) if platform else platforms.guess_platform(secret.text)
    if not expected:
        *titles, last_title = (spec.title for spec in platforms.PLATFORMS)
        raise UserFacingError(
            f"That is not a {', '.join(titles)} or {last_title} bot's credential. Copy it again, whole."
        )
    cause = f"That is not a {expected.title} credential" if secret.text else "No credential was given"
    raise UserFacingError(f"{cause}. Give {expected.credential_description}.")


def get_missing_token_prefix(raw_input: str) -> str | None:
    """Return the prefix of the other token, if `raw_input` is one token of a credential that has two."""
    return platforms.get_missing_token_prefix(secrets.normalise_secret(_extract_bot_token(raw_input)))


def iter_stored_secrets(
    database: Database, kind: EntityKind, excluded_id: int | None
) -> Iterator[tuple[str, str]]:
    """Yield the name and secret of each entity but `excluded_id`, skipping secrets that cannot be read."""
    for stored_secret in entities.list_secrets(database, kind):
        if stored_secret.entity_id != excluded_id:
            with suppress(UserFacingError):
                yield (
                    stored_secret.entity_name,
                    database.load_secret(stored_secret.encrypted, stored_secret.file),
                )


def _extract_bot_token(raw_input: str) -> str:
    """Return the token inside a pasted message from BotFather, or else `raw_input`."""
    tokens = set(_BOT_TOKEN_IN_TEXT.findall(raw_input[: secrets.MAX_SECRET_CHARS]))
    return tokens.pop() if len(tokens) == 1 else raw_input


def _parse_api_secret(source: SecretSource, issuer: str, label: str) -> Secret:
    secret = _read_secret(source)
    if platforms.is_bot_credential(secret.text):
        raise UserFacingError(
            f"That is a bot's credential, which belongs to a binding. Give {issuer} {label}."
        )
    if " " in secret.text:
        raise UserFacingError(
            f"The {label} has a space or a line break inside. Copy it again, alone and in one piece."
        )
    if not _PLAIN_WORD.fullmatch(secret.text):
        secrets.register_secret(secret.text)
    return secret


def _read_secret(source: SecretSource) -> Secret:
    if not isinstance(source, Path):
        return Secret(secrets.normalise_secret(source() if callable(source) else source))
    # Symbolic links are not resolved, because secret managers change their targets.
    path = source.absolute()
    if not path.exists() and validation.is_secret_like(str(source)):
        raise UserFacingError("There is no such secret file. Give the path of a file, not the secret itself.")
    if not path.is_file() or str(path).startswith(("/dev/fd/", "/dev/stdin", "/proc/")):
        raise UserFacingError(f"{path} is not a file that a worker can read later. Check the path.")
    return Secret(secrets.read_secret_file(str(path)), str(path))
