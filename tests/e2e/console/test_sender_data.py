"""The operator lists and removes schedules and notes, in the console and the CLI."""

import pytest

from common.admin.operations import senders
from common.state import notes, schedules
from common.state.notes import Note
from common.state.schedules import Schedule
from tests.support.cli_host import CliHost


def seed_sender_data(database, sender_id=1):
    for cron, prompt, report in (("0 8 * * 1-5", "Brief <i>me\u202e", None), (None, None, "week")):
        schedule = Schedule(
            sender_id=sender_id, cron=cron, prompt=prompt, report=report, zone="UTC", next_run_at=4102444800
        )
        schedules.add_schedule(database, schedule)
    notes.store_note(database, sender_id, Note("base-currency", "<i>EUR", has_untrusted_content=True))


@pytest.fixture
def host(tmp_path):
    host = CliHost(tmp_path).seed_state()
    host.add_sender("42")
    with host.open_database() as database:
        seed_sender_data(database)
    return host


def test_cli_lists_and_removes_with_audit_rows(host):
    host.run_ok("config set timezone Europe/Rome")
    first, second = host.run_json("schedule list")
    assert (first["sender"], first["next_run_at"]) == ("42", "2100-01-01T01:00:00+01:00")
    assert (second["cron"], second["report"], second["paused"]) == (None, "week", False)
    assert "Brief <i>me\\u202e" in host.run_ok("schedule list").stdout
    (note,) = host.run_json("note list")
    assert (note["content"], note["untrusted"]) == ("<i>EUR", True)
    assert "base-currency" in host.run_ok(f"note list {note['binding']}").stdout

    assert "schedule list" in host.run_failing("schedule remove 99999999999999999999")
    assert "note list" in host.run_failing(f"note remove {note['binding']} 43 base-currency")
    host.run_ok("schedule remove 1")
    host.run_ok(f"note remove {note['binding']} 42 'Base Currency'")
    assert (host.run_json("schedule list"), host.run_json("note list")) == ([second], [])
    assert [(row["action"], row["sender"]) for row in host.run_json("audit --limit 2")] == [
        ("note remove base-currency", "42"),
        ("schedule remove 1", "42"),
    ]


def test_removing_a_sender_removes_their_data(host):
    with host.open_database() as database:
        senders.remove_sender(database, senders.list_senders(database)[0].binding, "42")
        assert (schedules.list_schedules(database, 1), notes.list_notes(database, 1)) == ([], [])


async def test_console_lists_as_text_and_removes(system, client):
    system.add_binding("slack")
    system.database.insert_row("senders", binding_id=1, user="U1", name="Trader", paired_at=0)
    seed_sender_data(system.database)
    page = await client.get_page("/bindings/1")
    assert all(text in page for text in ("Brief &lt;i&gt;me\\u202e", "/week", "&lt;i&gt;EUR"))
    await client.post_form("/bindings/1", do="remove-schedule", schedule="1")
    await client.post_form("/bindings/1", do="remove-note", sender="U1", slug="base-currency")
    page = await client.get_page("/bindings/1")
    assert [text in page for text in ("Brief", "/week", "&gt;EUR")] == [False, True, False]
