"""Local checks: the state file, the key file, the switch, and the status that the workers report."""

import asyncio
import shlex
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from common import health
from common.admin import checks
from common.admin.doctor.context import ConfigSnapshot, Deadline, DoctorContext, ModelSetting
from common.admin.doctor.results import CheckResult
from common.admin.operations.providers import select_provider
from common.admin.operations.status import BindingState, BindingStatus, Status, get_status
from common.admin.terminal import output
from common.errors import UserFacingError
from common.providers.types import ModelSource
from common.state import bindings, personas, providers, tokens
from common.state.database import Database, explain_sqlite_error, is_file_intact, open_database
from common.state.keyring import KeyFileError
from common.state.paths import StatePaths


async def load_snapshot(paths: StatePaths, deadline: Deadline) -> ConfigSnapshot | CheckResult:
    """Return the stored configuration, or the failure that prevents every other check."""
    try:
        return await deadline.run_with_timeout("The state", asyncio.to_thread(_read_snapshot, paths))
    except checks.CheckTimeoutError:
        message = f"{paths.state_file} does not open in time. Close any program that holds it locked."
    except KeyFileError as error:
        return CheckResult("key", "", "failed", str(error))
    except UserFacingError as error:
        message = str(error)
    except OSError as error:
        message = f"{paths.state_file}: {error.strerror}. Run this as its owner."
    return CheckResult("state", "", "failed", message)


async def run_checks(context: DoctorContext) -> list[CheckResult]:
    paths, status = context.paths, context.snapshot.status
    return [
        _check_permissions("key", paths.key_file, f"{paths.key_file} decrypts the state."),
        _check_switch(status),
        *(_check_worker(paths, status, platform_name) for platform_name in status.workers),
        *_check_bindings(status),
        await _check_integrity(paths, context.deadline),
    ]


def _read_snapshot(paths: StatePaths) -> ConfigSnapshot:
    if not paths.state_file.exists():  # Opening it would create it.
        raise UserFacingError(
            f"Nothing is set up at {paths.state_file}. Run `otw-chat setup`, or set OTW_CHAT_STATE."
        )
    with open_database(paths) as database:
        return ConfigSnapshot(
            database=database,
            status=get_status(database),
            tokens=tokens.list_tokens(database),
            model_settings=list(_iter_model_settings(database)),
            bindings=bindings.list_bindings(database),
        )


def _iter_model_settings(database: Database) -> Iterator[ModelSetting]:
    for stored_provider in providers.list_providers(database):
        yield ModelSetting(stored_provider, stored_provider.model, ModelSource())
    personas_by_id = {persona.id: persona for persona in personas.list_personas(database)}
    for persona in personas_by_id.values():
        if persona.model and (provider := select_provider(database, persona.provider_id)):
            yield ModelSetting(provider, persona.model, ModelSource("persona", persona.name))
    for binding in bindings.list_bindings(database):
        provider_id = binding.provider_id or personas_by_id[binding.persona_id].provider_id
        if binding.model and (provider := select_provider(database, provider_id)):
            yield ModelSetting(provider, binding.model, ModelSource("binding", binding.name))


async def _check_integrity(paths: StatePaths, deadline: Deadline) -> CheckResult:
    state_file = paths.state_file
    try:
        is_intact = await deadline.run_with_timeout(
            "The state", asyncio.to_thread(is_file_intact, state_file)
        )
    except checks.CheckTimeoutError:
        message = f"{state_file} opens, but its integrity check did not finish in time."
        return CheckResult("state", "", "warning", message)
    except sqlite3.Error as error:
        return CheckResult("state", "", "failed", str(explain_sqlite_error(error, paths)))
    if not is_intact:
        message = f"{state_file} is damaged. Restore a backup with `otw-chat restore FILE`."
        return CheckResult("state", "", "failed", message)
    return _check_permissions("state", state_file, f"{state_file} is intact.")


def _check_permissions(check_name: str, path: Path, success_message: str) -> CheckResult:
    if path.stat().st_mode & 0o077:
        message = f"{path} is accessible to other users. Run `chmod 600 {shlex.quote(str(path))}`."
        return CheckResult(check_name, "", "warning", message)
    return CheckResult(check_name, "", "ok", success_message)


def _check_switch(status: Status) -> CheckResult:
    if status.on:
        return CheckResult("switch", "", "ok", "On.")
    return CheckResult("switch", "", "warning", "Off, so no bot answers. Turn it on with `otw-chat on`.")


def _check_worker(paths: StatePaths, status: Status, platform_name: str) -> CheckResult:
    states = {binding.state for binding in status.bindings if binding.platform == platform_name}
    if not status.workers[platform_name]:
        message = "Not running. Start it with `otw-chat start`."
        is_required = BindingState.NO_WORKER in states
        return CheckResult("worker", platform_name, "failed" if is_required else "warning", message)
    active_states = states - {BindingState.DISABLED, BindingState.BLOCKED}
    if active_states == {BindingState.CONNECTED} and not health.is_healthy(paths, platform_name):
        message = "It has no recent healthy heartbeat. If that persists, restart it."
        return CheckResult("worker", platform_name, "warning", message)
    return CheckResult("worker", platform_name, "ok", "Running.")


def _check_bindings(status: Status) -> Iterator[CheckResult]:
    if not status.bindings:
        yield CheckResult("binding", "", "failed", "There is no bot yet. Run `otw-chat setup`.")
    for binding in status.bindings:
        # The switch check and the worker check already report these two states.
        if binding.state not in (BindingState.OFF, BindingState.NO_WORKER):
            yield CheckResult("binding", binding.name, *_describe_binding(binding))


def _describe_binding(binding: BindingStatus) -> tuple[output.Verdict, str]:
    match binding.state:
        case BindingState.CONNECTING:
            return "warning", "Still connecting. Check again in a moment."
        case BindingState.DISABLED:
            return "warning", f"Disabled. {binding.reason}"
        case BindingState.CONNECTED if binding.reason:
            return "warning", f"Connected, but the last message got no answer. {binding.reason}"
        case BindingState.CONNECTED if binding.senders:
            return "ok", f"Connected, with {output.pluralise(len(binding.senders), 'sender')}."
        case BindingState.CONNECTED:
            return "warning", "Nobody is paired. Make a code with `otw-chat pair BINDING`."
    return "failed", binding.reason
