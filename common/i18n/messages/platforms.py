"""Errors of file transfers with a chat platform."""

from common.i18n import MessageTemplate

ATTACHMENT_TOO_LARGE = MessageTemplate("The file is larger than {max_megabytes} MB. Send a smaller one.")
ATTACHMENT_UNAVAILABLE = MessageTemplate("The file can no longer be downloaded. Send it again.")
ATTACHMENT_ON_OTHER_HOST = MessageTemplate(
    "The file is stored outside this chat platform, so I did not download it. Upload the file itself."
)
SLACK_CANNOT_READ_FILES = MessageTemplate(
    "I cannot read files in Slack yet. In the Slack app's settings, open **OAuth & Permissions**, "
    "add the bot scope `files:read`, and reinstall the app."
)
SLACK_CANNOT_SEND_FILES = MessageTemplate(
    "I cannot send files in Slack yet. In the Slack app's settings, open **OAuth & Permissions**, "
    "add the bot scope `files:write`, and reinstall the app."
)
SLACK_UPLOADS_DISABLED = MessageTemplate(
    "This Slack workspace does not allow the file. Ask its administrator to allow file uploads."
)
UNSUPPORTED_PROXY = MessageTemplate(
    "`HTTPS_PROXY` does not name an HTTP proxy, and SOCKS is not supported. "
    "Set it like `http://host:port`, or unset it."
)
