"""Measure otw-chat against bare bots in the same run, and print Markdown tables."""

import argparse
import asyncio
import os
import platform
import re
import sys
import time
import traceback
from importlib import import_module
from itertools import chain
from pathlib import Path

from tests.bench.document import DOCUMENT_PATH, update_document
from tests.bench.harness import BenchmarkConfig
from tests.bench.results import BenchmarkSkippedError, format_summary, format_table
from tests.support.harness import PLATFORMS

# Section name -> module. Each module has `run_section(config)`, and its docstring starts with the title.
SECTION_MODULES = {
    "tasks": "tasks.section",
    "headline": "single_binding",
    "trips": "round_trips",
    "turns": "turns",
    "streams": "streams",
    "history": "history",
    "scale": "scale",
    "writes": "writes",
    "journal": "journal",
    "attachments": "attachments",
    "schedules": "schedules",
    "upgrade": "upgrade",
    "commands": "commands",
    "console": "console",
    "installed": "install_size",
    "containers": "containers",
    "peers": "competitors",
}
OPT_IN_SECTIONS = ("installed", "containers", "peers")
DEFAULT_SECTIONS = tuple(name for name in SECTION_MODULES if name not in OPT_IN_SECTIONS)


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.bench", description=__doc__)
    names = f"{', '.join(DEFAULT_SECTIONS)}; and only when named, {', '.join(OPT_IN_SECTIONS)}"
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"default: {names}; `all` is the default"
    )
    parser.add_argument("--platform", choices=PLATFORMS, action="append", help="default: all three")
    parser.add_argument("--quick", action="store_true", help="take few samples, for approximate figures")
    parser.add_argument("--write", action="store_true", help="also refresh the tables of docs/performance.md")
    options = parser.parse_intermixed_args()
    sections = [
        section
        for name in options.sections or ["all"]
        for section in (DEFAULT_SECTIONS if name == "all" else [name])
    ]
    if unknown_sections := [name for name in sections if name not in SECTION_MODULES]:
        parser.error(f"there is no section {unknown_sections[0]}. Choose from {', '.join(SECTION_MODULES)}")
    if sys.platform != "linux":
        parser.error("the benchmark reads Linux's process clocks and memory maps. Run it on Linux")
    options.sections = list(dict.fromkeys(sections))
    return options


def describe_machine(config):
    cpu_model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {time.strftime('%Y-%m-%d')}{' with `--quick`' if config.is_quick else ''}: "
        f"{len(os.sched_getaffinity(0))} cores of {cpu_model[1] if cpu_model else platform.machine()}, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f} at the start."
    )


def run_sections(names, config):
    """Print each section as it ends. Return the measurements by section, and the failed sections."""
    sections, failed_names = {}, []
    for name in names:
        module, started_at = import_module(f"tests.bench.{SECTION_MODULES[name]}"), time.monotonic()
        print_paragraph(f"### {module.__doc__.splitlines()[0].rstrip('.')} (`{name}`)")
        try:
            sections[name] = asyncio.run(module.run_section(config))
        except BenchmarkSkippedError as reason:
            print_paragraph(f"Skipped: {reason}")
        except Exception:  # The other sections' minutes are not lost.
            traceback.print_exc()
            failed_names.append(name)
        else:
            print_paragraph(format_table(sections[name]))
        print(f"{name} took {time.monotonic() - started_at:.0f} s", file=sys.stderr)
    return sections, failed_names


def print_paragraph(text):
    print(text, end="\n\n", flush=True)


def main():
    options = parse_arguments()
    config = BenchmarkConfig(tuple(dict.fromkeys(options.platform or PLATFORMS)), options.quick)
    print_paragraph(machine_description := describe_machine(config))
    sections, failed_names = run_sections(options.sections, config)
    print_paragraph(f"### Targets\n\n{format_summary(list(chain.from_iterable(sections.values())))}")
    if options.write:
        DOCUMENT_PATH.write_text(update_document(DOCUMENT_PATH.read_text(), sections, machine_description))
    if failed_names:
        sys.exit(f"These sections failed: {', '.join(failed_names)}.")


if __name__ == "__main__":
    main()
