"""How to create a Discord bot, and the live check of its token."""

from common.adapter import BotConfigurationError
from common.net.http import HttpClient
from common.platforms.api import request_json
from common.platforms.types import BotInfo, SetupInstructions
from common.tasks import gather_pair

SETUP_INSTRUCTIONS = SetupInstructions(
    "New Application, then Bot > Reset Token, at https://discord.com/developers/applications"
)
_INVALID_TOKEN_MESSAGE = "Discord refuses the bot token. Reset it on the Developer Portal's Bot page."
_INTERACTIONS_URL_MESSAGE = (
    "Button presses go to this bot's Interactions Endpoint URL. "
    "Clear it in the Developer Portal, under General Information."
)


async def fetch_bot_info(http: HttpClient, origin: str, credential: str) -> BotInfo:
    """Verify the token and detect an interactions endpoint, without starting a gateway session."""
    headers = {"Authorization": f"Bot {credential}", "User-Agent": "DiscordBot (otw-chat, 1)"}
    bot_response, application_response = await gather_pair(
        request_json(http, "GET", f"{origin}/api/v10/users/@me", headers),
        request_json(http, "GET", f"{origin}/api/v10/applications/@me", headers),
    )
    bot, application = bot_response.body, application_response.body
    if bot_response.status == 401 and bot:
        raise BotConfigurationError(_INVALID_TOKEN_MESSAGE)
    return BotInfo(
        id=bot["id"],
        name=bot["username"],
        chat_link=f"https://discord.com/users/{bot['id']}",
        invite_link=f"https://discord.com/oauth2/authorize?client_id={application['id']}&scope=bot&permissions=0",
        configuration_error=_INTERACTIONS_URL_MESSAGE if application.get("interactions_endpoint_url") else "",
    )
