"""How to create a Telegram bot, and the live check of its token."""

from common.adapter import BotConfigurationError
from common.net.http import HttpClient
from common.platforms.api import request_json
from common.platforms.telegram.spec import TELEGRAM
from common.platforms.types import BotInfo, SetupInstructions
from common.tasks import gather_pair

SETUP_INSTRUCTIONS = SetupInstructions("Send /newbot to https://t.me/BotFather")
_INVALID_TOKEN_MESSAGE = "Telegram refuses the bot token. Get it again from @BotFather, with /token."
_WEBHOOK_MESSAGE = (
    "A webhook takes this bot's messages. Disconnect the bot in the service that set it, "
    "call the Bot API's deleteWebhook, or use a new bot."
)


async def fetch_bot_info(http: HttpClient, origin: str, credential: str) -> BotInfo:
    """Verify the token and detect a webhook, without polling."""
    if not TELEGRAM.is_valid_credential(credential):  # It becomes part of the URL.
        raise BotConfigurationError(_INVALID_TOKEN_MESSAGE)
    base_url = f"{origin}/bot{credential}"
    bot_response, webhook_response = await gather_pair(
        request_json(http, "GET", f"{base_url}/getMe"),
        request_json(http, "GET", f"{base_url}/getWebhookInfo"),
    )
    if bot_response.body.get("error_code") in (401, 404):
        raise BotConfigurationError(_INVALID_TOKEN_MESSAGE)
    bot = bot_response.body["result"]
    return BotInfo(
        id=str(bot["id"]),
        name=bot["username"],
        chat_link=f"https://t.me/{bot['username']}",
        configuration_error=_WEBHOOK_MESSAGE if webhook_response.body["result"]["url"] else "",
    )
