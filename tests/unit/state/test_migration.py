"""Files written by the release with schema version 1 keep working. `fixtures/README.md` describes them."""

import hashlib
import json
import shutil
import sqlite3
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import aiohttp
import pytest

from common.admin.operations import backup, bindings, providers, tokens
from common.gate.rules import MAX_MESSAGE_AGE_SECONDS
from common.state import jobs, personas, schema, settings
from common.state.database import Database, open_database
from common.state.paths import StatePaths
from tests.support.harness import DEFAULT_LEVELS, BoundBot, ChatUser, SystemHarness

FIXTURES = Path(__file__).with_name("fixtures")
RECORDED = json.loads((FIXTURES / "v1-fake-servers.json").read_text())
JOB_TABLES = ("jobs", "approval_prompts", "approval_calls")
# All of version 1 but `inbox`, whose work in progress moves to `JOB_TABLES`.
UNCHANGED_TABLES = (
    *("instance", "settings", "tokens", "providers", "personas", "skills"),
    *("bindings", "pairing_codes", "senders", "turns", "usage", "audit"),
)


@pytest.fixture
def paths(tmp_path):
    """Copy the version 1 state file and its key file."""
    paths = StatePaths(tmp_path / "v1" / "state.db", tmp_path / "key")
    paths.state_file.parent.mkdir()
    shutil.copyfile(FIXTURES / "v1-state.db", paths.state_file)
    shutil.copyfile(FIXTURES / "v1-key.txt", paths.key_file)
    return paths


def read_rows(path, table):
    """Read a file that no other connection has open, without migrating it or creating files beside it."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(f"SELECT * FROM {table}")]


def assert_rows_kept(path, original_path, table):
    """Compare the original's columns. A migration may add others."""
    expected_rows = read_rows(original_path, table)
    assert expected_rows, table
    assert [{name: row[name] for name in expected_rows[0]} for row in read_rows(path, table)] == expected_rows


def assert_secrets_intact(database):
    for table, expected_digest in RECORDED["secret_sha256"].items():
        secret = database.load_secret(database.fetch_value(f"SELECT secret FROM {table}"), None)
        assert hashlib.sha256(secret.encode()).hexdigest() == expected_digest


def assert_current_and_consistent(database):
    assert database.check_schema_version() == len(schema.MIGRATION_SCRIPTS) > 1
    assert database.fetch_value("PRAGMA integrity_check") == "ok"
    assert not database.fetch_all("PRAGMA foreign_key_check")


def test_migration_keeps_every_row_and_secret(paths):
    with open_database(paths) as database:
        assert_current_and_consistent(database)
        assert_secrets_intact(database)
        assert personas.load_persona(database, 2).skills == {"exposure": "Add up open risk by currency."}
    for table in UNCHANGED_TABLES:
        assert_rows_kept(paths.state_file, FIXTURES / "v1-state.db", table)
    actual_keys, expected_keys = (
        {(row["sender_id"], row["message_id"], row["at"]) for row in read_rows(path, "inbox")}
        for path in (paths.state_file, FIXTURES / "v1-state.db")
    )
    assert actual_keys == expected_keys
    assert paths.key_file.read_bytes() == (FIXTURES / "v1-key.txt").read_bytes()


def test_migration_first_copies_the_version_1_file(paths):
    Database(paths).close()
    for table in (*UNCHANGED_TABLES, "inbox"):
        assert read_rows(paths.get_sidecar_path("v1"), table) == read_rows(FIXTURES / "v1-state.db", table)


def test_migrated_file_has_the_schema_of_a_new_file(paths, tmp_path):
    sql = "SELECT name, sql FROM sqlite_master ORDER BY name"
    with (
        open_database(paths) as migrated,
        open_database(paths._replace(state_file=tmp_path / "new.db")) as new,
    ):
        assert migrated.fetch_all(sql) == new.fetch_all(sql)


def test_unfinished_messages_become_jobs_in_their_order(paths):
    with open_database(paths) as database:
        actual_texts = {
            (sender_id, phase.value): [job.message.text for job in jobs.list_jobs(database, sender_id, phase)]
            for sender_id in (1, 2)
            for phase in jobs.JobPhase
        }
    assert actual_texts == {
        (1, "running"): ["add Margin"],
        (1, "waiting"): ["waiting one", "waiting two"],
        (2, "running"): ["slow work"],
        (2, "waiting"): ["waiting three"],
    }


def test_version_1_backup_is_restored_without_work_in_progress(paths, tmp_path):
    backup_path = tmp_path / "backup"
    shutil.copyfile(FIXTURES / "v1-backup.db", backup_path)
    result = backup.restore_backup(paths, backup_path)
    assert [sender.id for sender in result.senders] == RECORDED["user_ids"]
    assert backup_path.read_bytes() == (FIXTURES / "v1-backup.db").read_bytes()
    with open_database(paths) as database:
        assert_current_and_consistent(database)
        assert_secrets_intact(database)
        assert not settings.is_switch_on(database)
    for table in ("inbox", "pairing_codes", *JOB_TABLES):
        assert read_rows(paths.state_file, table) == []
    for table in ("settings", "personas", "skills", "senders", "turns", "usage"):
        assert_rows_kept(paths.state_file, backup_path, table)
    *earlier_events, last_event = read_rows(paths.state_file, "audit")
    assert (earlier_events, last_event["action"]) == (read_rows(backup_path, "audit"), "restore")


def set_message_age(state_file, age_seconds):
    """Date the unfinished messages of a version 1 file `age_seconds` ago, after the switch was turned on."""
    sent_at = int(time.time() - age_seconds)
    with closing(sqlite3.connect(state_file)) as connection, connection:
        connection.execute("UPDATE inbox SET message = json_set(message, '$.sent_at', ?)", [sent_at])
        connection.execute("UPDATE instance SET on_since = ?", [sent_at - 60])
        connection.execute("UPDATE bindings SET enabled_since = ?", [sent_at - 60])


async def recreate_chats(system):
    """Recreate the recorded bot, its two users and the displayed approval prompt on the fake Telegram."""
    telegram, recorded_prompt = system.platforms["telegram"], RECORDED["approval_prompt"]
    bot = BoundBot(system, "bot1", telegram, telegram.add_bot(), system.app.add_token(DEFAULT_LEVELS))
    system.bots.append(bot)
    users = [ChatUser(bot, telegram.create_user()) for _ in RECORDED["user_ids"]]
    assert (bot.account.id, [user.id for user in users]) == (RECORDED["bot_id"], RECORDED["user_ids"])
    for user in users:  # A bot cannot write first.
        user.send_text("hello")
    bot.account.pending_updates.clear()
    bot.account.message_ids = count(recorded_prompt["message_id"])
    buttons = [{"text": label, "callback_data": data} for label, data in recorded_prompt["buttons"].items()]
    body = {
        "chat_id": users[0].id,
        "text": recorded_prompt["text"],
        "reply_markup": {"inline_keyboard": [buttons]},
        "link_preview_options": {"is_disabled": True},
    }
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await session.post(f"{telegram.origin}/bot{bot.account.credential}/sendMessage", json=body)
    bot.account.message_ids = count(RECORDED["last_message_id"] + 1)
    return bot, users


@pytest.mark.parametrize("age_seconds", [5, 3600], ids=["recent", "expired"])
async def test_worker_accounts_for_all_work_in_progress(paths, tmp_path, age_seconds):
    set_message_age(paths.state_file, age_seconds)
    async with SystemHarness(tmp_path / "system", ["telegram"]) as system:
        system.paths = paths
        with Database(paths) as system.database:
            bot, (prompted_user, busy_user) = await recreate_chats(system)
            # The fixture has the ports and credentials of fake servers that no longer exist.
            tokens.update_token(system.database, "bot1", secret=bot.bearer, url=system.app.url)
            providers.update_provider(
                system.database, "main", secret=system.provider.api_key, url=system.provider.url
            )
            bindings.update_binding(system.database, "bot1", secret=bot.account.credential)
            prompt = await prompted_user.wait_for_approval_prompt()
            await system.workers["telegram"].start()

            notice = await prompted_user.wait_for_text("I was restarted")
            assert "add Margin" in notice.text
            assert "POST /api/todos was not sent" in notice.text
            assert not prompt.buttons
            assert prompt.text.startswith(RECORDED["approval_prompt"]["text"].rpartition("\n")[0])
            assert "Reply yes" not in prompt.text
            assert "slow work" in (await busy_user.wait_for_text("I was restarted")).text

            for user, waiting_texts in (
                (prompted_user, ["waiting one", "waiting two"]),
                (busy_user, ["waiting three"]),
            ):
                await user.wait_until_idle()
                replies = [text.removeprefix("You said: ") for text in user.texts if "You said" in text]
                if age_seconds > MAX_MESSAGE_AGE_SECONDS:
                    assert waiting_texts[0] in (await user.wait_for_text("over ten minutes old")).text
                    assert replies == []
                else:
                    assert replies == ["\n\n".join(waiting_texts)]

            approve_data = RECORDED["approval_prompt"]["buttons"]["Approve"]
            bot.platform.press_button(bot.account, prompted_user.id, prompt.id, approve_data)
            await prompted_user.send_and_wait("after the upgrade")
            assert system.provider.model_requests[-1].messages[0]["text"] == "hello"
            assert system.app.writes == []
