"""Deleted text is in no file of the state directory, while the state is still open."""

import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from common.admin.operations import backup, bindings
from common.state import audit, retention, schema, senders
from common.state.database import open_database
from common.state.paths import StatePaths
from tests.support.cli_host import CliHost

FIXTURES = Path(__file__).with_name("fixtures")
MARKER = "<private text>"
DELETIONS = {
    "reset": lambda database: senders.reset_conversation(database, 1),
    "sender removal": lambda database: senders.delete_sender(database, 1, "1"),
    "binding removal": lambda database: bindings.remove_binding(database, "phone"),
    "pruning": lambda database: retention.prune_batch(database, time.time() + 400 * retention.DAY_SECONDS),
}


@pytest.fixture
def database(tmp_path):
    host = CliHost(tmp_path).seed_state()
    host.add_sender("1")
    host.add_sender("2")
    with host.open_database() as database:
        yield database


def is_on_disk(database, text):
    """Search in another process: closing a file in this one would drop SQLite's locks on it."""
    return not subprocess.run(["grep", "-rqF", text, database.paths.state_file.parent]).returncode


def add_text(database, sender_id, text):
    return database.insert_row("turns", sender_id=sender_id, at=time.time(), steps=f'["{text}"]')


@pytest.mark.parametrize("deletion", DELETIONS)
def test_deletion_erases_the_log_and_a_later_table(database, deletion):
    database.execute_sql("CREATE TABLE later (turn_id REFERENCES turns ON DELETE CASCADE, text)")
    database.insert_row("later", turn_id=add_text(database, 1, MARKER), text=MARKER)
    schema.copy_database(database.connection, database.paths.get_sidecar_path("v4"))
    assert is_on_disk(database, MARKER)
    DELETIONS[deletion](database)
    assert not is_on_disk(database, MARKER)
    assert not database.has_pending_erasure()
    assert database.fetch_all("PRAGMA foreign_key_check") == []


def test_rows_that_moved_between_pages_leave_nothing(database):
    """With `secure_delete` and a checkpoint alone, several of these rounds leave text in the file."""
    rng = random.Random(1)
    for round_number in range(25):
        markers = {1: f"<deleted {round_number}>", 2: "<kept>"}
        with database.begin_transaction():
            for _ in range(40):
                sender_id = rng.choice([1, 1, 2])
                add_text(database, sender_id, markers[sender_id] * rng.randint(2, 60))
        kept_turns = database.fetch_all("SELECT * FROM turns WHERE sender_id = 2")
        senders.reset_conversation(database, 1)
        assert not is_on_disk(database, markers[1])
        assert database.fetch_all("SELECT * FROM turns WHERE sender_id = 2") == kept_turns


def test_pruning_erases_audit_details(database):
    audit.record_event(database, audit.AuditKind.WRITE, "POST /api/todos", detail=MARKER)
    DELETIONS["pruning"](database)
    assert not is_on_disk(database, MARKER)


def test_erasure_that_a_reader_blocks_stays_requested(database):
    add_text(database, 1, MARKER)
    with closing(sqlite3.connect(database.paths.state_file)) as reader:
        reader.executescript("BEGIN; SELECT * FROM turns")
        senders.reset_conversation(database, 1)
        assert database.has_pending_erasure()
    database.erase_deleted_text()
    assert not is_on_disk(database, MARKER)


def test_copy_of_released_state_loses_only_deleted_text_and_still_restores(tmp_path):
    paths = StatePaths(tmp_path / "data" / "state.db", tmp_path / "key")
    paths.state_file.parent.mkdir()
    shutil.copyfile(FIXTURES / "v1-state.db", paths.state_file)
    shutil.copyfile(FIXTURES / "v1-key.txt", paths.key_file)
    with closing(sqlite3.connect(paths.state_file)) as connection, connection:
        connection.execute("INSERT INTO turns (sender_id, at, steps) VALUES (1, 1, ?)", [f'["{MARKER}"]'])
    queries = ("SELECT id, steps FROM turns", "SELECT id, user FROM senders")
    with open_database(paths) as database:
        senders.reset_conversation(database, 1)
        assert not is_on_disk(database, MARKER)
        expected_rows = [list(map(tuple, database.fetch_all(sql))) for sql in queries]
    backup.restore_backup(paths, paths.get_sidecar_path("v1"))
    with open_database(paths) as database:
        assert [list(map(tuple, database.fetch_all(sql))) for sql in queries] == expected_rows
    assert all(expected_rows)
