"""Errors of the state file, the key file and stored secrets."""

from common.i18n import MessageTemplate

STATE_FILE_LOCKED = MessageTemplate(
    "The state file {path} cannot be used ({error}). Another program holds it locked: close that program."
)
STATE_DISK_FULL = MessageTemplate("The state file {path} cannot be used ({error}). Free some disk space.")
STATE_IO_ERROR = MessageTemplate(
    "The state file {path} cannot be used ({error}). Check the disk and its free space."
)
STATE_FILE_READ_ONLY = MessageTemplate(
    "The state file {path} cannot be used ({error}). Give this user write access to it and its directory."
)
STATE_FILE_INACCESSIBLE = MessageTemplate(
    "The state file {path} cannot be used ({error}). "
    "Check the path, and give this user write access to it and its directory."
)
STATE_FILE_CORRUPT = MessageTemplate(
    "The state file {path} cannot be used ({error}). Restore a backup with `otw-chat restore FILE`."
)
STATE_FILE_NOT_SQLITE = MessageTemplate(
    "The state file {path} cannot be used ({error}). "
    "Check the path, or restore a backup with `otw-chat restore FILE`."
)
STATE_FILE_ERROR = MessageTemplate("The state file {path} cannot be used ({error}). Run `otw-chat doctor`.")

KEY_FILE_UNREADABLE = MessageTemplate(
    "The key file {path} cannot be read ({error}). "
    "Restore the key file that was made with this state, or point OTW_CHAT_KEY_FILE at it."
)
KEY_FILE_INVALID = MessageTemplate(
    "{path} is not an otw-chat key file. "
    "Restore the key file that was made with this state, or point OTW_CHAT_KEY_FILE at it."
)
KEY_MISMATCH = MessageTemplate(
    "The key in {path} does not decrypt this state. "
    "Restore the key file that was made with this state, or point OTW_CHAT_KEY_FILE at it."
)

SECRET_CORRUPT = MessageTemplate("A stored secret is damaged. Set it again with `set --secret`.")
SECRET_TOO_LONG = MessageTemplate(
    "The secret is longer than {max_chars} characters. Give only the token or key itself."
)
SECRET_NOT_ASCII = MessageTemplate(
    "The secret holds characters that no token or key has. Copy it again, as plain text."
)
SECRET_FILE_UNREADABLE = MessageTemplate("The secret file {path} cannot be read ({error}). Restore the file.")
SECRET_FILE_EMPTY = MessageTemplate("The secret file {path} is empty. Write the secret into it.")
