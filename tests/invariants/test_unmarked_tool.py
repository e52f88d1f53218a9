"""A tool is read-only only if its `readOnlyHint` annotation is true."""

from aiohttp import web

from tests.fakes.app.server import FakeApp
from tests.invariants.prompt_parser import parse_tool_call
from tests.support.harness import SystemHarness
from tests.support.scripted_model import make_read_call


class UnannotatedToolApp(FakeApp):
    annotations = None

    def _handle_message(self, message, bearer):
        if message.get("method") != "tools/list":
            return super()._handle_message(message, bearer)
        tool = {"name": "otw_read", "inputSchema": {"type": "object"}, "annotations": self.annotations}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": {"tools": [tool]}})


async def test_tool_without_read_only_hint_requires_approval(tmp_path):
    async with SystemHarness(tmp_path, ["telegram"], app=UnannotatedToolApp()) as system:
        owner = await system.create_owner("telegram")
        for system.app.annotations in (None, {"destructiveHint": False}, {"readOnlyHint": "true"}):
            owner.send_text("list")
            assert parse_tool_call([await owner.wait_for_approval_prompt()]) == make_read_call()
            await owner.send_and_wait("no", "refused this write")
        assert system.app.get_requests("otw_read") == []
