"""Installation without containers. Each method installs from a fresh clone and runs outside it."""

import asyncio
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from common.platforms import PLATFORM_NAMES
from tests.e2e.deploy.scenarios import configure_bots, pair_and_approve_write
from tests.support.docker.images import ROOT, run_command
from tests.support.harness import SystemHarness

pytestmark = pytest.mark.timeout(600)


def run_uv(*arguments, **options):
    return run_command(sys.executable, ROOT / "run", "uv", *arguments, **options)


@pytest.fixture
def clone(tmp_path):
    """Return a new repository with this checkout's unignored files, including uncommitted changes."""
    directory = tmp_path / "a clone"
    for name in run_command("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name, follow_symlinks=False)
    git_environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    author_options = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author_options, "commit", "-m", "Copy"]):
        run_command("git", *command, cwd=directory, env=git_environment)
    return directory


def install_package(requirement, clone, directory):
    """Install with the locked versions, so that a dependency's new release cannot fail the test."""
    constraints_file = directory.with_name("pins.txt")
    constraints_file.write_text(
        run_uv("export", "--frozen", "--all-extras", "--no-dev", "--no-emit-project", "--no-hashes")
    )
    run_uv("venv", "--python", sys.executable, directory)
    run_uv("pip", "install", "--python", directory, "--constraints", constraints_file, requirement)
    shutil.rmtree(clone)
    return directory / "bin/otw-chat"


async def run_happy_path(executable, directory, platforms):
    async with SystemHarness(directory / "system", platforms) as system:
        system.cwd = directory

        async def run_admin(*arguments, secret=""):
            options = {"input": secret, "env": system.environment, "cwd": directory}
            return await asyncio.to_thread(run_command, executable, *arguments, **options)

        bots = await configure_bots(system, run_admin)
        supervisor = system.workers[platforms[0]]
        supervisor.command = [executable, "start"]
        await supervisor.start()
        for bot in bots:
            await pair_and_approve_write(bot, run_admin)
        assert await supervisor.stop() == 0


async def test_wheel_passes_happy_path_on_every_platform(clone, tmp_path):
    run_uv("build", "--out-dir", tmp_path / "dist", clone)  # The wheel is built from the source distribution.
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    wheel_files = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert wheel_files == set(
        run_command("git", "ls-files", "common", ":(glob)*_worker.py", cwd=clone).split()
    )
    await run_happy_path(install_package(f"{wheel}[all]", clone, tmp_path / "venv"), tmp_path, PLATFORM_NAMES)


async def test_git_install_with_one_extra_passes_happy_path(clone, tmp_path):
    executable = install_package(f"otw-chat[telegram] @ git+{clone.as_uri()}", clone, tmp_path / "venv")
    installed_names = {path.name for path in (tmp_path / "venv").glob("lib/*/site-packages/*")}
    assert installed_names & {"telegram", "slack_bolt", "slack_sdk", "discord"} == {"telegram"}
    await run_happy_path(executable, tmp_path, ["telegram"])


def test_run_needs_only_python_and_works_from_any_directory(clone, tmp_path):
    bin_directory, home_directory, working_directory = (tmp_path / name for name in ("bin", "home", "work"))
    for directory in (bin_directory, home_directory, working_directory, working_directory / "tests"):
        directory.mkdir()
    (bin_directory / "python3").symlink_to(Path(sys.executable).resolve())
    (working_directory / "tests/__init__.py").write_text(
        "raise SystemExit('imported from the current directory')"
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("OTW_", "XDG_"))}
    run_options = {
        "env": environment | {"HOME": str(home_directory), "PATH": str(bin_directory)},
        "cwd": working_directory,
    }

    assert "Saved" in run_command(clone / "run", "backup", "my.backup", **run_options)
    assert (working_directory / "my.backup").exists()
    assert not list((clone / ".venv/bin").glob("pytest"))
    run_command(clone / "run", "uv", "sync", "--frozen", "--no-dev", **run_options)  # It removes the extras.
    assert "• milk" in run_command(clone / "run", "demo", input="add milk\nyes\n/todos\n", **run_options)

    shutil.rmtree(clone / ".tools")  # Once set up, a command needs neither uv nor the network.
    result = subprocess.run([clone / "run", "pair", "nobody"], capture_output=True, text=True, **run_options)
    assert result.returncode == 1
    assert "no binding" in result.stderr
    assert not (clone / ".tools").exists()
    assert not run_command("git", "status", "--porcelain", cwd=clone)
