"""Form handlers. Each passes the submitted values to one admin operation."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from common.admin.console.context import ActionResult, RecordT, RequestContext
from common.admin.operations import (
    bindings,
    config,
    notes,
    personas,
    providers,
    schedules,
    senders,
    tokens,
    validation,
)
from common.admin.operations.records import ChangeResult
from common.errors import UserFacingError

UNCHANGED = ActionResult("Nothing was changed.")


def set_switch(context: RequestContext) -> ActionResult:
    config.set_switch(context.database, is_on=context.form["on"] == "yes")
    return ActionResult()


def update_settings(context: RequestContext) -> ActionResult:
    database, form = context.database, context.form
    submitted_names = [
        setting.name for setting in config.list_settings(database) if setting.name in form.fields
    ]
    if not (changed_fields := form.get_changed_fields(*submitted_names)):
        return UNCHANGED
    with database.begin_transaction(durable=True):  # An invalid value rolls back the others.
        for name, value in changed_fields.items():
            config.update_setting(database, name, value)
    return ActionResult("Saved.")


def issue_pairing_code(context: RequestContext) -> ActionResult:
    binding = context.find_record(bindings.list_bindings)
    context.issued_codes[binding.id] = senders.issue_pairing_code(context.database, binding.name)
    return ActionResult(redirect_path=f"/bindings/{binding.id}")


def remove_sender(context: RequestContext) -> ActionResult:
    binding = context.find_record(bindings.list_bindings)
    removed_id = senders.remove_sender(context.database, binding.name, context.form["sender"])
    return ActionResult(f"Removed the sender {removed_id} from {binding.name}.")


def remove_schedule(context: RequestContext) -> ActionResult:
    schedule_id = schedules.remove_schedule(context.database, context.form["schedule"])
    return ActionResult(f"Removed the schedule {schedule_id}.")


def remove_note(context: RequestContext) -> ActionResult:
    binding, form = context.find_record(bindings.list_bindings), context.form
    slug = notes.remove_note(context.database, binding.name, form["sender"], form["slug"])
    return ActionResult(f"Removed the note {slug}.")


def set_binding_enabled(context: RequestContext) -> ActionResult:
    binding = context.find_record(bindings.list_bindings)
    bindings.set_binding_enabled(context.database, binding.name, is_enabled=context.form["on"] == "yes")
    return ActionResult()


def save_binding(context: RequestContext) -> ActionResult:
    database, form = context.database, context.form
    fields = form.get_changed_fields("token", "persona", "provider", "model")
    if context.is_new_record:
        result = bindings.add_binding(database, form["name"], form["secret"], **fields, should_check=True)
    elif fields or form.secret:
        binding = context.find_record(bindings.list_bindings)
        result = bindings.update_binding(
            database, binding.name, secret=form.secret, **fields, should_check=True
        )
    else:
        return UNCHANGED
    return _build_saved_result(result, f"/bindings/{result.record.id}")


def save_token(context: RequestContext) -> ActionResult:
    database, form = context.database, context.form
    fields: dict[str, Any] = form.get_changed_fields("url", "expires", "external")
    if "external" in fields:
        fields["is_external"] = fields.pop("external") == "yes"
    if context.is_new_record:
        result = tokens.add_token(database, form["name"], form["secret"], **fields, should_check=True)
    elif fields or form.secret:
        token = context.find_record(tokens.list_tokens)
        if form.secret is None:
            _require_same_origin(token.url, fields, validation.parse_app_url, "token")
        result = tokens.update_token(database, token.name, secret=form.secret, **fields, should_check=True)
    else:
        return UNCHANGED
    return _build_saved_result(result, "/tokens")


def save_provider(context: RequestContext) -> ActionResult:
    database, form = context.database, context.form
    fields = form.get_changed_fields("kind", "url", "model", "fallback", "timeout", "transcription_model")
    secret = form.secret or ("" if form["keyless"] else None)
    if context.is_new_record:
        result = providers.add_provider(database, form["name"], form["secret"], **fields, should_check=True)
    elif fields or secret is not None:
        provider = context.find_record(providers.list_providers)
        if secret is None and provider.has_key:
            _require_same_origin(provider.url, fields, validation.parse_provider_url, "key")
        result = providers.update_provider(
            database, provider.name, secret=secret, **fields, should_check=True
        )
    else:
        return UNCHANGED
    return _build_saved_result(result, "/providers")


def save_persona(context: RequestContext) -> ActionResult:
    database, form = context.database, context.form
    fields = form.get_changed_fields("prompt", "provider", "model")
    if context.is_new_record:
        result = personas.add_persona(database, form["name"], **fields, should_check=True)
    elif fields:
        result = personas.update_persona(
            database, context.find_record(personas.list_personas).name, **fields, should_check=True
        )
    else:
        return UNCHANGED
    return _build_saved_result(result, "/personas")


def import_personas(context: RequestContext) -> ActionResult:
    result = personas.import_personas(context.database, context.form.upload)
    return ActionResult(result.summary, warnings=result.warnings)


def remove_skill(context: RequestContext) -> ActionResult:
    return _build_removed_result(personas.remove_skill(context.database, context.form["skill"]), "/personas")


def remove_binding(context: RequestContext) -> ActionResult:
    binding = context.find_record(bindings.list_bindings)
    return _build_removed_result(bindings.remove_binding(context.database, binding.name), "/")


def remove_token(context: RequestContext) -> ActionResult:
    token = context.find_record(tokens.list_tokens)
    return _build_removed_result(tokens.remove_token(context.database, token.name), "/tokens")


def remove_provider(context: RequestContext) -> ActionResult:
    provider = context.find_record(providers.list_providers)
    return _build_removed_result(providers.remove_provider(context.database, provider.name), "/providers")


def remove_persona(context: RequestContext) -> ActionResult:
    persona = context.find_record(personas.list_personas)
    return _build_removed_result(personas.remove_persona(context.database, persona.name), "/personas")


def _build_saved_result(result: ChangeResult[RecordT], redirect_path: str) -> ActionResult:
    return ActionResult(f"Saved {result.record.name}.", redirect_path, result.warnings)


def _build_removed_result(name: str, redirect_path: str) -> ActionResult:
    return ActionResult(f"Removed {name}.", redirect_path)


def _require_same_origin(
    stored_url: str, fields: Mapping[str, str], parse_url: Callable[[str], str], secret_label: str
) -> None:
    """Raise if `fields` changes the origin of `stored_url`.

    Otherwise the console's user could read a stored secret by having it sent to a server that they control.
    """
    if "url" in fields and urlsplit(parse_url(fields["url"]))[:2] != urlsplit(stored_url)[:2]:
        raise UserFacingError(
            f"That URL is another server's, and a stored {secret_label} is not sent there. Paste it again."
        )
