"""Resolves a request path to a profile."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from common.i18n import Message
from common.i18n.messages import resources as messages
from common.resources.loader import load_profiles
from common.resources.types import ResourceProfile

PathKind = Literal["list", "create", "row", "action"]
# Every spelling of a UUID that the app accepts, and no literal segment, such as /api/portfolios/search.
_ID_PATTERN = r"(?:urn:uuid:|%7[Bb])?(?P<\1>[0-9a-fA-F-]{32,36})(?:%7[Dd])?"


@dataclass(frozen=True, slots=True)
class PathMatch:
    profile: ResourceProfile
    kind: PathKind
    row_id: str = ""
    parent_id: str = ""
    action: str = ""


def match_path(path: str, method: str = "GET") -> PathMatch | None:
    """Return the profiled endpoint that `path` addresses. A child's list is its parent's row."""
    for profile in load_profiles().values():
        for kind, template, action in _iter_templates(profile, method):
            if template and (match := _compile_template(template).fullmatch(path.partition("?")[0])):
                ids = match.groupdict()
                return PathMatch(profile, kind, ids.get("id", ""), ids.get("parent_id", ""), action)
    return None


def describe_path(path: str) -> Message | None:
    """Return the name of what a GET of `path` reads, for a status line."""
    match = match_path(path)
    return messages.PLURAL_NAMES[match.profile.name]() if match else None


def _iter_templates(profile: ResourceProfile, method: str) -> Iterator[tuple[PathKind, str, str]]:
    if method == "POST":
        yield "create", profile.create_path, ""
        return
    if not profile.list_parent:
        yield "list", profile.list_path, ""
    yield "row", profile.row_path, ""
    for action in profile.actions:
        yield "action", f"{profile.row_path}/{action}", action


@cache
def _compile_template(template: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\{(\w+)\}", _ID_PATTERN, template))
