"""The input of a view or an action, and the result of an action."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from common.admin.console.forms import Form
from common.admin.operations.senders import IssuedCode
from common.state.database import Database


class NamedRecord(Protocol):
    """A token, provider, persona or binding."""

    @property
    def id(self) -> int: ...

    @property
    def name(self) -> str: ...


RecordT = TypeVar("RecordT", bound=NamedRecord)


class RecordNotFoundError(Exception):
    """No record has the id that the URL or the form names."""


@dataclass(frozen=True, kw_only=True)
class RequestContext:
    database: Database
    record_id: str  # From the URL: an id, "new", or "" on a page without a record.
    query: Mapping[str, str]
    form: Form
    is_live_update: bool  # A poll, which must not repeat a live check.
    issued_codes: dict[int, IssuedCode]  # This console's codes by binding id. The database has only digests.

    @property
    def is_new_record(self) -> bool:
        return self.record_id == "new"

    def find_record(self, list_records: Callable[[Database], Iterable[RecordT]]) -> RecordT:
        """Return the record with the form's id, or else the URL's. Unlike names, ids are never reused."""
        record_id = self.form["id"] or self.record_id
        for record in list_records(self.database):
            if str(record.id) == record_id:
                return record
        raise RecordNotFoundError


@dataclass(frozen=True)
class ActionResult:
    notice: str = ""
    redirect_path: str | None = None  # None redirects to the same page.
    warnings: Sequence[str] = ()
