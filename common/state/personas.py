"""The `personas` table, and the `skills` table that a persona refers to by name."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from common.state.database import Database

BUILT_IN_PERSONA_ID = 1
ALL_SKILLS = "*"


@dataclass(frozen=True, slots=True)
class Persona:
    """What a run needs of a persona."""

    prompt: str
    skills: dict[str, str]  # The description of each enabled skill, by name.


@dataclass(frozen=True, slots=True)
class StoredPersona:
    id: int
    name: str
    prompt: str
    skill_names: list[str]  # They may include `ALL_SKILLS`, and skills that were never imported.
    provider_id: int | None
    model: str | None


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    is_enabled: bool
    body: str


def load_persona(database: Database, persona_id: int) -> Persona:
    [(prompt, skills_json)] = database.fetch_all(
        "SELECT prompt, skills FROM personas WHERE id = ?", persona_id
    )
    skill_names = {name.lower() for name in json.loads(skills_json)}
    if not skill_names:
        return Persona(prompt, {})
    rows = database.fetch_all("SELECT name, description FROM skills WHERE enabled ORDER BY name")
    has_all_skills = ALL_SKILLS in skill_names
    return Persona(
        prompt, {name: text for name, text in rows if has_all_skills or name.lower() in skill_names}
    )


def list_personas(database: Database) -> list[StoredPersona]:
    return [
        StoredPersona(
            row["id"], row["name"], row["prompt"], json.loads(row["skills"]), row["provider_id"], row["model"]
        )
        for row in database.get_table("personas").rows_where(order_by="id")
    ]


def list_skills(database: Database) -> list[Skill]:
    rows = database.fetch_all("SELECT name, description, enabled, body FROM skills ORDER BY name")
    return [Skill(name, description, bool(is_enabled), body) for name, description, is_enabled, body in rows]


def save_persona(
    database: Database, persona_id: int | None, name: str, prompt: str, skill_names: Sequence[str]
) -> None:
    """Insert a persona if `persona_id` is None. Otherwise replace that persona's prompt and skills."""
    if persona_id is None:
        database.insert_row("personas", name=name, prompt=prompt, skills=json.dumps(skill_names))
    else:
        database.update_row("personas", persona_id, prompt=prompt, skills=json.dumps(skill_names))


def set_skill_names(database: Database, persona_id: int, skill_names: Sequence[str]) -> None:
    database.update_row("personas", persona_id, skills=json.dumps(skill_names))


def get_skill_body(database: Database, name: str) -> str:
    return str(database.fetch_value("SELECT body FROM skills WHERE name = ?", name) or "")


def list_skill_names(database: Database) -> list[str]:
    return [row["name"] for row in database.get_table("skills").rows_where(select="name", order_by="name")]


def save_skills(database: Database, skills: Sequence[Skill]) -> None:
    """Insert `skills`, replacing any that have the same name."""
    rows = (
        {
            "name": skill.name,
            "description": skill.description,
            "enabled": skill.is_enabled,
            "body": skill.body,
        }
        for skill in skills
    )
    with database.begin_transaction():
        database.get_table("skills").insert_all(rows, replace=True)


def delete_skill(database: Database, name: str) -> None:
    with database.begin_transaction():
        database.get_table("skills").delete(name)
