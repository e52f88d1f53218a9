"""Backup, restore and key rotation.

`KILLS=500 ./run test tests/e2e/admin/test_backup.py` is the long version.
"""

import os
import random
import shlex
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path
from subprocess import PIPE, check_output

import pytest

from common.adapter import IncomingMessage
from common.admin.operations import backup, config, keys, senders
from common.errors import UserFacingError
from common.state import audit, inbox, jobs, settings
from common.state.database import open_database
from tests.support.cli_host import API_KEY, BOT_CREDENTIALS, CLI_COMMAND, MCP_TOKEN, CliHost
from tests.support.docker.images import is_command_successful
from tests.support.harness import wait_until

KILLS = int(os.environ.get("KILLS", "5"))
LOOP_PRELUDE = """
from pathlib import Path
from common.admin.operations import backup, keys, providers
from common.state import audit
from common.state.database import Database
from common.state.paths import StatePaths
paths = StatePaths.from_environment()
backup_path = Path.home() / "saved"
database = Database(paths)
print(flush=True)
while True:
"""
# Encrypts a secret and inserts two rows in one transaction, so an inconsistent copy has an odd row count.
WRITER_BODY = f"""
    with database.begin_transaction():
        providers.update_provider(database, "local", secret={API_KEY!r})
        audit.record_event(database, audit.AuditKind.READ, "one")
        audit.record_event(database, audit.AuditKind.READ, "two")
    __import__("time").sleep(0.003)
"""


@contextmanager
def run_loop_process(host, body):
    """Start a process that repeats `body`. On exit, assert that it still runs, and kill it."""
    with host.start_python(LOOP_PRELUDE + body, stdout=PIPE) as process:
        try:
            process.stdout.readline()
            yield process
            assert process.poll() is None
        finally:
            process.kill()


def assert_state_intact(paths):
    with open_database(paths) as database:
        assert database.fetch_value("PRAGMA integrity_check") == "ok"
        encrypted_secrets = [
            database.fetch_value(f"SELECT secret FROM {table}")
            for table in ("tokens", "providers", "bindings")
        ]
        assert [database.load_secret(secret, None) for secret in encrypted_secrets] == [
            MCP_TOKEN,
            API_KEY,
            BOT_CREDENTIALS["telegram"],
        ]


def count_read_events(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM audit WHERE kind = 'read'").fetchone()[0]


def save_backup(host):
    with host.open_database() as database:
        backup.create_backup(database.paths, host.directory / "saved")


def add_read_events(host, count):
    with host.open_database() as database, database.begin_transaction():
        for _ in range(count):
            audit.record_event(database, audit.AuditKind.READ, "GET /api/todos", detail="x" * 200)


def test_restore_keeps_senders_and_drops_work_in_progress(host):
    sender_id = host.add_sender("42")
    with host.open_database() as database:
        config.set_switch(database, True)
        senders.issue_pairing_code(database, "phone")
        message = IncomingMessage(9, "42", "42", "Ada", "hello", time.time())
        inbox.record_message(database, sender_id, message)
        jobs.add_message_job(database, sender_id, message)
    assert str(host.paths.key_file) in host.run_ok("backup saved").stderr
    backup_bytes = (host.directory / "saved").read_bytes()
    host.run_ok("sender remove phone 42")
    host.run_ok("config set keep-days 7")
    assert "new key: 3" in host.run_ok("key rotate").stdout

    with host.open_database() as open_during_restore:
        stdout = host.run_ok("restore saved").stdout
        assert settings.get_integer(open_during_restore, "keep-days") == 365
        assert not settings.is_switch_on(open_during_restore)
        assert not open_during_restore.fetch_all(
            "SELECT 1 FROM inbox UNION SELECT 1 FROM jobs UNION SELECT 1 FROM pairing_codes"
        )
    archive_path = host.paths.get_sidecar_path("replaced-1")
    assert "42  Ada" in stdout
    assert str(archive_path) in stdout
    assert (host.directory / "saved").read_bytes() == backup_bytes
    assert {path.stat().st_mode & 0o777 for path in (archive_path, host.directory / "saved")} == {0o600}

    host.run_ok(f"restore {archive_path}")
    assert host.run_json("sender list") == []
    host.paths.key_file.write_text(host.paths.key_file.read_text().split()[-1])
    assert_state_intact(host.paths)  # The rotation is still in effect.


def test_piped_backup_is_restored_on_a_new_host(host):
    new_host = CliHost(host.directory / "new")
    new_host.paths.key_file.parent.mkdir()
    new_host.paths.key_file.write_bytes(host.paths.key_file.read_bytes())
    assert "Standard input is damaged" in new_host.run_failing("restore -", "not a backup")
    backup_bytes = check_output([*CLI_COMMAND, "backup", "-"], env=host.environment)
    check_output([*CLI_COMMAND, "restore", "-"], input=backup_bytes, env=new_host.environment)
    assert_state_intact(new_host.paths)
    assert not list(host.directory.rglob("piped-*"))


@pytest.mark.parametrize("damage", ["missing", "empty", "overwritten", "truncated"])
def test_restore_replaces_a_missing_or_corrupt_state_file(host, damage):
    save_backup(host)
    original_bytes = host.paths.state_file.read_bytes()
    damaged_contents = {"empty": b"", "overwritten": b"?" * 9000, "truncated": original_bytes[:9000]}
    host.paths.state_file.unlink()
    if damage in damaged_contents:
        host.paths.state_file.touch(0o600)
        host.paths.state_file.write_bytes(damaged_contents[damage])
    backup.restore_backup(host.paths, host.directory / "saved")
    assert_state_intact(host.paths)
    if damaged_contents.get(damage):
        assert host.paths.get_sidecar_path("replaced-1").read_bytes() == damaged_contents[damage]


def test_restore_validates_before_it_changes_anything(host):
    backup_path, other_host = host.directory / "saved", CliHost(host.directory / "other").seed_state()
    for source_host, file in ((host, backup_path), (other_host, host.directory / "foreign")):
        with source_host.open_database() as database:
            backup.create_backup(database.paths, file)
    original_bytes = backup_path.read_bytes()
    invalid_backups = {
        "foreign": (None, "does not decrypt"),
        "missing": (None, "There is no file"),
        "data/state.db": (None, "the state itself"),
        "empty": (b"", "not an otw-chat backup"),
        "text": (b"notes " * 500, "not an otw-chat backup"),
        "truncated": (original_bytes[: len(original_bytes) // 2], "damaged"),
        "zeroed": (original_bytes[:-8192] + bytes(8192), "damaged"),
        "newer": (original_bytes[:60] + (99).to_bytes(4) + original_bytes[64:], "newer otw-chat"),
    }
    before = host.dump_database()
    for name, (content, expected_error) in invalid_backups.items():
        if content is not None:
            (host.directory / name).write_bytes(content)
        with pytest.raises(UserFacingError, match=expected_error):
            backup.restore_backup(host.paths, host.directory / name)
    with host.paths.hold_worker_lock("slack"), pytest.raises(UserFacingError, match=r"A worker runs.*slack"):
        backup.restore_backup(host.paths, backup_path)
    assert host.dump_database() == before
    assert not host.paths.get_sidecar_path("replaced-1").exists()


def test_backup_overwrites_only_another_backup(host):
    notes = host.directory / "notes.txt"
    notes.write_text("mine")
    targets = (
        notes,
        host.directory,
        host.directory / "no" / "x",
        *host.paths,
        host.directory / "data/state.db-wal",
    )
    with host.open_database() as database:
        for target in targets:
            with pytest.raises(UserFacingError, match="Name a"):
                backup.create_backup(database.paths, target)
        backup.create_backup(database.paths, host.directory / "saved")
        add_read_events(host, 2)
        backup.create_backup(database.paths, host.directory / "saved")
    assert (notes.read_text(), count_read_events(host.directory / "saved")) == ("mine", 2)


def test_empty_state_does_not_overwrite_a_backup(host):
    """A nightly job that runs as the wrong user sees an empty state."""
    save_backup(host)
    backup_bytes = (host.directory / "saved").read_bytes()
    assert "OTW_CHAT_STATE" in CliHost(host.directory / "other").run_failing(f"backup {host.directory}/saved")
    assert (host.directory / "saved").read_bytes() == backup_bytes


def test_rotation_leaves_no_old_ciphertext(host):
    with host.open_database() as database:
        old_ciphertext = database.fetch_value("SELECT secret FROM tokens")
        assert keys.rotate_key(database).warnings == []
        assert not [
            path for path in host.paths.state_file.parent.iterdir() if old_ciphertext in path.read_bytes()
        ]


@pytest.mark.timeout(120 + 2 * KILLS)
@pytest.mark.parametrize(
    "operation", ["backup.create_backup(database.paths, backup_path)", "keys.rotate_key(database)"]
)
async def test_random_kill_during_concurrent_writes_leaves_state_and_backup_intact(host, operation):
    add_read_events(host, 4000)
    save_backup(host)
    rng, spare_paths = (
        random.Random(1),
        host.paths._replace(state_file=host.directory / "spare_paths" / "state.db"),
    )
    with run_loop_process(host, WRITER_BODY):
        await wait_until(lambda: count_read_events(host.paths.state_file) > 4000)
        for _ in range(KILLS):
            with run_loop_process(host, f"    {operation}; print(flush=True)") as process:
                process.stdout.readline()
                time.sleep(rng.uniform(0, 0.2))
            assert_state_intact(host.paths)
            backup.restore_backup(spare_paths, host.directory / "saved")
            assert_state_intact(spare_paths)
            assert count_read_events(spare_paths.state_file) % 2 == 0


@pytest.mark.timeout(120 + 2 * KILLS)
def test_killed_restore_leaves_the_old_state_or_the_new(host):
    add_read_events(host, 4000)
    save_backup(host)
    rng = random.Random(2)
    for _ in range(KILLS):
        add_read_events(host, 1)
        old_count = count_read_events(host.paths.state_file)
        with host.open_database() as database:
            config.set_switch(database, True)
        with run_loop_process(host, "    database.close(); backup.restore_backup(paths, backup_path)"):
            time.sleep(rng.uniform(0, 0.15))
        assert_state_intact(host.paths)
        with host.open_database() as database:
            actual = (count_read_events(host.paths.state_file), settings.is_switch_on(database))
        archive_paths = list(host.paths.state_file.parent.glob("state.db.replaced-*"))
        assert actual == (old_count, True) or (
            actual == (4000, False) and old_count in map(count_read_events, archive_paths)
        )
        for path in archive_paths:
            path.unlink()
    host.run_ok("restore saved")


@pytest.mark.parametrize("damage", ["zeroed page", "altered secret"])
def test_corrupt_state_does_not_replace_a_backup(host, damage):
    add_read_events(host, 200)
    save_backup(host)
    backup_bytes, state_bytes = (host.directory / "saved").read_bytes(), host.paths.state_file.read_bytes()
    with host.open_database() as database:
        secret = database.fetch_value("SELECT secret FROM tokens")
    host.paths.state_file.write_bytes(
        state_bytes[:-4096] + bytes(4096)
        if damage == "zeroed page"
        else state_bytes.replace(secret, secret[:-4] + bytes(4))
    )
    assert "damaged" in host.run_failing("backup saved")
    assert "damaged" in host.run_failing("backup -")
    assert (host.directory / "saved").read_bytes() == backup_bytes
    assert not list(host.directory.glob(".saved*"))


@pytest.mark.parametrize("locking_mode", ["NORMAL", "EXCLUSIVE"])
def test_backup_of_a_locked_state_has_every_commit(host, locking_mode):
    with closing(sqlite3.connect(host.paths.state_file)) as connection:
        connection.executescript(
            f"PRAGMA locking_mode = {locking_mode};"
            "INSERT INTO audit (at, kind, action) VALUES (1, 'read', 'in the log'); BEGIN IMMEDIATE"
        )
        assert "not in the audit trail" in host.run_ok("backup saved").stderr
    assert count_read_events(host.directory / "saved") == 1


@pytest.mark.parametrize(
    "setup_script", ["mount -o remount,ro data", "cat /dev/zero > data/filler 2> /dev/null || true"]
)
def test_backup_of_a_read_only_or_full_state_succeeds(host, setup_script):
    if not is_command_successful("unshare", "--mount", "--map-root-user", "true"):
        pytest.skip("It needs a mount namespace.")
    cli = shlex.join(CLI_COMMAND)
    script = (
        "cp -r data original && mount -t tmpfs -o size=1m tmpfs data && cp original/* data && "
        f"({setup_script}) && {cli} backup - > piped"
    )
    check_output(
        ["unshare", "--mount", "--map-root-user", "sh", "-c", script],
        cwd=host.directory,
        env=host.environment,
    )
    backup.restore_backup(host.paths, host.directory / "piped")
    assert_state_intact(host.paths)


@pytest.mark.parametrize(
    ("target", "state_file", "expected"),
    [
        ("/tmp/a/b", "/state/state.db", True),
        ("/home/b", "/state/state.db", True),
        ("/state/b", "/state/state.db", False),
        ("/tmp/host dir/b", "/state/state.db", False),
        ("/tmp/b", "/tmp/state.db", False),
    ],
)
def test_container_file_systems_are_ephemeral(target, state_file, expected):
    mount_table = (
        "1 0 0:1 / / ro - overlay overlay rw\n"
        "2 1 0:2 / /tmp rw shared:1 - tmpfs tmpfs rw\n"
        "3 1 8:1 /volumes/state /state rw - ext4 /dev/sda1 rw\n"
        "4 2 0:3 /backups /tmp/host\\040dir rw - tmpfs tmpfs rw\n"
    )
    assert backup.is_ephemeral_path(Path(target), Path(state_file), mount_table) is expected


def test_symbolic_link_loop_is_one_sentence(host):
    (host.directory / "loop").symlink_to("loop")
    for command_line in ("backup loop", "backup loop/file", "restore loop"):
        assert "loop of symbolic links" in host.run_failing(command_line)
    host.environment["OTW_CHAT_STATE"] = str(host.directory / "loop")
    assert "loop of symbolic links" in host.run_failing("status")
