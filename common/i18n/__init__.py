"""Chat messages as templates and parameter values, rendered only where they are displayed.

`messages/` declares every template once, and `locales/` has the translations. Code never joins sentence
fragments or compares rendered text.

`str(message)` is English, for the model, logs, the CLI and the console. The chat takes the `Message` itself,
or the `LocalizedText` that `Message.localize` returns, so the type checker rejects English there.
"""

from common.i18n.locale import ENGLISH, Locale, load_locale
from common.i18n.templates import LocalizedText, Message, MessageTemplate, Segment

__all__ = ["ENGLISH", "Locale", "LocalizedText", "Message", "MessageTemplate", "Segment", "load_locale"]
