"""The global switch, and whether each binding would answer a message now."""

import shlex
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Literal

from common import health
from common.admin.operations import dates
from common.admin.operations.bindings import BindingInfo, list_bindings
from common.admin.operations.senders import SenderInfo, list_senders
from common.gate.rules import DenialReason, check_access
from common.invocation import rewrite_commands
from common.state import bindings, pairing, settings
from common.state.bindings import Binding, ConnectionState, StoredBinding
from common.state.database import Database
from common.state.paths import StatePaths


class BindingState(StrEnum):
    # Reported by the worker.
    CONNECTED = "connected"
    CONNECTING = "connecting"
    RETRYING = "retrying"
    STOPPED = "stopped"
    DEMO = "demo"
    # Determined on the host.
    OFF = "off"
    DISABLED = "disabled"
    BLOCKED = "blocked"  # By its token.
    NO_WORKER = "no worker"


@dataclass(frozen=True, slots=True)
class PairingStatus:
    state: Literal["open", "cancelled"]
    until: str
    seconds_left: int
    expires_at: float  # It also distinguishes a code from the next one.


@dataclass(frozen=True, slots=True)
class BindingStatus(BindingInfo):
    state: BindingState
    reason: str  # Why it is not connected, or else why the last message got no answer.
    pairing: PairingStatus | None
    senders: list[SenderInfo]

    @property
    def is_failing(self) -> bool:
        """Whether the bot is connected, but could not answer its last message."""
        return self.state is BindingState.CONNECTED and bool(self.reason)


@dataclass(frozen=True, slots=True)
class Status:
    on: bool
    workers: dict[str, bool]  # Whether the worker runs, for each platform in use.
    bindings: list[BindingStatus]


_StateAndReason = tuple[BindingState, str]
_DENIAL_STATES: dict[DenialReason, _StateAndReason] = {
    DenialReason.SWITCHED_OFF: (BindingState.OFF, "The switch is off. Turn it on with `otw-chat on`."),
    DenialReason.BINDING_DISABLED: (
        BindingState.DISABLED,
        "Enable it with `otw-chat binding enable {binding}`.",
    ),
    DenialReason.TOKEN_NOT_EXTERNAL: (
        BindingState.BLOCKED,
        "Its token is not external. Allow it with `otw-chat token set {token} --external`.",
    ),
    DenialReason.TOKEN_EXPIRED: (
        BindingState.BLOCKED,
        "Its token has expired. Renew it with `otw-chat token set {token} --secret --expires DATE`.",
    ),
}
_NO_WORKER_REASON = "No {platform} worker runs. Start one with `otw-chat start`."
_HUNG_WORKER_REASON = "The {platform} worker hangs, or cannot reach its disk. If this lasts, restart it."


def get_status(database: Database) -> Status:
    with database.begin_snapshot():
        platforms = bindings.list_platforms_in_use(database)
        workers = {platform: database.paths.is_worker_running(platform) for platform in platforms}
        return Status(settings.is_switch_on(database), workers, _list_binding_statuses(database, workers))


def _list_binding_statuses(database: Database, workers: dict[str, bool]) -> list[BindingStatus]:
    denials = {
        binding.id: _check_gate(binding)
        for platform in workers
        for binding in bindings.list_platform_bindings(database, platform)
    }
    worker_faults = {
        platform: _check_worker(database.paths, platform, is_running)
        for platform, is_running in workers.items()
    }
    pairing_statuses = _get_pairing_statuses(database)
    senders_by_binding = defaultdict(list)
    for sender in list_senders(database):
        senders_by_binding[sender.binding].append(sender)
    statuses = []
    for info, binding in zip(list_bindings(database), bindings.list_bindings(database), strict=True):
        state, reason = denials[binding.id] or worker_faults[binding.platform] or _get_reported_state(binding)
        statuses.append(
            BindingStatus(
                **asdict(info),
                state=state,
                reason=rewrite_commands(reason or binding.last_error),
                pairing=pairing_statuses.get(binding.id),
                senders=senders_by_binding[binding.name],
            )
        )
    return statuses


def _check_gate(binding: Binding) -> _StateAndReason | None:
    if denial := check_access(binding, time.time(), is_direct=True, is_paired=True):
        state, reason = _DENIAL_STATES[denial]
        return state, reason.format(binding=shlex.quote(binding.name), token=shlex.quote(binding.token_name))
    return None


def _check_worker(paths: StatePaths, platform: str, is_running: bool) -> _StateAndReason | None:
    """Return the fault that makes the worker's stored connection states obsolete, if there is one."""
    if not is_running:
        return BindingState.NO_WORKER, _NO_WORKER_REASON.format(platform=platform)
    if health.is_hung(paths, platform):
        return BindingState.STOPPED, _HUNG_WORKER_REASON.format(platform=platform)
    error_message = health.read_state_error(paths, platform)
    return (BindingState.RETRYING, error_message) if error_message else None


def _get_reported_state(binding: StoredBinding) -> _StateAndReason:
    if binding.connection_state is ConnectionState.IDLE:
        return BindingState.CONNECTING, binding.connection_reason
    return BindingState(binding.connection_state), binding.connection_reason


def _get_pairing_statuses(database: Database) -> dict[int, PairingStatus]:
    """Return the status of each unexpired code, by binding id."""
    timezone = settings.get_timezone(database)
    return {
        code.binding_id: PairingStatus(
            state="cancelled" if code.is_cancelled else "open",
            until=dates.format_timestamp(code.expires_at, timezone),
            seconds_left=round(code.expires_at - time.time()),
            expires_at=code.expires_at,
        )
        for code in pairing.list_unexpired_codes(database)
    }
