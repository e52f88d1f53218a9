"""The fake app's reminders, notifications, calendar events and goals."""

import uuid
from datetime import UTC, datetime, timedelta

from tests.fakes.app.catalog import Endpoint, build_table_endpoints
from tests.fakes.app.tables import (
    Field,
    Table,
    build_handler_error,
    check_enum,
    format_timestamp,
    parse_lenient_date,
    parse_lenient_time,
)

TEXT_FIELD = Field(default="")
ONCE_GRACE = timedelta(hours=1)  # A `once` reminder that is older than this never fires.
PERIOD_DAYS = {"daily": 1, "weekly": 7, "monthly": 30, "yearly": 365}  # The last two are approximate.
REMINDER_FIELDS = {
    **dict.fromkeys(("name", "details"), TEXT_FIELD),
    **dict.fromkeys(("start_date", "start_time", "end_date"), Field()),
    "kind": Field(default="custom"),
    "linked_id": Field("uuid"),
    "frequency": Field(default="once"),
    "tz_offset_minutes": Field("integer", 0),
    "max_count": Field("integer"),
    "active": Field("boolean", True),
}
NEWEST_REMINDER_FIELDS = dict.fromkeys(("every_minutes", "weekdays"), Field("integer"))


class ReminderTable(Table):
    def __init__(self, is_oldest):
        super().__init__(
            "reminder", "reminders", REMINDER_FIELDS | ({} if is_oldest else NEWEST_REMINDER_FIELDS)
        )
        self.notifications = []
        self._frequencies = ("once", *PERIOD_DAYS, *["interval"] * (not is_oldest))

    def build_endpoints(self):
        path = "/api/notifications"
        return [
            *build_table_endpoints("remindme", "/api/reminders", self),
            Endpoint("remindme", "GET", path, "Newest first.", self._list_notifications, None, ("limit",)),
            Endpoint(
                "remindme", "GET", f"{path}/unread", "Oldest first.", self._list_unread, None, ("since",)
            ),
        ]

    def validate_values(self, values):
        check_enum(values, "frequency", self._frequencies)
        now = datetime.now(UTC)
        values = super().validate_values(values) | {
            "start_date": parse_lenient_date(values["start_date"]) or now.date().isoformat(),
            "start_time": parse_lenient_time(values["start_time"]) or "00:00",
            "end_date": parse_lenient_date(values["end_date"]),
            "fired_count": 0,
        }
        earliest_time = now - ONCE_GRACE if values["frequency"] == "once" else now
        return values | {"next_fire_at": _find_next_fire_time(values, earliest_time)}

    def add_notification(self, name, details="", **fields):
        row = {"id": str(uuid.uuid4()), "name": name, "details": details, "kind": "custom"}
        row |= dict.fromkeys(("reminder_id", "linked_id", "read_at")) | {"created_at": format_timestamp()}
        self.notifications.append(row | fields)
        return self.notifications[-1]

    def fire_reminders(self, now=None):
        """Fire the reminders that are due at the datetime `now`, as the app does once a minute."""
        now = now or datetime.now(UTC)
        for row in self.rows:
            if row["active"] and row["next_fire_at"] and datetime.fromisoformat(row["next_fire_at"]) <= now:
                self.add_notification(row["name"], row["details"], kind=row["kind"], reminder_id=row["id"])
                row["fired_count"] += 1
                row["next_fire_at"] = _find_next_fire_time(row, now + timedelta(microseconds=1))

    def _list_notifications(self, _, query):
        rows = self.notifications[::-1][: min(int(query.get("limit", 200)), 500)]
        return {"notifications": rows, "unread": sum(not row["read_at"] for row in self.notifications)}

    def _list_unread(self, _, query):
        since = datetime.fromisoformat(query.get("since", "1970-01-01T00:00:00Z"))
        unread_rows = [row for row in self.notifications if not row["read_at"]]
        rows = [row for row in unread_rows if datetime.fromisoformat(row["created_at"]) > since]
        return {"notifications": rows, "unread": len(unread_rows)}


def _find_next_fire_time(row, earliest_time):
    fire_time = datetime.fromisoformat(f"{row['start_date']}T{row['start_time']}Z")
    fire_time -= timedelta(minutes=row["tz_offset_minutes"])
    if row["fired_count"] == row["max_count"] or (row["frequency"] == "once" and fire_time < earliest_time):
        return None
    if fire_time < earliest_time:
        days = PERIOD_DAYS.get(row["frequency"])
        period = timedelta(days=days) if days else timedelta(minutes=row["every_minutes"])
        fire_time -= (fire_time - earliest_time) // period * period
    return format_timestamp(fire_time)


class EventTable(Table):
    def __init__(self):
        fields = dict.fromkeys(("title", "category", "color", "location", "notes"), TEXT_FIELD)
        fields |= {"start_at": Field(is_required=True), "end_at": Field(), "all_day": Field("boolean", False)}
        super().__init__("event", "events", fields)

    def validate_values(self, values):
        start_time, end_time = (
            _parse_lenient_timestamp(values["start_at"]),
            _parse_lenient_timestamp(values["end_at"]),
        )
        if not values["title"].strip() or not start_time:
            raise build_handler_error(400, "title and start_at are required")
        return values | {
            "start_at": format_timestamp(start_time),
            "end_at": end_time and format_timestamp(end_time),
        }

    def handle_list(self, _, query):
        start_time, end_time = (_parse_lenient_timestamp(query.get(name)) for name in ("from", "to"))
        rows = sorted(self.rows, key=lambda row: row["start_at"])
        if start_time and end_time:
            rows = [
                row
                for row in rows
                if datetime.fromisoformat(row["start_at"]) < end_time
                and datetime.fromisoformat(row["end_at"] or row["start_at"]) >= start_time
            ]
        return {"events": rows}


def _parse_lenient_timestamp(text):
    try:
        return datetime.fromisoformat(Field("timestamp").parse_value(text or ""))
    except ValueError:
        return None


class GoalTable(Table):
    def __init__(self):
        fields = dict.fromkeys(("name", "details", "category"), TEXT_FIELD)
        super().__init__("goal", "goals", fields | {"deadline": Field(), "kpis": Field("array", [])})

    def validate_values(self, values):
        return super().validate_values(values) | {"deadline": parse_lenient_date(values["deadline"])}

    def insert_row(self, values):
        return super().insert_row(values | {"position": len(self.rows) + 1.0})
