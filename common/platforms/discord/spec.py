"""Discord's origin, credential format and timing."""

from common.platforms.types import PlatformSpec

DISCORD = PlatformSpec(
    name="discord",
    title="Discord",
    origin="https://discord.com",
    library_module="discord",
    icon_path="M8 6.5h8a4 4 0 0 1 4 4V16l-3.5 2-1-2h-7l-1 2L4 16v-5.5a4 4 0 0 1 4-4zM9.5 11v1M14.5 11v1",
    css_color="var(--accent)",
    credential_pattern=r"[\w-]+\.[\w-]+\.[\w-]+",
    credential_description="the token from the Bot page of the Developer Portal",
    bot_id_pattern=r"^[\w-]+(?=\.)",
    has_distinctive_credential=False,  # A JSON Web Token has the same format.
    deduplicates_sends=True,
    paste_filename="message.txt",
    typing_seconds=10,
    session_interval_seconds=120,  # Discord resets the token of a bot that starts over 1,000 sessions a day.
)
FILE_DOMAINS = ("cdn.discordapp.com", "media.discordapp.net")
