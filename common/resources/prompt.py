"""Builds the system prompt's description of the app, which saves the model most catalog lookups.

The text depends only on the token's catalog, so it is the same in every request and providers cache it.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from common.mcp import Catalog
from common.mcp.catalog_parser import CatalogModule, condense_page, list_routes, normalise_route
from common.mcp.endpoints import Endpoint, parse_endpoint
from common.resources.loader import list_profiles, load_profiles
from common.resources.types import CURRENCIES, FieldProfile, ResourceProfile

MAX_SECTION_CHARS = 6000
MAX_EXPANDED_CHARS = 4000  # Modules without a profile are listed in full while the section is below this.
MIN_ENDPOINT_CHARS = 50  # An estimate that tells from the index alone which modules cannot fit.
MAX_LABEL_CHARS = 30

INTRODUCTION = f"""\
# The app
Call these endpoints directly; ask otw_catalog only for others. * is required, = a default. date is \
YYYY-MM-DD, time HH:MM, date-time RFC 3339 with the user's offset, currency {"|".join(CURRENCIES)}. Only \
the filters listed here work."""
NO_ACCESS_TEXT = (
    "This token can access no module of the app. Its levels are set in the app, under Settings → MCP."
)


async def build_app_section(catalog: Catalog) -> str:
    if not catalog.modules:
        return NO_ACCESS_TEXT
    profiles = list_profiles(catalog)
    pages = await catalog.fetch_pages(profile.module for profile in profiles)
    lines = [INTRODUCTION, *(_describe_profile(profile.name, pages[profile.module]) for profile in profiles)]
    other_modules = [module for module in catalog.modules.values() if module.name not in pages]
    available_chars = MAX_EXPANDED_CHARS - len("\n".join([*lines, _list_modules(other_modules)]))
    expanded_pages = await _select_pages(catalog, other_modules, available_chars)
    lines += expanded_pages.values()
    lines.append(_list_modules([module for module in other_modules if module.name not in expanded_pages]))
    return "\n".join(filter(None, lines))[:MAX_SECTION_CHARS]


@lru_cache(maxsize=64)  # Every message needs each profile's text, and a page differs only between levels.
def _describe_profile(profile_name: str, page_text: str) -> str:
    return "\n".join(filter(None, _iter_profile_lines(load_profiles()[profile_name], page_text)))


def _iter_profile_lines(profile: ResourceProfile, page_text: str) -> Iterator[str]:
    """Yield the lines on what both `profile` and the token's catalog have."""
    routes = {normalise_route(route): route for route in list_routes(page_text)}

    def find_endpoint(method: str, path: str) -> Endpoint | None:
        route = routes.get(normalise_route(f"{method} {path}"))
        return parse_endpoint(page_text, route) if route else None

    list_path = "" if profile.list_parent else profile.list_path
    candidates = [("GET", list_path), ("POST", profile.create_path)]
    candidates += [(method, profile.row_path) for method in ("GET", "PATCH", "DELETE")]
    endpoints = {candidate: endpoint for candidate in candidates if (endpoint := find_endpoint(*candidate))}
    methods_by_path: dict[str, list[str]] = {}
    for method, path in endpoints:
        methods_by_path.setdefault(path.replace("parent_id", profile.parent_field), []).append(method)
    if not methods_by_path and not profile.list_parent:
        return
    route_texts = [f"{','.join(methods)} {path}" for path, methods in methods_by_path.items()]
    if profile.list_parent:
        route_texts.append(f"listed by GET {profile.format_list_path('{id}')}")
    yield f"## {profile.name}: {'; '.join(route_texts)}"
    yield _describe_filters(profile, endpoints.get(("GET", list_path)))
    field_names = {
        name for endpoint in endpoints.values() for name in (endpoint.schema or {}).get("properties", ())
    }
    if field_names:
        yield f"Fields: {_format_fields(profile.fields, field_names)}"
    yield profile.guidance
    yield profile.write_guidance if field_names else ""


def _describe_filters(profile: ResourceProfile, endpoint: Endpoint | None) -> str:
    filters = dict(profile.filters)
    if profile.same_filters_as:
        own_filters = {name: item for name, item in filters.items() if item.hint}
        return ", ".join(
            filter(None, (f"Filters: as {profile.same_filters_as}", _format_fields(own_filters)))
        )
    # An enum is already listed under the field of the same name.
    filters |= {name: FieldProfile() for name in filters.keys() & profile.fields.keys()}
    if filters and endpoint:
        filters |= {
            name: FieldProfile() for name in sorted((endpoint.query_parameters or set()) - filters.keys())
        }
    suffix = " (both or neither)" if profile.paired_filters else ""
    return f"Filters: {_format_fields(filters)}{suffix}" if filters else ""


def _format_fields(fields: Mapping[str, FieldProfile], field_names: Collection[str] | None = None) -> str:
    return ", ".join(
        _format_field(name, item, field_names)
        for name, item in fields.items()
        if item.is_in_prompt and (field_names is None or name in field_names)
    )


def _format_field(name: str, item: FieldProfile, field_names: Collection[str] | None) -> str:
    text = name + "*" * item.is_required
    if item.items:
        text += f" [{{{_format_fields(item.items)}}}]"
    elif item.enum:
        text += f" {'|'.join(item.list_values(field_names))}"
    elif item.format not in ("", "uuid", name):
        text += f" {item.format}"
    if item.default is not None:
        text += f" ={str(item.default).lower() if item.type == 'boolean' else item.default}"
    return f"{text} ({item.hint})" if item.hint else text


async def _select_pages(catalog: Catalog, modules: list[CatalogModule], max_chars: int) -> dict[str, str]:
    """Return the condensed pages of the smallest of `modules`, up to `max_chars` in total."""
    candidate_names, estimated_chars = [], 0
    for module in sorted(modules, key=lambda module: module.endpoint_count):
        estimated_chars += module.endpoint_count * MIN_ENDPOINT_CHARS
        if estimated_chars <= max_chars:
            candidate_names.append(module.name)
    selected_pages = {}
    for name, page_text in (await catalog.fetch_pages(candidate_names)).items():
        if page_text and len(text := f"## {name}\n{condense_page(page_text)}") < max_chars:
            selected_pages[name], max_chars = text, max_chars - len(text) - 1
    return selected_pages


def _list_modules(modules: list[CatalogModule]) -> str:
    names = [
        module.name
        if module.name.replace("-", " ") in module.label.lower()
        else f"{module.name} ({module.label[:MAX_LABEL_CHARS]})"
        for module in modules
    ]
    return f"## Other modules, in otw_catalog: {', '.join(names)}" if names else ""
