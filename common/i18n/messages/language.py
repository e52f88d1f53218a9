"""The choice of the chat's language."""

from common.i18n import MessageTemplate

LANGUAGE_DESCRIPTION = MessageTemplate("Show or change the language")
CURRENT_LANGUAGE = MessageTemplate("Language: **{name}**")
CHOICE_LINE = MessageTemplate("`{prefix}language {code}` – {name}")
AUTOMATIC_CHOICE = MessageTemplate("the host's setting, or else your chat app's language")
UNKNOWN_LANGUAGE = MessageTemplate("I do not have that language, so nothing was changed.")
