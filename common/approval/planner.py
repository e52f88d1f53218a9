"""Turns the model's own fields into the exact call to approve, then rechecks, verifies and inverts it.

Its only I/O is the injected read function and the catalog. It never sends a write.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo

from common.approval import completion, summary, undo, verification
from common.approval.batch_prompt import check_call_size, check_prompt_size
from common.approval.body_rules import apply_profile
from common.approval.draft import WriteDraft
from common.approval.plan import Action, CompletedWrite, PlannedWrite, RowUnreadableError, Verification
from common.approval.references import resolve_references
from common.approval.request import WRITE_TOOL, ToolRequest
from common.approval.row_lookup import LABEL_FIELDS, RowLookup, list_row_lookups
from common.approval.row_reader import (
    ReadFunction,
    RowReader,
    apply_earlier_writes,
    format_row_key,
    format_upsert_key,
)
from common.approval.validation import (
    forbid_unknown_fields,
    get_body_fields,
    list_schema_problems,
    raise_problems,
)
from common.approval.values import (
    SERVER_MANAGED_FIELDS,
    UUID_PATTERN,
    Row,
    list_different_fields,
    normalise_id,
)
from common.conversation import ModelMessage, ToolDefinition
from common.errors import ToolCallError
from common.i18n.messages import summary as messages
from common.mcp import Catalog, ToolResult
from common.net.json_values import JsonObject
from common.resources import PathMatch, ResourceProfile, RowReadError, load_profiles, match_path

__all__ = ["ReadFunction", "WritePlanner"]

_ROW_ACTIONS = {"PUT": Action.UPDATE, "PATCH": Action.UPDATE, "DELETE": Action.DELETE}


class MissingRowError(ToolCallError):
    """The row that a path addresses does not exist."""

    def __init__(self, profile: ResourceProfile, row_id: str) -> None:
        super().__init__(
            f"Not run: no {profile.singular_name} has the id {row_id}. Read the list for its id."
        )


class WritePlanner:
    def __init__(
        self,
        read: ReadFunction,
        catalog: Catalog,
        timezone: tzinfo | None,
        history: Sequence[ModelMessage] = (),
        tools: Sequence[ToolDefinition] = (),
    ) -> None:
        self._reader, self._catalog, self._timezone = RowReader(read), catalog, timezone
        self._history, self._tools = history, tools

    async def plan_write(self, request: ToolRequest, earlier: Sequence[PlannedWrite] = ()) -> PlannedWrite:
        """Plan `request` to run after the unsent writes in `earlier`, or raise `ToolCallError`."""
        return await self._plan(request, earlier, int(time.time()))

    async def replan_write(self, plan: PlannedWrite, earlier: Sequence[PlannedWrite] = ()) -> PlannedWrite:
        """Plan the same fields from a fresh read."""
        if plan.undone_write:
            return await self._plan_inverse(plan.undone_write, earlier)
        new_plan = await self._plan(plan.original, earlier, plan.planned_at, plan.lookup)
        if plan.lookup and plan.action is Action.DELETE and plan.before and new_plan.before:
            # Without a profile, a row whose fields change by themselves would be prompted for indefinitely.
            changed_names = list_different_fields(plan.before, new_plan.before, plan.compared_fields)
            names = [
                name for name in plan.compared_fields if name in LABEL_FIELDS or name not in changed_names
            ]
            if not await self._fetch_update_fields(plan.request.path):
                return replace(new_plan, compared_fields=tuple(names))
        return new_plan

    async def is_unchanged(self, plan: PlannedWrite) -> bool:
        """Return whether the row is as the prompt showed it. Raise `RowUnreadableError` if the read fails."""
        if plan.row_key is None or (plan.before is None and plan.action is not Action.CREATE):
            return True
        try:
            row, dependents = await self._reader.fetch_planned_row(plan)
        except RowReadError as error:
            raise RowUnreadableError(str(error)) from None
        if row is None or plan.before is None:
            return row is plan.before
        changed_names = verification.list_unexpected_fields(plan.before, row, plan.compared_fields)
        return dependents == plan.dependents and not changed_names

    async def verify_write(self, plan: PlannedWrite, result: ToolResult) -> Verification:
        """Read the row back after the successful `result`."""
        return await verification.verify_write(plan, result, self._reader, self._timezone)

    async def plan_undo(self, writes: Sequence[CompletedWrite]) -> list[PlannedWrite]:
        """Return the inverses of `writes` in reverse order, or raise `UndoDeclinedError`."""
        plans: list[PlannedWrite] = []
        for write in reversed(writes):
            plans.append(await self._plan_inverse(write, plans))
        return plans

    async def _plan(
        self,
        request: ToolRequest,
        earlier: Sequence[PlannedWrite],
        planned_at: float,
        lookup: RowLookup | None = None,
    ) -> PlannedWrite:
        check_call_size(request)
        if not earlier:
            self._reader.clear_cache()
        draft = WriteDraft(
            Action.OTHER, self._timezone, datetime.fromtimestamp(planned_at, UTC).astimezone(self._timezone)
        )
        if request.tool == WRITE_TOOL and request.method:
            schema = await self._fetch_schema(request)
            if match := self._match_profile(request):
                plan = await self._plan_profiled_write(request, draft, match, schema, earlier)
            else:
                plan = await self._plan_other_write(request, draft, schema, earlier, lookup)
        else:
            for tool in (tool for tool in self._tools if tool.name == request.tool):
                raise_problems(list_schema_problems(request.arguments, tool.schema))
            plan = _build_plan(request, draft, None)
        check_prompt_size(plan)
        return replace(plan, planned_at=planned_at)

    def _match_profile(self, request: ToolRequest) -> PathMatch | None:
        match = match_path(request.path, request.method) if self._catalog.is_app else None
        is_write = match and (match.kind == "create" or (match.row_id and request.method in _ROW_ACTIONS))
        return match if is_write else None

    async def _fetch_schema(self, request: ToolRequest) -> JsonObject:
        endpoint = await self._catalog.fetch_endpoint(request.method, request.path)
        if not endpoint and self._catalog.is_app:
            raise ToolCallError(
                f"Not run: {request.title} is not in this token's catalog. The endpoint does not exist, "
                "or the token's level for its module is too low: writing needs rw, and deleting needs rwd."
            )
        return (endpoint.schema if endpoint else None) or {}

    async def _fetch_update_fields(self, path: str) -> JsonObject:
        """Return the fields that a PATCH or a PUT of `path` can set."""
        for method in ("PATCH", "PUT"):
            if fields := get_body_fields(await self._catalog.fetch_schema(method, path)):
                return fields
        return {}

    async def _plan_profiled_write(
        self,
        request: ToolRequest,
        draft: WriteDraft,
        match: PathMatch,
        schema: JsonObject,
        earlier: Sequence[PlannedWrite],
        *,
        is_undo: bool = False,
    ) -> PlannedWrite:
        """Plan a write to a profiled resource. The body of an undo is exact, so no rule applies to it."""
        profile = draft.profile = match.profile
        # `pick` or `head` could remove the new row's id from the response, which verification and undo need.
        arguments = {name: value for name, value in request.arguments.items() if name not in ("pick", "head")}
        request = replace(request, arguments=arguments)
        draft.action = _ROW_ACTIONS.get(request.method, Action.CREATE)
        draft.body_fields = get_body_fields(schema) or {}
        row_key = format_row_key(profile.name, match.row_id) if match.row_id else None
        if row_key:
            draft.before = await self._fetch_existing_row(profile, match.row_id, earlier)
        await self._fetch_owners(
            draft, profile, match.parent_id or draft.stored.get(profile.parent_field), earlier
        )
        body, dependents = None, {}
        if draft.action is Action.DELETE:
            if draft.stored.get("is_default"):
                raise ToolCallError(f"Not run: the app does not delete the default {profile.singular_name}.")
            dependents = await self._reader.count_dependents(profile, match.row_id)
            draft.body_fields = await self._fetch_update_fields(request.path)
            await resolve_references(draft, self._reader, earlier)
        else:
            if not draft.body_fields:
                raise ToolCallError(
                    f"Not run: the catalog did not give the fields of {request.title}. Try again."
                )
            draft.changes = completion.select_own_fields(draft, _get_object_body(request))
            if draft.action is Action.CREATE and profile.upsert_fields:
                completion.normalise_fields(draft)
                row_key = format_upsert_key(profile, match.parent_id, draft.changes)
                draft.before = await self._reader.fetch_upserted_row(profile, match.parent_id, draft.changes)
            if not is_undo:
                await apply_profile(draft, profile, schema, self._reader, earlier)
            elif await resolve_references(draft, self._reader, earlier):
                raise MissingRowError(profile, match.row_id)
            is_replacing = draft.action is Action.UPDATE and profile.update_mode == "replace"
            body = (
                completion.complete_body(draft, schema.get("required", [])) if is_replacing else draft.changes
            )
            body = completion.compact_body(draft, body)
            raise_problems(
                [f"{name} is required." for name in schema.get("required", ()) if name not in body]
            )
        names = [name for name in draft.body_fields if name not in profile.volatile_fields]
        plan = _build_plan(request, draft, body, row_key, [*names, *profile.label_fields], dependents)
        return replace(plan, resource=profile.name, row_id=match.row_id, parent_id=match.parent_id)

    async def _fetch_existing_row(
        self, profile: ResourceProfile, row_id: str, earlier: Sequence[PlannedWrite]
    ) -> Row:
        if (row := await self._reader.fetch_row(profile, row_id)) is None:
            raise MissingRowError(profile, row_id)
        return apply_earlier_writes(row, format_row_key(profile.name, row_id), earlier)

    async def _fetch_owners(
        self,
        draft: WriteDraft,
        profile: ResourceProfile,
        parent_id: str | None,
        earlier: Sequence[PlannedWrite],
    ) -> None:
        """Read the row's parent and its ancestors, which must exist and which the summary names."""
        while profile.parent and parent_id:
            parent_profile = load_profiles()[profile.parent]
            row = await self._fetch_existing_row(parent_profile, parent_id, earlier)
            draft.names_by_id[normalise_id(parent_id)] = parent_profile.format_label(row)
            draft.parent_row = draft.parent_row or row | {profile.parent_field: parent_id}
            profile, parent_id = parent_profile, row.get(parent_profile.parent_field)

    async def _plan_other_write(
        self,
        request: ToolRequest,
        draft: WriteDraft,
        schema: JsonObject,
        earlier: Sequence[PlannedWrite],
        known_lookup: RowLookup | None,
    ) -> PlannedWrite:
        """Plan a write from the catalog alone. Any PUT or PATCH may replace its row."""
        draft.action = _ROW_ACTIONS.get(request.method, Action.OTHER)
        draft.body_fields = get_body_fields(schema) or {}
        lookup, row_key = None, None
        dependents: dict[str, int] = {}
        if draft.action is not Action.OTHER:
            lookups = [*filter(None, [known_lookup]), *list_row_lookups(request, self._history)]
            lookup, row, dependents = await self._find_row(lookups)
            row_key = _format_other_row_key(request, lookup)
            draft.before = row and apply_earlier_writes(row, row_key, earlier)
        body = request.arguments.get("body")
        if draft.action is Action.DELETE:
            draft.body_fields = await self._fetch_update_fields(request.path)
        elif draft.action is Action.UPDATE and (draft.body_fields or isinstance(body, dict)):
            draft.changes = completion.select_own_fields(draft, _get_object_body(request))
            body = _complete_other_body(
                draft, schema, is_partial_write=bool(lookup and lookup.is_partial_write)
            )
        if draft.action is not Action.DELETE and schema and (body is not None or draft.body_fields):
            value = {} if body is None else body
            raise_problems(list_schema_problems(value, forbid_unknown_fields(schema), draft.before))
        names = [*draft.body_fields, *LABEL_FIELDS] if draft.body_fields else list(draft.stored)
        plan = _build_plan(
            request, draft, body, row_key, names, dependents if draft.action is Action.DELETE else {}
        )
        return replace(plan, lookup=lookup)

    async def _find_row(
        self, lookups: list[RowLookup]
    ) -> tuple[RowLookup | None, Row | None, dict[str, int]]:
        for lookup in dict.fromkeys(lookups):
            with suppress(RowReadError):  # Most paths have no GET.
                row, children = await self._reader.fetch_looked_up_row(lookup)
                if row:
                    return lookup, row, children
        return None, None, {}

    async def _plan_inverse(self, write: CompletedWrite, earlier: Sequence[PlannedWrite]) -> PlannedWrite:
        request = undo.build_inverse(write)
        if not earlier:
            self._reader.clear_cache()
        module, level = (
            load_profiles()[write.plan.resource].module,
            "rwd" if request.method == "DELETE" else "rw",
        )
        match = self._match_profile(request)
        if not match or not self._catalog.levels.get(module, "").startswith(level):
            raise undo.build_decline(write, messages.UNDO_LEVEL, level=level, module=module)
        draft = WriteDraft(Action.OTHER, self._timezone, datetime.now().astimezone(self._timezone))
        try:
            schema = await self._fetch_schema(request)
            if match.kind == "create":
                body = undo.select_restored_fields(write, get_body_fields(schema) or {})
                request = replace(request, arguments=request.arguments | {"body": body})
            plan = await self._plan_profiled_write(request, draft, match, schema, earlier, is_undo=True)
        except MissingRowError:
            is_own_row = match.row_id and draft.before is None
            template = messages.UNDO_ROW_MISSING if is_own_row else messages.UNDO_REFERENCE_MISSING
            raise undo.build_decline(write, template) from None
        except ToolCallError:
            raise undo.build_decline(write, messages.UNDO_UNREADABLE) from None
        undo.check_inverse(write, plan)
        details = (*plan.details, messages.NEW_ID()) if match.kind == "create" else plan.details
        return replace(plan, details=details, undone_write=write)


def _get_object_body(request: ToolRequest) -> Row:
    body = request.arguments.get("body")
    if body is not None and not isinstance(body, dict):
        raise_problems(["The body must be a JSON object."])
    return body or {}


def _complete_other_body(draft: WriteDraft, schema: JsonObject, *, is_partial_write: bool) -> Row:
    """Complete the body from the row. It must name each field whose current value is unknown."""
    known_names = () if is_partial_write else draft.stored
    if missing := [
        name for name in draft.body_fields if name not in known_names and name not in draft.changes
    ]:
        raise_problems(
            [
                f"The current value of {', '.join(missing)} could not be read, and this endpoint may clear a "
                "field that the body omits. Send every field, with null only where it should be empty."
            ]
        )
    if draft.body_fields:
        return completion.complete_body(draft, schema.get("required", []))
    # The catalog does not list the fields, so any of the row's may be one.
    kept_names = [name for name in known_names if name not in (*SERVER_MANAGED_FIELDS, *draft.changes)]
    return draft.changes | {name: draft.stored[name] for name in kept_names}


def _format_other_row_key(request: ToolRequest, lookup: RowLookup | None) -> str:
    path = request.path.partition("?")[0]
    if lookup and lookup.is_partial_write:
        path = path.rpartition("/")[0]
    collection, _, row_id = path.rpartition("/")
    return format_row_key(collection, row_id) if UUID_PATTERN.fullmatch(row_id) else path


def _build_plan(
    original: ToolRequest,
    draft: WriteDraft,
    body: object,
    row_key: str | None = None,
    compared_fields: Sequence[str] = (),
    dependents: dict[str, int] | None = None,
) -> PlannedWrite:
    request = original if body is None else replace(original, arguments=original.arguments | {"body": body})
    return PlannedWrite(
        original,
        request,
        draft.action,
        summary.build_headline(draft, request),
        tuple(summary.build_details(draft, dependents or {})),
        before=draft.before,
        row_key=row_key,
        compared_fields=tuple(name for name in dict.fromkeys(compared_fields) if name in draft.stored),
        dependents=dependents or {},
        needs_own_prompt=bool(dependents),
    )
