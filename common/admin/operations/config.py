"""The global switch and the settings."""

from dataclasses import dataclass

from common.admin.operations import dates
from common.state import settings, tokens
from common.state.database import Database


@dataclass(frozen=True, slots=True)
class SettingInfo:
    name: str
    value: int | str
    default: int | str
    meaning: str


def set_switch(database: Database, is_on: bool) -> None:
    settings.set_switch(database, is_on)


def list_settings(database: Database) -> list[SettingInfo]:
    return [
        SettingInfo(name, settings.get_value(database, name), setting.default, setting.meaning)
        for name, setting in settings.SETTINGS.items()
    ]


def update_setting(database: Database, key: str, value: str) -> int | str:
    """Store `value` and return it parsed. After a change of time zone, each token keeps its last day."""
    with database.begin_transaction(durable=True):
        old_timezone = settings.get_timezone(database)
        stored_value = settings.set_value(database, key, value)
        if (timezone := settings.get_timezone(database)) != old_timezone:
            for token in tokens.list_tokens(database):
                if token.expires_at is not None:
                    last_day = dates.get_last_day(token.expires_at, old_timezone)
                    tokens.set_expiry(database, token.id, dates.get_day_end(last_day, timezone))
    return stored_value
