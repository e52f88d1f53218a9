"""/provider and /model: list the choices, or select one by position, exact name or unique substring."""

from collections.abc import Sequence
from dataclasses import replace

from common.agent import model_selection
from common.agent.context import RunContext
from common.delivery.rendering import MessagePart, join_lines
from common.i18n.messages import commands as messages
from common.providers import ModelSource
from common.providers.urls import is_azure
from common.state import senders

MAX_LISTED_CHOICES = 30


async def select_provider(run: RunContext, query: str) -> list[MessagePart]:
    database, sender_id = run.database, run.identity.sender_id
    providers = {provider.name: provider for provider in model_selection.require_providers(database)}
    matches = find_matches(list(providers), query)
    if not query or len(matches) != 1:
        current_provider = model_selection.resolve_provider(database, sender_id)
        return _list_choices(list(providers), matches, current_provider.name, query, "provider")
    senders.set_model_choice(database, sender_id, matches[0], None)
    return [messages.MODEL_SELECTED(model=providers[matches[0]].model, provider=matches[0])]


async def select_model(run: RunContext, query: str) -> list[MessagePart]:
    database, sender_id = run.database, run.identity.sender_id
    endpoint = model_selection.resolve_endpoint(database, sender_id)
    names = await run.model_client.list_models(endpoint)
    matches = find_matches(names, query)
    if is_azure(endpoint.url) and query and not query.isdecimal():
        # Azure lists base models and takes the name of a deployment, so only a request can verify it.
        matches = [query]
        await run.model_client.check_endpoint(
            replace(endpoint, model=query, model_source=ModelSource("chat"))
        )
    if not query or len(matches) != 1:
        return _list_choices(names, matches, endpoint.model, query, "model")
    senders.set_model_choice(database, sender_id, endpoint.name, matches[0])
    return [messages.MODEL_SELECTED(model=matches[0], provider=endpoint.name)]


def find_matches(names: Sequence[str], query: str) -> list[str]:
    text = query.strip("`\"'“”").lower()
    if text.isascii() and text.isdecimal() and len(text) < 6 and 1 <= int(text) <= len(names):
        return [names[int(text) - 1]]
    if query in names:
        return [query]
    exact_matches = [name for name in names if name.lower() == text]
    return exact_matches or [name for name in names if all(word in name.lower() for word in text.split())]


def _list_choices(
    names: Sequence[str], matches: Sequence[str], current_name: str, query: str, command: str
) -> list[MessagePart]:
    if query and not matches:
        return [messages.NO_MATCH(command=command)]
    lines: list[MessagePart] = [messages.SEVERAL_MATCHES()] if query else []
    lines += [messages.CURRENT_CHOICE(name=current_name), ""]
    positions = {name: position for position, name in enumerate(names, 1)}
    lines += [
        messages.CHOICE_LINE(position=positions[name], name=name) for name in matches[:MAX_LISTED_CHOICES]
    ]
    if len(matches) > MAX_LISTED_CHOICES:
        lines.append(messages.MORE_CHOICES(more_count=len(matches) - MAX_LISTED_CHOICES))
    return join_lines([*lines, "", messages.HOW_TO_CHOOSE(command=command)])
