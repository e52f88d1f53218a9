"""Prints a chat's messages, and the lines that edits add to them, on an append-only terminal."""

import textwrap

import click


class TerminalPrinter:
    """Files that the bot sends are saved in `output_directory`."""

    def __init__(self, user, output_directory):
        self._user, self._output_directory = user, output_directory
        self._printed_lines = {}  # Message id -> its lines when it was last printed.

    def print_updates(self):
        for message in self._user.messages:
            buttons = "  ".join(click.style(f"[ {label} ]", reverse=True) for label in message.buttons)
            file_lines = [self._save_file(message, file) for file in message.files]
            lines = [*message.text.splitlines(), *file_lines, buttons]
            previous_lines = self._printed_lines.get(message.id, [])
            self._printed_lines[message.id] = lines
            if text := "\n".join(line for line in lines if line not in previous_lines).strip():
                click.echo(click.style("bot> ", fg="green") + textwrap.indent(text, " " * 5).lstrip() + "\n")

    def _save_file(self, message, file):
        path = self._output_directory / f"{message.id}-{file.name}"
        if not path.exists():
            path.write_bytes(file.data)
        return f"(Open it while the demo runs: {path.as_uri()})"
