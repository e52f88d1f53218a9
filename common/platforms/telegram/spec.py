"""Telegram's origin, credential format and timing."""

from common.platforms.types import PlatformSpec

TELEGRAM = PlatformSpec(
    name="telegram",
    title="Telegram",
    origin="https://api.telegram.org",
    library_module="telegram",
    icon_path="M20 5 4 11.5l5.5 2L16 19zM9.5 13.5 20 5",
    css_color="light-dark(#1585bd, #5cc0f2)",
    credential_pattern=r"\d+:[\w-]+",
    credential_description="the token from @BotFather, such as 123456:ABC…",
    bot_id_pattern=r"^\d+(?=:)",
    has_chat_wide_rate_limit=True,
    typing_seconds=5,
    timestamp_resolution_seconds=1,
    pairing_link_template="https://t.me/{bot_name}?start={code}",
)
