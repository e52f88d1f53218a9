"""The fake app's modules and endpoints, and the catalog text that describes them."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.fakes.app.tables import Field, Table

LEVEL_LABELS = {"r": "read-only", "rw": "read+write", "rwd": "full (read+write+delete)"}
NO_ACCESS_TEXT = "This token has no level on that. Its levels are set in the app."

# The tables that pad each module to about its real size: (oldest release, newest release). None is absent.
# fmt: off
PADDING_TABLE_COUNTS = {
    "journal": (3, 22), "portfolios": (1, 6), "watchlists": (1, 2), "backtest": (3, 22), "quant": (1, 8),
    "histdata": (1, 4), "findb": (2, 3), "mportfolios": (2, 2), "wealth": (3, 4), "subscriptions": (2, 2),
    "taxcalc": (3, 5), "editor": (3, 4), "todos": (0, 0), "goals": (0, 0), "remindme": (0, 0),
    "calendar": (0, 0), "time": (1, 2), "routines": (2, 3), "mindset": (2, 3), "news": (1, 2),
    "resources": (2, 2), "prompt-store": (1, 2), "community-docs": (1, 2),
    "mailbox": (None, 4), "fundamentals": (None, 6), "automator": (None, 4), "search": (None, 1),
    "robots": (None, 2), "dashboard": (None, 1), "scanner": (None, 4), "histviz": (None, 5), "lab": (None, 9),
    "options": (None, 1), "connectors": (None, 1),
}
# fmt: on
PADDING_FIELDS = {
    "name": Field(default=""),
    "notes": Field(description="Anything that the owner wants to remember about this record."),
    "amount": Field("number"),
    "currency": Field(default="USD"),
    "starts_at": Field("timestamp", description="In RFC 3339 form."),
    "archived": Field("boolean", False),
}


@dataclass(frozen=True)
class Endpoint:
    module: str
    method: str
    path: str
    description: str
    handler: Callable  # Called with the id in the path and the values of the body.
    fields: dict | None = None
    query_params: tuple = ()
    is_compute: bool = False

    def is_allowed(self, levels):
        return {"GET": "r", "DELETE": "d"}.get(self.method, "w") in levels.get(self.module, "")


def build_table_endpoints(module, path, table, query_params=(), has_row_get=True):
    row_path, row_name = f"{path}/{{id}}", table.singular_name
    return [
        Endpoint(
            module, "GET", path, f"All {table.plural_name}.", table.handle_list, query_params=query_params
        ),
        Endpoint(module, "POST", path, f"Make a new {row_name}.", table.handle_create, table.fields),
        *build_row_endpoints(module, row_path, table, has_row_get),
    ]


def build_row_endpoints(module, row_path, table, has_row_get=True):
    row_name = table.singular_name
    return [
        *[Endpoint(module, "GET", row_path, f"One {row_name}.", table.handle_get)] * has_row_get,
        Endpoint(module, "PATCH", row_path, f"Edit a {row_name}.", table.handle_update, table.update_fields),
        Endpoint(module, "DELETE", row_path, f"Remove a {row_name}.", table.handle_delete),
    ]


class FakeCatalog:
    def __init__(self, endpoints, is_oldest):
        self._is_oldest = is_oldest
        self.modules = {}
        for module, (oldest_count, newest_count) in PADDING_TABLE_COUNTS.items():
            if (table_count := oldest_count if is_oldest else newest_count) is None:
                continue
            self.modules[module] = [endpoint for endpoint in endpoints if endpoint.module == module]
            for table_number in range(1, table_count + 1):
                table = Table(f"record of the {module} module", "records", PADDING_FIELDS)
                path = f"/api/{module}/records-{table_number}"
                self.modules[module] += build_table_endpoints(module, path, table, ("limit", "offset"))
        self._routes = {
            (endpoint.method, endpoint.path): endpoint
            for module_endpoints in self.modules.values()
            for endpoint in module_endpoints
        }

    def find_endpoint(self, method, path):
        """Return the endpoint and the value of its {id} segment. Each is None if there is none."""
        if endpoint := self._routes.get((method, path)):
            return endpoint, None
        segments = path.split("/")
        for index, segment in enumerate(segments):
            path_template = "/".join([*segments[:index], "{id}", *segments[index + 1 :]])
            if segment and (endpoint := self._routes.get((method, path_template))):
                return endpoint, segment
        return None, None

    def format_index(self, levels):
        lines = [
            f"{_format_title(module)} ({LEVEL_LABELS[levels[module]]}, "
            f"{len(self._list_allowed_endpoints(module, levels))} endpoints)\n"
            for module in self.modules
            if module in levels
        ]
        if not lines:
            return NO_ACCESS_TEXT
        return "What this token reaches. Name a module to see more.\n\n" + "".join(lines)

    def format_page(self, module, levels):
        if module not in self.modules or module not in levels:
            return NO_ACCESS_TEXT
        entries = "".join(map(self.format_endpoint, self._list_allowed_endpoints(module, levels)))
        return f"## {_format_title(module)} ({LEVEL_LABELS[levels[module]]})\n{entries}"

    def format_endpoint(self, endpoint, has_schema=False):
        compute_marker = " (compute)" if endpoint.is_compute and not self._is_oldest else ""
        text = f"{endpoint.method} {endpoint.path}{compute_marker} — {endpoint.description}\n"
        if endpoint.query_params and not self._is_oldest:
            text += f"  query params: {'; '.join(f'{name} (string)' for name in endpoint.query_params)}\n"
        if endpoint.fields and (self._is_oldest or has_schema):
            return text + self._format_schema(endpoint.fields)
        if endpoint.fields:
            names = (name + "*" * field.is_required for name, field in endpoint.fields.items())
            text += f"  body fields: {', '.join(names)}\n"
        return text

    def _format_schema(self, fields):
        schema = _build_schema(fields)
        definitions = {name: _build_schema(field.items) for name, field in fields.items() if field.items}
        for name, definition in definitions.items():
            reference = {"$ref": f"#/definitions/{name}"}
            schema["properties"][name]["items"] = definition if self._is_oldest else reference
        text = f"  body schema: {_dump_json(schema)}\n"
        if definitions and not self._is_oldest:
            text += f'  definitions (the targets of {{"$ref":"…"}}): {_dump_json(definitions)}\n'
        return text

    def _list_allowed_endpoints(self, module, levels):
        return [endpoint for endpoint in self.modules[module] if endpoint.is_allowed(levels)]


def _format_title(module):
    return f"{module} — {module.replace('-', ' ').title()}"


def _dump_json(value):
    return json.dumps(value, separators=(",", ":"))


def _build_schema(fields):
    schema = {
        "properties": {name: _build_property(fields[name]) for name in sorted(fields)},
        "type": "object",
    }
    if required_names := [name for name, field in fields.items() if field.is_required]:
        schema["required"] = required_names
    return schema


def _build_property(field):
    json_type = "string" if field.type_name in ("uuid", "timestamp") else field.type_name
    keywords = {
        "type": [json_type, "null"] if field.default is None and not field.is_required else json_type,
        "default": field.default,
        "description": field.description or None,
        "format": {"uuid": "uuid", "number": "double"}.get(field.type_name),
    }
    return {keyword: value for keyword, value in keywords.items() if value is not None}
