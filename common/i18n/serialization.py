"""Converts a message to and from JSON, so that a stored one is displayed in the sender's current language."""

from dataclasses import asdict
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from common.i18n.templates import Message, MessageTemplate


def dump_message(message: Message) -> dict[str, Any]:
    template = {name: value for name, value in asdict(message.template).items() if value}
    return template | {"values": {name: _dump_value(value) for name, value in message.values.items()}}


def load_message(data: dict[str, Any]) -> Message:
    template = MessageTemplate(**{name: value for name, value in data.items() if name != "values"})
    return Message(template, {name: _load_value(value) for name, value in data["values"].items()})


def _dump_value(value: object) -> object:
    match value:
        case Message():
            return dump_message(value)
        case Decimal():
            return {"decimal": str(value)}
        case datetime():
            return {"datetime": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
    return value


def _load_value(data: Any) -> object:
    match data:
        case {"decimal": text}:
            return Decimal(text)
        case {"datetime": text}:
            return datetime.fromisoformat(text)
        case {"date": text}:
            return date.fromisoformat(text)
        case dict():
            return load_message(data)
    return data
