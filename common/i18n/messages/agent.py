"""Status lines and limits of an agent run."""

from common.i18n import MessageTemplate

COMPUTING = MessageTemplate("Computing `{name}`")
NO_PROVIDER = MessageTemplate(
    "No model provider is set up. Add one on the host with `otw-chat provider add`."
)
EMPTY_ANSWER = MessageTemplate("The model gave no answer. Send your message again, or pick another model.")
ANSWER_TRUNCATED = MessageTemplate(
    "⚠️ The answer stops here: the model reached its output limit. Say “continue”."
)
TOKEN_REPLACED = MessageTemplate("The token was replaced while I worked, so I stopped. Say “again” to go on.")
DAILY_BUDGET_SPENT = MessageTemplate(
    "Today's budget of {token_count:,} tokens is used up. It starts again at midnight, "
    "or raise it on the host with `otw-chat config set daily-tokens N`."
)
ROUND_LIMIT = MessageTemplate(
    "I stopped before finishing, because a run takes at most {limit} rounds. Tell me how to go on."
)
REPEAT_LIMIT = MessageTemplate(
    "I stopped before finishing, because the same call gave the same result {limit} times. "
    "Tell me how to go on."
)
COMPUTATION_LIMIT = MessageTemplate(
    "I stopped before finishing, because a run makes at most {limit} computations. Tell me how to go on."
)
SIZE_LIMIT = MessageTemplate(
    "I stopped before finishing, because a run's calls and results hold at most {limit:,} characters. "
    "Tell me how to go on."
)
