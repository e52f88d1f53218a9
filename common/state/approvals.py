"""A job's approval prompts, and the writes that each shows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from common.markup import Bold, CodeBlock, InlineCode, TextElement
from common.state import writes
from common.state.database import Database
from common.state.writes import WriteRecord

# The stored name of each element type. The names are a released format.
_ELEMENT_TYPES: dict[str, type[TextElement]] = {
    "str": str,
    "Strong": Bold,
    "Code": InlineCode,
    "Block": CodeBlock,
}
_ELEMENT_NAMES = {element_type: name for name, element_type in _ELEMENT_TYPES.items()}


@dataclass(frozen=True, slots=True)
class StoredPrompt:
    id: int
    message_id: int
    nonce: str
    elements: Sequence[TextElement] | None  # None once the message shows its receipt.
    records: Mapping[int, WriteRecord]  # By the number that the prompt displays.


def add_prompt(
    database: Database,
    job_id: int,
    message_id: int,
    nonce: str,
    elements: Sequence[TextElement],
    write_ids: Mapping[int, int],
) -> None:
    """Store the prompt with `write_ids`, which maps each displayed number to its audit row."""
    stored_elements = [
        (_ELEMENT_NAMES[type(element)], element if isinstance(element, str) else element.text)
        for element in elements
    ]
    with database.begin_transaction():
        if not database.fetch_value("SELECT 1 FROM jobs WHERE id = ?", job_id):  # Its sender was removed.
            return
        prompt_id = database.insert_row(
            "approval_prompts",
            job_id=job_id,
            message_id=message_id,
            nonce=nonce,
            elements=json.dumps(stored_elements),
        )
        for number, write_id in write_ids.items():
            database.insert_row("approval_calls", prompt_id=prompt_id, position=number - 1, audit_id=write_id)
        writes.set_nonce(database, write_ids.values(), nonce)


def get_latest_prompt(database: Database, job_id: int) -> StoredPrompt | None:
    row = database.fetch_one(
        "SELECT id, message_id, nonce, elements FROM approval_prompts WHERE job_id = ?"
        " ORDER BY id DESC LIMIT 1",
        job_id,
    )
    if not row:
        return None
    prompt_id, message_id, nonce, stored_elements = row
    elements = stored_elements and [_ELEMENT_TYPES[name](text) for name, text in json.loads(stored_elements)]
    return StoredPrompt(
        prompt_id, message_id, nonce, elements, writes.list_prompt_writes(database, prompt_id)
    )


def mark_prompt_closed(database: Database, prompt_id: int) -> None:
    database.update_row("approval_prompts", prompt_id, elements=None)
