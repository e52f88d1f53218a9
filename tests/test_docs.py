"""The documentation covers the chat commands, and its links and the commands that it names exist."""

import importlib.util
import re

import click

from common.admin.cli import main
from common.approval.replies import APPROVAL_WORDS
from common.commands.registry import list_menu_entries
from tests.support.harness import ROOT
from tests.support.manual import PAGES, list_commands

ALL_PAGES = (*sorted(ROOT.glob("*.md")), *PAGES)
COMMANDS = [command for page in ALL_PAGES for command in list_commands(page)]
CLI_PATTERN = re.compile(
    r"(?:^otw-chat|/bin/otw-chat|HOST otw-chat|^docker compose run (?!.*--entrypoint).*?admin) ([a-z][^<>&]*)"
)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_chat_command_and_approval_word_is_documented():
    page = (ROOT / "docs/chat.md").read_text()
    names = *(f"/{command}" for command, _ in list_menu_entries()), *APPROVAL_WORDS
    assert not [name for name in names if f"`{name}`" not in page]


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in PAGES if f"(docs/{page.name})" not in readme]


def test_relative_links_resolve():
    for page in ALL_PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in list_anchors(target), (page.name, anchor)


def test_documented_subcommands_and_options_exist():
    command_lines = [match[1] for command in COMMANDS if (match := CLI_PATTERN.search(command))]
    assert len(command_lines) > 50
    for command_line in command_lines:
        command, words = main, command_line.split()
        while isinstance(command, click.Group):
            assert words[0] in command.commands, command_line
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", command_line)) <= flags, command_line


def test_documented_test_paths_and_modules_exist():
    text = "\n".join(COMMANDS)
    paths = re.findall(r"(?:\btests/|^(?=\w+/[\w/]*test_))([a-z][\w/.*]*)", text, re.MULTILINE)
    modules = re.findall(r"\btests\.[\w.]+", text)
    assert paths
    assert modules
    assert not [path for path in paths if not any((ROOT / "tests").glob(path))]
    assert not [module for module in modules if not importlib.util.find_spec(module)]
