"""Compared with Hermes Agent, on Telegram

The fake servers and all three bots run in a network namespace that has only a loopback interface.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
from dataclasses import asdict, replace
from importlib.metadata import distributions
from pathlib import Path

from tests.bench import install_size, single_binding
from tests.bench.harness import (
    BenchmarkConfig,
    BenchmarkHarness,
    create_temporary_directory,
    measure_idle_cpu,
)
from tests.bench.results import BenchmarkSkippedError, Measurement
from tests.fakes.provider.server import FakeProvider
from tests.support.docker.images import ROOT, is_command_successful, run_command

HERMES_VENV_VARIABLE = "OTW_CHAT_BENCH_HERMES"
UNSHARE_COMMAND = "unshare", "--net", "--map-root-user"
PRODUCT_COLUMN = "otw-chat"


async def run_section(config):
    venv_path = Path(os.environ.get(HERMES_VENV_VARIABLE, "")).resolve()
    if not (venv_path / "bin/hermes").exists():
        raise BenchmarkSkippedError(
            f"{HERMES_VENV_VARIABLE} must name a virtual environment with Hermes Agent (docs/performance.md)."
        )
    if not is_command_successful(*UNSHARE_COMMAND, "ip", "link", "set", "lo", "up"):
        raise BenchmarkSkippedError(
            "it requires `unshare`, `ip` and permission to create a network namespace."
        )
    output = run_command(
        *UNSHARE_COMMAND, sys.executable, "-m", __name__, venv_path, int(config.is_quick), cwd=ROOT
    )
    with create_temporary_directory() as directory:
        baseline_bytes, product_bytes = install_size.measure_install_sizes(Path(directory), "telegram")
    sizes = {
        PRODUCT_COLUMN: product_bytes,
        _get_hermes_column(venv_path): install_size.get_directory_size(venv_path),
    }
    return [
        *(Measurement(**fields) for fields in json.loads(output)),
        *(Measurement("Installed", column, size, "MiB", baseline_bytes) for column, size in sizes.items()),
    ]


def _get_hermes_column(venv_path):
    [distribution] = distributions(
        name="hermes-agent", path=list(map(str, venv_path.glob("lib/*/site-packages")))
    )
    return f"Hermes Agent {distribution.version}"


class LenientProvider(FakeProvider):
    """Reads only the last message, so that it rejects none of a competitor's options."""

    async def create_completion_response(self, request, model_request):
        body = model_request.body = {
            key: model_request.body.get(key) for key in ("model", "stream", "messages")
        }
        body["messages"] = [{"role": "user", "content": body["messages"][-1]["content"]}]
        return await super().create_completion_response(request, model_request)


class Comparison(BenchmarkHarness):
    def __init__(self, directory, app=None):
        super().__init__(directory, ["telegram"], app=app)
        responder, self.provider = self.provider.responder, LenientProvider()
        self.provider.responder = responder

    async def start_hermes(self, venv_path, provider_url=None, extra_config=None):
        """Start Hermes Agent with its defaults, but without downloads and model-generated titles."""
        home, telegram = self.directory / "hermes", self.platforms["telegram"]
        home.mkdir()
        # Without a fallback address it resolves Telegram's. This one is disabled below, and never used.
        unused_address = "100.64.0.1"
        base_url = provider_url or self.provider.url
        model = {"provider": "custom", "default": "small", "base_url": base_url, "api_key": "any"}
        config = {
            "model": model | {"context_length": 200_000},
            "platforms": {
                "telegram": {
                    "extra": {"base_url": f"{telegram.origin}/bot", "fallback_ips": [unused_address]}
                }
            },
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "model_catalog": {"enabled": False},
            "auxiliary": {"title_generation": {"enabled": False}},
        }
        (home / "config.yaml").write_text(json.dumps(config | (extra_config or {})))
        (home / "models_dev_cache.json").write_text('{"none": {}}')
        user = self.create_unbound_bot("telegram", "hermes").create_unpaired_user()
        environment = {
            "PATH": os.defpath,
            **dict.fromkeys(("HOME", "HERMES_HOME"), str(home)),
            # A request for any other address goes to a closed port.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9"),
            "NO_PROXY": f"127.0.0.1,{unused_address}",
            "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1",
            "TELEGRAM_BOT_TOKEN": user.bot.account.credential,
            **dict.fromkeys(("TELEGRAM_ALLOWED_USERS", "TELEGRAM_HOME_CHANNEL"), user.id),
        }
        return await self.start_competitor(
            user, [venv_path / "bin/hermes", "gateway", "run"], environment, home
        )


async def run_comparison(venv_path, config):
    with create_temporary_directory() as directory:
        async with Comparison(directory) as system:
            targets = (
                await system.start_baseline("telegram"),
                await system.start_product("telegram"),
                await system.start_hermes(venv_path),
            )
            baseline_result, *results = await single_binding.measure_targets(
                system, targets, config, restart_count=3
            )
            _, *idle_cpu = await measure_idle_cpu(targets, config.idle_seconds)
            # The rules on previews and markup do not bind a competitor. `headline` applies them to otw-chat.
            system.platforms["telegram"].violations.clear()
    measurements, columns = [], (PRODUCT_COLUMN, _get_hermes_column(venv_path))
    for column, result, cpu_seconds in zip(columns, results, idle_cpu, strict=True):
        measurements += [
            replace(measurement, max_ratio=None, max_value=None)
            for measurement in single_binding.compare_results(column, baseline_result, result)
        ]
        measurements.append(Measurement("CPU in 20 idle seconds", column, cpu_seconds, "ms"))
    return measurements


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(
            "A competitor runs only where loopback is the only interface. Use `python -m tests.bench peers`."
        )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    config = BenchmarkConfig(("telegram",), is_quick=sys.argv[2] == "1")
    measurements = asyncio.run(run_comparison(Path(sys.argv[1]), config))
    print(json.dumps([asdict(measurement) for measurement in measurements]))


if __name__ == "__main__":
    main()
