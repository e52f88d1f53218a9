"""A cache of the tokens that the app recently rejected, which persists between runs of the doctor.

After ten invalid tokens in a minute, the app rejects every client. The doctor sends no token once it has
`MAX_RECENT_REJECTIONS`, and has at most `MAX_CONCURRENT_CHECKS` in flight, so it causes at most five.
"""

import hashlib
import json
import time
from contextlib import suppress

from common.state.paths import StatePaths, write_atomically

MAX_RECENT_REJECTIONS = 3
MAX_CONCURRENT_CHECKS = 3
LOCKOUT_WINDOW_SECONDS = 60


class RejectedTokenCache:
    def __init__(self, paths: StatePaths) -> None:
        self._path = paths.get_sidecar_path("refused")
        self._rejections: dict[str, tuple[float, str]] = {}  # (timestamp, reason) by fingerprint.
        with suppress(OSError, ValueError):
            self._rejections = {
                fingerprint: (timestamp, reason)
                for fingerprint, (timestamp, reason) in json.loads(self._path.read_bytes()).items()
                if abs(time.time() - timestamp) < LOCKOUT_WINDOW_SECONDS
            }

    def is_limit_reached(self) -> bool:
        return len(self._rejections) >= MAX_RECENT_REJECTIONS

    def get_reason(self, url: str, secret: str) -> str | None:
        """Return the message of the app's recent rejection of this token, if there was one."""
        rejection = self._rejections.get(_compute_fingerprint(url, secret))
        return rejection[1] if rejection else None

    def add_rejection(self, url: str, secret: str, reason: str) -> None:
        self._rejections[_compute_fingerprint(url, secret)] = time.time(), reason
        # A full disk must not stop the doctor.
        with suppress(OSError), write_atomically(self._path) as temporary_path:
            temporary_path.write_text(json.dumps(self._rejections))


def _compute_fingerprint(url: str, secret: str) -> str:
    return hashlib.sha256(f"{url} {secret}".encode()).hexdigest()[:12]
