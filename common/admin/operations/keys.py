"""Key rotation.

The key file only gains keys, and all secrets are re-encrypted in one transaction, so they stay readable after
a kill at any time.
"""

from dataclasses import dataclass

from common.state import audit, rotation
from common.state.audit import AuditKind
from common.state.database import Database

_OLD_CIPHERTEXT_WARNING = (
    "Another program is reading the state, so old ciphertext remains. Close it and rotate again."
)


@dataclass(frozen=True, slots=True)
class RotationResult:
    resealed: int  # The number of re-encrypted secrets.
    key_file: str
    warnings: list[str]


def rotate_key(database: Database) -> RotationResult:
    with database.paths.hold_setup_lock():
        key_id = database.keyring.add_key()
        with database.begin_transaction(durable=True):
            secret_count = rotation.reencrypt_secrets(database, key_id)
            audit.record_event(database, AuditKind.SETTING, "key rotate")
    warnings = [] if rotation.truncate_write_ahead_log(database) else [_OLD_CIPHERTEXT_WARNING]
    return RotationResult(secret_count, str(database.paths.key_file), warnings)
