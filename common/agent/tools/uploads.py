"""Offers the sender's uploaded spreadsheets to `query_rows`."""

import asyncio
import json
from functools import partial

from common.agent.context import RunContext
from common.errors import ToolCallError
from common.query.tables import Table, TableData
from common.state import attachments


def list_upload_tables(run: RunContext) -> list[Table]:
    return [
        Table(
            stored.name,
            {column.name: column.type for column in stored.columns},
            partial(_load_rows, run, stored),
            amount_columns=frozenset(column.name for column in stored.columns if column.type == "real"),
            is_listed=False,
        )
        for stored in attachments.list_tables(run.database, run.identity.sender_id)
    ]


async def _load_rows(
    run: RunContext, stored: attachments.StoredTable, used_columns: frozenset[str]
) -> TableData:
    if errors := [column.error for column in stored.columns if column.error and column.name in used_columns]:
        raise ToolCallError(f"No result: {' '.join(errors)}")
    rows_json = attachments.load_content(run.database, run.identity.sender_id, stored.attachment_id)
    if rows_json is None:
        raise ToolCallError(f"No result: {stored.name} has expired. Ask the user to send the file again.")
    run.turn.mark_untrusted_content()
    indexes = {
        column.name: index for index, column in enumerate(stored.columns) if column.name in used_columns
    }

    def decode_rows() -> TableData:
        return TableData(
            [{name: row[index] for name, index in indexes.items()} for row in json.loads(rows_json)]
        )

    return await asyncio.to_thread(decode_rows)
