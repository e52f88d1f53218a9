"""Labels that the renderer adds to a model's text."""

from common.i18n import MessageTemplate

MODEL_TEXT_LABEL = MessageTemplate("💬 The agent says: ")
