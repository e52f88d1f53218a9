"""The state file: creation, encryption, schema versions and locks."""

import sqlite3
from contextlib import closing
from subprocess import PIPE

import pytest

from common.errors import UserFacingError
from common.state import schema
from common.state.database import open_database
from common.state.paths import StatePaths
from tests.support.cli_host import MCP_TOKEN, SECRETS, CliHost

WRITER_SCRIPT = """
import sys
from common.state.database import open_database
from common.state.paths import StatePaths
from pathlib import Path
for line in sys.stdin:
    paths = StatePaths(Path(line.strip(), "state.db"), Path(line.strip(), "key"))
    with open_database(paths) as database, database.begin_transaction():
        count = database.fetch_value("SELECT count(*) FROM tokens")
        database.insert_row("tokens", name=str(count), url="", secret=database.encrypt_secret("s"))
    print("done", flush=True)
"""


@pytest.fixture
def host(tmp_path):
    return CliHost(tmp_path).seed_state()


def test_three_processes_initialise_a_missing_or_empty_file_concurrently(tmp_path):
    writers = [CliHost(tmp_path).start_python(WRITER_SCRIPT, stdin=PIPE, stdout=PIPE) for _ in range(3)]
    try:
        for attempt in range(10):
            paths = StatePaths(tmp_path / str(attempt) / "state.db", tmp_path / str(attempt) / "key")
            if attempt % 2:
                paths.state_file.parent.mkdir()
                paths.state_file.touch()
            for writer in writers:
                print(paths.state_file.parent, file=writer.stdin, flush=True)
            assert [writer.stdout.readline() for writer in writers] == ["done\n"] * 3
            assert len(paths.key_file.read_text().split()) == 1
            with open_database(paths) as database:
                rows = database.fetch_all("SELECT secret FROM tokens")
                assert [database.load_secret(row["secret"], None) for row in rows] == ["s"] * 3
            assert paths.state_file.stat().st_mode & 0o777 == 0o600
    finally:
        for writer in writers:
            writer.communicate()


def test_default_paths_follow_xdg(tmp_path):
    host = CliHost(tmp_path)
    del host.environment["OTW_CHAT_STATE"], host.environment["OTW_CHAT_KEY_FILE"]
    host.environment["XDG_CONFIG_HOME"] = str(tmp_path / "etc")
    host.run_ok("status")
    assert (tmp_path / ".local/share/otw-chat/state.db").exists()
    assert (tmp_path / "etc/otw-chat/key").exists()


def test_every_file_is_private_and_holds_no_secret(host):
    with host.open_database() as database:
        database.update_row("tokens", 1, secret=database.encrypt_secret(MCP_TOKEN))
        assert (database.fetch_value("PRAGMA journal_mode"), database.fetch_value("PRAGMA foreign_keys")) == (
            "wal",
            1,
        )
        paths = list(host.directory.rglob("*"))
        assert {"state.db", "state.db-wal", "key"} <= {path.name for path in paths}
        for path in paths:
            assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600)
        raw_bytes = b"".join(path.read_bytes() for path in paths if path.is_file())
    assert b"phone" in raw_bytes
    assert not [secret for secret in SECRETS if secret[-16:].encode() in raw_bytes]


def test_modified_ciphertext_is_rejected(host):
    with host.open_database() as database:
        encrypted = database.encrypt_secret(MCP_TOKEN)
        assert encrypted != database.encrypt_secret(MCP_TOKEN)
        for index in range(len(encrypted)):
            modified = encrypted[:index] + bytes([encrypted[index] ^ 1]) + encrypted[index + 1 :]
            for corrupted in (modified, encrypted[: index or 1]):
                with pytest.raises(UserFacingError):
                    database.load_secret(corrupted, None)


@pytest.mark.parametrize(
    ("key", "expected_error"),
    [(None, "cannot be read"), ("", "not an otw-chat key"), ("A" * 43 + "=", "does not decrypt this state")],
)
def test_missing_or_wrong_key_is_never_replaced(host, key, expected_error):
    host.paths.key_file.unlink()
    if key is not None:
        host.paths.key_file.write_text(key)
    before = host.paths.state_file.read_bytes()
    for command_line in ("status", "key rotate"):
        assert expected_error in host.run_failing(command_line)
    assert host.paths.state_file.read_bytes() == before
    assert (host.paths.key_file.read_text() if host.paths.key_file.exists() else None) == key


def test_key_file_with_bom_and_crlf_is_accepted(host):
    host.paths.key_file.write_bytes(
        b"\xef\xbb\xbf" + host.paths.key_file.read_bytes().replace(b"\n", b"\r\n")
    )
    with host.open_database() as database:
        assert database.load_secret(database.fetch_value("SELECT secret FROM tokens"), None) == MCP_TOKEN


@pytest.mark.parametrize(
    ("sql", "expected_error"),
    [("PRAGMA user_version = 99", "newer otw-chat"), ("PRAGMA application_id = 7", "not an otw-chat state")],
)
def test_newer_or_foreign_file_is_not_modified(host, sql, expected_error):
    with closing(sqlite3.connect(host.paths.state_file)) as connection:
        connection.executescript(f"{sql}; PRAGMA journal_mode = DELETE")
    before = host.paths.state_file.read_bytes()
    assert expected_error in host.run_failing("on")
    assert host.paths.state_file.read_bytes() == before


def test_corrupt_file_error_names_the_restore_command(host):
    host.paths.state_file.write_bytes(host.paths.state_file.read_bytes()[:5000])
    assert "otw-chat restore" in host.run_failing("status")


def test_migration_copies_the_file_first_and_is_atomic(host):
    schema_version, script = len(schema.MIGRATION_SCRIPTS), host.directory / "next.sql"
    scripts = [*schema.MIGRATION_SCRIPTS, script]
    before = host.dump_database()
    with host.open_database() as database:
        script.write_text("DELETE FROM bindings; DROP TABLE missing")
        with pytest.raises(sqlite3.OperationalError):
            schema.apply_migrations(database.sqlite, host.paths.state_file, scripts)
        assert host.dump_database() == before
        script.write_text("DELETE FROM bindings")
        schema.apply_migrations(database.sqlite, host.paths.state_file, scripts)
        assert (
            database.fetch_value("PRAGMA user_version"),
            database.fetch_all("SELECT 1 FROM bindings"),
        ) == (schema_version + 1, [])
    host.run_ok(
        f"restore {host.paths.get_sidecar_path(f'v{schema_version}')}"
    )  # This is how an upgrade is reverted.
    assert [binding["name"] for binding in host.run_json("binding list")] == ["phone"]


def test_failed_transaction_is_rolled_back(host):
    before = host.dump_database()

    def fail_after_nested_write(database):
        with database.begin_transaction(durable=True):
            database.execute_sql("DELETE FROM bindings")
            with database.begin_transaction():
                database.execute_sql("DELETE FROM tokens")
            raise UserFacingError("No.")

    with host.open_database() as database, pytest.raises(UserFacingError):
        fail_after_nested_write(database)
    assert host.dump_database() == before


def test_worker_lock_is_exclusive_per_platform_and_released_by_a_kill(host):
    lock_script = (
        "from common.state.paths import StatePaths\n"
        "with StatePaths.from_environment().hold_worker_lock('slack'): print(flush=True); input()"
    )
    with host.start_python(lock_script, stdin=PIPE, stdout=PIPE) as process:
        process.stdout.readline()
        assert (host.paths.is_worker_running("slack"), host.paths.is_worker_running("discord")) == (
            True,
            False,
        )
        with (
            pytest.raises(UserFacingError, match="Another slack worker"),
            host.paths.hold_worker_lock("slack"),
        ):
            pass
        process.kill()
    assert not host.paths.is_worker_running("slack")
