import pytest

from tests.support.cli_host import CLI_COMMAND, CliHost
from tests.support.harness import SystemHarness
from tests.support.terminal import Terminal


@pytest.fixture
def empty_host(tmp_path):
    return CliHost(tmp_path)


@pytest.fixture
def host(empty_host):
    """Return a host with the token `desk`, the provider `local` and the Telegram binding `phone`."""
    return empty_host.seed_state()


@pytest.fixture
async def system(tmp_path):
    """Yield a harness with every platform. A fake server is its proxy, so no real service is reached."""
    async with SystemHarness(tmp_path) as system:
        system.extra_environment |= {"TZ": "Europe/Paris", "HTTPS_PROXY": system.provider.origin}
        yield system


@pytest.fixture
def start_terminal():
    """Yield a function that starts a `Terminal` with the environment of a `CliHost` or a `SystemHarness`."""
    terminals = []

    def start_command(host_or_system, command_line="setup", command=CLI_COMMAND):
        terminals.append(Terminal([*command, *command_line.split()], host_or_system.environment))
        return terminals[-1]

    yield start_command
    for terminal in terminals:
        terminal.child.close(force=True)
