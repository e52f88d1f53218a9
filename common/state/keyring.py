"""The key file: one base64 AES-256 key per line. Keys are only added, so every backup stays readable.

An encrypted value is the key's id (8 bytes), a nonce (12 bytes), and the AES-GCM ciphertext.
"""

import base64
import hashlib
import hmac
import os
from pathlib import Path

from common.errors import UserFacingError
from common.i18n.messages import state as messages
from common.state.paths import write_atomically

KEY_BYTES, KEY_ID_BYTES, NONCE_BYTES = 32, 8, 12


class KeyFileError(UserFacingError):
    """The key file is unreadable or invalid, or lacks a key that the state file requires."""


class Keyring:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._keys_by_id: dict[bytes, bytes] = {}

    def get_newest_key_id(self) -> bytes:
        return _compute_key_id(self._read_keys()[-1])

    def add_key(self) -> bytes:
        """Store a new key and return its id. The caller must hold the setup lock."""
        keys = [*(self._read_keys() if self.path.exists() else []), os.urandom(KEY_BYTES)]
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(b"".join(base64.b64encode(key) + b"\n" for key in keys))
        return _compute_key_id(keys[-1])

    def require_key(self, key_id: bytes) -> bytes:
        """Return the key with `key_id`, or raise `KeyFileError`."""
        if key_id not in self._keys_by_id:  # Another process may have added it.
            self._keys_by_id = {_compute_key_id(key): key for key in self._read_keys()}
        if key_id not in self._keys_by_id:
            raise KeyFileError(messages.KEY_MISMATCH(path=self.path))
        return self._keys_by_id[key_id]

    def encrypt_secret(self, key_id: bytes, secret: str) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # Most commands touch no secret.

        nonce = os.urandom(NONCE_BYTES)
        return key_id + nonce + AESGCM(self.require_key(key_id)).encrypt(nonce, secret.encode(), None)

    def decrypt_secret(self, encrypted: bytes) -> str:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key, payload = self.require_key(encrypted[:KEY_ID_BYTES]), encrypted[KEY_ID_BYTES:]
        try:
            return AESGCM(key).decrypt(payload[:NONCE_BYTES], payload[NONCE_BYTES:], None).decode()
        except (InvalidTag, ValueError):
            raise UserFacingError(messages.SECRET_CORRUPT()) from None

    def compute_digest(self, key_id: bytes, text: str) -> bytes:
        """Return a keyed hash of `text` that, like an encrypted value, starts with `key_id`."""
        hashing_key = hmac.digest(self.require_key(key_id), b"digest", "sha256")
        return key_id + hmac.digest(hashing_key, text.encode(), "sha256")

    def is_matching_digest(self, digest: bytes, text: str) -> bool:
        return hmac.compare_digest(digest, self.compute_digest(digest[:KEY_ID_BYTES], text))

    def _read_keys(self) -> list[bytes]:
        try:
            keys = [base64.b64decode(line) for line in self.path.read_bytes().split()]
        except OSError as error:
            raise KeyFileError(messages.KEY_FILE_UNREADABLE(path=self.path, error=error.strerror)) from None
        except ValueError:
            keys = []
        if not keys or any(len(key) != KEY_BYTES for key in keys):
            raise KeyFileError(messages.KEY_FILE_INVALID(path=self.path))
        return keys


def _compute_key_id(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()[:KEY_ID_BYTES]
