"""Parse the tool calls from an approval prompt as displayed, independently of the code that builds it."""

import json
import re

HEADING = "Approve this write?"
_TITLE = re.compile(r"Approve (this write|these \d+ writes|writes? \d+( to \d+)? of \d+)\?$")
_CALL_HEAD = re.compile(r'("(?:[^"\\]|\\.)*"|\S+)(?: (\S+))?\s*')


def extract_code_blocks(messages):
    """Return each code block with its preceding text, joining a block that is split across messages."""
    blocks, preceding_text = [], ""
    for message in messages:
        remainder = message.text
        for index, code in enumerate(text for style, text in message.styled_spans if style == "pre"):
            before, _, remainder = remainder.partition(code)
            preceding_text += before
            if blocks and not index and not preceding_text.strip():
                blocks[-1][1] += code
            else:
                blocks.append([preceding_text.strip(), code])
            preceding_text = ""
        preceding_text += remainder
    return blocks


def parse_tool_calls(messages):
    """Return each call's tool name and arguments."""
    [(title, text)] = [block for block in extract_code_blocks(messages) if _TITLE.search(block[0])]
    calls = text.split("\n\n")
    if len(calls) > 1:
        first_number = int(match[1]) if (match := re.search(r"(\d+) to \d+ of \d+\?$", title)) else 1
        numbered_calls = [call.split(". ", 1) for call in calls]
        assert [int(number) - first_number for number, _ in numbered_calls] == list(range(len(calls)))
        calls = [call for _, call in numbered_calls]
    return list(map(_parse_call, calls))


def parse_tool_call(messages):
    """Return the tool name and arguments of the only call."""
    [call] = parse_tool_calls(messages)
    return call


def _parse_call(call):
    match = _CALL_HEAD.match(call)
    name, path, remainder = match[1], match[2], call[match.end() :]
    if not path:
        return json.loads(name) if name.startswith('"') else name, json.loads(remainder)
    return "otw_write", {"method": name, "path": path} | (
        {"body": json.loads(remainder)} if remainder else {}
    )
