"""The fake app's time tracker: a row that changes by itself, and rows listed only under their parent."""

import time
import uuid

from tests.fakes.app.catalog import Endpoint, build_table_endpoints
from tests.fakes.app.tables import Field, Table

PROJECTS_PATH = "/api/time/projects"
ENTRY_FIELDS = {
    "started_at": Field("timestamp", is_required=True),
    "duration_seconds": Field("number"),
    "note": Field(),
}


class ProjectTable(Table):
    def __init__(self):
        fields = {"name": Field(default=""), "hourly_rate": Field("number")}
        super().__init__("project", "projects", fields)
        self._start_times = {}
        self._entry_table = Table("entry", "entries", ENTRY_FIELDS)

    def build_endpoints(self):
        entries_path = f"{PROJECTS_PATH}/{{id}}/entries"
        return [
            *build_table_endpoints("time", PROJECTS_PATH, self),
            Endpoint("time", "POST", f"{PROJECTS_PATH}/{{id}}/start", "Start the timer.", self._start_timer),
            Endpoint("time", "GET", entries_path, "A project's entries.", self._list_entries),
            Endpoint("time", "POST", entries_path, "Make a new entry.", self._add_entry, ENTRY_FIELDS),
            Endpoint(
                "time",
                "DELETE",
                "/api/time/entries/{id}",
                "Remove an entry.",
                self._entry_table.handle_delete,
            ),
        ]

    def handle_create(self, _, values):
        return {"id": self.insert_row(values)["id"]}

    def handle_get(self, row_id, _):
        row = self.find_row(row_id)
        started_at = self._start_times.get(row["id"])
        tracked_seconds = time.monotonic() - started_at if started_at else 0.0
        return {"project": row | {"running": bool(started_at), "tracked_seconds": tracked_seconds}}

    def _start_timer(self, row_id, _):
        self._start_times[self.find_row(row_id)["id"]] = time.monotonic()
        return {"ok": True}

    def _list_entries(self, row_id, _):
        return {"entries": [row for row in self._entry_table.rows if row["project_id"] == row_id]}

    def _add_entry(self, row_id, values):
        row = {"id": str(uuid.uuid4()), "project_id": self.find_row(row_id)["id"]}
        self._entry_table.rows.append(row | {name: values[name] for name in ("started_at", "note")})
        return {"id": row["id"]}
