"""Scenarios that use only an installed `otw-chat`, which `run_admin(*arguments, secret="")` runs."""

import re
import shlex

from tests.support.harness import DEFAULT_LEVELS, BoundBot
from tests.support.manual import PAGES, list_shell_blocks


async def configure_bots(system, run_admin):
    """Add a provider, and a token and a binding named after each platform. Return the bots."""
    provider = system.provider
    endpoint_options = ["--kind", "openai", "--url", provider.url, "--model", "small"]
    await run_admin("provider", "add", "mine", *endpoint_options, secret=provider.api_key)
    for name, platform in system.platforms.items():
        bot = BoundBot(system, name, platform, platform.add_bot(), system.app.add_token(DEFAULT_LEVELS))
        system.bots.append(bot)
        await run_admin("token", "add", name, "--url", system.app.url, "--external", secret=bot.bearer)
        binding_options = ["--platform", name, "--token", name, "--provider", "mine"]
        await run_admin("binding", "add", name, *binding_options, secret=bot.account.credential)
    await run_admin("on")
    return system.bots


async def pair_and_approve_write(bot, run_admin):
    """Pair a user, approve a write and read it back. Return the user."""
    system, user, todo_name = bot.system, bot.create_unpaired_user(), f"check margin on {bot.name}"
    await system.wait_until(lambda: bot.account.listener_count, timeout=90)
    user.send_text(await run_admin("pair", bot.name))
    await user.wait_for_text("You are paired")

    initial_write_count = len(system.app.writes)
    user.send_text(f"add {todo_name}")
    prompt = await user.wait_for_approval_prompt()
    assert todo_name in prompt.text
    assert len(system.app.writes) == initial_write_count
    user.press_button(prompt, "Approve")
    await user.wait_for_text("Result:")
    assert system.app.writes[initial_write_count:] == [("POST", "/api/todos", {"name": todo_name})]

    user.send_text("list")
    list_reply = await user.wait_for_text("Result:")
    await system.wait_until(lambda: todo_name in list_reply.text)
    return user


async def run_documented_commands(system, run_admin, start_workers):
    """Run the `otw-chat` lines of the manual's `sh` blocks, with the fake provider for each URL and model.

    Return the paired user. docs/backup.md has a version for each installation, which the caller runs.
    """
    platform, provider = system.platforms["telegram"], system.provider
    bot = BoundBot(system, "phone", platform, platform.add_bot(), system.app.add_token(DEFAULT_LEVELS))
    system.bots.append(bot)
    secrets = {"token": bot.bearer, "provider": provider.api_key, "binding": bot.account.credential}
    page_names = ["setup", *(page.stem for page in PAGES if page.stem not in ("setup", "backup"))]
    script = "".join(block for name in page_names for block in list_shell_blocks(name))
    for line in re.findall(r"^otw-chat (.*)", script, re.MULTILINE):
        command_line, _, input_file = re.sub(r"--url \S+", f"--url {provider.url}", line).partition(" < ")
        arguments = shlex.split(command_line.replace("MODEL", "small"), comments=True)
        if arguments == ["start"]:
            await start_workers()
            user = await pair_and_approve_write(bot, run_admin)
        else:
            await run_admin(*arguments, secret="" if input_file else secrets.get(arguments[0], ""))
    return user
