"""The values in docs/limits.md match the code."""

import pkgutil
import re

import discord_worker
import slack_worker
from common.providers.limits import ProviderTimeouts
from common.state.settings import SETTINGS
from tests.support.harness import ROOT

PAGE = (ROOT / "docs" / "limits.md").read_text()
ROW = re.compile(r"^\| [^|]+ \| ([\d,]+)( MiB)?[^|]* \|(?:.*\|)? `([^`]+)` \|$", re.MULTILINE)


def resolve_value(name):
    if name in SETTINGS:
        return SETTINGS[name].default
    if ".ProviderTimeouts." in name:
        return getattr(ProviderTimeouts(), name.rpartition(".")[2])
    return pkgutil.resolve_name(f"common.{name}")


def test_documented_limits_match_the_code():
    documented = [
        (name, int(digits.replace(",", "")) * (2**20 if mib else 1))
        for digits, mib, name in ROW.findall(PAGE)
    ]
    assert documented == [(name, resolve_value(name)) for name, _ in documented]
    assert len(documented) == PAGE.count("` |\n") > 40
    for worker in (slack_worker, discord_worker):
        assert f"at most {worker.HISTORY_PAGE_SIZE * worker.MAX_HISTORY_PAGES:,} missed messages" in PAGE
