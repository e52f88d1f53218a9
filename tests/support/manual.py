"""Extracts the commands that the manual documents."""

import re

from tests.support.harness import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))
SHELL_BLOCK_PATTERN = re.compile(r"```sh\n(.*?)```", re.DOTALL)


def list_shell_blocks(page_name, heading=None):
    """Return the `sh` blocks of docs/`page_name`.md, or only those of the section `heading`."""
    text = (ROOT / "docs" / f"{page_name}.md").read_text()
    section = text.split(f"\n## {heading}\n")[1].partition("\n## ")[0] if heading else text
    return [block.replace("\\\n", "") for block in SHELL_BLOCK_PATTERN.findall(section)]


def list_commands(page):
    """Return each line of the `sh` blocks of `page`, and each inline code span."""
    text = page.read_text().replace("\\\n", "")
    block_lines = "".join(SHELL_BLOCK_PATTERN.findall(text)).splitlines()
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    return [" ".join(command.partition(" # ")[0].split()) for command in (*block_lines, *spans)]
