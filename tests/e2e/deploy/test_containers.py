"""compose.yaml on the real Docker Engine. It is one scenario, because building and starting are slow."""

import asyncio
import itertools
import math
import re
import shlex
import time
from collections import Counter
from contextlib import suppress

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from common.platforms import PLATFORM_NAMES
from tests.e2e.deploy.scenarios import configure_bots, pair_and_approve_write, run_documented_commands
from tests.support.docker import images
from tests.support.docker.stack import ComposeStack, find_compose_command
from tests.support.harness import SystemHarness
from tests.support.manual import list_shell_blocks
from tests.support.options import require_dependency

EXPECTED_LIBRARIES = {
    "telegram": "telegram",
    "slack": "slack_bolt slack_sdk",
    "discord": "discord",
    "admin": "",
}
MAX_ADDED_MIB = 80
TIMEOUT_SECONDS = 120
# Prints the optional libraries, the build tools, and each module that it imported without bytecode.
INVENTORY_SCRIPT = """
import importlib.util as util, os, shutil, sys
print(*filter(util.find_spec, "telegram slack_bolt slack_sdk discord pytest tests uv hatchling".split()))
print(*filter(shutil.which, ("cc", "gcc", "uv")), end="")
for name in sys.argv[1:]:
    __import__(name)
bytecode_paths = [getattr(module, "__cached__", None) for module in sys.modules.values()]
print(*(path for path in bytecode_paths if path and not os.path.exists(path)))
"""
# Finds pip's package, metadata, scripts and wheels. Only the test's base image has /wheels.
FIND_PIP_COMMAND = shlex.split(
    "find / -xdev -path /wheels -prune -o "
    "( -name pip -o -name 'pip3*' -o -name 'pip-[0-9]*' -o -name ensurepip ) -prune -print"
)
FAKE_APP_SCRIPT = """
from aiohttp import web
from tests.fakes.app.server import FakeApp
app = FakeApp()
print(app.add_token({"todos": "r"}), flush=True)
web.run_app(app.application, port=8080)
"""


@pytest.fixture
def base_image():
    if not images.is_command_successful("docker", "info"):
        pytest.skip("no Docker daemon is running")
    missing_requirement = images.find_missing_requirement() or (
        not find_compose_command() and "Docker Compose"
    )
    require_dependency(not missing_requirement, missing_requirement)
    return images.build_base_image()


@pytest.mark.timeout(1800)
async def test_container_lifecycle_from_build_to_restore(base_image, tmp_path):
    async with SystemHarness(tmp_path) as system, ComposeStack(base_image, system.environment) as stack:
        await assert_images_are_minimal(stack, base_image)
        await assert_images_have_no_pip(stack, base_image)
        await assert_idle_workers_are_hardened(stack)

        await stack.run_admin("config", "set", "rate-limit", "10000")
        bots = await configure_bots(system, stack.run_admin)
        users = [await pair_and_approve_write(bot, stack.run_admin) for bot in bots]
        await assert_second_worker_is_rejected(stack)
        await assert_restart_and_crash_lose_no_message(stack, system, users)
        await assert_workers_exit_cleanly(stack, system)
        await assert_documented_backup_restores_on_new_volumes(stack, system, users, tmp_path)
        await run_documented_commands(system, stack.run_admin, lambda: stack.run_compose("up", "-d"))

        revoked_bot = users[-1].bot
        revoked_bot.platform.revoke_credential(revoked_bot.account)
        await wait_for_health(stack, revoked_bot.name, "unhealthy")
        await stack.run_compose("stop")
        await run_documented_script(stack, list_shell_blocks("containers")[0], tmp_path)
        await assert_override_joins_app_network(stack)
        await assert_console_is_reachable_only_from_host(stack)


async def poll_until(fetch_value, description):
    """Await `fetch_value()` repeatedly, and return its first truthy result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := await fetch_value()):
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s waiting for {description}"
        await asyncio.sleep(0.5)
    return value


async def wait_for_health(stack, service, expected_status):
    container = (await stack.list_containers())[service]

    async def has_expected_status():
        return (await stack.inspect_container(container))["State"]["Health"]["Status"] == expected_status

    await poll_until(has_expected_status, f"{service} to be {expected_status}")


async def assert_images_are_minimal(stack, base_image):
    built_images = await stack.list_images()
    assert built_images.keys() == {*PLATFORM_NAMES, "admin"}
    for service, image in built_images.items():
        added_mib = images.get_image_size_mib(image) - images.get_image_size_mib(base_image)
        print(f"{service}: {added_mib:.1f} MiB over the base")
        assert added_mib <= MAX_ADDED_MIB
        modules = ["common.admin.cli"] if service == "admin" else [f"{service}_worker", "common.worker.main"]
        inventory = await stack.run_docker(
            "run", "--rm", "--network=none", image, "python", "-c", INVENTORY_SCRIPT, *modules
        )
        assert inventory == EXPECTED_LIBRARIES[service], "an unexpected library or tool, or missing bytecode"


async def assert_images_have_no_pip(stack, base_image):
    async def find_pip_files(image):
        return await stack.run_docker("run", "--rm", "--network=none", "--user=0", image, *FIND_PIP_COMMAND)

    assert await find_pip_files(base_image), "the search must detect the base image's pip"
    for service, image in (await stack.list_images()).items():
        assert await find_pip_files(image) == "", service


async def assert_idle_workers_are_hardened(stack):
    await stack.run_compose("up", "-d", "telegram")
    assert list(await stack.list_containers()) == ["telegram"]
    await stack.run_compose("up", "-d")
    containers = await stack.list_containers()
    assert containers.keys() == set(PLATFORM_NAMES)
    for service, container in containers.items():
        await wait_for_health(stack, service, "healthy")
        assert (await stack.read_log(container)).count(f"No {service} binding yet") == 1
        process_info = await stack.run_docker(
            "exec", container, "cat", "/proc/self/status", "/proc/self/mounts"
        )
        for pattern in (r"Uid:\s+10001\s", r"CapBnd:\s+0+$", r"NoNewPrivs:\s+1$", r"\S+ / \S+ ro,"):
            assert re.search(f"^{pattern}", process_info, re.M), pattern


async def assert_second_worker_is_rejected(stack):
    container, image = (await stack.list_containers())["telegram"], (await stack.list_images())["telegram"]
    options = ["--rm", "--network=none", "--volumes-from", container]
    exit_status, _, stderr = await stack.run_process(
        "docker", "run", *options, image, "python", "-m", "telegram_worker"
    )
    assert exit_status == 1
    assert "Another telegram worker already runs" in stderr


async def assert_restart_and_crash_lose_no_message(stack, system, users):
    containers = await stack.list_containers()
    restarted_user, killed_user, unaffected_user = users
    unaffected_container = containers[unaffected_user.bot.name]
    killed_container = containers[killed_user.bot.name]
    started_at = (await stack.inspect_container(unaffected_container))["State"]["StartedAt"]
    open_count = len(unaffected_user.bot.platform.get_requests("open"))
    sent_texts = {user: [] for user in users}

    def list_unanswered_texts(user):
        return [text for text in sent_texts[user] if not user.count_messages(text)]

    async def send_messages(user):
        for index in itertools.count():
            await system.wait_until(lambda: len(list_unanswered_texts(user)) < 5, timeout=240)
            sent_texts[user].append(f"{user.bot.name} {index:04}")
            user.send_text(sent_texts[user][-1])
            await asyncio.sleep(0.2)

    send_tasks = [asyncio.create_task(send_messages(user)) for user in users]
    try:
        await system.wait_until(lambda: all(len(texts) > 5 for texts in sent_texts.values()))
        # The two new workers are blocked from connecting until the third has proved independent of them.
        faults = [
            user.bot.platform.inject_fault("open", "hold", count=math.inf)
            for user in (restarted_user, killed_user)
        ]
        kill_script = "kill -9 $(cat /proc/1/task/1/children)"  # No restart policy applies to `docker kill`.
        await stack.run_process("docker", "exec", killed_container, "sh", "-c", kill_script)
        await stack.run_compose("restart", restarted_user.bot.name)
        await system.wait_until(lambda: all(fault.reached.is_set() for fault in faults), TIMEOUT_SECONDS)
        sent_count = len(sent_texts[unaffected_user])
        await system.wait_until(lambda: len(sent_texts[unaffected_user]) > sent_count + 10)
        for user in (restarted_user, killed_user):
            assert list_unanswered_texts(user)
            user.bot.platform.clear_faults()
        await system.wait_until(lambda: all(len(sent_texts[user]) > 20 for user in users), TIMEOUT_SECONDS)
    finally:
        for task in send_tasks:
            task.cancel()
    await system.wait_until(lambda: not any(map(list_unanswered_texts, users)), TIMEOUT_SECONDS)

    run_counts = Counter(
        request.messages[-1]["text"].rpartition("\n\n")[2] for request in system.provider.model_requests
    )
    for user, texts in sent_texts.items():
        assert all(run_counts[text] <= 1 for text in texts)
        # The one run that was in progress may be reported as interrupted instead of being answered.
        interrupted_texts = [
            text for text in texts if any("cut off" in reply and text in reply for reply in user.texts)
        ]
        assert len(interrupted_texts) <= (user is not unaffected_user)
        expected_texts = [text for text in texts if text not in interrupted_texts]
        # Messages that waited form one turn, and are echoed in one reply.
        echoed_texts = [
            line for reply in user.texts for line in reply.removeprefix("You said: ").splitlines()
        ]
        assert [text for text in echoed_texts if text in expected_texts] == expected_texts
    assert (await stack.inspect_container(killed_container))["RestartCount"] == 1
    assert (await stack.inspect_container(unaffected_container))["State"]["StartedAt"] == started_at
    assert len(unaffected_user.bot.platform.get_requests("open")) == open_count


async def assert_workers_exit_cleanly(stack, system):
    await stack.run_compose("stop")
    for service, container in (await stack.list_containers()).items():
        assert (await stack.inspect_container(container))["State"]["ExitCode"] == 0
        # The harness searches this file for secrets and tracebacks.
        system.workers[service].log_path.write_text(await stack.read_log(container))


async def run_documented_script(stack, script, home_directory):
    script = script.replace("docker compose", shlex.join(stack.command))
    script = script.replace("~/", shlex.quote(f"{home_directory}/"))  # Docker needs the real HOME.
    exit_status, _, stderr = await stack.run_process("sh", "-ec", script)
    assert exit_status == 0, stderr


async def assert_documented_backup_restores_on_new_volumes(stack, system, users, directory):
    exit_status, _, stderr = await stack.run_service("admin", "backup", "/tmp/lost")
    assert (exit_status, "backup - > FILE" in stderr) == (1, True), stderr
    await run_documented_script(stack, list_shell_blocks("backup", "Back up")[1], directory)
    await stack.run_compose("down", "--volumes")
    await run_documented_script(stack, list_shell_blocks("backup", "Restore")[1], directory)
    for user in users:
        await system.wait_until(lambda account=user.bot.account: account.listener_count, TIMEOUT_SECONDS)
        user.send_text("restored")
        await user.wait_for_text("You said: restored")


async def assert_override_joins_app_network(stack):
    network = app_container = f"{stack.project}-app"
    await stack.run_docker("network", "create", "--internal", network)
    try:
        options = [
            *("--name", app_container, "--network", network, "--network-alias", "core", "--user", "0"),
            *("--volume", f"{images.ROOT / 'tests'}:/source/tests:ro", "--workdir", "/source"),
        ]
        admin_image = (await stack.list_images())["admin"]
        await stack.run_docker("run", "-d", *options, admin_image, "python", "-uc", FAKE_APP_SCRIPT)

        async def match_startup_log():
            return re.search(r"(otw_mcp_\w+).*Running on", await stack.read_log(app_container), re.S)

        bearer = (await poll_until(match_startup_log, "the app"))[1]
        stack.compose_files.append(images.ROOT / "deploy/compose.app-network.yaml")
        stack.environment["OTW_CHAT_APP_NETWORK"] = network
        del stack.environment["OTW_CHAT_APP_URL"]
        exit_status, _, stderr = await stack.run_service(
            "admin", "token", "add", "app-network", stdin=b"otw_mcp_" + b"0" * 64
        )
        assert exit_status == 1, f"only the app can reject this well-formed token: {stderr}"
        assert "http://core:8080/api/mcp" in await stack.run_admin(
            "token", "add", "app-network", secret=bearer
        )
    finally:
        await stack.run_process("docker", "rm", "--force", app_container)
        await stack.run_docker("network", "rm", network)


async def assert_console_is_reachable_only_from_host(stack):
    network = container = f"{stack.project}-console"  # Docker publishes no port from an internal network.
    stack.environment |= {"OTW_CHAT_APP_NETWORK": network, "OTW_CHAT_CONSOLE_PORT": str(unused_port())}
    await stack.run_docker("network", "create", network)
    try:
        await stack.run_compose("run", "-d", "--name", container, "--service-ports", "admin", "console")
        port = stack.environment["OTW_CHAT_CONSOLE_PORT"]
        assert await stack.run_docker("port", container) == f"{port}/tcp -> 127.0.0.1:{port}"

        async def fetch_stylesheet():
            with suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"http://127.0.0.1:{port}/static/layout.css") as response:
                    return response.status

        assert await poll_until(fetch_stylesheet, "the console") == 200
        script = (
            f"import http.client; client = http.client.HTTPConnection('{container}', {port});"
            f"client.request('GET', '/static/layout.css', headers={{'Host': '127.0.0.1:{port}'}});"
            "print(client.getresponse().status)"
        )
        admin_image = (await stack.list_images())["admin"]
        assert (
            await stack.run_docker("run", "--rm", "--network", network, admin_image, "python", "-c", script)
            == "403"
        )
    finally:
        await stack.run_process("docker", "rm", "--force", container)
        await stack.run_docker("network", "rm", network)
