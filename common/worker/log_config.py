"""Configures a worker's log on standard error. Secrets are redacted, in tracebacks too."""

import logging
import os
import sys

from common.errors import UserFacingError
from common.invocation import rewrite_commands
from common.secrets import redact_secrets

LEVEL_VARIABLE = "OTW_CHAT_LOG_LEVEL"
LEVEL_NAMES = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "warn": logging.WARNING,
    "error": logging.ERROR,
}


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(rewrite_commands(super().format(record)))


def configure_logging() -> None:
    """Apply `LEVEL_VARIABLE` to our own log. Libraries stay at WARNING: below it they log message text."""
    level_name = os.environ.get(LEVEL_VARIABLE, "").strip().lower() or "info"
    if not (level := LEVEL_NAMES.get(level_name)):
        raise UserFacingError(
            f"{LEVEL_VARIABLE} must be debug, info, warning or error. Correct it, or unset it."
        )
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    logging.getLogger("common").setLevel(level)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # A record that cannot be written would be reported without redaction.
    sys.excepthook = lambda kind, error, trace: logging.critical("Crashed.", exc_info=(kind, error, trace))
