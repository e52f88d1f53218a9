import subprocess
import sys

import pytest

from common.net.json_values import (
    JsonSyntaxError,
    JsonTooDeepError,
    MalformedJsonError,
    get_depth,
    get_field,
    parse_json,
    parse_json_object,
)
from tests.support.harness import ROOT


@pytest.mark.parametrize(
    ("value", "expected_depth"), [(1, 0), ("[]", 0), ([], 1), ({"a": 1}, 1), ([1, {"a": [[]]}, []], 4)]
)
def test_depth_counts_nested_containers(value, expected_depth):
    assert get_depth(value) == expected_depth


@pytest.mark.parametrize(
    ("text", "error_class"),
    [
        pytest.param("{", JsonSyntaxError, id="incomplete"),
        pytest.param(b'"\xff"', JsonSyntaxError, id="invalid UTF-8"),
        pytest.param("[[[]]]", JsonTooDeepError, id="max_depth"),
        pytest.param("[" * 100_000 + "]" * 100_000, JsonTooDeepError, id="recursion limit"),
        pytest.param("9" * 5000, MalformedJsonError, id="huge number"),
    ],
)
def test_parse_error_class_identifies_the_cause(text, error_class):
    with pytest.raises(MalformedJsonError) as error_info:
        parse_json(text, max_depth=2)
    assert error_info.type is error_class


def test_object_parser_raises_only_for_excessive_depth():
    assert parse_json_object('{"a": []}', max_depth=2) == {"a": []}
    assert [parse_json_object(text) for text in ("", "[1]", "null", "9" * 5000)] == [{}] * 4
    with pytest.raises(JsonTooDeepError):
        parse_json_object('{"a": [[]]}', max_depth=2)


def test_field_access_defaults_missing_values_and_rejects_wrong_types():
    parent = {"text": "a", "null": None}
    assert [get_field(parent, key, str) for key in ("text", "null", "missing")] == ["a", "", ""]
    for invalid_parent in (parent, ["text"]):
        with pytest.raises(MalformedJsonError):
            get_field(invalid_parent, "text", int)


def test_module_does_not_import_aiohttp():
    script = "import sys, common.net.json_values; assert 'aiohttp' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
