"""The chat commands' descriptions and replies."""

from common.i18n import MessageTemplate

NEW_DESCRIPTION = MessageTemplate("Delete this conversation and start over")
STOP_DESCRIPTION = MessageTemplate("End the answer that is under way")
MODEL_DESCRIPTION = MessageTemplate("List the models, or pick one")
PROVIDER_DESCRIPTION = MessageTemplate("List the providers, or pick one")
USAGE_DESCRIPTION = MessageTemplate("Tokens used in this chat and today")
WHOAMI_DESCRIPTION = MessageTemplate("Show your paired id")
LOCK_DESCRIPTION = MessageTemplate("Switch every bot off, say for a lost phone")
HELP_DESCRIPTION = MessageTemplate("List the commands")

HELP_LINE = MessageTemplate("{prefix}{name} – {description}")
WELCOME = MessageTemplate(
    "**You are paired.** Ask about your workspace in your own words. I show every write and wait for your "
    "yes. {prefix}help lists the commands."
)
NEW_TAKES_NO_ARGUMENT = MessageTemplate("Nothing was changed. To start over, send {prefix}new alone.")
CONVERSATION_DELETED = MessageTemplate(
    "The conversation is deleted. The next one starts on the default model."
)
IDENTITY = MessageTemplate("Your {platform} id is `{user_id}`, paired to `{binding}`.")

USAGE = MessageTemplate("This chat: {chat_usage}\nToday: {today_usage}\nDaily budget: {budget}")
TOKENS = MessageTemplate("{token_count:,} token", "{token_count:,} tokens", count_name="token_count")
TOKENS_AND_COST = MessageTemplate(
    "{token_count:,} token, ${cost:,.4f}", "{token_count:,} tokens, ${cost:,.4f}", count_name="token_count"
)
CACHED_TOKENS = MessageTemplate(
    "{token_count:,} token ({cached_count:,} cached)",
    "{token_count:,} tokens ({cached_count:,} cached)",
    count_name="token_count",
)
CACHED_TOKENS_AND_COST = MessageTemplate(
    "{token_count:,} token ({cached_count:,} cached), ${cost:,.4f}",
    "{token_count:,} tokens ({cached_count:,} cached), ${cost:,.4f}",
    count_name="token_count",
)
BUDGET_WITH_CACHE = MessageTemplate(
    "{used_count:,} of {token_count:,} tokens used. Cached tokens count a tenth."
)
NO_BUDGET = MessageTemplate("no cap")

MODEL_SELECTED = MessageTemplate("This chat now uses `{model}` from `{provider}`.")
NO_MATCH = MessageTemplate(
    "Nothing matches that, so nothing was changed. {prefix}{command} lists the choices."
)
SEVERAL_MATCHES = MessageTemplate("Several match, so nothing was changed.")
CURRENT_CHOICE = MessageTemplate("In use: `{name}`")
CHOICE_LINE = MessageTemplate("{position}. `{name}`")
MORE_CHOICES = MessageTemplate(
    "… and {more_count} more.", "… and {more_count} more.", count_name="more_count"
)
HOW_TO_CHOOSE = MessageTemplate("Send {prefix}{command} with a number, or with part of a name.")
