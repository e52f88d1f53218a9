"""Parsing of the app's export of personas and skills, which holds all of them or a single one."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from common.admin.operations import validation
from common.errors import UserFacingError
from common.state.personas import Skill

MAX_EXPORT_BYTES = 16 * 2**20
MAX_EXPORT_ITEMS = 5000
_FIX = "Export the personas again from the app, and import that file as it is."
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ExportedPersona:
    name: str
    prompt: str
    skill_names: list[str]
    embedded_skills: list[Skill]
    is_auto_approving: bool


@dataclass(frozen=True, slots=True)
class PersonaExport:
    personas: list[ExportedPersona]
    skills: list[Skill]


def parse_export(data: bytes) -> PersonaExport:
    """Validate and parse `data`. Of several items with one name, the last is kept."""
    document = _decode_json(data)
    if not isinstance(document, dict) or not (document.get("personas") or document.get("skills")):
        raise UserFacingError(f"The file holds no personas or skills. {_FIX}")
    if document.get("version", 1) not in (1, "1"):
        raise UserFacingError(
            "The export is not of version 1, the only one that this otw-chat reads. Upgrade otw-chat."
        )
    try:
        personas = _parse_list(document, "personas", _parse_persona)
        skills = [skill for persona in personas for skill in persona.embedded_skills]
        skills += _parse_list(document, "skills", _parse_skill)
    except UserFacingError as error:
        raise UserFacingError(f"Nothing was imported. In {error}") from None
    return PersonaExport(
        list({validation.normalise_name(persona.name): persona for persona in personas}.values()),
        list({validation.normalise_name(skill.name): skill for skill in skills}.values()),
    )


def _decode_json(data: bytes) -> object:
    if len(data) > MAX_EXPORT_BYTES:
        raise UserFacingError(
            f"The file is over {MAX_EXPORT_BYTES >> 20} MiB. Export and import one persona at a time."
        )
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise UserFacingError(
            f"The file is not JSON, from line {error.lineno}, column {error.colno}. {_FIX}"
        ) from None
    except UnicodeDecodeError:
        raise UserFacingError(f"The file is not UTF-8 or UTF-16 text. {_FIX}") from None
    except (RecursionError, ValueError):
        raise UserFacingError(
            f"The file nests deeper, or holds longer numbers, than any export. {_FIX}"
        ) from None


def _parse_persona(item: object) -> ExportedPersona:
    return ExportedPersona(
        validation.parse_name(_require_field(item, "name", str)),
        validation.validate_text(_require_field(item, "system_prompt", str), "prompt"),
        _parse_list(item, "skills", _parse_skill_name),
        _parse_list(item, "skill_bodies", _parse_skill),
        _require_field(item, "auto_approve_writes", bool, False),
    )


def _parse_skill(item: object) -> Skill:
    return Skill(
        validation.parse_name(_require_field(item, "name", str)),
        validation.validate_text(_require_field(item, "description", str, ""), "description"),
        _require_field(item, "enabled", bool, True),
        validation.validate_text(_require_field(item, "body", str), "body"),
    )


def _parse_skill_name(item: object) -> str:
    return validation.parse_name(_require_field({"name": item}, "name", str))


def _parse_list(parent: object, key: str, parse_item: Callable[[object], T]) -> list[T]:
    items: list[object] = _require_field(parent, key, list, [])
    if len(items) > MAX_EXPORT_ITEMS:
        raise UserFacingError(f"`{key}`: there are more than {MAX_EXPORT_ITEMS:,}. Import fewer at a time.")
    parsed_items = []
    for number, item in enumerate(items, 1):
        try:
            parsed_items.append(parse_item(item))
        except UserFacingError as error:
            raise UserFacingError(f"`{key}`, item {number}: {error}") from None
    return parsed_items


def _require_field(item: object, key: str, expected_type: type[T], default: Any = None) -> T:
    value = item.get(key) if isinstance(item, dict) else None
    value = default if value is None else value
    if not isinstance(value, expected_type):
        type_description = {str: "text", bool: "true or false", list: "a list"}[expected_type]
        raise UserFacingError(f"`{key}`: {type_description} is expected. {_FIX}")
    return value
