"""The supported languages, and the choice among them."""

DEFAULT_LANGUAGE = "en"
AUTOMATIC_LANGUAGE = "auto"
LANGUAGE_NAMES = {
    "en": "English",
    "de": "Deutsch",
    "es": "Español",
    "fr": "Français",
    "it": "Italiano",
    "pt": "Português",
    "zh": "中文",
}


def find_language(text: str) -> str | None:
    """Return the code of the language that `text` names: a code, a tag such as pt-BR, or its own name."""
    query = text.strip().lower().replace("_", "-").partition("-")[0]
    return next((code for code, name in LANGUAGE_NAMES.items() if query in (code, name.lower())), None)


def select_language(*preferences: str) -> str:
    """Return the first supported language of `preferences`, or English."""
    return next(filter(None, map(find_language, preferences)), DEFAULT_LANGUAGE)
