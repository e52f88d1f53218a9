"""The benchmark runs and evaluates its targets correctly. No test asserts a timing."""

import subprocess
import sys
from importlib import import_module

import click

from common.admin.cli import main
from common.admin.console.routes import ROUTES
from tests.bench import commands, console
from tests.bench.__main__ import SECTION_MODULES
from tests.bench.document import BLOCKS, DOCUMENT_PATH, PEER_LABELS, update_document
from tests.bench.results import Measurement, format_summary, format_table
from tests.support.harness import ROOT


def test_quick_section_prints_its_rows(platform):
    command = sys.executable, "-m", "tests.bench", "headline", "--quick", "--platform", platform
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    rows = {line.split(" | ")[0].removeprefix("| "): line for line in result.stdout.splitlines()}
    for label in ("Idle memory, PSS", "Restart to first answer", "Whole answer", "CPU per message"):
        assert "x baseline " in rows[label]
    assert "of 8 targets are met" in result.stdout


def test_every_section_has_a_module():
    for module_name in SECTION_MODULES.values():
        assert import_module(f"tests.bench.{module_name}").run_section


def test_misses_are_marked_and_listed_worst_first():
    measurements = [
        Measurement("Answer", "slack", 0.012, "ms", baseline=0.002, max_ratio=6),
        Measurement("Answer", "discord", 0.013, "ms", baseline=0.002, max_ratio=6),
        Measurement("Request", "slack", 16_000, "B", max_value=8000),
        Measurement("Memory", "discord", 2**25, "MiB"),
    ]
    assert format_table(measurements).splitlines()[2:] == [
        "| Answer | 6x | 12 ms (6.00x baseline 2) met | 13 ms (6.50x baseline 2) **missed** |",
        "| Request | 8,000 B | 16,000 B **missed** |  |",
        "| Memory |  |  | 32 MiB |",
    ]
    assert format_summary(measurements).splitlines() == [
        "1 of 3 targets are met. Missed, worst first:",
        "",
        "- Request, slack: 2.00 times the target",
        "- Answer, discord: 1.08 times the target",
    ]


def test_every_command_and_page_is_measured():
    lines = [*commands.OFFLINE_COMMANDS, *commands.COPY_COMMANDS, *commands.EXCLUDED_COMMANDS, "doctor"]
    for name, command in main.commands.items():
        is_group = isinstance(command, click.Group)
        for full_name in [f"{name} {subcommand}" for subcommand in command.commands] if is_group else [name]:
            assert any(f"{line} ".startswith(f"{full_name} ") for line in lines), full_name
    measured_paths = {path.partition("?")[0].rstrip("0123456789") for path in console.PAGE_PATHS}
    assert {path.removesuffix("{id}") for path in ROUTES} <= measured_paths


def test_write_replaces_only_the_blocks_that_were_measured():
    text = DOCUMENT_PATH.read_text()
    for name, (section_names, _) in BLOCKS.items():
        assert text.count(f"<!-- {name} -->") == 1
        assert set(section_names) <= SECTION_MODULES.keys()
    measurements = [Measurement(label, "a bot", 0.004, "ms", 0.001, 3) for label in (*PEER_LABELS, "Omitted")]
    updated_text = update_document(text, {"peers": measurements, "headline": []}, "A machine.")
    before, _, rest = updated_text.partition("<!-- peers -->")
    block, _, after = rest.partition("<!-- end -->")
    assert text.startswith(before)
    assert text.endswith(after)
    assert block.split("\n")[4:-2] == [f"| {label} | 3x | **4 ms (4.00x)** |" for label in PEER_LABELS]
