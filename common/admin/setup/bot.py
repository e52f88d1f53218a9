"""The bot step: reads a credential, detects its platform, and adds a binding."""

from functools import partial

import click

from common.admin import checks
from common.admin.operations import bindings, credentials, records
from common.admin.setup import prompts
from common.admin.terminal import output
from common.errors import UserFacingError
from common.net.http import HttpClient
from common.platforms import PLATFORM_NAMES, BotInfo, get_platform, load_onboarding
from common.state.database import Database
from common.state.entities import list_names

_INSTRUCTIONS = {name: load_onboarding(name).SETUP_INSTRUCTIONS for name in PLATFORM_NAMES}


def configure_bot(database: Database, token_name: str) -> tuple[str, BotInfo]:
    """Add a binding that uses `token_name`, and return its name and its bot."""
    output.print_wrapped("Make a new bot. One that is also bound in the app would lose messages to it.")
    # A summary that asks for input comes last, next to the prompt.
    for platform_name, instructions in sorted(_INSTRUCTIONS.items(), key=lambda item: bool(item[1].steps)):
        output.print_wrapped(instructions.summary, f"      {get_platform(platform_name).title:<10}")
    return prompts.retry_until_valid(partial(_add_binding, database, token_name))


def verify_stored_bot(database: Database, binding_name: str) -> BotInfo:
    """Check the binding's credential, and ask for a replacement if the check fails."""
    binding = records.find_binding(database, binding_name)
    try:
        bot_info = _check_credential(
            binding.platform, database.load_secret(binding.secret, binding.secret_file)
        )
    except (UserFacingError, prompts.InputCancelledError) as error:
        if isinstance(error, UserFacingError):
            output.print_verdict("failed", str(error))
        return prompts.retry_until_valid(
            partial(_replace_credential, database, binding_name, binding.platform)
        )
    _print_bot(binding.platform, bot_info, binding_name)
    return bot_info


def _add_binding(database: Database, token_name: str) -> tuple[str, BotInfo]:
    platform_name, credential = credentials.parse_bot_credential(_ask_credential())
    bot_info = _check_credential(platform_name, credential.text)
    binding_name = prompts.generate_unique_name(platform_name, list_names(database, "binding"))
    bindings.add_binding(database, binding_name, credential.text, token=token_name)
    _print_bot(platform_name, bot_info, binding_name)
    return binding_name, bot_info


def _replace_credential(database: Database, binding_name: str, platform_name: str) -> BotInfo:
    _, credential = credentials.parse_bot_credential(_ask_credential(), platform_name)
    bot_info = _check_credential(platform_name, credential.text)
    bindings.update_binding(database, binding_name, secret=credential.text)
    _print_bot(platform_name, bot_info, binding_name)
    return bot_info


def _ask_credential() -> str:
    """Read a credential. Typing a platform's name instead shows that platform's steps."""
    while True:
        raw_input = prompts.ask_secret("Bot token")
        if not (instructions := _INSTRUCTIONS.get(raw_input.strip().strip("`\"'.").lower())):
            break
        prompts.print_numbered_list(
            instructions.steps or (instructions.summary, "Paste the bot's token here.")
        )
        if instructions.link:
            click.secho(f"\n{instructions.link}\n", dim=True)
    if missing_prefix := credentials.get_missing_token_prefix(raw_input):
        raw_input += prompts.ask_secret(f"Now the {missing_prefix} token")
    return raw_input


def _check_credential(platform_name: str, credential: str) -> BotInfo:
    async def check_bot(http: HttpClient) -> BotInfo:
        bot_info = await checks.check_bot(http, platform_name, credential)
        if bot_info.configuration_error:
            raise UserFacingError(bot_info.configuration_error)
        return bot_info

    return prompts.run_check_with_retry(get_platform(platform_name).title, check_bot)


def _print_bot(platform_name: str, bot_info: BotInfo, binding_name: str) -> None:
    title = get_platform(platform_name).title
    output.print_verdict("ok", f"The bot is {bot_info.name} on {title}, saved as the binding {binding_name}.")
