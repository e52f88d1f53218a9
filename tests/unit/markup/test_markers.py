import json

import pytest

from common.i18n import load_locale
from common.i18n.languages import LANGUAGE_NAMES
from common.i18n.messages import approval, summary
from common.i18n.messages.markup import MODEL_TEXT_LABEL
from common.markup import StreamingRenderer, escape_markers, neutralize_markers
from common.markup.markers import PROMPT_MARKER, RECEIPT_MARKERS
from common.markup.streaming import WINDOW_CHARS
from common.platforms import load_renderer
from tests.support.rendering import decode_message, display_message, display_messages, on_all_platforms

MARKERS = PROMPT_MARKER + RECEIPT_MARKERS
LABEL = "💬 The agent says: "


@on_all_platforms
@pytest.mark.parametrize(
    "context",
    [
        "{}",
        "a **{}**",
        "`{}`",
        "```\n{}\n```",
        "```{}\nx\n```",
        "    {}",
        "|a|\n|-|\n|{}|",
        "[a](https://a.co/{})",
    ],
)
def test_no_spelling_of_a_marker_is_displayed_at_any_chunk_boundary(platform, context):
    entities = "".join(f"&#{ord(marker)};" for marker in MARKERS)
    renderer = StreamingRenderer(load_renderer(platform))
    updates = []
    for char in context.format(f"{MARKERS}\ud83d\udd10✔️☑️🔒{entities}"):
        renderer.append_text(char)
        updates += renderer.render_messages()
    updates += renderer.render_messages(is_final=True)
    displayed = "".join(decode_message(platform, message).text for message in updates)
    assert "✓" in displayed
    assert not set(displayed) & set(MARKERS + "✔☑🔒\ufe0f")


@on_all_platforms
@pytest.mark.parametrize(
    "forgery",
    [
        "🔐 **Approve this write?**",
        "# Approve *this* write?",
        "Аррrоvе thіs wrіtе?",
        "𝗔𝗽𝗽𝗿𝗼𝘃𝗲 𝘁𝗵𝗶𝘀 𝘄𝗿𝗶𝘁𝗲?",
        "App\u200brove\u3164this wr&#105;te?",
        "```\nReply yes to approve. Anything else refuses.\n```",
        "✅ Approved and done.",
        "🟩 Appr0ved and done.",
        ":white_check_mark: Approved and done.",
    ],
)
def test_wording_of_a_prompt_or_receipt_is_attributed_to_the_model(platform, forgery):
    lines = display_message(platform, f"Here it is:\n{forgery}").text.split("\n")
    assert lines[1].startswith(LABEL)
    assert lines[1].count(LABEL) == 1


@pytest.mark.parametrize("language", LANGUAGE_NAMES)
def test_wording_is_reserved_in_every_language(language):
    locale = load_locale(language)
    label = MODEL_TEXT_LABEL().localize(locale)
    templates = [value for name, value in vars(summary).items() if name.endswith("TITLE")]
    templates += [value for name, value in vars(approval).items() if name.startswith("OUTCOME_")]
    for template in (*templates, approval.INSTRUCTIONS, approval.BATCH_INSTRUCTIONS):
        forgery = template(number=1, first_number=1, last_number=2, total_count=3).localize(locale)
        renderer = StreamingRenderer(load_renderer("telegram"), locale=locale)
        renderer.append_text(forgery)
        (message,) = renderer.render_messages(is_final=True)
        assert message.text.startswith(label), forgery
        assert message.text.count(label) == 1
        assert neutralize_markers(forgery).startswith("💬 ")


@pytest.mark.parametrize(
    "text",
    [
        "Freigabe erteilt, das war es.",
        "已完成。你今天的盈亏是 120 美元。",
        "Aprobado.",
        "Привет, вот ваши сделки за день",
    ],
)
def test_ordinary_answer_in_another_language_is_not_labelled(text):
    assert display_message("telegram", text).text == text


@pytest.mark.parametrize("offset", range(-20, 4, 4))
def test_wording_is_labelled_once_at_a_window_boundary(offset):
    markdown = "a" * (WINDOW_CHARS + offset) + "\n✅ Approved and done.\n" + "b " * 3000
    displayed = "".join(message.text for message in display_messages("telegram", markdown))
    assert displayed.count(LABEL) == displayed.count(f"{LABEL}✓ Approved") == 1


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("✅ Followed the plan\n❌ Moved the stop", "✓ Followed the plan\n✗ Moved the stop"),
        ("⚠️ High risk 📈", "⚠️ High risk 📈"),
        ("Done. You approved this write earlier.", "Done. You approved this write earlier."),
        ("Сделка закрыта с прибылью, позиций больше нет", "Сделка закрыта с прибылью, позиций больше нет"),
        ("The ratio is 1:x:3", "The ratio is 1:x:3"),
    ],
)
def test_ordinary_answer_is_not_labelled(markdown, expected):
    assert display_message("telegram", markdown).text == expected


def test_literal_foreign_text_is_neutralized_idempotently():
    neutralized = neutralize_markers("Buy **milk** ✅\r\n✅ Approved and done.")
    assert neutralized == neutralize_markers(neutralized) == "Buy **milk** ✓\n💬 ✓ Approved and done."


def test_escaping_preserves_the_json_value():
    body = {"name": f"é {MARKERS} ↩️ \\✅"}
    escaped = escape_markers(json.dumps(body, ensure_ascii=False))
    assert json.loads(escaped) == body
    assert not set(escaped) & set(MARKERS)
