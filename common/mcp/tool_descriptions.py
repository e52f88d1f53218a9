"""Shorter descriptions of the app's tools, whose own take 3 KB of each request and ask for a lookup first."""

from dataclasses import replace

from common.conversation import ToolDefinition

TOOL_DESCRIPTIONS = {
    "otw_catalog": "Lists a module's endpoints, or describes one. Only for what the system prompt lacks.",
    "otw_read": "GETs an endpoint.",
    "otw_compute": "POSTs to an endpoint that the catalog marks (compute). It needs no approval.",
    "otw_write": "Creates, changes or deletes data, once the user approves.",
}
ARGUMENT_DESCRIPTIONS = {
    "module": "",
    "endpoint": 'Such as "POST /api/backtest/run".',
    "endpoints": "",
    "full": "Adds one endpoint's JSON Schema.",
    "path": "/api/…, with real ids.",
    "body": "A JSON object.",
    "pick": 'Dot-paths to keep, such as "trades.ticker". Lists come back as parallel arrays.',
    "head": "Keeps the first N items of each list.",
}


def shorten_descriptions(tool: ToolDefinition) -> ToolDefinition:
    """Replace the descriptions of known tools and arguments, and leave the rest of the schema unchanged."""
    properties = tool.schema.get("properties")
    if tool.name not in TOOL_DESCRIPTIONS or not isinstance(properties, dict):
        return tool
    properties = dict(properties)
    for name in properties.keys() & ARGUMENT_DESCRIPTIONS:
        if isinstance(schema := properties[name], dict):
            properties[name] = {key: value for key, value in schema.items() if key != "description"}
            if description := ARGUMENT_DESCRIPTIONS[name]:
                properties[name]["description"] = description
    return replace(
        tool, description=TOOL_DESCRIPTIONS[tool.name], schema=tool.schema | {"properties": properties}
    )
