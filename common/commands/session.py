"""The commands about the chat itself: /start, /new, /whoami and /usage."""

from common.agent.context import RunContext
from common.commands import examples, language
from common.delivery.rendering import MessagePart, join_lines
from common.errors import UserFacingError
from common.i18n import Message
from common.i18n.messages import commands as messages
from common.platforms import get_platform
from common.state import senders, settings, usage
from common.state.usage import Usage


async def show_welcome(run: RunContext, _argument: str) -> list[MessagePart]:
    await language.refresh_platform_language(run.database, run.identity, run.channel)
    return join_lines([messages.WELCOME(), "", *examples.format_examples(await examples.fetch_levels(run))])


async def reset_conversation(run: RunContext, argument: str) -> list[MessagePart]:
    if argument:  # "/new" may be the start of a sentence.
        raise UserFacingError(messages.NEW_TAKES_NO_ARGUMENT())
    senders.reset_conversation(run.database, run.identity.sender_id)
    return [messages.CONVERSATION_DELETED()]


async def show_identity(run: RunContext, _argument: str) -> list[MessagePart]:
    actor = run.identity.actor
    platform_title = get_platform(str(actor.platform)).title
    return [messages.IDENTITY(platform=platform_title, user_id=actor.user_id, binding=actor.binding_name)]


async def show_usage(run: RunContext, _argument: str) -> list[MessagePart]:
    database, identity = run.database, run.identity
    budget = settings.get_integer(database, "daily-tokens")
    today_usage = usage.get_today_usage(database, identity.binding_id)
    budget_template = messages.BUDGET_WITH_CACHE if today_usage.cached_tokens else messages.TOKENS
    budget_text = budget_template(token_count=budget, used_count=today_usage.budget_tokens)
    return [
        messages.USAGE(
            chat_usage=_format_usage(usage.get_chat_usage(database, identity.sender_id)),
            today_usage=_format_usage(today_usage),
            budget=budget_text if budget else messages.NO_BUDGET(),
        )
    ]


def _format_usage(totals: Usage) -> Message:
    if totals.cached_tokens:
        template = messages.CACHED_TOKENS if totals.cost is None else messages.CACHED_TOKENS_AND_COST
    else:
        template = messages.TOKENS if totals.cost is None else messages.TOKENS_AND_COST
    return template(token_count=totals.tokens, cached_count=totals.cached_tokens, cost=totals.cost)
