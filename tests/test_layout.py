"""Imports point one way, SQL stays in `state/`, and a worker loads nothing that it does not use."""

import ast
import re
import subprocess
import sys

import pytest

from tests.support.harness import ROOT

# Each layer may import only the ones before it.
LAYERS = (
    "invocation",
    "child_process",
    *("i18n", "errors", "secrets", "tasks", "conversation", "adapter", "net", "markup", "platforms"),
    *(
        "providers",
        "mcp",
        "resources",
        "state",
        "health",
        "scheduling",
        "gate",
        "delivery",
        "approval",
        "query",
        "attachments",
        "agent",
        "commands",
    ),
    *("runner", "worker", "admin"),
)
PLATFORM_LIBRARIES = {"telegram": {"telegram"}, "slack": {"slack_bolt", "slack_sdk"}, "discord": {"discord"}}
ALL_PLATFORM_LIBRARIES = set().union(*PLATFORM_LIBRARIES.values())
SOURCE_PATHS = sorted(path for path in (ROOT / "common").rglob("*.py") if path != ROOT / "common/__init__.py")
SQL_PATTERN = re.compile(r"\.(execute_sql|fetch_all|fetch_one|fetch_value|insert_row|update_row|get_table)\(")


def get_layer(path):
    return path.relative_to(ROOT / "common").parts[0].removesuffix(".py")


def iter_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way_and_reach_no_platform_library():
    for path in SOURCE_PATHS:
        for package, *modules in iter_imports(path):
            assert package not in (*ALL_PLATFORM_LIBRARIES, "tests"), path
            if package == "common" and modules[0] != "__version__":
                assert LAYERS.index(modules[0]) <= LAYERS.index(get_layer(path)), (path, modules)


def test_only_state_package_runs_sql():
    assert {get_layer(path) for path in SOURCE_PATHS if SQL_PATTERN.search(path.read_text())} == {"state"}


def test_only_sandbox_process_opens_a_query_database():
    importers = {
        path.name
        for path in SOURCE_PATHS
        if any(modules[:3] == ["common", "query", "database"] for modules in iter_imports(path))
    }
    assert importers == {"sandbox.py", "amount_checks.py"}


@pytest.mark.parametrize("platform", PLATFORM_LIBRARIES)
def test_worker_loads_no_admin_code_and_no_other_platform(platform):
    script = f"import sys, {platform}_worker, common.worker.main; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split())
    assert modules & ALL_PLATFORM_LIBRARIES == PLATFORM_LIBRARIES[platform]
    assert "sqlite_utils" in modules
    assert not modules & {"common.admin", "jinja2", "segno", "openai", "anthropic", "mcp"}
    assert not modules & {"common.attachments", "chardet", "python_calamine"}
