"""Drives the write planner against a fake or real app, without a chat."""

import json
from zoneinfo import ZoneInfo

from common.approval.plan import CompletedWrite, PlannedWrite, Verification, VerificationStatus
from common.approval.planner import WritePlanner
from common.approval.request import WRITE_TOOL, normalise_request
from common.mcp import Catalog, McpClient
from common.resources import load_profiles

TIMEZONE = ZoneInfo("Europe/Rome")
ALL_LEVELS = dict.fromkeys({profile.module for profile in load_profiles().values()} | {"time"}, "rwd")


def list_summary_lines(plan):
    return [str(line) for line in (plan.headline, *plan.details)]


def reload_value(value, value_class):
    """Return `value` after a round trip through JSON, as the state file stores it."""
    return value_class.from_json(json.loads(json.dumps(value.to_json())))


class PlannerDriver:
    def __init__(self, client, catalog):
        self.client, self.catalog = client, catalog
        self.planner = WritePlanner(self._read, catalog, TIMEZONE)

    @classmethod
    async def connect(cls, http, app, levels=ALL_LEVELS):
        client = McpClient(http, app.url, app.add_token(levels))
        catalog = Catalog(client)
        await catalog.discover_tools()
        return cls(client, catalog)

    async def plan(self, method, path, body=None, earlier=()):
        arguments = {"method": method, "path": path} | ({} if body is None else {"body": body})
        plan = await self.planner.plan_write(normalise_request(WRITE_TOOL, arguments), earlier)
        return reload_value(plan, PlannedWrite)

    async def send(self, plan, expected_status=VerificationStatus.VERIFIED):
        """Recheck, send and verify `plan`."""
        assert await self.planner.is_unchanged(plan)
        result = await self.client.call_tool(plan.request.tool, plan.request.arguments, is_repeatable=False)
        assert not result.is_error, result.text
        verification = await self.planner.verify_write(plan, result)
        assert verification.status is expected_status, verification.model_text
        return CompletedWrite(plan, reload_value(verification, Verification))

    async def write(self, method, path, body=None):
        return await self.send(await self.plan(method, path, body))

    async def create(self, profile_name, parent_id="", /, **fields):
        path = load_profiles()[profile_name].format_create_path(parent_id)
        return (await self.write("POST", path, fields)).verification.after

    async def undo(self, *writes):
        plans = await self.planner.plan_undo(writes)
        return [await self.send(reload_value(plan, PlannedWrite)) for plan in plans]

    async def _read(self, request):
        return await self.client.call_tool(request.tool, request.arguments, is_repeatable=True)
