"""`./run translate`: updates the .po files from the declared messages, and generates what the workers load.

It lists every entry that still needs a translator, and exits with status 1 if there is one.
"""

import json
import re
import sys
from collections import Counter
from datetime import UTC, datetime
from io import BytesIO
from string import Formatter

import babel
from babel.dates import tokenize_pattern
from babel.messages import Catalog, mofile, pofile
from babel.numbers import get_decimal_symbol, get_group_symbol

from common.i18n.languages import DEFAULT_LANGUAGE, LANGUAGE_NAMES
from common.i18n.locale import DATE_SKELETONS, LOCALES_DIRECTORY
from common.i18n.messages import iter_templates
from common.markup.markers import TRANSLATED_PHRASES_PATH, iter_reserved_phrases

LANGUAGES = [language for language in LANGUAGE_NAMES if language != DEFAULT_LANGUAGE]
HEADER_DATE = datetime(2027, 1, 8, tzinfo=UTC)  # Constant, so that the output is reproducible.
HEADER_FIELDS = {
    "header_comment": "# The chat messages of otw-chat. After an edit, run `./run translate`.",
    "project": "otw-chat",
    "version": "1",
    "last_translator": "model-written",
    "language_team": "none",
    "msgid_bugs_address": "none",
    "revision_date": HEADER_DATE,
}
NARROW_SPACE = "\u202f"
DATE_PLACEHOLDERS = {"y": "{year}", "MMM": "{month}", "M": "{month_number}", "d": "{day}", "E": "{weekday}"}
PLACEHOLDER = re.compile(r"\{[^{}]*\}")
# What a translation must keep, besides the placeholders.
INVARIANT_PATTERNS = {
    "code spans": re.compile(r"`[^`]*`|`"),
    "bold text": re.compile(r"\*+"),
    "commands": re.compile(r"\{prefix\}(?:[a-z]+|\{\w+\})"),
    "line breaks": re.compile(r"\n"),
    "markers": re.compile(r"^[•↩⌛⏳☀-➿\U0001f300-\U0001faff]\ufe0f?"),
}


def extract_catalog():
    """Return the declared messages, without those that consist of placeholders and markup alone."""
    catalog = Catalog(creation_date=HEADER_DATE)
    for name, template in iter_templates():
        if PLACEHOLDER.sub("", template.text).strip(" `*"):
            message_id = (template.text, template.plural_text) if template.plural_text else template.text
            catalog.add(message_id, auto_comments=[name])
    return catalog


def update_catalog(language):
    """Return the catalog of `language` with today's messages. A changed one keeps a fuzzy translation."""
    catalog = Catalog(locale=language, fuzzy=False, **HEADER_FIELDS)
    if (path := LOCALES_DIRECTORY / f"{language}.po").exists():
        with path.open("rb") as file:
            catalog = pofile.read_po(file, abort_invalid=True)
    catalog.update(extract_catalog())
    for message in catalog:
        message.flags &= {"fuzzy"}  # Babel takes the % of a date format for printf syntax.
    return catalog


def list_problems(catalog):
    return [
        f"{catalog.locale}.po, {message.auto_comments[0]}: {problem}"
        for message in catalog
        if message.id and (problem := find_problem(message))
    ]


def find_problem(message):
    source = message.id[1] if message.pluralizable else message.id
    translations = message.string if message.pluralizable else [message.string]
    if not all(translations):
        return "not translated"
    if message.fuzzy:
        return "copied from a similar message: correct it, and remove its fuzzy flag"
    for translation in translations:
        try:
            if count_placeholders(translation) != count_placeholders(source):
                return "the placeholders differ"
        except ValueError as error:
            return f"invalid braces: {error}"
        for name, pattern in INVARIANT_PATTERNS.items():
            if Counter(pattern.findall(translation)) != Counter(pattern.findall(source)):
                return f"the {name} differ"
    return None


def count_placeholders(text):
    return Counter(tuple(field) for _, *field in Formatter().parse(text) if field[0] is not None)


def build_formats(language):
    """Return the number and date fields of `Locale`, from CLDR."""
    locale = babel.Locale(language)
    decimal_separator = get_decimal_symbol(locale)
    return {
        "decimal_separator": decimal_separator,
        "group_separator": NARROW_SPACE if decimal_separator == "," else get_group_symbol(locale),
        "percent_suffix": locale.percent_formats[None].suffix[0],
        "month_names": [locale.months["format"]["abbreviated"][month] for month in range(1, 13)],
        "weekday_names": [locale.days["format"]["abbreviated"][day] for day in range(7)],
        "date_patterns": {
            skeleton: convert_date_pattern(locale.datetime_skeletons[skeleton].pattern)
            for skeleton in DATE_SKELETONS.values()
        },
    }


def convert_date_pattern(pattern):
    return "".join(
        value if kind == "chars" else DATE_PLACEHOLDERS["E" if value[0] == "E" else value[0] * value[1]]
        for kind, value in tokenize_pattern(pattern)
    )


def build_files(catalogs):
    """Return the content of every file in the locales directory, by path."""
    files, phrases = {}, set()
    for catalog in catalogs:
        language, po_file, mo_file = str(catalog.locale), BytesIO(), BytesIO()
        pofile.write_po(po_file, catalog, width=None, ignore_obsolete=True)
        mofile.write_mo(mo_file, catalog)
        files[LOCALES_DIRECTORY / f"{language}.po"] = po_file.getvalue()
        files[LOCALES_DIRECTORY / f"{language}.mo"] = mo_file.getvalue()
        files[LOCALES_DIRECTORY / f"{language}.json"] = dump_json(build_formats(language))
        phrases.update(iter_reserved_phrases(lambda text, catalog=catalog: list_forms(catalog, text)))
    return files | {TRANSLATED_PHRASES_PATH: dump_json(sorted(phrases))}


def list_forms(catalog, text):
    message = catalog[text]
    return filter(None, message.string if message.pluralizable else [message.string])


def dump_json(value):
    return (json.dumps(value, ensure_ascii=False, indent=2) + "\n").encode()


def main():
    catalogs = [update_catalog(language) for language in LANGUAGES]
    for path, content in build_files(catalogs).items():
        path.write_bytes(content)
    problems = [problem for catalog in catalogs for problem in list_problems(catalog)]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
