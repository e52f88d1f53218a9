"""Run the mutation tests: python -m tests.invariants.mutate [NAME...]

Each mutant is applied to a copy of the tree, and tested with only the test that it names. The exit status
is 1 if a mutant survives, or if one of those tests fails without a mutant.
"""

import argparse
import compileall
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from tests.invariants.mutants import MUTANTS
from tests.support.harness import ROOT

COPIED_PATTERNS = ("common", "tests", "*_worker.py", "pyproject.toml")
# The gate and approval code is shared, so one platform is enough. One test needs a second worker.
SELECTION = "not slack and not discord or concurrent_updates"


@cache
def list_test_ids():
    return [
        f"{path.relative_to(ROOT)}::{name}"
        for path in (ROOT / "tests").rglob("test_*.py")
        for name in re.findall(r"^(?:async )?def (test_\w+)", path.read_text(), re.MULTILINE)
    ]


def find_test_id(mutant):
    test_ids = [test_id for test_id in list_test_ids() if f"::test_{mutant.test_prefix}" in test_id]
    assert len(test_ids) == 1, f"{mutant.name}: {mutant.test_prefix!r} must match one test: {test_ids}"
    return test_ids[0]


def copy_tree(source, target):
    for path in (path for pattern in COPIED_PATTERNS for path in source.glob(pattern)):
        if path.is_dir():
            shutil.copytree(path, target / path.name)
        else:
            shutil.copy(path, target)


def find_first_failure(tree, test_ids):
    """Run pytest in `tree`, and return the first failed test with the start of its message, or None."""
    options = "-xq", "--tb=no", f"--basetemp={tree}/temp", "-k", SELECTION
    process = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *test_ids],
        cwd=tree,
        env=os.environ | {"COLUMNS": "400"},
        capture_output=True,
        text=True,
    )
    if process.returncode == 0:
        return None
    match = re.search(r"^(?:FAILED|ERROR) \S+?::(.+)", process.stdout, re.MULTILINE)
    if not match:
        sys.exit(f"The tests did not run:\n{process.stdout}{process.stderr}")
    return match[1][:200]


def run_trial(original, mutant):
    """Return the failure that kills `mutant`, or None."""
    with tempfile.TemporaryDirectory() as directory:
        tree = Path(directory)
        copy_tree(original, tree)
        path = tree / "common" / mutant.file
        path.write_text(mutant.apply(path.read_text()))
        return find_first_failure(tree, [find_test_id(mutant)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these mutants")
    parser.add_argument("--jobs", type=int, default=3, help="the number of mutants to test concurrently")
    parser.add_argument("--skip-baseline", action="store_true", help="assume that the tests pass unmutated")
    options = parser.parse_args()
    if unknown_names := set(options.names) - {mutant.name for mutant in MUTANTS}:
        parser.error(f"no such mutant: {', '.join(sorted(unknown_names))}")
    selected = [mutant for mutant in MUTANTS if mutant.name in options.names or not options.names]
    survivor_count = 0
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(options.jobs) as pool:
        original = Path(directory)  # A snapshot, so that concurrent edits of the checkout have no effect.
        copy_tree(ROOT, original)
        compileall.compile_dir(original, quiet=1)
        test_ids = sorted(set(map(find_test_id, selected)))
        if not options.skip_baseline and (failure := find_first_failure(original, test_ids)):
            sys.exit(f"A test fails with no mutant. Fix that first: {failure}")
        for mutant, failure in zip(selected, pool.map(partial(run_trial, original), selected), strict=True):
            print(f"{mutant.name:34} {f'killed by {failure}' if failure else 'SURVIVED'}", flush=True)
            survivor_count += not failure
    print(f"{len(selected)} mutants: {len(selected) - survivor_count} killed, {survivor_count} survived")
    sys.exit(bool(survivor_count))


if __name__ == "__main__":
    main()
