"""The choice of a language, plural forms, and number and date formats."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from common.i18n import MessageTemplate, load_locale
from common.i18n.languages import select_language
from common.i18n.messages import notices, reports
from common.query.charts.labels import LabelFormatter

TIME = datetime(2027, 3, 5, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("preferences", "expected_language"),
    [
        (("fr", "de", "es"), "fr"),
        (("", "auto", "pt-BR"), "pt"),
        (("zh-hans",), "zh"),
        ((" ES_419 ",), "es"),
        (("deutsch",), "de"),
        (("", "auto", "ja"), "en"),
        (("../de",), "en"),
    ],
)
def test_first_supported_language_is_selected(preferences, expected_language):
    assert select_language(*preferences) == expected_language


@pytest.mark.parametrize(
    ("language", "value", "format_spec", "expected_text"),
    [
        ("en", -1234567.5, "+,.2f", "-1,234,567.50"),
        ("zh", 1234.5, ",.2f", "1,234.50"),
        *((language, 1234.5, "+,.2f", "+1\u202f234,50") for language in ("de", "es", "fr", "it", "pt")),
        ("de", Decimal("1.2E-7"), "", "0,00000012"),
        ("de", 0.625, ".1%", "62,5\u00a0%"),
        ("de", 12345, "", "12345"),
        ("de", "1.234,5%", "", "1.234,5%"),
        ("en", TIME, "%a %d %b, %H:%M", "Fri 05 Mar, 14:30"),
        ("de", TIME, "%a %d %b, %H:%M", "Fr., 5. März, 14:30"),
        ("zh", TIME, "%a %d %b %Y %H:%M", "2027年3月5日周五 14:30"),
        ("fr", date(2027, 3, 5), "%Y-%m-%d", "5 mars 2027"),
    ],
)
def test_value_is_formatted_unambiguously(language, value, format_spec, expected_text):
    assert load_locale(language).format_value(value, format_spec) == expected_text


@pytest.mark.parametrize(
    ("language", "expected_nouns"),
    [
        ("en", "trades trade trades"),
        ("fr", "trade trade trades"),
        ("it", "operazioni operazione operazioni"),
        ("zh", "笔 笔 笔"),
    ],
)
def test_plural_form_follows_the_language(language, expected_nouns):
    lines = [reports.CURRENCY_LINE(amount="", trade_count=count) for count in range(3)]
    assert [line.localize(load_locale(language)).split()[-1] for line in lines] == expected_nouns.split()


def test_code_keeps_its_numbers_and_translates_a_nested_message():
    message = MessageTemplate("`{size} {name}` **{size}**")(size=1.5, name=notices.ATTACHMENT())
    assert message.localize(load_locale("de")) == "1.5 ein Anhang 1,5"
    assert str(message) == "`1.5 an attachment` 1.5"


def test_chart_labels_follow_the_locale():
    english, german, chinese = (LabelFormatter.from_locale(load_locale(code)) for code in ("en", "de", "zh"))
    assert english == LabelFormatter()
    assert german.format_number(-1234.5, 1) == "−1\u202f234,5"
    assert (german.format_date(TIME, "day"), chinese.format_date(TIME, "month")) == ("5. März", "2027年3月")
