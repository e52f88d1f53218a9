"""A baseline bot and a real worker on the same fake servers, and the functions that time them.

Times come from the fake servers' timestamps, so they exclude the harness's own polling.
"""

import asyncio
import itertools
import re
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from common.platforms import get_platform
from common.worker.supervisor import POLL_INTERVAL_SECONDS
from tests.support.harness import TIMEOUT_SECONDS, BoundBot, ChatUser, SystemHarness, WorkerProcess

IDLE_POLL_INTERVAL_SECONDS = 0.005
IDLE_CPU_PERIOD_SECONDS = 20
_message_numbers = itertools.count(1)


@dataclass(frozen=True)
class BenchmarkConfig:
    platforms: tuple
    is_quick: bool

    @property
    def idle_seconds(self):
        return 2 if self.is_quick else IDLE_CPU_PERIOD_SECONDS

    def get_sample_count(self, full_count):
        return max(1, full_count // 8) if self.is_quick else full_count


class CompetitorProcess(WorkerProcess):
    """A program other than otw-chat that answers a bot's DMs."""

    def __init__(self, system, name, command, environment, cwd):
        super().__init__(system, name)
        self.command, self.environment, self.cwd = command, environment, cwd

    async def start(self):
        with self.log_path.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *self.command, env=self.environment, cwd=self.cwd, stdout=log, stderr=log
            )


@dataclass(eq=False)
class BenchmarkTarget:
    """A process under measurement, and a user who sends it messages."""

    worker: WorkerProcess
    user: ChatUser

    @property
    def server(self):
        return self.user.bot.platform

    @property
    def cpu_seconds(self):
        # Linux's id for another process's CPU clock. psutil's resolution is only 10 ms.
        return time.clock_gettime(~self.worker.process.pid << 3 | 2)

    @property
    def memory(self):
        return psutil.Process(self.worker.process.pid).memory_full_info()

    @property
    def peak_rss_bytes(self):
        status_text = Path(f"/proc/{self.worker.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status_text)[1]) * 1024

    @property
    def child_cpu_seconds(self):
        """The CPU time of the child processes that have ended, to 10 ms."""
        cpu_times = psutil.Process(self.worker.process.pid).cpu_times()
        return cpu_times.children_user + cpu_times.children_system

    def format_command(self, name):
        return get_platform(self.server.name).command_prefix + name

    async def wait_until(self, condition):
        try:
            return await self.server.wait_until(condition, TIMEOUT_SECONDS * 2)
        except TimeoutError:
            diagnostics = self.user.bot.system.format_diagnostics()
            raise TimeoutError(f"timed out: {diagnostics}\n{self.worker.log}") from None

    async def wait_until_listening(self):
        await self.wait_until(lambda: self.user.bot.account.listener_count)

    async def wait_until_disconnected(self):
        await self.wait_until(lambda: not self.user.bot.account.listener_count)

    async def wait_for_text(self, expected_text, since):
        """Return the time of the first send or edit after `since` that contains `expected_text`."""

        def find_timestamp():
            versions = (version for message in self.user.messages[-3:] for version in message.versions)
            matches = (
                timestamp for timestamp, text in versions if timestamp > since and expected_text in text
            )
            return min(matches, default=None)

        return await self.wait_until(find_timestamp)

    async def wait_until_cpu_idle(self):
        process, cpu_seconds = psutil.Process(self.worker.process.pid), None
        while cpu_seconds != (cpu_seconds := self.cpu_seconds) or process.status() != psutil.STATUS_SLEEPING:
            await asyncio.sleep(IDLE_POLL_INTERVAL_SECONDS)

    async def wait_until_idle(self):
        """Wait for the work that follows an answer, so that it counts in this sample and not the next."""
        await self.wait_until_listening()
        await self.user.wait_until_idle()
        await self.wait_until_cpu_idle()

    async def measure_exchange(self, text=None, expected_text=None):
        """Time one DM and its answer. By default `text` is a unique one, which the model echoes."""
        text = text or f"hello {next(_message_numbers)}"
        action_count, cpu_seconds, started_at = (
            len(self.user.reactions),
            self.cpu_seconds,
            time.perf_counter(),
        )
        self.user.send_text(text)
        answered_at = await self.wait_for_text(expected_text or f"You said: {text}", started_at)
        await self.wait_until_idle()
        first_action_at, _ = self.user.reactions[action_count]
        return {
            "started_at": started_at,
            "typing": first_action_at - started_at,
            "answer": answered_at - started_at,
            "cpu": self.cpu_seconds - cpu_seconds,
        }

    async def measure_job(self, send_input):
        """Time the job that `send_input()` starts, up to its last output, with its child processes."""
        user, cpu_seconds = self.user, self.cpu_seconds + self.child_cpu_seconds
        message_count, started_at = len(user.messages), time.perf_counter()
        send_input()
        await self.wait_until(lambda: len(user.messages) > message_count)
        await self.wait_until_idle()
        messages = user.messages[message_count:]
        assert not any("⚠️" in message.text for message in messages), user.texts[message_count:]
        return {
            "answer": max(message.versions[-1][0] for message in messages) - started_at,
            "cpu": self.cpu_seconds + self.child_cpu_seconds - cpu_seconds,
        }

    async def measure_restart(self):
        """Time a stop, and a start up to the first answer.

        The DM is sent as soon as the bot listens, because a baseline bot does not fetch missed messages.
        """
        stop_requested_at = time.perf_counter()
        await self.worker.stop()
        stop_seconds = time.perf_counter() - stop_requested_at
        await self.wait_until_disconnected()
        started_at = time.perf_counter()
        await self.worker.start()
        await self.wait_until_listening()
        exchange = await self.measure_exchange()
        return {"stop": stop_seconds, "restart": exchange["started_at"] + exchange["answer"] - started_at}


class BenchmarkHarness(SystemHarness):
    async def __aenter__(self):
        await super().__aenter__()
        # The first start of each process writes any missing bytecode, and is never timed.
        self.extra_environment["PYTHONDONTWRITEBYTECODE"] = ""
        self.provider.api_key = ""
        self.provider.models.append("baseline")
        self.set_setting("daily-tokens", 0)
        self.levels = dict.fromkeys(self.app.modules, "rwd")  # Full access gives the longest prompt.
        return self

    def get_baseline_variables(self, bot):
        return {"OTW_BENCH_BOT_CREDENTIAL": bot.account.credential, "OTW_BENCH_MODEL_URL": self.provider.url}

    def create_unbound_bot(self, platform, name):
        """Return a bot that has an account on `platform`, but no binding and no token."""
        server = self.platforms[platform]
        return BoundBot(self, name, server, server.add_bot(), "")

    async def start_product(self, platform):
        target = BenchmarkTarget(self.workers[platform], await self.create_owner(platform, self.levels))
        await target.wait_until_idle()
        return target

    async def start_baseline(self, platform):
        user = self.create_unbound_bot(platform, f"baseline-{platform}").create_unpaired_user()
        command = [sys.executable, "-m", f"tests.bench.baseline_{platform}"]
        environment = self.environment | self.get_baseline_variables(user.bot)
        return await self.start_competitor(user, command, environment, self.cwd)

    async def start_competitor(self, user, command, environment, cwd):
        worker = CompetitorProcess(self, user.bot.name, command, environment, cwd)
        self._stack.push_async_callback(worker.kill)
        target = BenchmarkTarget(worker, user)
        await worker.start()
        await target.wait_until_listening()
        return target

    async def start_targets(self, platform):
        """Start the baseline and the product, and warm each up with one exchange."""
        targets = await self.start_baseline(platform), await self.start_product(platform)
        for target in targets:
            await target.measure_exchange()
        return targets

    def insert_sender(self, bot):
        """Return a paired user, without the notice that pairing sends to every other sender."""
        user = bot.create_unpaired_user()
        binding_id = self.database.fetch_value("SELECT id FROM bindings WHERE name = ?", bot.name)
        self.database.insert_row(
            "senders", binding_id=binding_id, user=user.id, name="Owner", paired_at=time.time()
        )
        return user

    def _check_invariants(self):
        """Reject a run with a violation or a traceback. Only the tests search for leaked secrets."""
        for server in self.servers:
            assert not server.violations, server.violations
        for worker in self.workers.values():
            assert "Traceback" not in worker.log, worker.log[-4000:]


def create_temporary_directory():
    return TemporaryDirectory(prefix="otw-chat-bench-")


@asynccontextmanager
async def open_harness(*platforms):
    with create_temporary_directory() as directory:
        async with BenchmarkHarness(directory, platforms) as system:
            yield system


async def sample_interleaved(sample_count, *samplers, aggregate=median):
    """Call `samplers` in alternating order, and return for each the `aggregate` of every key it returned."""
    all_samples = [[] for _ in samplers]
    for round_index in range(sample_count):
        for samples, sampler in list(zip(all_samples, samplers, strict=True))[
            :: -1 if round_index % 2 else 1
        ]:
            samples.append(await sampler())
    return [
        {key: aggregate(sample[key] for sample in samples) for key in samples[0]} for samples in all_samples
    ]


async def measure_idle_cpu(targets, duration_seconds):
    """Return the CPU seconds of each target over one shared period, scaled to IDLE_CPU_PERIOD_SECONDS."""
    await asyncio.sleep(
        POLL_INTERVAL_SECONDS + 0.2
    )  # Until each worker has applied the harness's last commit.
    initial_seconds = [target.cpu_seconds for target in targets]
    await asyncio.sleep(duration_seconds)
    return [
        (target.cpu_seconds - initial) * IDLE_CPU_PERIOD_SECONDS / duration_seconds
        for target, initial in zip(targets, initial_seconds, strict=True)
    ]
