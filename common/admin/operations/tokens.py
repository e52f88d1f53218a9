"""MCP tokens, each with its app's URL, its `external` flag and its expiry date."""

import os
import time
from dataclasses import dataclass

from common.admin.operations import credentials, dates, records, validation
from common.admin.operations.records import ChangeResult
from common.errors import UserFacingError
from common.state import bindings, settings, tokens
from common.state.database import Database
from common.state.tokens import TokenColumns

DEFAULT_APP_URL = "http://127.0.0.1:5454/api/mcp"


@dataclass(frozen=True, slots=True)
class TokenInfo:
    id: int
    name: str
    url: str
    external: bool
    expires: str | None  # The last valid day, in the owner's time zone.
    expired: bool
    secret_file: str | None
    binding: str | None


def get_default_app_url() -> str:
    return os.environ.get("OTW_CHAT_APP_URL", "").strip() or DEFAULT_APP_URL


def list_tokens(database: Database) -> list[TokenInfo]:
    timezone, now = settings.get_timezone(database), time.time()
    binding_names = {binding.token_id: binding.name for binding in bindings.list_bindings(database)}
    return [
        TokenInfo(
            id=token.id,
            name=token.name,
            url=token.url,
            external=token.is_external,
            expires=dates.get_last_day(token.expires_at, timezone).isoformat() if token.expires_at else None,
            expired=token.expires_at is not None and token.expires_at <= now,
            secret_file=token.secret_file,
            binding=binding_names.get(token.id),
        )
        for token in tokens.list_tokens(database)
    ]


def add_token(
    database: Database,
    name: str,
    secret: credentials.SecretSource,
    *,
    url: str = DEFAULT_APP_URL,
    is_external: bool = False,
    expires: str = "",
    should_check: bool = False,
) -> ChangeResult[TokenInfo]:
    name = records.parse_new_name(database, "token", name)
    columns = _build_columns(database, url, is_external, expires)
    new_secret = credentials.parse_token(secret)
    _require_unused_secret(database, new_secret)
    warning = _check_token(columns["url"], new_secret.text) if should_check else None
    with database.begin_transaction(durable=True):
        _require_unused_secret(database, new_secret)
        records.insert_entity(database, "token", name, {**columns, **new_secret.build_columns(database)})
    return _build_result(database, name, warning)


def update_token(
    database: Database,
    name: str,
    *,
    secret: credentials.SecretSource | None = None,
    url: str | None = None,
    is_external: bool | None = None,
    expires: str | None = None,
    should_check: bool = False,
) -> ChangeResult[TokenInfo]:
    token = records.find_token(database, name)
    columns = _build_columns(database, url, is_external, expires)
    new_secret = None if secret is None else credentials.parse_token(secret)
    warning, url = None, columns.get("url", token.url)
    if should_check and (new_secret or url != token.url):
        secret_text = new_secret.text if new_secret else database.load_secret(token.secret, token.secret_file)
        warning = _check_token(url, secret_text)
    with database.begin_transaction(durable=True):
        if new_secret:
            _require_unused_secret(database, new_secret, excluded_id=token.id)
            columns = {**columns, **new_secret.build_columns(database)}
        records.update_entity(database, "token", records.find_token(database, name), columns)
    return _build_result(database, name, warning)


def remove_token(database: Database, name: str) -> str:
    with database.begin_transaction(durable=True):
        return records.delete_entity(
            database, "token", records.find_token(database, name), used_by=["binding"]
        )


def _build_columns(
    database: Database, url: str | None, is_external: bool | None, expires: str | None
) -> TokenColumns:
    columns: TokenColumns = {}
    if url is not None:
        columns["url"] = validation.parse_app_url(url)
    if is_external is not None:
        columns["external"] = is_external
    if expires is not None:
        timezone = settings.get_timezone(database)
        last_day = dates.parse_date(expires, timezone)
        columns["expires_at"] = dates.get_day_end(last_day, timezone) if last_day else None
    return columns


def _require_unused_secret(
    database: Database, secret: credentials.Secret, excluded_id: int | None = None
) -> None:
    for name, stored_secret in credentials.iter_stored_secrets(database, "token", excluded_id):
        if stored_secret == secret.text:
            raise UserFacingError(
                f"That token is stored already, as {name}. Make one in the app for each binding."
            )


def _check_token(url: str, secret: str) -> str | None:
    from common.admin import checks  # Imports aiohttp, which would slow down the offline commands.

    return checks.validate_token(url, secret)


def _build_result(database: Database, name: str, warning: str | None) -> ChangeResult[TokenInfo]:
    result = records.build_change_result("token", list_tokens(database), name, warning)
    if result.record.expired:
        result.warnings.append(f"Its last day, {result.record.expires}, is past, so no chat can use it.")
    return result
