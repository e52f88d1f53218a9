"""Re-encryption of the stored secrets with another key."""

from common.errors import UserFacingError
from common.state import entities
from common.state.database import Database


def reencrypt_secrets(database: Database, key_id: bytes) -> int:
    """Make `key_id` the current key, encrypt every stored secret with it, and return their number."""
    secret_count = 0
    with database.begin_transaction():
        for kind in entities.KINDS_WITH_SECRET:
            for stored_secret in entities.list_secrets(database, kind):
                if stored_secret.encrypted is None:
                    continue
                try:
                    secret = database.keyring.decrypt_secret(stored_secret.encrypted)
                except UserFacingError as error:
                    raise UserFacingError(f"The {kind} {stored_secret.entity_name}: {error}") from None
                encrypted = database.keyring.encrypt_secret(key_id, secret)
                database.update_row(f"{kind}s", stored_secret.entity_id, secret=encrypted)
                secret_count += 1
        database.set_key_id(key_id)
    return secret_count


def truncate_write_ahead_log(database: Database) -> bool:
    """Checkpoint and empty the log, which removes old ciphertext. Return False if a reader prevented it."""
    return not database.fetch_value("PRAGMA wal_checkpoint(TRUNCATE)")
