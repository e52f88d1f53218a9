"""The Discord baseline: a bare bot that logs each DM, makes one streamed model call and sends one reply."""

import asyncio
import json
import os

import aiohttp
import discord
import sqlite_utils
from yarl import URL

MAX_MESSAGE_CHARS = 2000


async def fetch_completion(session, text):
    url = os.environ["OTW_BENCH_MODEL_URL"] + "/chat/completions"
    body = {"model": "baseline", "stream": True, "messages": [{"role": "user", "content": text}]}
    deltas = []
    async with session.post(url, json=body) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                deltas += [choice["delta"].get("content") or "" for choice in json.loads(line[6:])["choices"]]
    return "".join(deltas)


def override_origin(origin):
    """Direct discord.py to `origin`. It has no option for this, so these two attributes are undocumented."""
    discord.http.Route.BASE = f"{origin}/api/v10"
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = URL(f"{origin}/gateway").with_scheme("ws")


async def main():
    override_origin(os.environ["OTW_CHAT_DISCORD_API"])  # Required: a baseline runs only on a fake server.
    database = sqlite_utils.Database(memory=True)
    client = discord.Client(
        intents=discord.Intents(dm_messages=True),
        max_messages=None,
        allowed_mentions=discord.AllowedMentions.none(),
    )
    async with client, aiohttp.ClientSession() as session:

        @client.event
        async def on_message(message):
            if not message.author.bot:
                database.table("messages").insert({"chat_id": message.channel.id, "text": message.content})
                text = await fetch_completion(session, message.content)
                for start in range(0, len(text), MAX_MESSAGE_CHARS):
                    await message.channel.send(text[start : start + MAX_MESSAGE_CHARS], suppress_embeds=True)

        await client.start(os.environ["OTW_BENCH_BOT_CREDENTIAL"])


if __name__ == "__main__":
    asyncio.run(main())
