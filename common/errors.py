"""The base classes of the errors that a person or the model is shown."""

from common.i18n import Message, MessageTemplate

_VERBATIM = MessageTemplate("{text}")


class UserFacingError(Exception):
    """An error whose message names the cause and the fix, and never contains a secret.

    An error that can reach a chat takes a declared `Message`. One that only the CLI, the console or a log
    shows may take an English string.
    """

    def __init__(self, message: Message | str) -> None:
        self.message = _VERBATIM(text=message) if isinstance(message, str) else message
        super().__init__(self.message)

    @property
    def code(self) -> MessageTemplate:
        """The template that identifies the error. Compare this, never the rendered text."""
        return self.message.template

    @property
    def log_text(self) -> str:
        """The message without its `detail` value, a server's own words, which may quote the conversation."""
        return str(self.code(**{**self.message.values, "detail": ""}))


class ToolCallError(Exception):
    """A tool call was rejected before it ran. The model receives the text as the call's result."""
