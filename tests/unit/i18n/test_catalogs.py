"""Every catalog has every message, is compiled, and fits where it is displayed."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from functools import cache
from string import Formatter

import pytest
from babel.messages import Message as CatalogEntry

from common.approval.manager import OUTCOME_RESERVE
from common.approval.replies import APPROVAL_WORDS
from common.commands.registry import list_menu_entries
from common.i18n import load_locale
from common.i18n.languages import LANGUAGE_NAMES
from common.i18n.locale import DATE_SKELETONS, LOCALES_DIRECTORY
from common.i18n.messages import approval, iter_templates
from common.i18n.serialization import dump_message, load_message
from tests import translations
from tests.support.harness import ROOT

ADVICE = "Run `./run translate`."
TIME = datetime(2027, 3, 5, 14, 30, tzinfo=UTC)
MAX_PRESS_ANSWER_CHARS = 200  # Telegram's limit.
MAX_BUTTON_CHARS = 30  # What Slack displays.
in_every_language = pytest.mark.parametrize("language", LANGUAGE_NAMES)
load_catalog = cache(translations.update_catalog)


def bind_sample_values(template, number=2):
    fields = Formatter().parse(template.text)
    return template(
        **{name: TIME if re.search("%[a-zA-Z]", spec) else number for _, name, spec, _ in fields if name}
    )


@pytest.mark.parametrize("language", translations.LANGUAGES)
def test_catalog_has_every_message_with_the_same_placeholders_and_markup(language):
    assert translations.list_problems(load_catalog(language)) == [], ADVICE


def test_generated_files_are_current():
    expected_files = translations.build_files(map(load_catalog, translations.LANGUAGES))
    assert set(LOCALES_DIRECTORY.iterdir()) == expected_files.keys()
    assert not [path.name for path, data in expected_files.items() if path.read_bytes() != data], ADVICE


@pytest.mark.parametrize(
    ("original", "replacement", "expected_problem"),
    [
        ("{count:,}", "{anzahl:,}", "placeholders"),
        ("{count:,}", "{count}", "placeholders"),
        ("{count:,}", "{count", "braces"),
        ("`otw-chat on`", "`otw-chat an`", "code spans"),
        ("**", "", "bold text"),
        ("{prefix}new", "{prefix}neu", "commands"),
        ("✅ ", "", "markers"),
        ("\n", " ", "line breaks"),
    ],
)
def test_faulty_translation_is_reported(original, replacement, expected_problem):
    text = "✅ **{count:,}** `otw-chat on`\n{prefix}new"
    assert translations.find_problem(CatalogEntry(text, text)) is None
    assert expected_problem in translations.find_problem(
        CatalogEntry(text, text.replace(original, replacement))
    )


@in_every_language
def test_every_message_renders_with_balanced_markup_also_after_storage(language):
    locale = load_locale(language)
    for name, template in iter_templates():
        for number in (1, 2):
            message = bind_sample_values(template, number)
            text = message.localize(locale)
            assert not re.search(r"[`{}]|\*\*", text), name
            assert load_message(json.loads(json.dumps(dump_message(message)))).localize(locale) == text


def test_every_date_in_a_template_has_a_localized_format():
    for name, template in iter_templates():
        text = re.sub("|".join(DATE_SKELETONS), "", template.text)
        assert not re.search("%[aAbBdmyY]", text), name


@in_every_language
def test_prompt_names_an_approval_word(language):
    for template in (approval.INSTRUCTIONS, approval.BATCH_INSTRUCTIONS):
        first_sentence = re.split("[.。]", template().localize(load_locale(language)))[0]
        assert set(first_sentence.split()) & set(APPROVAL_WORDS)


@in_every_language
def test_text_fits_the_platforms_limits(language):
    locale = load_locale(language)
    texts = {
        name: bind_sample_values(template, "10-25").localize(locale)
        for name, template in vars(approval).items()
        if re.search("^NUMBERED_|^OUTCOME_|_BUTTON$|INSTRUCTIONS$|^PROMPT_CLOSED$", name)
    }
    assert max(len(text) for name, text in texts.items() if name.endswith("_BUTTON")) <= MAX_BUTTON_CHARS
    assert len(texts["PROMPT_CLOSED"]) <= MAX_PRESS_ANSWER_CHARS
    other_lines = f"{texts['NUMBERED_DONE']}\n{texts['NUMBERED_NOT_SENT']}\n"
    assert len(other_lines) + max(map(len, texts.values())) <= len(OUTCOME_RESERVE)
    assert all(1 <= len(description) <= 256 for _, description in list_menu_entries(locale))


def test_english_loads_no_catalog_and_no_language_loads_babel():
    script = """
import sys
opened_paths = []
sys.addaudithook(lambda event, arguments: event == "open" and opened_paths.append(str(arguments[0])))
import common.worker.main
from common.commands.registry import list_menu_entries
from common.i18n import load_locale
from common.markup import neutralize_markers
list_menu_entries(load_locale("en")), neutralize_markers("An ordinary line of text")
assert not [path for path in opened_paths if path.endswith(".mo")]
list_menu_entries(load_locale("de"))
assert [path for path in opened_paths if path.endswith(".mo")] and "babel" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
