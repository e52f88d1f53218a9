"""Loads the template variables of each page. On a page that adds a record, `record` is None."""

from urllib.parse import urlencode

from common.admin import doctor
from common.admin.console import charts, lookups
from common.admin.console.context import RequestContext
from common.admin.console.forms import Form
from common.admin.operations import audit, config, notes, personas, providers, schedules, tokens, usage
from common.admin.operations.status import BindingStatus, get_status
from common.admin.setup.presets import PRESETS
from common.errors import UserFacingError
from common.i18n.languages import AUTOMATIC_LANGUAGE, LANGUAGE_NAMES
from common.secrets import redact_secrets
from common.state.database import Database
from common.state.entities import list_names
from common.state.personas import list_skills
from common.state.settings import AUTOMATIC_PROVIDER

TemplateVariables = dict[str, object]

MAX_ROW_ID_DIGITS = 19
_AUDIT_FILTERS = ("binding", "kind", "sender")
_SETTING_LABELS = {
    "pairing-minutes": "Pairing window, in minutes",
    "confirm-seconds": "Approval timeout, in seconds",
    "rate-limit": "Rate limit",
    "daily-tokens": "Daily token limit",
    "keep-days": "Retention, in days",
    "timezone": "Time zone",
    "language": "Chat language",
}


def load_overview(context: RequestContext) -> TemplateVariables:
    database = context.database
    status = get_status(database)
    return {
        "is_switch_on": status.on,
        "bindings": status.bindings,
        **load_settings(context),
        "chart": charts.build_usage_chart(usage.list_daily_usage(database)),
        "has_token": bool(list_names(database, "token")),
        "has_provider": bool(list_names(database, "provider")),
    }


def load_settings(context: RequestContext) -> TemplateVariables:
    settings = {setting.name: setting for setting in config.list_settings(context.database)}
    return {
        "settings": settings,
        "setting_labels": {name: name.replace("-", " ").capitalize() for name in settings} | _SETTING_LABELS,
        "setting_choices": {
            "default-provider": [AUTOMATIC_PROVIDER, *list_names(context.database, "provider")],
            "language": [AUTOMATIC_LANGUAGE, *LANGUAGE_NAMES],
        },
    }


def load_doctor_results(context: RequestContext) -> TemplateVariables:
    results = [] if context.is_live_update else doctor.collect_results(context.database.paths)
    results.sort(key=lambda result: ("failed", "warning", "ok").index(result.verdict))
    return {"results": [result._replace(message=redact_secrets(result.message)) for result in results]}


def load_binding(context: RequestContext) -> TemplateVariables:
    database = context.database
    binding = None if context.is_new_record else context.find_record(_list_binding_statuses)
    variables: TemplateVariables = {
        "record": binding,
        "token_names": [
            token.name
            for token in tokens.list_tokens(database)
            if (binding and token.name == binding.token) or (token.external and not token.binding)
        ],
        "persona_names": list_names(database, "persona"),
        "provider_names": list_names(database, "provider"),
    }
    if not binding:
        return variables
    issued_code = context.issued_codes.get(binding.id)
    # The expiry time identifies a code, so this hides one that was used or replaced elsewhere.
    if not (issued_code and binding.pairing and binding.pairing.expires_at == issued_code.expires_at):
        issued_code = None
    return variables | {
        "issued_code": issued_code,
        "schedules": [] if context.is_live_update else schedules.list_schedules(database, binding.name),
        "notes": [] if context.is_live_update else notes.list_notes(database, binding.name),
        "qr_code": charts.build_qr_code(issued_code.link) if issued_code and issued_code.link else None,
        "chart": charts.build_usage_chart(usage.list_daily_usage(database, binding=binding.name)),
    }


def load_token_list(context: RequestContext) -> TemplateVariables:
    return {"records": tokens.list_tokens(context.database)}


def load_token(context: RequestContext) -> TemplateVariables:
    stored_tokens = tokens.list_tokens(context.database)
    token = None if context.is_new_record else context.find_record(lambda _: stored_tokens)
    levels, levels_error = {}, ""
    if token and not context.is_live_update:
        try:
            levels = lookups.fetch_token_levels(context.database, token.name)
        except UserFacingError as error:
            levels_error = redact_secrets(str(error))
    return {
        "record": token,
        "levels": levels,
        "levels_error": levels_error,
        "default_url": stored_tokens[-1].url if stored_tokens else tokens.get_default_app_url(),
    }


def load_provider_list(context: RequestContext) -> TemplateVariables:
    return {"records": providers.list_providers(context.database)}


def load_provider(context: RequestContext) -> TemplateVariables:
    return {
        "record": None if context.is_new_record else context.find_record(providers.list_providers),
        "kinds": providers.PROVIDER_KINDS,
        "provider_names": list_names(context.database, "provider"),
        "presets": PRESETS,
        "selected_preset": next(
            (preset for preset in PRESETS if preset.name == context.query.get("preset")), None
        ),
    }


def load_persona_list(context: RequestContext) -> TemplateVariables:
    database = context.database
    return {"records": personas.list_personas(database), "skills": list_skills(database)}


def load_persona(context: RequestContext) -> TemplateVariables:
    return {
        "record": None if context.is_new_record else context.find_record(personas.list_personas),
        "skills": list_skills(context.database),
        "provider_names": list_names(context.database, "provider"),
    }


def load_audit_trail(context: RequestContext) -> TemplateVariables:
    filter_form = Form(
        {name: value for name in _AUDIT_FILTERS if (value := context.query.get(name, "").strip())}
    )
    filters = {name: filter_form.get_display_value(name) for name in filter_form.fields}
    variables: TemplateVariables = {
        "filters": filters,
        "kinds": audit.AUDIT_KINDS,
        "binding_names": list_names(context.database, "binding"),
    }
    cursor = context.query.get("before", "")
    before = int(cursor) if cursor.isdecimal() and len(cursor) <= MAX_ROW_ID_DIGITS else None
    try:
        events = audit.list_events(
            context.database, **filter_form.fields, before=before, limit=audit.DEFAULT_PAGE_ROWS + 1
        )
    except UserFacingError as error:
        return variables | {
            "events": [],
            "older_query": None,
            "newest_query": None,
            "error_message": str(error),
        }
    page_events = events[: audit.DEFAULT_PAGE_ROWS]
    has_older_events = len(events) > len(page_events)
    return variables | {
        "events": page_events,
        "older_query": urlencode(filters | {"before": page_events[-1].id}) if has_older_events else None,
        "newest_query": None if before is None else urlencode(filters),
    }


def _list_binding_statuses(database: Database) -> list[BindingStatus]:
    return get_status(database).bindings
