"""Fetches a provider's models, with the facts that vendors add to the list."""

from datetime import datetime

from common.net.json_values import JsonObject, MalformedJsonError, get_field, get_quantity
from common.providers.errors import FailureReason, RawProviderError
from common.providers.limits import MAX_MODEL_PAGES
from common.providers.transport import ProviderTransport
from common.providers.types import ModelEndpoint, ModelInfo

CONTEXT_KEYS = ("max_input_tokens", "context_length", "context_window", "max_model_len", "n_ctx")


async def fetch_models(
    transport: ProviderTransport, endpoint: ModelEndpoint, headers: dict[str, str]
) -> list[ModelInfo]:
    """Return the models that are not retired, newest first."""
    query, cursor_parameter = (
        ({"limit": "1000"}, "after_id") if endpoint.kind == "anthropic" else ({}, "after")
    )
    entries: dict[str, JsonObject] = {}
    for _ in range(MAX_MODEL_PAGES):
        page = await transport.fetch_json("GET", f"{endpoint.url}/models", headers, params=query)
        page = {"data": page} if isinstance(page, list) else page  # Together returns a bare array.
        page_entries = {get_field(entry, "id", str): entry for entry in get_field(page, "data", list)}
        if "data" not in page or not all(model_id and model_id.isprintable() for model_id in page_entries):
            raise MalformedJsonError
        is_last_page = not page.get("has_more") or page_entries.keys() <= entries.keys()
        entries |= page_entries
        if is_last_page:
            models = [
                _parse_model(entry) for entry in entries.values() if entry.get("lifecycle") != "retired"
            ]
            return sorted(models, key=lambda model: (-model.created_at, model.id))
        query = query | {cursor_parameter: list(page_entries)[-1]}
    raise RawProviderError(FailureReason.RESPONSE_TOO_LARGE)


def _parse_model(entry: JsonObject) -> ModelInfo:
    """Treat an invalid fact as unknown, so that it does not fail the whole list."""
    created, created_at = entry.get("created"), _parse_time(entry.get("created_at"))
    shutdown_at = _parse_time(entry.get("shutdown_date") or entry.get("retires_at"))
    if not isinstance(created, int):
        created = created_at.timestamp() if created_at and created_at.year > 1970 else 0
    facts = entry["meta"] | entry if isinstance(entry.get("meta"), dict) else entry  # llama.cpp nests them.
    return ModelInfo(
        id=entry["id"],
        created_at=created,
        shutdown_date=shutdown_at.date().isoformat() if shutdown_at else "",
        is_deprecated=bool(shutdown_at) or entry.get("lifecycle") == "deprecated",
        context_tokens=int(next(filter(None, (get_quantity(facts, key) for key in CONTEXT_KEYS)), 0)),
    )


def _parse_time(value: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        return None
