"""`otw-chat start`, with real workers. Their platforms are unreachable, so they keep reconnecting."""

import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from common.admin.operations import bindings, tokens
from tests.support.cli_host import BOT_CREDENTIALS, UNREACHABLE_URL, build_cli_without
from tests.support.harness import wait_until


class SupervisorProcess:
    def __init__(self, host, process, log_path):
        self.host, self.process, self.log_path = host, process, log_path
        self.observed_children = set()

    def find_worker(self, platform):
        """Return the worker process of `platform` if it holds its lock, else None."""
        children = psutil.Process(self.process.pid).children()
        self.observed_children.update(children)
        for child in children:
            with suppress(psutil.Error):
                if child.cmdline()[-1:] == [f"{platform}_worker"] and self.host.paths.is_worker_running(
                    platform
                ):
                    return child
        return None

    async def wait_for_worker(self, platform):
        return await wait_until(lambda: self.find_worker(platform), self.log_path.read_text)

    async def wait_for_log_text(self, text):
        await wait_until(lambda: text in self.log_path.read_text(), self.log_path.read_text)

    async def wait_for_children_to_exit(self):
        await wait_until(lambda: not any(map(is_alive, self.observed_children)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def start_supervisor(host, *platforms):
    log_path = host.directory / "log"
    with log_path.open("w") as log_file:
        process = subprocess.Popen(
            [*host.command, "start", *platforms],
            env=host.environment,
            stdin=subprocess.DEVNULL,
            stderr=log_file,
        )
    try:
        yield SupervisorProcess(host, process, log_path)
    finally:
        process.terminate()
        process.wait()
    assert "Traceback" not in log_path.read_text()


def add_slack_binding(host):
    with host.open_database() as database:
        tokens.add_token(database, "office", "another-token", url=UNREACHABLE_URL, is_external=True)
        bindings.add_binding(database, "work", BOT_CREDENTIALS["slack"], token="office")


async def test_supervisor_restarts_workers_and_follows_the_platforms_in_use(host):
    with start_supervisor(host) as supervisor:
        first_worker = await supervisor.wait_for_worker("telegram")
        await supervisor.wait_for_log_text("The switch is off")
        assert "already runs" in host.run_failing("start")
        first_worker.kill()
        await supervisor.wait_for_log_text("The telegram worker ended by signal 9. It starts again in 1 s.")
        (await supervisor.wait_for_worker("telegram")).kill()
        await supervisor.wait_for_log_text("It starts again in 2 s.")

        with host.paths.hold_worker_lock("slack"):
            add_slack_binding(host)
            await supervisor.wait_for_worker("telegram")
        slack_worker = await supervisor.wait_for_worker("slack")
        assert "slack worker ended" not in supervisor.log_path.read_text()
        host.run_ok("binding remove phone")
        await supervisor.wait_for_log_text("Stopped the telegram worker")
        assert (supervisor.find_worker("telegram"), supervisor.find_worker("slack")) == (None, slack_worker)


@pytest.mark.parametrize(
    ("signal_number", "expected_status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)]
)
async def test_no_worker_outlives_the_supervisor(host, signal_number, expected_status):
    add_slack_binding(host)
    with start_supervisor(host, "Telegram") as supervisor:
        await supervisor.wait_for_worker("telegram")
        supervisor.process.send_signal(signal_number)
        assert supervisor.process.wait() == expected_status
        await supervisor.wait_for_children_to_exit()
    assert "slack" not in supervisor.log_path.read_text()


async def test_supervisor_exits_when_a_newer_release_migrates_the_state_file(host):
    with start_supervisor(host) as supervisor:
        await supervisor.wait_for_worker("telegram")
        with host.open_database() as database:
            database.execute_sql("PRAGMA user_version = 99")
        assert supervisor.process.wait() == 1
        await supervisor.wait_for_log_text("newer otw-chat")
        await supervisor.wait_for_children_to_exit()


async def test_missing_extra_is_reported_and_blocks_no_other_platform(host):
    add_slack_binding(host)
    host.command = build_cli_without("slack", host.directory)
    assert "otw-chat[slack]" in host.run_failing("start slack")
    with start_supervisor(host) as supervisor:
        await supervisor.wait_for_log_text("otw-chat[slack]")
        await supervisor.wait_for_worker("telegram")
