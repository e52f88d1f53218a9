"""Installed, one platform

A fresh environment from the lock file, with bytecode. The baseline's has only the platform's library, aiohttp
and sqlite-utils.
"""

import sys
from pathlib import Path

from tests.bench.harness import create_temporary_directory
from tests.bench.results import MIB, Measurement
from tests.support.docker.images import ROOT, run_command

MAX_INSTALL_BYTES = 60 * MIB
PLATFORM_PACKAGES = {"telegram": "python-telegram-bot", "slack": "slack-bolt", "discord": "discord.py"}


async def run_section(config):
    measurements = []
    with create_temporary_directory() as directory:
        for platform in config.platforms:
            baseline_bytes, product_bytes = measure_install_sizes(Path(directory), platform)
            measurements.append(
                Measurement(
                    "Size of all files",
                    platform,
                    product_bytes,
                    "MiB",
                    baseline_bytes,
                    max_value=MAX_INSTALL_BYTES,
                )
            )
    return measurements


def measure_install_sizes(directory, platform):
    """Install the baseline and the product under `directory`, and return their sizes in bytes."""
    pins_path = directory / "pins.txt"
    pins_path.write_text(
        _run_uv("export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes", "--extra", platform)
    )
    baseline_packages = PLATFORM_PACKAGES[platform], "aiohttp", "sqlite-utils"
    return (
        _measure_install(directory / f"baseline-{platform}", "--constraints", pins_path, *baseline_packages),
        _measure_install(directory / platform, "--no-deps", "--requirements", pins_path, ROOT),
    )


def get_directory_size(directory):
    paths = directory.rglob("*")
    return sum(path.lstat().st_size for path in paths if path.is_file() and not path.is_symlink())


def _measure_install(venv_path, *install_arguments):
    _run_uv("venv", "--python", sys.executable, venv_path)
    _run_uv("pip", "install", "--python", venv_path, "--compile-bytecode", *install_arguments)
    return get_directory_size(venv_path)


def _run_uv(*arguments):
    return run_command(sys.executable, ROOT / "run", "uv", *arguments)
