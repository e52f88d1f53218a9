"""The `settings` table, with each setting declared once, and the global switch."""

import time
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from common.errors import UserFacingError
from common.i18n.languages import AUTOMATIC_LANGUAGE, LANGUAGE_NAMES, find_language
from common.state import audit, entities
from common.state.audit import AuditKind
from common.state.database import Database

LOCAL_TIMEZONE = "local"
AUTOMATIC_PROVIDER = "auto"


@dataclass(frozen=True, slots=True)
class IntegerSetting:
    default: int
    minimum: int
    maximum: int
    meaning: str

    def parse_value(self, name: str, text: str) -> int:
        groups = text.replace(",", " ").replace("_", " ").split()
        digits = "".join(groups)
        is_integer = digits.isdecimal() and len(digits) < 20 and all(len(group) == 3 for group in groups[1:])
        if not is_integer or not self.minimum <= int(digits) <= self.maximum:
            raise UserFacingError(f"{name} takes a whole number from {self.minimum:,} to {self.maximum:,}.")
        return int(digits)


@dataclass(frozen=True, slots=True)
class TimezoneSetting:
    default: str
    meaning: str

    def parse_value(self, name: str, text: str) -> str:
        query = "_".join(text.lower().split())
        for timezone_name in (LOCAL_TIMEZONE, *available_timezones()):
            if timezone_name.lower() == query:
                return timezone_name
        raise UserFacingError(
            f"{name} takes a zone's name such as Europe/Paris or UTC, or `{LOCAL_TIMEZONE}`."
        )


@dataclass(frozen=True, slots=True)
class LanguageSetting:
    default: str
    meaning: str

    def parse_value(self, name: str, text: str) -> str:
        if text.strip().lower() == AUTOMATIC_LANGUAGE:
            return AUTOMATIC_LANGUAGE
        if language := find_language(text):
            return language
        raise UserFacingError(f"{name} takes one of: {', '.join(LANGUAGE_NAMES)}, {AUTOMATIC_LANGUAGE}.")


@dataclass(frozen=True, slots=True)
class ProviderSetting:
    default: str
    meaning: str

    def find_provider_name(self, database: Database, name: str, text: str) -> str:
        choices = [*entities.list_names(database, "provider"), AUTOMATIC_PROVIDER]
        for choice in choices:
            if choice.lower() == text.strip().lower():
                return choice
        raise UserFacingError(f"{name} takes a provider's name. Choose from: {', '.join(choices)}.")


SETTINGS: dict[str, IntegerSetting | LanguageSetting | ProviderSetting | TimezoneSetting] = {
    "pairing-minutes": IntegerSetting(60, 5, 1440, "How long a pairing code works."),
    "confirm-seconds": IntegerSetting(280, 1, 3600, "How long an approval prompt waits for a decision."),
    "rate-limit": IntegerSetting(12, 1, 1_000_000, "Messages a minute, per binding."),
    "daily-tokens": IntegerSetting(2_000_000, 0, 10**12, "Model tokens a day, per binding; 0 for no cap."),
    "keep-days": IntegerSetting(365, 1, 36_500, "How long conversations and the audit trail are kept."),
    "default-provider": ProviderSetting(
        AUTOMATIC_PROVIDER, "The provider to use where none is chosen; `auto` is the first one added."
    ),
    "timezone": TimezoneSetting(
        LOCAL_TIMEZONE, "The owner's time zone; `local` is that of the machine or container."
    ),
    "language": LanguageSetting(
        AUTOMATIC_LANGUAGE, "The language of chat messages; `auto` is that of each sender's chat app."
    ),
}


def get_value(database: Database, name: str) -> int | str:
    stored_value = _get_stored_value(database, name)
    return SETTINGS[name].default if stored_value is None else stored_value


def get_integer(database: Database, name: str) -> int:
    return int(get_value(database, name))


def is_stored(database: Database, name: str) -> bool:
    """Return whether the setting was ever set, even if to its default."""
    return _get_stored_value(database, name) is not None


def resolve_name(key: str) -> str:
    """Return the name of the setting that `key` spells, in any letter case and with `_` for `-`."""
    name = key.strip().lower().replace("_", "-")
    if name not in SETTINGS:
        raise UserFacingError(f"There is no such setting. Choose from: {', '.join(SETTINGS)}.")
    return name


def set_value(database: Database, key: str, text: str) -> int | str:
    """Parse `text`, store it as the setting `key`, and return the parsed value."""
    name = resolve_name(key)
    setting = SETTINGS[name]
    value = (
        setting.find_provider_name(database, name, text)
        if isinstance(setting, ProviderSetting)
        else setting.parse_value(name, text)
    )
    with database.begin_transaction(durable=True):
        database.get_table("settings").insert({"name": name, "value": value}, replace=True)
        audit.record_event(database, AuditKind.SETTING, f"config set {name} {value}")
    return value


def get_timezone(database: Database) -> ZoneInfo | None:
    """Return the owner's time zone, or None for that of the machine."""
    name = str(get_value(database, "timezone"))
    return None if name == LOCAL_TIMEZONE else ZoneInfo(name)


def get_local_time(database: Database) -> datetime:
    return datetime.now().astimezone(get_timezone(database))


def is_switch_on(database: Database) -> bool:
    return database.fetch_value("SELECT on_since FROM instance") is not None


def set_switch(database: Database, is_on: bool, actor: audit.Actor = audit.HOST_ACTOR) -> None:
    with database.begin_transaction(durable=True):
        if is_on != is_switch_on(database):
            database.execute_sql("UPDATE instance SET on_since = ?", time.time() if is_on else None)
            audit.record_event(database, AuditKind.SETTING, "switch on" if is_on else "switch off", actor)


def get_restored_at(database: Database) -> float:
    """Return the time of the last restore, or 0. A message sent earlier may have run without a record."""
    return float(database.fetch_value("SELECT restored_at FROM instance"))


def _get_stored_value(database: Database, name: str) -> int | str | None:
    stored_value: int | str | None = database.fetch_value("SELECT value FROM settings WHERE name = ?", name)
    return stored_value
