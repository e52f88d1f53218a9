"""The inputs that the doctor's checks share."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TypeVar

from common.admin import checks
from common.admin.operations.status import Status
from common.net.http import HttpClient
from common.providers.types import ModelSource
from common.state.bindings import StoredBinding
from common.state.database import Database
from common.state.paths import StatePaths
from common.state.providers import Provider
from common.state.tokens import Token

T = TypeVar("T")


class Deadline:
    """One point in time at which every remaining check times out."""

    def __init__(self, timeout_seconds: float) -> None:
        self._expires_at = time.monotonic() + timeout_seconds

    async def run_with_timeout(self, subject: str, check: Awaitable[T]) -> T:
        return await checks.run_with_timeout(self._expires_at - time.monotonic(), subject, check)


@dataclass(frozen=True, slots=True)
class ModelSetting:
    provider: Provider
    model: str
    source: ModelSource


@dataclass(frozen=True, slots=True, kw_only=True)
class ConfigSnapshot:
    """The stored configuration and the workers' status, read once."""

    database: Database  # It is closed, but can still decrypt secrets.
    status: Status
    tokens: list[Token]
    model_settings: list[ModelSetting]
    bindings: list[StoredBinding]


@dataclass(frozen=True, slots=True, kw_only=True)
class DoctorContext:
    http: HttpClient
    paths: StatePaths
    snapshot: ConfigSnapshot
    deadline: Deadline

    async def load_secret(self, record: Token | Provider | StoredBinding) -> str:
        """Load the secret of `record` in a thread, because a secret file may be on a hung mount."""
        pending_secret = asyncio.to_thread(
            self.snapshot.database.load_secret, record.secret, record.secret_file
        )
        return await self.deadline.run_with_timeout(f"The secret file {record.secret_file}", pending_secret)
