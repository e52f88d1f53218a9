"""Message templates: a value is never parsed."""

from common.errors import UserFacingError
from common.i18n import ENGLISH, MessageTemplate


def list_segments(message, prefix="/"):
    return [tuple(segment) for segment in message.iter_segments(ENGLISH, prefix) if segment.text]


def test_markup_in_value_stays_text():
    message = MessageTemplate("**Done:** `{call}` {name}")(call="a`b", name="**x** `y` {prefix}")
    assert list_segments(message) == [
        ("bold", "Done:"),
        ("plain", " "),
        ("code", "a`b"),
        ("plain", " "),
        ("plain", "**x** `y` {prefix}"),
    ]


def test_nested_message_keeps_style_and_command_prefix():
    message = MessageTemplate("Failed: {cause}")(cause=MessageTemplate("`{prefix}new`")())
    assert list_segments(message, "!") == [("plain", "Failed: "), ("code", "!new")]
    assert str(message) == "Failed: `/new`"


def test_error_code_is_independent_of_values():
    template = MessageTemplate("At most {limit:,} rows.")
    error = UserFacingError(template(limit=10_000))
    assert (error.code, str(error)) == (template, "At most 10,000 rows.")
