"""The sender's writes, from the audit trail, for /changes and the `changes` table."""

from datetime import UTC, datetime
from functools import partial

from common.agent.context import RunContext
from common.approval.plan import PlannedWrite
from common.approval.receipt import load_completed_write
from common.i18n import Message
from common.i18n.messages import approval as messages
from common.markup import neutralize_markers
from common.mcp import has_untrusted_content
from common.query.tables import Row, Table, TableData
from common.state import writes
from common.state.writes import WriteRecord

CHANGE_COLUMNS = {
    "id": "integer",
    "time": "timestamp",
    "method": "text",
    "path": "text",
    "summary": "text",
    "outcome": "text",
    "undone": "boolean",
    "undoes_id": "integer",
    "before": "json",
    "after": "json",
}


def list_change_tables(run: RunContext) -> list[Table]:
    hint = "The writes made from this chat, also in earlier conversations."
    return [Table("changes", CHANGE_COLUMNS, partial(_load_change_rows, run), hint=hint)]


async def list_changes(run: RunContext, since: float = 0) -> list[WriteRecord]:
    """Return the sender's sent writes, oldest first, except those to modules that the token cannot read."""
    identity, catalog = run.identity, run.app.catalog
    records = writes.list_changes(run.database, identity.sender_id, identity.actor, since)
    run.authorize_call(run.app.client)
    paths = {_get_path(record) for record in records} - {""}
    hidden_paths = {path for path in paths if catalog.is_app and not await catalog.find_module(path)}
    if any(has_untrusted_content(path, "") for path in paths - hidden_paths):
        run.turn.mark_untrusted_content()
    return [record for record in records if _get_path(record) not in hidden_paths]


def format_summary(record: WriteRecord) -> Message:
    if record.plan:
        return PlannedWrite.from_json(record.plan).headline
    return messages.CALL_SUMMARY(call=neutralize_markers(record.title))


async def _load_change_rows(run: RunContext, _used_columns: frozenset[str]) -> TableData:
    return TableData(list(map(_build_row, await list_changes(run))))


def _build_row(record: WriteRecord) -> Row:
    write = load_completed_write(record)
    return {
        "id": record.id,
        "time": datetime.fromtimestamp(record.created_at, UTC).isoformat(timespec="seconds"),
        "method": record.title.partition(" ")[0],
        "path": _get_path(record),
        "summary": str(format_summary(record)),
        "outcome": str(record.outcome),
        "undone": record.is_undone,
        "undoes_id": record.undone_id,
        "before": PlannedWrite.from_json(record.plan).before if record.plan else None,
        "after": write.verification.after if write else None,
    }


def _get_path(record: WriteRecord) -> str:
    """Return the API path, or "" for a tool that has none."""
    path = record.title.partition(" ")[2]
    return path if path.startswith("/") else ""
