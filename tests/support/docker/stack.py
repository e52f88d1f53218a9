"""Runs compose.yaml on the real Docker Engine, as a temporary Compose project."""

import asyncio
import json
import os
import secrets
import tempfile
from subprocess import PIPE

from common.platforms import PLATFORM_NAMES
from tests.support.docker.images import ROOT, is_command_successful

SERVICES = (*PLATFORM_NAMES, "admin")


def find_compose_command():
    candidates = (["docker", "compose"], ["docker-compose"])
    return next((command for command in candidates if is_command_successful(*command, "version")), None)


class ComposeStack:
    """An async context manager that builds the images, and removes the whole project on exit."""

    def __init__(self, base_image, environment):
        self.project = f"otw-chat-test-{secrets.token_hex(4)}"
        self.compose_files = [ROOT / "compose.yaml"]
        self.environment = {
            **{key: value for key, value in environment.items() if not key.startswith("COMPOSE_")},
            "OTW_CHAT_BASE_IMAGE": base_image,
            "COMPOSE_PROJECT_NAME": self.project,
        }
        self._empty_env_file = tempfile.NamedTemporaryFile()  # noqa: SIM115  Overrides the checkout's .env.
        self.command = [*find_compose_command(), "--env-file", self._empty_env_file.name]

    async def __aenter__(self):
        try:
            for service in SERVICES:  # Sequentially, so that each build reuses the shared layers.
                await self.run_compose("--profile", "admin", "build", "--force-rm", service)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        await self.run_compose("--profile", "admin", "down", "--volumes", "--timeout", "0")
        if images := await self.list_images():
            # Untagged layers stay, as the next build's cache.
            await self.run_docker("rmi", "--no-prune", *images.values())
        self._empty_env_file.close()

    async def run_process(self, *command, stdin=b""):
        """Return the exit status, the standard output as bytes, and the standard error."""
        environment = self.environment | {"COMPOSE_FILE": os.pathsep.join(map(str, self.compose_files))}
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment, cwd=ROOT
        )
        try:
            stdout, stderr = await process.communicate(stdin)
        except BaseException:
            process.kill()
            await process.wait()
            raise
        return process.returncode, stdout, stderr.decode()

    async def _run_checked(self, *command, **options):
        exit_status, stdout, stderr = await self.run_process(*command, **options)
        assert exit_status == 0, (
            f"{command} failed:\n{stdout[-3000:].decode(errors='replace')}{stderr[-3000:]}"
        )
        return stdout

    async def run_docker(self, *arguments):
        return (await self._run_checked("docker", *arguments)).decode().strip()

    async def run_compose(self, *arguments, stdin=b""):
        return await self._run_checked(*self.command, *arguments, stdin=stdin)

    async def run_service(self, *arguments, stdin=b""):
        """Run `docker compose run`, which may fail, and return what `run_process` returns."""
        return await self.run_process(*self.command, "run", "--rm", "-T", *arguments, stdin=stdin)

    async def run_admin(self, *arguments, secret=""):
        stdout = await self.run_compose("run", "--rm", "-T", "admin", *arguments, stdin=secret.encode())
        return stdout.decode().strip()

    async def list_images(self):
        """Return the image names by service. The separator after the project is _ in Compose 1, else -."""
        names = await self.run_docker("images", "--format", "{{.Repository}}", f"{self.project}*")
        return {name[len(self.project) + 1 :]: name for name in names.split()}

    async def list_containers(self):
        """Return the container ids by service."""
        project_filter = f"label=com.docker.compose.project={self.project}"
        row_format = '{{.Label "com.docker.compose.service"}} {{.ID}}'
        rows = await self.run_docker("ps", "--all", "--filter", project_filter, "--format", row_format)
        return dict(map(str.split, rows.splitlines()))

    async def inspect_container(self, container):
        return json.loads(await self.run_docker("inspect", container))[0]

    async def read_log(self, container):
        _, stdout, stderr = await self.run_process("docker", "logs", container)
        return stdout.decode() + stderr
