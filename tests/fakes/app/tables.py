"""The fake app's tables, with the validation that the app's handlers apply."""

import uuid
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from http import HTTPStatus

PYTHON_TYPES = {"string": str, "boolean": bool, "number": int | float, "array": list, "object": dict}
PYTHON_TYPES["integer"] = int
CURRENCIES = ("USD", "EUR", "GBP", "JPY", "CNY", "CHF", "CAD", "AUD", "HKD", "SEK", "NOK", "DKK")


class ApiError(Exception):
    """A rejected call. The message becomes the text of the error result."""


def build_http_error(status, text):
    return ApiError(f"HTTP {status} {HTTPStatus(status).phrase}: {text}")


def build_handler_error(status, reason):
    return build_http_error(status, f'{{"error":"{reason}"}}')


@dataclass(frozen=True)
class Field:
    type_name: str = "string"  # A key of PYTHON_TYPES, "uuid" or "timestamp".
    default: object = None  # Only a field without a default is nullable.
    is_required: bool = False
    description: str = ""
    is_clearable: bool = False  # In a merge, null clears the field instead of keeping it.
    items: dict | None = None  # The fields of each element of an array.

    def parse_value(self, value):
        if value is None and self.default is None and not self.is_required:
            return None
        if not isinstance(value, PYTHON_TYPES.get(self.type_name, str)) or isinstance(value, bool) != (
            self.type_name == "boolean"
        ):
            raise ValueError
        if self.type_name == "timestamp":
            if not (timestamp := datetime.fromisoformat(value)).tzinfo:
                raise ValueError
            return format_timestamp(timestamp)
        if self.items:
            return [parse_body(self.items, element, 422) for element in value]
        if self.type_name == "uuid":
            return str(uuid.UUID(value))
        return float(value) if self.type_name == "number" else value


def format_timestamp(timestamp=None):
    return (timestamp or datetime.now(UTC)).astimezone(UTC).isoformat().replace("+00:00", "Z")


def parse_body(fields, body, error_status):
    """Return a value for each of `fields`, using its default if `body` omits it. Drop unknown fields."""
    if not isinstance(body, dict):
        raise build_http_error(error_status, "the body is not an object")
    values = {}
    for name, field in fields.items():
        if field.is_clearable and name not in body:
            continue
        try:
            values[name] = field.parse_value(body[name] if name in body else copy(field.default))
        except ValueError:
            raise build_http_error(error_status, f"`{name}` is missing or of the wrong type") from None
    return values


class Table:
    """A table with CRUD handlers, whose PATCH replaces the row.

    A handler takes the id in the path, and the values of the body or, for a GET, of the query string.
    """

    def __init__(self, singular_name, plural_name, fields):
        self.singular_name, self.plural_name, self.fields = singular_name, plural_name, fields
        self.update_fields = fields
        self.rows = []

    def validate_values(self, values):
        if not (name := values["name"].strip()):
            raise build_handler_error(400, f"{self.singular_name} name required")
        return values | {"name": name}

    def find_row(self, row_id):
        try:
            row_id = str(uuid.UUID(row_id))
        except ValueError:
            raise build_http_error(400, "the id is not a UUID") from None
        for row in self.rows:
            if row["id"] == row_id:
                return row
        raise build_handler_error(404, f"{self.singular_name} not found")

    def insert_row(self, values):
        self.rows.append({"id": str(uuid.uuid4()), **self.validate_values(values)})
        return self.rows[-1]

    def delete_rows(self, name, value):
        self.rows[:] = [row for row in self.rows if row[name] != value]

    def handle_list(self, *_):
        return {self.plural_name: self.rows}

    def handle_get(self, row_id, _):
        return {self.singular_name: self.find_row(row_id)}

    def handle_create(self, _, values):
        return {self.singular_name: self.insert_row(values)}

    def handle_update(self, row_id, values):
        values = self.validate_values(values)
        self.find_row(row_id).update(values)
        return {"ok": True}

    def handle_delete(self, row_id, _):
        self.rows.remove(self.find_row(row_id))
        return {"ok": True}


class MergeTable(Table):
    """A table whose PATCH has its own fields, and changes only those that the body sets."""

    def __init__(self, singular_name, plural_name, fields, update_fields, initial_values):
        super().__init__(singular_name, plural_name, fields)
        self.update_fields, self._initial_values = update_fields, initial_values

    def insert_row(self, values):
        position = {"position": len(self.rows) + 1.0}
        return super().insert_row(position | deepcopy(self._initial_values) | values)

    def handle_update(self, row_id, values):
        self.find_row(row_id).update(
            (name, value)
            for name, value in values.items()
            if value is not None or self.update_fields[name].is_clearable
        )
        return {"ok": True}


class TodoTable(Table):
    def __init__(self):
        fields = {
            "name": Field(default=""),
            "due_date": Field(description="A day, written `YYYY-MM-DD`."),
            "due_time": Field(description="A time of day, written `HH:MM`."),
            "details": Field(default=""),
            "done": Field("boolean", False),
            "category": Field(default=""),
        }
        super().__init__("todo", "todos", fields)

    def validate_values(self, values):
        return super().validate_values(values) | {
            "due_date": parse_lenient_date(values["due_date"]),
            "due_time": parse_lenient_time(values["due_time"]),
        }

    def handle_list(self, *_):
        return {"todos": sorted(self.rows, key=lambda row: (row["done"], row["due_date"] or "~"))}

    def handle_set_done(self, row_id, values):
        self.find_row(row_id).update(values)
        return {"ok": True}


def parse_lenient_date(text):
    """Return the ISO date in `text`, or None, as the app silently drops an invalid one."""
    with suppress(ValueError):
        year, month, day = (text or "").split("-")
        return date(int(year), int(month), int(day)).isoformat()
    return None


def parse_lenient_time(text):
    with suppress(ValueError):
        hour, minute = (text or "").split(":")[:2]
        return f"{time(int(hour), int(minute)):%H:%M}"
    return None


def check_enum(values, name, accepted_values):
    if values[name] not in accepted_values:
        raise build_handler_error(400, f"{name} must be one of {', '.join(accepted_values)}")
