"""The mutation run is too slow for CI, so this only checks that its mutants and their tests are current."""

from tests.invariants.mutants import MUTANTS
from tests.invariants.mutate import find_test_id
from tests.support.harness import ROOT


def test_each_mutant_applies_and_names_one_test():
    for mutant in MUTANTS:
        source = (ROOT / "common" / mutant.file).read_text()
        assert mutant.apply(source) != source
        compile(mutant.apply(source), mutant.file, "exec")
        assert find_test_id(mutant)
