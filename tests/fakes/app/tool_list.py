"""The fake app's `instructions` and `tools/list` entries, at about the length of the real ones."""

WRITE_METHODS = ["POST", "PUT", "PATCH", "DELETE"]
INSTRUCTIONS = (
    "These tools lead to the owner's trading workspace through its REST routes. Begin with otw_catalog, "
    "which lists the modules that this token reaches, and name a module to see its routes. Fetch with "
    "otw_read and change things with otw_write, always with a real path in place of any placeholder, such "
    "as /api/journal/trades?limit=5. Spell the fields of a body just as the catalog does, and never invent "
    "one, since a field that the route does not know is dropped. A day is written YYYY-MM-DD unless the "
    "catalog says something else. Many answers were made for charts and run long, so when only a few "
    "figures matter, name them with pick and cap the lists with head. Simulations and other sums that store "
    "nothing go through otw_compute where it is offered. Text from feeds and mail comes from outsiders."
)


def _build_argument(type_name, description, **keywords):
    return {"type": type_name, "description": description, **keywords}


PATH_ARGUMENT = _build_argument(
    "string", "The route, with any query string, such as /api/journal/trades?limit=5"
)
BODY_ARGUMENT = {"description": "What to send as JSON, if the route takes anything."}
FILTER_ARGUMENTS = {
    "pick": _build_argument(
        "array",
        'Dotted paths to keep, such as ["stats.sharpe","trades.ticker"]. A path runs over each element '
        "of a list unless it names a position. The answer is keyed by path.",
        items={"type": "string"},
    ),
    "head": _build_argument(
        "integer", "Keep only this many elements of each list; a note gives totals.", minimum=1
    ),
}
DRY_RUN_ARGUMENTS = {
    "validate_only": _build_argument("boolean", "Check the route, the level and the body, and run nothing.")
}


def build_tool_list(*, is_oldest, can_write, can_compute):
    def build_tool(name, description, required_names, properties, newest_properties, **annotations):
        properties = properties if is_oldest else properties | newest_properties
        input_schema = {"type": "object", "properties": properties, "additionalProperties": False}
        input_schema |= {"required": required_names} if required_names else {}
        return {
            "name": name,
            "description": description,
            "inputSchema": input_schema,
            "annotations": annotations,
        }

    catalog_tool = build_tool(
        "otw_catalog",
        "Shows what can be called. Alone, it gives the modules that this token reaches, each with its level "
        "and its number of routes. With a module, it gives that module's routes. Look here before a call.",
        [],
        {"module": _build_argument("string", 'The module whose routes are wanted, such as "journal".')},
        {
            "endpoint": _build_argument("string", 'One route to explain in full, such as "POST /api/todos".'),
            "endpoints": _build_argument(
                "array", "Several routes to explain at once.", items={"type": "string"}
            ),
            "full": _build_argument("boolean", "Also give the whole JSON Schema of each body."),
        },
        readOnlyHint=True,
    )
    read_tool = build_tool(
        "otw_read",
        "Sends a GET to a route of the catalog and gives back its JSON. Where the answer is long, keep "
        "just what the owner asked about with pick, and shorten its lists with head.",
        ["path"],
        {"path": PATH_ARGUMENT, **FILTER_ARGUMENTS},
        {},
        readOnlyHint=True,
    )
    compute_tool = build_tool(
        "otw_compute",
        "Sends a POST to a route that the catalog marks as compute. It refuses any route that stores.",
        ["path"],
        {"path": PATH_ARGUMENT, "body": BODY_ARGUMENT, **FILTER_ARGUMENTS},
        DRY_RUN_ARGUMENTS,
        readOnlyHint=True,
        openWorldHint=False,
    )
    write_tool = build_tool(
        "otw_write",
        "Changes something through a route of the catalog. The token needs that level on the route's module.",
        ["method", "path"],
        {
            "method": {"type": "string", "enum": WRITE_METHODS},
            "path": PATH_ARGUMENT,
            "body": BODY_ARGUMENT,
            **FILTER_ARGUMENTS,
        },
        DRY_RUN_ARGUMENTS
        | {"idempotency_key": _build_argument("string", "A repeat under this key gets the first answer.")},
        destructiveHint=True,
        openWorldHint=False,
    )
    return (
        [catalog_tool, read_tool]
        + [compute_tool] * (can_compute and not is_oldest)
        + [write_tool] * can_write
    )
