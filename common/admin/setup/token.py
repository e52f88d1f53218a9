"""The app step: finds the app, and stores a token that a chat may use."""

from contextlib import suppress
from functools import partial
from urllib.parse import urljoin

from common.admin import checks
from common.admin.checks.app import NO_MODULES_MESSAGE, ModuleLevels, list_candidate_urls
from common.admin.operations import credentials, records, tokens, validation
from common.admin.setup import prompts
from common.admin.terminal import output
from common.errors import UserFacingError
from common.net.http import HttpClient
from common.state.database import Database
from common.state.entities import list_names

MCP_PATH = "/api/mcp"


def configure_token(database: Database) -> str:
    """Return the name of an external token that no binding uses, and add one if necessary."""
    stored_tokens = tokens.list_tokens(database)
    if unused_names := [token.name for token in stored_tokens if not token.binding and not token.expired]:
        with suppress(prompts.InputCancelledError):
            return _reuse_token(database, unused_names[-1])
    url = _find_app_url(list_candidate_urls([token.url for token in stored_tokens]))
    output.print_verdict("ok", f"Found OpenTraderWorld at {url.removesuffix(MCP_PATH)}.")
    output.print_wrapped("In the app, under Settings → MCP, switch MCP on and make a new token.")
    output.print_wrapped("Start read-only: you can grant it more there at any time.")
    return prompts.retry_until_valid(partial(_add_token, database, url, set()))


def _find_app_url(candidate_urls: list[str]) -> str:
    """Return the MCP URL of the first candidate that is the app, and ask for an address if none is."""

    def probe_urls(raw_urls: list[str]) -> str:
        # The owner may paste the URL of any page of the app, and the endpoint is relative to its origin.
        urls = [urljoin(validation.parse_app_url(url), MCP_PATH) for url in raw_urls]
        return checks.run_check(lambda http: checks.find_app(http, urls))

    try:
        return probe_urls(candidate_urls)
    except UserFacingError as error:
        output.print_verdict("failed", str(error))
    default_url = candidate_urls[0].removesuffix(MCP_PATH)
    return prompts.retry_until_valid(lambda: probe_urls([prompts.ask_text("The app's address", default_url)]))


def _reuse_token(database: Database, token_name: str) -> str:
    token = records.find_token(database, token_name)
    try:
        levels = _check_token(token.url, database.load_secret(token.secret, token.secret_file))
    except UserFacingError as error:
        output.print_verdict("warning", f"The saved token {token_name} cannot be used. {error}")
        raise prompts.InputCancelledError from None
    output.print_verdict("ok", f"The saved token {token_name} works.")
    if not _confirm_external_use(database, token_name, levels):
        raise prompts.InputCancelledError
    return token_name


def _add_token(database: Database, url: str, rejected_secrets: set[str]) -> str:
    secret = credentials.parse_token(prompts.ask_secret("MCP token")).text
    if secret in rejected_secrets:  # Ten invalid tokens in a minute lock every client out of the app.
        raise UserFacingError("That is the token that the app just refused. Paste a new one.")
    try:
        levels = _check_token(url, secret)
    except checks.InvalidTokenError:
        rejected_secrets.add(secret)
        raise
    token_name = prompts.generate_unique_name("chat", list_names(database, "token"))
    tokens.add_token(database, token_name, secret, url=url)
    output.print_verdict("ok", f"The token works, and is saved as {token_name}.")
    if not _confirm_external_use(database, token_name, levels):
        tokens.remove_token(database, token_name)
        output.print_wrapped("The saved token was deleted. Paste another, or stop with Ctrl-C.")
        raise prompts.InputCancelledError
    return token_name


def _check_token(url: str, secret: str) -> ModuleLevels:
    """Return the token's levels, which are empty only if the server has no catalog."""

    async def fetch_levels(http: HttpClient) -> ModuleLevels:
        if (levels := await checks.check_token(http, url, secret)) == {}:
            raise UserFacingError(NO_MODULES_MESSAGE)
        return levels or {}

    return prompts.run_check_with_retry("The app", fetch_levels)


def _confirm_external_use(database: Database, token_name: str, levels: ModuleLevels) -> bool:
    """Print `levels`, and mark the token external if the owner confirms."""
    for level_name, modules in output.group_modules_by_level(levels).items():
        output.print_wrapped(", ".join(modules), f"      {level_name:<16}")
    is_read_only = set(levels.values()) == {"r"}
    if not is_read_only:
        output.print_verdict(
            "warning", "It can write. Each write waits for your approval, but read-only is safer."
        )
    output.print_wrapped("The app's own External checkbox has no effect here. Revoking the token does.")
    is_external = records.find_token(database, token_name).is_external
    label = "Use it for this bot?" if is_external else "Mark it external, so that a chat may use it?"
    if is_confirmed := prompts.ask_confirmation(label, default=is_read_only or is_external):
        tokens.update_token(database, token_name, is_external=True)
    return is_confirmed
