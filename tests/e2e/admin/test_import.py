"""`persona import`, on a sample in the format of the app's export."""

import json
from pathlib import Path

import pytest

from common.admin.operations import persona_export, personas
from common.errors import UserFacingError
from common.state.personas import Persona, get_skill_body, load_persona

EXPORT_PATH = Path(__file__).with_name("persona_export.json")
EXPORT_TEXT = EXPORT_PATH.read_text(encoding="utf-8")


def test_second_import_updates_existing_personas(host):
    first_import = host.run_ok(f"persona import '{EXPORT_PATH}'")
    assert "Personas added: Risk officer, Généraliste." in first_import.stdout
    assert "every write asks here: Risk officer." in first_import.stderr
    assert "habits" not in first_import.stderr
    host.run_ok("persona set 'risk officer' --provider local --model large")
    second_import = host.run_ok(
        "persona import -", EXPORT_TEXT.replace("Risk officer", "RISK OFFICER").replace("sizes", "stops")
    )
    assert "added" not in second_import.stdout

    _, officer, generalist = host.run_json("persona list")
    assert (officer["name"], officer["model"]) == ("Risk officer", "large")
    with host.open_database() as database:
        assert load_persona(database, officer["id"]) == Persona(
            "You check position stops.\nGive amounts in €.", {"exposure": "Add up open risk by currency."}
        )
        assert list(load_persona(database, generalist["id"]).skills) == ["exposure", "habits"]
        assert get_skill_body(database, "habits") == "Call memory_search first.\n"


def test_missing_skill_is_resolved_by_a_later_import(host):
    export = json.loads(EXPORT_TEXT)
    single_export = {
        "version": 1,
        "personas": [export["personas"][0] | {"skills": ["Habits"], "skill_bodies": []}],
    }
    with host.open_database() as database:
        result = personas.import_personas(database, json.dumps(single_export).encode())
        assert "named but missing; export them too: Habits." in result.warnings[-1]
        personas.import_personas(
            database, json.dumps({"version": 1, "skills": export["skills"][:1]}).encode()
        )
        assert list(load_persona(database, 2).skills) == ["habits"]


def test_removed_skill_is_removed_from_every_persona(host):
    with host.open_database() as database:
        personas.import_personas(database, EXPORT_TEXT.encode())
        assert host.run_ok("persona remove --skill EXPOSURE").stdout == "Removed the skill exposure.\n"
        assert [list(load_persona(database, persona).skills) for persona in (2, 3)] == [[], ["habits"]]
        assert [persona.skills for persona in personas.list_personas(database)] == [[], [], ["*"]]
    assert host.run_ok("persona list").stdout.endswith("Skills stored: habits, tax-year.\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_accepted(encoding):
    assert persona_export.parse_export(
        EXPORT_TEXT.replace("\n", "\r\n").encode(encoding)
    ) == persona_export.parse_export(EXPORT_TEXT.encode())


INVALID_EXPORTS = {
    "not JSON, from line 1": b"<!doctype html>",
    "not UTF-8": EXPORT_TEXT.encode("cp1252"),
    "no personas or skills": b"[]",
    "Upgrade otw-chat": EXPORT_TEXT.replace('"version": 1', '"version": 2').encode(),
    "`skills`, item 2: `enabled`": EXPORT_TEXT.replace('"enabled": false', '"enabled": "no"').encode(),
    "`personas`, item 1: The prompt": EXPORT_TEXT.replace("sizes", r"\ud800").encode(),
    "nests deeper": b"[" * 100_000,
    "over 16 MiB": b" " * (persona_export.MAX_EXPORT_BYTES + 1),
}


@pytest.mark.parametrize("expected_error", INVALID_EXPORTS)
def test_invalid_export_imports_nothing(host, expected_error):
    before = host.dump_database()
    with host.open_database() as database, pytest.raises(UserFacingError, match=expected_error):
        personas.import_personas(database, INVALID_EXPORTS[expected_error])
    assert host.dump_database() == before
