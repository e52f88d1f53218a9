"""The manual's commands, in an empty home directory. test_containers.py runs them under Compose."""

import asyncio
import os
import shutil
import sysconfig

from tests.e2e.deploy.scenarios import run_documented_commands
from tests.support.docker.images import run_command
from tests.support.harness import SystemHarness
from tests.support.manual import list_shell_blocks

PATH_VARIABLES = ("OTW_CHAT_STATE", "OTW_CHAT_KEY_FILE", "XDG_DATA_HOME", "XDG_CONFIG_HOME")


async def test_manual_from_setup_to_restore_on_a_new_machine(tmp_path):
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    async with SystemHarness(tmp_path, ["telegram"]) as system:
        system.extra_environment = dict.fromkeys(PATH_VARIABLES, "") | {
            "HOME": str(home_directory),
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        }
        supervisor = system.workers["telegram"]
        supervisor.command = ["otw-chat", "start"]

        async def run_process(*command, secret=""):
            return await asyncio.to_thread(run_command, *command, input=secret, env=system.environment)

        async def run_admin(*arguments, secret=""):
            return await run_process("otw-chat", *arguments, secret=secret)

        async def run_backup_section(heading):
            await run_process("sh", "-ec", list_shell_blocks("backup", heading)[0])

        user = await run_documented_commands(system, run_admin, supervisor.start)
        await run_backup_section("Rotate the key")
        await run_backup_section("Back up")
        assert await supervisor.stop() == 0
        for name in (".local", ".config"):
            shutil.rmtree(home_directory / name)
        await run_backup_section("Restore")
        assert user.id in await run_admin("sender", "list")
