"""The commands and buttons about earlier writes: /undo, /changes, Undo and Ask again."""

import re
import time
from datetime import datetime, timedelta

from common.agent.context import RunContext
from common.agent.tools import changes
from common.agent.tools.direct_writes import repeat_writes, undo_writes
from common.agent.tools.undo import list_latest_writes
from common.delivery.rendering import MessagePart, join_lines
from common.errors import UserFacingError
from common.i18n import MessageTemplate
from common.i18n.messages import approval as messages
from common.state import settings, writes
from common.state.audit import Outcome
from common.state.writes import WriteRecord

OFFER_LIFETIME_SECONDS = 24 * 3600
MAX_DAY_COUNT = 3650
MAX_LISTED_CHANGES = 50
ASK_AGAIN_NOTE = "[The user pressed Ask again on an approval prompt.]"
UNDO_BUTTON_NOTE = "[The user pressed Undo on a receipt.]"


async def ask_again(run: RunContext, nonce: str) -> None:
    # A backup may hold an offer that was used after it was made.
    since = max(time.time() - OFFER_LIFETIME_SECONDS, settings.get_restored_at(run.database))
    if records := writes.list_offered_writes(run.database, run.identity.sender_id, nonce, since):
        await run.discover_tools()
        await repeat_writes(run, records, ASK_AGAIN_NOTE)
    else:
        run.reply.enqueue_notice(messages.OFFER_VOID())


async def undo_approval(run: RunContext, nonce: str) -> None:
    await undo_writes(
        run, writes.list_sent_writes(run.database, run.identity.sender_id, nonce), UNDO_BUTTON_NOTE
    )


async def undo_latest_approval(run: RunContext, argument: str) -> list[MessagePart]:
    if argument:
        raise UserFacingError(messages.UNDO_TAKES_NO_ARGUMENT())
    await undo_writes(run, list_latest_writes(run), "/undo")
    return []


async def show_changes(run: RunContext, argument: str) -> list[MessagePart]:
    """List the writes of today, or of the last `argument` calendar days in the owner's zone."""
    if (
        not re.fullmatch(r"[0-9]{0,4}", argument)
        or not 1 <= (day_count := int(argument or 1)) <= MAX_DAY_COUNT
    ):
        raise UserFacingError(messages.INVALID_DAY_COUNT(max_day_count=MAX_DAY_COUNT))
    await run.discover_tools()
    timezone = settings.get_timezone(run.database)
    first_date = settings.get_local_time(run.database).date() - timedelta(days=day_count - 1)
    since = datetime.combine(first_date, datetime.min.time(), timezone).timestamp()
    records = await changes.list_changes(run, since)
    lines = [(messages.CHANGES_TITLE if records else messages.NO_CHANGES)(date=first_date)]
    if len(records) > MAX_LISTED_CHANGES:
        lines.append(messages.CHANGES_OMITTED(change_count=len(records) - MAX_LISTED_CHANGES))
    time_template = messages.CHANGE_TIME if day_count == 1 else messages.CHANGE_DATE_AND_TIME
    for record in records[-MAX_LISTED_CHANGES:]:
        time_text = time_template(time=datetime.fromtimestamp(record.created_at, timezone))
        lines.append(_select_template(record)(time=time_text, summary=changes.format_summary(record)))
    run.turn.add_exchange(f"/changes {argument}".strip(), "\n".join(map(str, lines)))
    return join_lines(lines)


def _select_template(record: WriteRecord) -> MessageTemplate:
    if record.outcome is Outcome.UNKNOWN:
        return messages.CHANGE_UNKNOWN
    if record.is_undone:
        return messages.CHANGE_UNDONE
    return messages.CHANGE_IS_UNDO if record.undone_id else messages.CHANGE_DONE
