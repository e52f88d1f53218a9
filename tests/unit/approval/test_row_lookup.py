"""Finding the row of an endpoint that has no profile. The responses have the real app's shapes."""

import pytest

from common.approval.request import ToolRequest
from common.approval.row_lookup import list_row_lookups

ID, OWNER_ID = "3f817815-5b9c-4fad-8b9f-012ad0000001", "3f817815-5b9c-4fad-8b9f-012ad0000002"
ROW = {"id": ID, "name": "Core"}


def find_row(method, path, responses, history=()):
    lookups = list_row_lookups(ToolRequest("otw_write", {"method": method, "path": path}), history)
    return next(filter(None, (lookup.find_row(responses.get(lookup.path)) for lookup in lookups)), None)


def make_history(tool, path, text=ID):
    call = {"id": path, "name": tool, "arguments": {"path": path}}
    return [{"role": "assistant", "calls": [call]}, {"role": "tool", "call_id": path, "text": text}]


@pytest.mark.parametrize("spelling", [ID, ID.upper(), ID.replace("-", "")])
def test_row_is_distinguished_from_its_summary(spelling):
    path = f"/api/routines/{spelling}"
    assert find_row("DELETE", path, {path: {"summary": ROW | {"total": 5}, "routine": ROW}}) == ROW


def test_row_is_found_without_an_id_or_by_its_slug():
    settings, doc = {"currency": "USD"}, {"slug": "intro", "title": "Intro"}
    responses = {"/api/journal/settings": {"settings": settings}, "/api/docs/intro": {"doc": doc}}

    assert find_row("PATCH", "/api/journal/settings", responses) == settings
    assert find_row("PUT", "/api/docs/intro/favorite", responses) == doc


@pytest.mark.parametrize("path", ["/api/runs", f"/api/runs/{ID}/note"])
def test_neither_a_list_nor_an_owner_is_taken_for_the_deleted_row(path):
    responses = {"/api/runs": {"runs": [ROW], "total": 1}, f"/api/runs/{ID}": {"run": ROW}}
    assert find_row("DELETE", path, responses) is None


def test_row_is_read_from_a_path_in_the_history():
    path, owner_path = f"/api/lists/items/{ID}", f"/api/lists/{OWNER_ID}"
    responses = {owner_path: {"items": [ROW]}, "/api/other": {"items": [ROW]}}

    for history in (make_history("otw_read", owner_path), make_history("otw_write", f"{owner_path}/items")):
        assert find_row("DELETE", path, responses, history) == ROW
    for history in ([], make_history("otw_read", "/api/other"), make_history("otw_read", owner_path, "none")):
        assert find_row("DELETE", path, responses, history) is None
