"""Notices about a message that is denied, interrupted or not answered."""

from common.i18n import MessageTemplate

FAILURE = MessageTemplate("⚠️ {cause}")
ATTACHMENT = MessageTemplate("an attachment")
BUTTON_PRESS = MessageTemplate("a button press")
NOTHING_READABLE = MessageTemplate("I cannot read that kind of message. Please type it.")
PARTLY_READABLE = MessageTemplate("I can read only the text of that message, so I left out the rest.")
QUOTE_UNREADABLE = MessageTemplate("I could not read the message that you replied to, so I left it out.")
EDITED_OLDER_MESSAGE = MessageTemplate(
    "I ignored the edit of an older message. Send the correction as a new one."
)
EDITED_COMMAND = MessageTemplate("An edited command does not run. Send it as a new message.")
SECRET_REDACTED = MessageTemplate(
    "⚠️ Your message held a token or key of this installation. I removed it before storing or using the text. "
    "Delete the message, and replace that secret."
)
OUTPUT_DROPPED = MessageTemplate(
    "I was switched off for over an hour, so I dropped an answer that I had not delivered. "
    "Ask again for what you still need."
)
ALSO_INTERRUPTED = MessageTemplate("That includes `{excerpt}`.")
NOT_COUNTED = MessageTemplate(
    "That may have been meant for something earlier, so it was not counted as an approval. "
    "Answer the open approval prompt."
)
PRESS_NOT_STORED = MessageTemplate(
    "I could not save that button press, so nothing ran. Press it again later."
)
PROVIDER_FAILED_AFTER_WRITE = MessageTemplate("The provider {name} failed before I could finish my answer.")
DO_NOT_RESEND = MessageTemplate(
    "Do not send your message again, since that would repeat a write. Say “continue” if anything is missing."
)
LOCKED = MessageTemplate("🔒 Locked. No bot answers anyone until `otw-chat on` is run on the host.")
STOPPED = MessageTemplate("Stopped.")
STOPPED_BEFORE_START = MessageTemplate("Stopped. I did not run `{excerpt}`.")
STOPPING = MessageTemplate("Stopping. A write is already sent, so I wait for the app's answer to it.")
ENDING = MessageTemplate("That run is already ending.")
IDLE = MessageTemplate("Nothing is running.")
UNDELIVERED = MessageTemplate("My answer may not have reached you whole. Ask again for what is missing.")
UNEXPECTED = MessageTemplate(
    "Something went wrong on my side, so I stopped. The worker's log has the details."
)
RESTARTED = MessageTemplate(
    "I was restarted or cut off while answering `{excerpt}`, and any open approval prompt was dropped."
)
SAY_AGAIN = MessageTemplate("Say “again” if you still need it.")
SENDER_PAIRED = MessageTemplate(
    "Someone else has just paired with this bot: `{name}`, id `{user_id}`. "
    "If that is a surprise, run `otw-chat sender remove {binding} {user_id}` on the host."
)

TOKEN_REJECTED = MessageTemplate("{cause} I stay silent until that is fixed.")
TOKEN_NOT_EXTERNAL = MessageTemplate(
    "This bot's token may no longer be used from a chat. On the host, run "
    "`otw-chat token set {token} --external`. I stay silent until that is fixed."
)
TOKEN_EXPIRED = MessageTemplate(
    "This bot's token has expired. On the host, run `otw-chat token set {token} --expires DATE`, "
    "with `--secret` if it is a new one. I stay silent until that is fixed."
)
RATE_LIMITED = MessageTemplate(
    "The limit is {rate_limit} message a minute. I did not run `{excerpt}`, and will skip any that follow"
    " too soon. Wait a minute, then send it again.",
    "The limit is {rate_limit} messages a minute. I did not run `{excerpt}`, and will skip any that "
    "follow too soon. Wait a minute, then send it again.",
    count_name="rate_limit",
)
QUEUE_FULL = MessageTemplate(
    "Too many messages are waiting. I did not run `{excerpt}`, and will skip more until there is room."
)
SENT_WHILE_OFF = MessageTemplate(
    "I was switched off, so I did not run what you sent before I came back, starting with `{excerpt}`. "
    "Send again what you still need."
)
SENT_BEFORE_RESTORE = MessageTemplate(
    "I was restored from a backup, and have no record of what you sent since, starting with `{excerpt}`. "
    "It may already have run: check before you send it again."
)
TOO_OLD = MessageTemplate(
    "I was away, and did not run your messages that are over ten minutes old, starting with `{excerpt}`. "
    "Send again what you still need. If that one is new, the host's clock is wrong."
)
