"""`otw-chat backup`, `restore` and `key`."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from common.admin.cli import options, output
from common.admin.cli.base import CliCommand, CliGroup
from common.admin.cli.senders import print_sender_table
from common.admin.operations import backup, keys
from common.errors import UserFacingError
from common.state.database import open_database
from common.state.paths import StatePaths

STANDARD_STREAM = Path("-")


@click.command(
    "backup",
    cls=CliCommand,
    epilog="otw-chat backup ~/otw-chat.backup\ndocker compose run --rm -T admin backup - > otw-chat.backup",
)
@click.argument("file", type=options.FILE_PATH)
def create_backup(file: Path) -> None:
    """Copy the state to a file, even while workers run.

    The copy is verified before it replaces an earlier one. It contains the conversations and
    the encrypted secrets, but not the key. `-` is standard output.
    """
    if file == STANDARD_STREAM and sys.stdout.isatty():
        raise UserFacingError("A backup is not text. Add `> FILE`, and -T after `docker compose run`.")
    paths = StatePaths.from_environment()
    if file == STANDARD_STREAM:
        backup.stream_backup(paths, sys.stdout.buffer)
        destination = "standard output"
    else:
        result = backup.create_backup(paths, file)
        output.print_line(f"Saved {result.file} ({result.bytes / 1e6:,.1f} MB).")
        destination = result.file
    for warning in backup.record_backup(paths, destination):
        output.print_warning(warning)
    output.print_note(
        f"The backup opens only with the key in {paths.key_file}. Keep a copy of that elsewhere."
    )


@click.command(
    "restore",
    cls=CliCommand,
    epilog="otw-chat restore ~/otw-chat.backup\ndocker compose run --rm -T admin restore - < otw-chat.backup",
)
@click.argument("file", type=options.FILE_PATH)
def restore_backup(file: Path) -> None:
    """Restore a backup, with the switch off.

    Stop the workers first. The file and the key are checked, and the replaced state file is kept. `-` is
    standard input.
    """
    paths = StatePaths.from_environment()
    result = _restore_from_stdin(paths) if file == STANDARD_STREAM else backup.restore_backup(paths, file)
    output.print_line("The backup is restored.")
    if result.kept:
        output.print_line(f"What it replaced is kept as {result.kept}.")
    if result.senders:
        output.print_line("These senders are paired again, even if you removed them since:")
    print_sender_table(result.senders)
    output.print_message("The switch is off. Review `otw-chat status`, then run `otw-chat on`.")


def _restore_from_stdin(paths: StatePaths) -> backup.RestoreResult:
    if sys.stdin.isatty():
        raise UserFacingError("A backup cannot be typed. Add `< FILE`, and -T after `docker compose run`.")
    # SQLite needs a regular file. It is in the state directory, because a container's /tmp is small.
    state_directory = paths.state_file.parent
    state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="piped-", dir=state_directory) as spool_directory:
        spool_path = Path(spool_directory, "standard input")
        with spool_path.open("wb") as spool_file:
            shutil.copyfileobj(sys.stdin.buffer, spool_file)
        try:
            return backup.restore_backup(paths, spool_path)
        except UserFacingError as error:
            raise UserFacingError(str(error).replace(str(spool_path), "Standard input")) from None


@click.group("key", cls=CliGroup, epilog="otw-chat key rotate")
def key_group() -> None:
    """Manage the key that encrypts the secrets."""


@key_group.command("rotate", epilog="otw-chat key rotate")
def rotate_key() -> None:
    """Encrypt every secret with a new key, even while workers run."""
    with open_database() as database:
        result = keys.rotate_key(database)
    output.print_result(f"Secrets encrypted with a new key: {result.resealed}.", result.warnings)
    output.print_note(
        f"Copy {result.key_file} again: new backups need it, and it still decrypts the old ones."
    )
