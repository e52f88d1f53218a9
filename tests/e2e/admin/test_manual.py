"""Checks the help and docs/commands.md against the actual commands and settings."""

import re
import shlex

import click
import pytest

from common.admin.cli import main
from common.state.settings import SETTINGS, IntegerSetting
from tests.support.harness import ROOT

MANUAL = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")


def iter_commands(command, path):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from iter_commands(child, f"{path} {name}")


COMMANDS = dict(iter_commands(main, "otw-chat"))


def parse_example(example):
    """Return the path of the command that `example` runs. Raise if click rejects its arguments."""
    command_line = re.search(r"(?:otw-chat|-T admin) ([^<>]*?)\)?(?: [<>].*)?$", example)[1]
    arguments, path = [argument for argument in shlex.split(command_line) if argument != "--help"], "otw-chat"
    while isinstance(COMMANDS[path], click.Group):
        path += f" {arguments.pop(0)}"
    if "--help" not in command_line:
        COMMANDS[path].make_context(path, arguments)
    return path


@pytest.mark.parametrize("path", COMMANDS)
def test_help_examples_parse(path):
    command = COMMANDS[path]
    description, examples = command.get_help(click.Context(command, info_name=path)).split("\nExamples:\n")
    assert command.help.split()[0] in description
    assert [parse_example(example)[: len(path)] for example in examples.splitlines()] == [path] * len(
        command.epilog.splitlines()
    )
    assert all(option.help for option in command.params if isinstance(option, click.Option))


def test_manual_lists_exactly_the_commands_and_their_options():
    documented_options = {
        f"otw-chat {path}": set(re.findall(r"--[a-z-]+", signature))
        for path, signature in re.findall(r"^\| `otw-chat ([a-z]+(?: [a-z]+)?)([^`]*)`", MANUAL, re.MULTILINE)
    }
    assert documented_options == {
        path: {
            flag
            for parameter in command.params
            for flag in parameter.opts + parameter.secondary_opts
            if flag[0] == "-"
        }
        for path, command in COMMANDS.items()
        if not isinstance(command, click.Group)
    }


@pytest.mark.parametrize("name", SETTINGS)
def test_each_setting_is_in_the_manual_and_the_help(name):
    setting = SETTINGS[name]
    values = (
        f"{setting.default:,} | {setting.minimum:,} to {setting.maximum:,}"
        if isinstance(setting, IntegerSetting)
        else f"`{setting.default}`"
    )
    assert f"| `{name}` | {values} |" in MANUAL
    assert name in COMMANDS["otw-chat config set"].help


def test_each_environment_variable_is_in_the_manual():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "common").rglob("*.py"))
    variable_names = set(re.findall(r"\bOTW_CHAT_[A-Z_]+", source))
    assert "OTW_CHAT_STATE" in variable_names
    assert [name for name in variable_names if f"`{name}`" not in MANUAL] == []
