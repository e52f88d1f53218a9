"""The main use case, from a chat message to a row in the app."""

import psutil

from tests.support.harness import SystemHarness


async def test_owner_reads_and_writes_after_approval(system, owner, worker):
    system.app.add_todo("Roll the hedge")
    await owner.send_and_wait("list", "Roll the hedge")
    assert len(system.provider.model_requests) == 2

    owner.send_text("add Check margin")
    prompt = await owner.wait_for_approval_prompt()
    assert ("pre", 'POST /api/todos\n{"name": "Check margin"}') in prompt.styled_spans
    assert list(prompt.buttons) == ["Approve", "Refuse"]
    assert system.app.writes == []

    await owner.send_and_wait("yes", "Result:")
    assert system.app.writes == [("POST", "/api/todos", {"name": "Check margin"})]
    assert len(system.provider.model_requests) == 4
    assert "Approved and done" in prompt.text
    assert list(prompt.buttons) == ["Undo"]
    assert len(owner.messages) == 4, owner.texts
    [row] = system.list_audit_rows("write")
    columns = "binding", "platform", "sender", "action", "decision", "outcome"
    assert [row[name] for name in columns] == [
        "bot1",
        worker.platform,
        owner.id,
        "POST /api/todos",
        "approved",
        "ok",
    ]
    sockets = psutil.Process(worker.process.pid).net_connections("all")
    assert sockets
    assert not [socket for socket in sockets if socket.status == psutil.CONN_LISTEN]


async def test_read_and_write_work_with_an_anthropic_provider(tmp_path, platform):
    async with SystemHarness(tmp_path, [platform], provider_kind="anthropic") as system:
        owner = await system.create_owner(platform)
        owner.send_text("add Check margin")
        owner.press_button(await owner.wait_for_approval_prompt(), "Approve")
        await owner.wait_for_text("Result:")
        await owner.send_and_wait("list", 'Check margin"')
        assert [todo["name"] for todo in system.app.todos] == ["Check margin"]
        assert {request.kind for request in system.provider.model_requests} == {"anthropic"}
