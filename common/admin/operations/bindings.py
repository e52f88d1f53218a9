"""Bindings: one bot, one token and one persona. Neither a token nor a bot can be in two bindings."""

import shlex
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from common import platforms
from common.admin.operations import credentials, providers, records, validation
from common.admin.operations.records import ChangeResult
from common.errors import UserFacingError
from common.state import bindings, entities
from common.state.bindings import BindingColumns, StoredBinding
from common.state.database import Database
from common.state.personas import BUILT_IN_PERSONA_ID, list_personas

MAX_BINDINGS = 100


@dataclass(frozen=True, slots=True)
class BindingInfo:
    id: int
    name: str
    platform: str
    enabled: bool
    token: str
    persona: str
    provider: str | None
    model: str | None
    secret_file: str | None
    bot_id: str | None
    bot_name: str | None


def list_bindings(database: Database) -> list[BindingInfo]:
    with database.begin_snapshot():
        token_names = entities.get_names_by_id(database, "token")
        persona_names = entities.get_names_by_id(database, "persona")
        provider_names = entities.get_names_by_id(database, "provider")
        return [
            BindingInfo(
                id=binding.id,
                name=binding.name,
                platform=binding.platform,
                enabled=binding.enabled_since is not None,
                token=token_names[binding.token_id],
                persona=persona_names[binding.persona_id],
                provider=provider_names.get(binding.provider_id) if binding.provider_id else None,
                model=binding.model,
                secret_file=binding.secret_file,
                bot_id=binding.bot_id,
                bot_name=binding.bot_name,
            )
            for binding in bindings.list_bindings(database)
        ]


def list_platforms_in_use(database: Database) -> list[str]:
    return bindings.list_platforms_in_use(database)


def add_binding(
    database: Database,
    name: str,
    secret: credentials.SecretSource,
    *,
    token: str,
    platform: str | None = None,
    persona: str | None = None,
    provider: str | None = None,
    model: str | None = None,
    should_check: bool = False,
) -> ChangeResult[BindingInfo]:
    """Add an enabled binding. If `platform` is None, it is detected from the credential."""

    def build_new_columns() -> dict[str, object]:
        if len(entities.list_names(database, "binding")) >= MAX_BINDINGS:
            raise UserFacingError(f"There are {MAX_BINDINGS} bindings, which is the limit. Remove one first.")
        if not entities.list_names(database, "provider"):
            raise UserFacingError(
                "A binding needs a model to answer with. Add one first: `otw-chat provider add`."
            )
        return _build_columns(database, None, token, persona, provider, model)

    name = records.parse_new_name(database, "binding", name)
    platform = validation.parse_choice(platform, platforms.PLATFORM_NAMES, "platform") if platform else None
    model_warning = _check_model(database, None, build_new_columns(), should_check)
    platform, credential = credentials.parse_bot_credential(secret, platform)
    _require_unused_bot(database, credential)
    warning = _check_bot(platform, credential.text) if should_check else None
    # Everything is validated again, because the prompt and the live check take time.
    with database.begin_transaction(durable=True):
        _require_unused_bot(database, credential)
        columns = {
            **BindingColumns(platform=platform, enabled_since=time.time()),
            **build_new_columns(),
            **credential.build_columns(database),
        }
        records.insert_entity(database, "binding", name, columns)
    return records.build_change_result("binding", list_bindings(database), name, warning, model_warning)


def update_binding(
    database: Database,
    name: str,
    *,
    secret: credentials.SecretSource | None = None,
    token: str | None = None,
    persona: str | None = None,
    provider: str | None = None,
    model: str | None = None,
    should_check: bool = False,
) -> ChangeResult[BindingInfo]:
    """Update a binding. Its pairings stay, and so does `bot_id`, by which the worker detects another bot."""
    binding = records.find_binding(database, name)
    columns = _build_columns(database, binding, token, persona, provider, model)
    model_warning = _check_model(database, binding, columns, should_check)
    credential = None if secret is None else credentials.parse_bot_credential(secret, binding.platform)[1]
    warning = _check_bot(binding.platform, credential.text) if should_check and credential else None
    with database.begin_transaction(durable=True):
        columns = _build_columns(database, binding, token, persona, provider, model)
        if credential:
            _require_unused_bot(database, credential, excluded_id=binding.id)
            columns |= credential.build_columns(database)
            if not credential.file:  # The worker will try it, so its rejection of the old one is obsolete.
                bindings.clear_stopped_state(database, binding.id)
        records.update_entity(database, "binding", records.find_binding(database, name), columns)
    return records.build_change_result("binding", list_bindings(database), name, warning, model_warning)


def set_binding_enabled(database: Database, name: str, is_enabled: bool = True) -> ChangeResult[BindingInfo]:
    with database.begin_transaction(durable=True):
        binding = records.find_binding(database, name)
        columns = BindingColumns(enabled_since=(binding.enabled_since or time.time()) if is_enabled else None)
        records.update_entity(database, "binding", binding, columns, "enable" if is_enabled else "disable")
    return records.build_change_result("binding", list_bindings(database), name)


def remove_binding(database: Database, name: str) -> str:
    """Delete the binding, its senders and their conversations."""
    with database.begin_transaction(durable=True):
        return records.delete_entity(database, "binding", records.find_binding(database, name))


def _build_columns(
    database: Database,
    current: StoredBinding | None,
    token: str | None,
    persona: str | None,
    provider: str | None,
    model: str | None,
) -> dict[str, object]:
    current_provider_id = current.provider_id if current else None
    model_columns = records.build_model_columns(database, provider, model, current_provider_id)
    columns = BindingColumns()
    if token is not None:
        columns["token_id"] = _find_usable_token_id(database, token, current.token_id if current else None)
    if persona is not None:
        is_default = not persona.strip()
        columns["persona_id"] = (
            BUILT_IN_PERSONA_ID if is_default else records.find_persona(database, persona).id
        )
    return {**model_columns, **columns}


def _find_usable_token_id(database: Database, name: str, current_token_id: int | None) -> int:
    token = records.find_token(database, name)
    if token.id == current_token_id:
        return token.id
    if binding_names := entities.list_referencing_names(database, "token", token.id, "binding"):
        raise UserFacingError(
            f"The token {token.name} serves the binding {binding_names[0]}. Make another in the app."
        )
    if not token.is_external:
        raise UserFacingError(
            f"The token {token.name} is not external, so no chat may use it. "
            f"Allow that with `otw-chat token set {shlex.quote(token.name)} --external`."
        )
    return token.id


def _require_unused_bot(
    database: Database, credential: credentials.Secret, excluded_id: int | None = None
) -> None:
    identifiers = platforms.extract_bot_identifiers(credential.text)
    for name, stored_credential in credentials.iter_stored_secrets(database, "binding", excluded_id):
        if identifiers & platforms.extract_bot_identifiers(stored_credential):
            raise UserFacingError(
                f"That bot already serves the binding {name}. Make another bot for this one."
            )


def _check_model(
    database: Database, current: StoredBinding | None, columns: Mapping[str, Any], should_check: bool
) -> str | None:
    """Probe the binding's own model, if `columns` changes it or may change its provider."""
    if not should_check or columns.keys().isdisjoint(("model", "provider_id", "persona_id")):
        return None
    values: dict[str, Any] = asdict(current) if current else {"persona_id": BUILT_IN_PERSONA_ID}
    values |= columns
    persona_provider_ids = {persona.id: persona.provider_id for persona in list_personas(database)}
    provider_id = values.get("provider_id") or persona_provider_ids[values["persona_id"]]
    return providers.check_model_choice(database, provider_id, values.get("model"))


def _check_bot(platform: str, credential: str) -> str | None:
    from common.admin import checks  # Imports aiohttp, which would slow down the offline commands.

    return checks.validate_bot(platform, credential)
