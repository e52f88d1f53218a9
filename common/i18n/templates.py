"""Message templates and their rendering to styled text segments."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from string import Formatter
from typing import Literal, NamedTuple, NewType

from common.i18n.locale import ENGLISH, Locale
from common.invocation import PROGRAM_NAME, rewrite_command

Style = Literal["plain", "code", "bold"]
LocalizedText = NewType("LocalizedText", str)  # Unformatted text in the sender's language.
DEFAULT_COMMAND_PREFIX = "/"
_STYLED_TEXT = re.compile(r"`([^`]+)`|\*\*(.+?)\*\*|([^`*]+|.)", re.DOTALL)
_STYLES: tuple[Style, ...] = ("code", "bold", "plain")  # In the order of the groups of `_STYLED_TEXT`.


class Segment(NamedTuple):
    style: Style
    text: str


@dataclass(frozen=True, slots=True)
class MessageTemplate:
    """English text with `str.format` placeholders, code in backticks and bold text in double asterisks.

    `{prefix}` is the platform's command prefix, which the renderer supplies. Numbers and dates are
    localized, except in code, so pass them as values and not as text.
    """

    text: str
    plural_text: str = ""
    _: KW_ONLY
    count_name: str = ""  # The value that selects the plural form.

    def __call__(self, **values: object) -> "Message":
        """Bind the placeholders to `values`. A value may be another `Message`."""
        return Message(self, values)


@dataclass(frozen=True, slots=True)
class Message:
    """A template with its parameter values."""

    template: MessageTemplate
    values: Mapping[str, object]

    def iter_segments(self, locale: Locale, prefix: str = DEFAULT_COMMAND_PREFIX) -> Iterator[Segment]:
        """Yield the styled text. Only the template is parsed, so a value never changes the formatting."""
        for match in _STYLED_TEXT.finditer(self._translate_template(locale)):
            group_index = match.lastindex or 0
            style, source = _STYLES[group_index - 1], match[group_index]
            segments = self._substitute_values(source, locale, prefix, is_code=style == "code")
            if style == "plain":
                yield from segments
                continue
            text = "".join(segment.text for segment in segments)
            is_command = style == "code" and source.startswith(f"{PROGRAM_NAME} ")  # Never true of a value.
            yield Segment(style, rewrite_command(text) if is_command else text)

    def localize(self, locale: Locale, prefix: str = DEFAULT_COMMAND_PREFIX) -> LocalizedText:
        """Render for a part of the chat that has no formatting, such as a button or a chart's title."""
        return LocalizedText("".join(segment.text for segment in self.iter_segments(locale, prefix)))

    def __str__(self) -> str:
        """Render in English, with code in backticks, for the model, logs, the CLI and the console."""
        segments = self.iter_segments(ENGLISH)
        return "".join(f"`{text}`" if style == "code" else text for style, text in segments)

    def _translate_template(self, locale: Locale) -> str:
        template = self.template
        if not template.plural_text:
            return locale.translations.gettext(template.text)
        count = self.values[template.count_name]
        assert isinstance(count, int)
        return locale.translations.ngettext(template.text, template.plural_text, count)

    def _substitute_values(
        self, source: str, locale: Locale, prefix: str, *, is_code: bool
    ) -> Iterator[Segment]:
        for literal_text, name, format_spec, _ in Formatter().parse(source):
            yield Segment("plain", literal_text)
            if not name:
                continue
            value = self.values.get(name, prefix) if name == "prefix" else self.values[name]
            if isinstance(value, Message):
                yield from value.iter_segments(locale, prefix)
            else:
                yield Segment(
                    "plain", (ENGLISH if is_code else locale).format_value(value, format_spec or "")
                )
