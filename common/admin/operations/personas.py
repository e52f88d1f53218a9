"""Personas and skills: created here, or imported from the app's export."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from common.admin.operations import persona_export, providers, records, validation
from common.admin.operations.records import ChangeResult
from common.admin.operations.validation import normalise_name
from common.errors import UserFacingError
from common.state import audit, entities, personas
from common.state.audit import AuditKind
from common.state.database import Database
from common.state.personas import ALL_SKILLS, BUILT_IN_PERSONA_ID


@dataclass(frozen=True, slots=True)
class PersonaInfo:
    id: int
    name: str
    prompt: str
    skills: list[str]
    provider: str | None
    model: str | None
    built_in: bool


@dataclass(frozen=True, slots=True)
class ImportResult:
    summary: str
    warnings: list[str]


def list_personas(database: Database) -> list[PersonaInfo]:
    with database.begin_snapshot():
        provider_names = entities.get_names_by_id(database, "provider")
        return [
            PersonaInfo(
                id=persona.id,
                name=persona.name,
                prompt=persona.prompt,
                skills=persona.skill_names,
                provider=provider_names.get(persona.provider_id) if persona.provider_id else None,
                model=persona.model,
                built_in=persona.id == BUILT_IN_PERSONA_ID,
            )
            for persona in personas.list_personas(database)
        ]


def add_persona(
    database: Database,
    name: str,
    *,
    prompt: str,
    provider: str | None = None,
    model: str | None = None,
    should_check: bool = False,
) -> ChangeResult[PersonaInfo]:
    name, prompt = records.parse_new_name(database, "persona", name), _parse_prompt(prompt)
    warning = _check_model(database, None, provider, model) if should_check else None
    with database.begin_transaction(durable=True):
        columns = {"prompt": prompt, **records.build_model_columns(database, provider, model)}
        records.insert_entity(database, "persona", name, columns)
    return records.build_change_result("persona", list_personas(database), name, warning)


def update_persona(
    database: Database,
    name: str,
    *,
    prompt: str | None = None,
    provider: str | None = None,
    model: str | None = None,
    should_check: bool = False,
) -> ChangeResult[PersonaInfo]:
    provider_id = records.find_persona(database, name).provider_id
    prompt_columns = {} if prompt is None else {"prompt": _parse_prompt(prompt)}
    warning = _check_model(database, provider_id, provider, model) if should_check else None
    with database.begin_transaction(durable=True):
        persona = records.find_persona(database, name)
        model_columns = records.build_model_columns(database, provider, model, persona.provider_id)
        records.update_entity(database, "persona", persona, {**model_columns, **prompt_columns})
    return records.build_change_result("persona", list_personas(database), name, warning)


def remove_persona(database: Database, name: str) -> str:
    with database.begin_transaction(durable=True):
        persona = records.find_persona(database, name)
        if persona.id == BUILT_IN_PERSONA_ID:
            raise UserFacingError(
                f"The persona {persona.name} is built in. Change it with `otw-chat persona set`."
            )
        return records.delete_entity(database, "persona", persona, used_by=["binding"])


def list_skill_names(database: Database) -> list[str]:
    return personas.list_skill_names(database)


def remove_skill(database: Database, name: str) -> str:
    """Delete the skill and every persona's reference to it, and return its stored name."""
    query = normalise_name(name)
    with database.begin_transaction(durable=True):
        skill_names = personas.list_skill_names(database)
        stored_name = next(
            (candidate for candidate in skill_names if normalise_name(candidate) == query), None
        )
        if not stored_name:
            fix = (
                f"Choose from: {records.format_names(skill_names)}."
                if skill_names
                else "None has been imported."
            )
            raise UserFacingError(f"There is no skill by that name. {fix}")
        personas.delete_skill(database, stored_name)
        for persona in personas.list_personas(database):
            remaining_names = [other for other in persona.skill_names if normalise_name(other) != query]
            personas.set_skill_names(database, persona.id, remaining_names)
        audit.record_event(database, AuditKind.SETTING, f"skill remove {stored_name}")
    return stored_name


def import_personas(database: Database, data: bytes) -> ImportResult:
    """Import the export in `data`. An item with a known name is updated, and keeps its provider and model."""
    export = persona_export.parse_export(data)
    with database.begin_transaction(durable=True):
        # By normalised name. A stored skill keeps its spelling.
        skill_names = {normalise_name(skill.name): skill.name for skill in export.skills}
        skill_names |= {normalise_name(name): name for name in personas.list_skill_names(database)}
        personas.save_skills(
            database,
            [replace(skill, name=skill_names[normalise_name(skill.name)]) for skill in export.skills],
        )
        persona_names = entities.get_names_by_id(database, "persona")
        existing_ids = {normalise_name(name): persona_id for persona_id, name in persona_names.items()}
        for persona in export.personas:
            persona_id = existing_ids.get(normalise_name(persona.name))
            referenced_names = [skill_names.get(normalise_name(name), name) for name in persona.skill_names]
            personas.save_persona(database, persona_id, persona.name, persona.prompt, referenced_names)
        detail = f"personas: {len(export.personas)}, skills: {len(export.skills)}"
        audit.record_event(database, AuditKind.SETTING, "persona import", detail=detail)
    return ImportResult(
        _build_summary(export, existing_ids), _build_warnings(export, {ALL_SKILLS, *skill_names})
    )


def read_export_file(file: Path) -> bytes:
    try:
        with file.open("rb") as export_file:
            return export_file.read(persona_export.MAX_EXPORT_BYTES + 1)
    except OSError as error:
        raise UserFacingError(
            f"{file} cannot be read ({error.strerror}). Name the file that the app saved."
        ) from None


def _check_model(
    database: Database, current_provider_id: int | None, provider: str | None, model: str | None
) -> str | None:
    columns = records.build_model_columns(database, provider, model, current_provider_id)
    return providers.check_model_choice(
        database, columns.get("provider_id", current_provider_id), columns.get("model")
    )


def _build_summary(export: persona_export.PersonaExport, existing_names: Collection[str]) -> str:
    names = [persona.name for persona in export.personas]
    names_by_label = {
        "Personas added": [name for name in names if normalise_name(name) not in existing_names],
        "Personas updated": [name for name in names if normalise_name(name) in existing_names],
        "Skills stored": [skill.name for skill in export.skills],
    }
    return " ".join(_format_name_lists(names_by_label))


def _build_warnings(
    export: persona_export.PersonaExport, available_skill_names: Collection[str]
) -> list[str]:
    referenced_names = dict.fromkeys(name for persona in export.personas for name in persona.skill_names)
    names_by_label = {
        "Auto-approve is ignored, since every write asks here": [
            persona.name for persona in export.personas if persona.is_auto_approving
        ],
        "These skills are named but missing; export them too": [
            name for name in referenced_names if normalise_name(name) not in available_skill_names
        ],
    }
    return _format_name_lists(names_by_label)


def _format_name_lists(names_by_label: dict[str, list[str]]) -> list[str]:
    return [f"{label}: {records.format_names(names)}." for label, names in names_by_label.items() if names]


def _parse_prompt(raw_input: str) -> str:
    if not raw_input.strip():
        raise UserFacingError("The prompt is empty. Say in a sentence or two what this persona is for.")
    if len(raw_input.split()) == 1 and validation.is_secret_like(raw_input):
        raise UserFacingError(
            "That prompt looks like a secret. Say in a sentence or two what this persona is for."
        )
    return validation.validate_text(raw_input, "prompt").replace("\r\n", "\n").strip()
