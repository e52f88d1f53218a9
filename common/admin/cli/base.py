"""Command classes that add examples to the help, and report errors in one or two lines without secrets."""

import gc
import inspect
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from common.admin.cli import output
from common.admin.operations import validation
from common.admin.terminal.output import configure_stdout
from common.errors import UserFacingError
from common.invocation import export_script_command, rewrite_command, rewrite_commands
from common.secrets import redact_secrets

EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130
_SECRET_ARGUMENT_ERROR = (
    "A secret is never an argument: paste it at the prompt, pipe it in, or use --secret-file."
)


class CliCommand(click.Command):
    """A command whose `epilog` holds its examples, one per line."""

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        usage = f"{ctx.command_path} {' '.join(self.collect_usage_pieces(ctx))}"
        formatter.write(f"Usage: {rewrite_command(usage)}\n")

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(rewrite_commands(inspect.cleandoc(self.help or "")))

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in str(self.epilog).splitlines():
                formatter.write(f"  {rewrite_command(example)}\n")


class CliGroup(CliCommand, click.Group):
    """A group that lists its commands in definition order."""

    command_class = CliCommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class RootGroup(CliGroup):
    """The top-level group. It lists commands by section and maps exceptions to messages and exit statuses."""

    def __init__(self, *args: Any, sections: dict[str, list[click.Command]], **kwargs: Any) -> None:
        kwargs["commands"] = [command for commands in sections.values() for command in commands]
        kwargs["context_settings"] = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__(*args, **kwargs)
        self._sections = sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, self.commands))
        for title, commands in self._sections.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{command.name:{name_width}}", command.get_short_help_str(80)) for command in commands]
                )

    def main(self, args: Sequence[str] | None = None, *_: Any, **__: Any) -> NoReturn:
        args = sys.argv[1:] if args is None else args
        gc.freeze()  # Otherwise a short command spends a tenth of its time collecting the imported modules.
        configure_stdout()
        export_script_command(sys.argv[0])
        try:
            if not all(argument.encode(errors="ignore").decode() == argument for argument in args):
                raise UserFacingError(
                    "An argument is not UTF-8 text. Set the terminal to UTF-8, and type it again."
                )
            sys.exit(super().main(args, self.name, standalone_mode=False))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(EXIT_USAGE_ERROR)
        except click.UsageError as error:
            command_path = error.ctx.command_path if error.ctx else self.name
            _exit_with_error(
                EXIT_USAGE_ERROR, _format_usage_error(error), f"`{command_path} --help` shows how to call it."
            )
        except click.Abort:
            sys.exit(EXIT_INTERRUPTED)
        except UserFacingError as error:
            _exit_with_error(EXIT_FAILURE, *str(error).splitlines())
        except OSError as error:
            _exit_with_error(
                EXIT_FAILURE, f"{error}. Check the path, its permissions and the disk's free space."
            )
        except Exception:
            sys.exit(redact_secrets(traceback.format_exc()))


def _format_usage_error(error: click.UsageError) -> str:
    """Return the message of `error` on one line, or a replacement if it may quote a misplaced secret."""
    message = error.format_message()
    if validation.is_secret_like(message) or getattr(error, "option_name", None) == "--secret":
        return _SECRET_ARGUMENT_ERROR
    if message.startswith("Got unexpected extra argument"):
        return f"There are too many arguments. Quote one that holds spaces. {_SECRET_ARGUMENT_ERROR}"
    return " ".join(message.split())


def _exit_with_error(exit_status: int, first_line: str, *other_lines: str) -> NoReturn:
    output.print_note(first_line, click.style("Error: ", fg="red", bold=True))
    for line in other_lines:
        output.print_note(line)
    sys.exit(exit_status)
