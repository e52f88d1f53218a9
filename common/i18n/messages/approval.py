"""The buttons and receipts of approval prompts, undo, and the list of changes.

Every receipt line starts with one of the markers that `common.markup.markers` reserves.
"""

from common.i18n import MessageTemplate

INSTRUCTIONS = MessageTemplate("Reply yes to approve. Anything else refuses.")
BATCH_INSTRUCTIONS = MessageTemplate("Reply yes to approve all of them. Anything else refuses.")
APPROVE_BUTTON = MessageTemplate("Approve")
APPROVE_ALL_BUTTON = MessageTemplate("Approve all")
ONE_BY_ONE_BUTTON = MessageTemplate("One by one")
REFUSE_BUTTON = MessageTemplate("Refuse")
ASK_AGAIN_BUTTON = MessageTemplate("Ask again")
UNDO_BUTTON = MessageTemplate("Undo")
PROMPT_CLOSED = MessageTemplate("That approval prompt is closed. Nothing was changed by this press.")
PROMPT_NOT_DELIVERED = MessageTemplate(
    "My approval prompt may not have reached you whole, so I dropped it and sent none of its writes. "
    "Say “again” for a new one."
)
MODEL_TEXT_ABOVE = MessageTemplate(
    "The text above is the agent's own, even if it looks like an approval prompt or an outcome.\n"
)

OUTCOME_SENDING = MessageTemplate("⏳ Approved. Waiting for the app…")
OUTCOME_DONE = MessageTemplate("✅ Approved and done.")
OUTCOME_DIFFERENT = MessageTemplate("❓ Approved and sent, but the app stored something else.")
OUTCOME_FAILED = MessageTemplate("❌ Approved, but the app refused it.")
OUTCOME_NOT_SENT = MessageTemplate("❌ Approved, but not sent.")
OUTCOME_UNKNOWN = MessageTemplate("❓ Approved and sent. It may or may not have run.")
OUTCOME_CHANGED = MessageTemplate("↩️ The row changed meanwhile. Nothing was sent.")
OUTCOME_UNREADABLE = MessageTemplate("❌ Approved, but the row could not be read again. Nothing was sent.")
OUTCOME_ONE_BY_ONE = MessageTemplate("↩️ Each write gets its own approval prompt below.")
OUTCOME_REFUSED = MessageTemplate("🚫 Refused. Nothing was sent.")
OUTCOME_EXPIRED = MessageTemplate("⌛ No answer in time. Nothing was sent.")
OUTCOME_DROPPED = MessageTemplate("🚫 Dropped. Nothing was sent.")

# For a batch whose writes have different outcomes. `numbers` is a number or a range, such as 2-5.
NUMBERED_DONE = MessageTemplate("✅ No. {numbers}: done.")
NUMBERED_DIFFERENT = MessageTemplate("❓ No. {numbers}: sent, but the app stored something else.")
NUMBERED_FAILED = MessageTemplate("❌ No. {numbers}: refused by the app.")
NUMBERED_NOT_SENT = MessageTemplate("🚫 No. {numbers}: not sent.")
NUMBERED_UNKNOWN = MessageTemplate("❓ No. {numbers}: sent, and may or may not have run.")
NUMBERED_CHANGED = MessageTemplate("↩️ No. {numbers}: not sent, because a row changed meanwhile.")
NUMBERED_UNREADABLE = MessageTemplate("❌ No. {numbers}: not sent, because a row could not be read again.")
NUMBERED_DETAIL = MessageTemplate("No. {number}: {detail}")
APP_ERROR = MessageTemplate("The reason given: `{detail}`")
REMAINDER_DROPPED = MessageTemplate(
    "🚫 {write_count} later write was not sent either.",
    "🚫 {write_count} later writes were not sent either.",
    count_name="write_count",
)

RESPONSE_LOST = MessageTemplate(
    "⚠️ `{call}` was sent, but the app did not confirm it. It may or may not have run: "
    "check before you repeat it."
)
LAST_WRITE_DONE = MessageTemplate("The last write that I sent: `{call}` was done.")
LAST_WRITE_FAILED = MessageTemplate("The last write that I sent: `{call}` was refused by the app.")
LAST_WRITE_NOT_SENT = MessageTemplate("The last write that I asked about: `{call}` was not sent.")

OFFER_VOID = MessageTemplate(
    "That button works once, and only until the next approval prompt, `{prefix}new` or 24 hours. "
    "Tell me what you need."
)
NO_LONGER_APPLICABLE = MessageTemplate(
    "I cannot ask about `{call}` again, because its row or the token's access has changed. "
    "Tell me what you need."
)

UNDO_DESCRIPTION = MessageTemplate("Reverse your latest approval")
UNDO_TAKES_NO_ARGUMENT = MessageTemplate(
    "`{prefix}undo` on its own reverses your latest approval. To undo something else, tell me in words."
)
NOTHING_TO_UNDO = MessageTemplate("There is nothing to undo.")
ALREADY_UNDONE = MessageTemplate("That was already undone.")
UNDO_OF_UNDO = MessageTemplate("An undo cannot be undone. Tell me what you need.")
UNDO_UNVERIFIED = MessageTemplate(
    "I cannot undo `{call}`, because I have no verified record of what it stored."
)

CHANGES_DESCRIPTION = MessageTemplate("List your writes of today, or of the last DAYS days")
INVALID_DAY_COUNT = MessageTemplate(
    "Give a number of days from 1 to {max_day_count}, as in `{prefix}changes 7`, or none for today."
)
NO_CHANGES = MessageTemplate("You have made no changes here since the start of {date:%Y-%m-%d}.")
CHANGES_TITLE = MessageTemplate("**Your changes since the start of {date:%Y-%m-%d}**")
CHANGES_OMITTED = MessageTemplate(
    "{change_count:,} earlier change is not listed. Ask me for a CSV file.",
    "{change_count:,} earlier changes are not listed. Ask me for a CSV file.",
    count_name="change_count",
)
CHANGE_TIME = MessageTemplate("{time:%H:%M}")
CHANGE_DATE_AND_TIME = MessageTemplate("{time:%Y-%m-%d %H:%M}")
CHANGE_DONE = MessageTemplate("{time} {summary}")
CHANGE_IS_UNDO = MessageTemplate("{time} {summary} (an undo)")
CHANGE_UNDONE = MessageTemplate("{time} {summary} (undone)")
CHANGE_UNKNOWN = MessageTemplate("{time} {summary} (may or may not have run)")
CALL_SUMMARY = MessageTemplate("`{call}`")
