"""Formats a handler's response as the app's gateway does: `pick`, `head` and the size limits."""

import json

from tests.fakes.app.tables import ApiError

MAX_RESULT_BYTES = 512 * 1024
MAX_RAW_BYTES = 16 * 2**20  # This applies before `pick`.
MIN_RAW_LIMIT_ROWS = 15_000  # A shorter list is not measured, which saves serialising it twice.
MISSING = object()


def format_result(response, pick, head):
    row_count = sum(len(child) for child in response.values() if isinstance(child, list))
    if row_count > MIN_RAW_LIMIT_ROWS and len(_dump_json(response)) > MAX_RAW_BYTES:
        return "[response exceeds the size that can be dispatched]"
    notes = []
    if pick:
        selections = {key_path: _select_value(response, key_path.split(".")) for key_path in pick}
        notes += [f'pick "{key_path}": no match' for key_path in pick if selections[key_path] is MISSING]
        response = {key_path: value for key_path, value in selections.items() if value is not MISSING}
    if head:
        response = _truncate_arrays(response, head, notes)
    text = _dump_json(response) + (f"\nnote: {'; '.join(notes)}" if notes else "")
    if len(text.encode()) <= MAX_RESULT_BYTES:
        return text
    # As in the app, only top-level lists are omitted, and not at all from a text that ends in a note.
    if notes or len((text := _dump_json(_omit_large_arrays(response))).encode()) > MAX_RESULT_BYTES:
        raise ApiError("response too large; ask again with pick or head")
    return text


def _dump_json(value):
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def _omit_large_arrays(response):
    markers = {
        key: f"[{len(value)} items omitted: too large]"
        for key, value in response.items()
        if isinstance(value, list) and len(_dump_json(value)) > MAX_RESULT_BYTES // 8
    }
    return response | markers | {"_truncated": f"Left out: {', '.join(markers)}."}


def _select_value(value, keys):
    if not keys:
        return value
    if isinstance(value, dict):
        return _select_value(value.get(keys[0], MISSING), keys[1:])
    if not isinstance(value, list):
        return MISSING
    if keys[0].isdecimal():
        return _select_value(value[int(keys[0])], keys[1:]) if int(keys[0]) < len(value) else MISSING
    selections = (_select_value(element, keys) for element in value)
    return [selection for selection in selections if selection is not MISSING] or MISSING


def _truncate_arrays(value, max_length, notes):
    if isinstance(value, dict):
        return {key: _truncate_arrays(child, max_length, notes) for key, child in value.items()}
    if not isinstance(value, list):
        return value
    if len(value) > max_length:
        notes.append(f"{len(value)} items, kept first {max_length}")
    return [_truncate_arrays(element, max_length, notes) for element in value[:max_length]]
