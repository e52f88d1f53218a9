"""Each sender's language, in the `senders` table."""

from common.i18n.languages import select_language
from common.state import settings
from common.state.database import Database


def get_language(database: Database, sender_id: int) -> str:
    """Return the first of: the sender's choice, the `language` setting, the platform's report, English."""
    row = database.fetch_one("SELECT language, platform_language FROM senders WHERE id = ?", sender_id)
    chosen_language, platform_language = row or ("", "")
    return select_language(chosen_language, str(settings.get_value(database, "language")), platform_language)


def set_chosen_language(database: Database, sender_id: int, language: str) -> None:
    """Store the sender's choice. An empty `language` removes it."""
    database.update_row("senders", sender_id, language=language)


def set_platform_language(database: Database, sender_id: int, language: str) -> None:
    database.execute_sql(
        "UPDATE senders SET platform_language = ?1 WHERE id = ?2 AND platform_language != ?1",
        language,
        sender_id,
    )
