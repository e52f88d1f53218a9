"""Live lookups for the pages: a token's access levels, and a provider's models."""

from common.admin import checks
from common.admin.checks.app import NO_MODULES_MESSAGE
from common.admin.checks.preflight import TIMEOUT_SECONDS
from common.admin.checks.providers import list_usable_models
from common.admin.console.forms import Form
from common.admin.doctor.rejected_tokens import RejectedTokenCache
from common.admin.operations import credentials, providers, records, validation
from common.admin.terminal.output import group_modules_by_level
from common.errors import UserFacingError
from common.providers import ModelEndpoint, urls
from common.state.database import Database

MODEL_LIST_TIMEOUT_SECONDS = 10


def fetch_token_levels(database: Database, token_name: str) -> dict[str, list[str]]:
    """Return the token's modules by level. Reloading the page cannot trigger the app's lockout."""
    token, rejected_tokens = records.find_token(database, token_name), RejectedTokenCache(database.paths)
    secret = database.load_secret(token.secret, token.secret_file)
    if reason := rejected_tokens.get_reason(token.url, secret):
        raise UserFacingError(reason)
    if rejected_tokens.is_limit_reached():
        raise UserFacingError("The app has just rejected several tokens. Reload this page in a minute.")
    try:
        levels = checks.run_check(
            lambda http: checks.run_with_timeout(
                TIMEOUT_SECONDS, "The app", checks.check_token(http, token.url, secret)
            )
        )
    except checks.InvalidTokenError as error:
        rejected_tokens.add_rejection(token.url, secret, str(error))
        raise
    if not levels:
        raise UserFacingError("This server reports no levels." if levels is None else NO_MODULES_MESSAGE)
    return group_modules_by_level(levels)


def fetch_model_ids(database: Database, form: Form) -> list[str]:
    """Return the usable models of the provider that `form` selects or describes."""
    endpoint = _build_endpoint(database, form)
    if not endpoint or urls.is_azure(endpoint.url):  # Azure lists base models, not deployments.
        return []
    return list_usable_models(
        checks.run_check(
            lambda http: checks.run_with_timeout(
                MODEL_LIST_TIMEOUT_SECONDS, "The provider", checks.check_provider(http, endpoint)
            )
        )
    )


def _build_endpoint(database: Database, form: Form) -> ModelEndpoint | None:
    """Combine a typed key only with the typed URL, and a stored key only with its stored URL."""
    if form["url"] and (form.secret or not form["provider"]):
        kind = validation.parse_choice(form["kind"], providers.PROVIDER_KINDS, "kind of provider")
        api_key = credentials.parse_provider_key(form["secret"]).text
        return ModelEndpoint("", kind, validation.parse_provider_url(form["url"]), api_key, "")
    if form["provider"]:
        provider_id: int | None = records.find_provider(database, form["provider"]).id
    else:
        provider_id = records.find_persona(database, form["persona"]).provider_id if form["persona"] else None
    if not (provider := providers.select_provider(database, provider_id)):
        return None
    api_key = database.load_secret(provider.secret, provider.secret_file)
    return ModelEndpoint(provider.name, provider.kind, provider.url, api_key, "")
