"""The `otw-chat` command, a thin layer over the admin operations.

Modules that load network or template libraries are imported inside their command, so that the offline
commands start quickly.
"""

import click

from common import __version__
from common.admin.cli import (
    bindings,
    config,
    lifecycle,
    maintenance,
    personas,
    providers,
    reports,
    sender_data,
    senders,
    tokens,
)
from common.admin.cli.base import RootGroup
from common.platforms import PLATFORMS

HELP_SECTIONS: dict[str, list[click.Command]] = {
    "Run": [
        lifecycle.start_workers,
        lifecycle.run_setup_wizard,
        lifecycle.turn_switch_on,
        lifecycle.turn_switch_off,
        lifecycle.open_console,
    ],
    "Inspect": [reports.show_status, reports.run_diagnostics, reports.show_audit_trail, reports.show_usage],
    "Connect": [tokens.token_group, providers.provider_group, personas.persona_group, bindings.binding_group],
    "Senders": [
        senders.issue_pairing_code,
        senders.sender_group,
        sender_data.schedule_group,
        sender_data.note_group,
    ],
    "Maintenance": [
        config.config_group,
        maintenance.create_backup,
        maintenance.restore_backup,
        maintenance.key_group,
        config.print_completion_script,
    ],
}
_PLATFORM_TITLES = f"{', '.join(platform.title for platform in PLATFORMS[:-1])} or {PLATFORMS[-1].title}"


@click.group(
    "otw-chat",
    cls=RootGroup,
    sections=HELP_SECTIONS,
    help=f"Drive OpenTraderWorld from a {_PLATFORM_TITLES} DM. Every write asks first.",
    epilog="otw-chat start\notw-chat token add --help",
)
@click.version_option(__version__, message="otw-chat %(version)s")
def main() -> None:
    """Run the subcommand that the command line names."""
