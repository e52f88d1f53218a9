"""The Slack baseline: a bare bot that logs each DM, makes one streamed model call and replies."""

import asyncio
import json
import os

import aiohttp
import sqlite_utils
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

MAX_MESSAGE_CHARS = 3000


async def fetch_completion(session, text):
    body = {"model": "baseline", "stream": True, "messages": [{"role": "user", "content": text}]}
    deltas = []
    async with session.post(os.environ["OTW_BENCH_MODEL_URL"] + "/chat/completions", json=body) as response:
        response.raise_for_status()
        async for line in response.content:
            if line.startswith(b"data: {"):
                deltas += [choice["delta"].get("content") or "" for choice in json.loads(line[6:])["choices"]]
    return "".join(deltas)


async def main():
    app_token, bot_token = sorted(os.environ["OTW_BENCH_BOT_CREDENTIAL"].split())
    base_url = os.environ["OTW_CHAT_SLACK_API"] + "/api/"
    messages = sqlite_utils.Database(memory=True).table("messages")
    async with aiohttp.ClientSession() as session:
        app = AsyncApp(client=AsyncWebClient(bot_token, base_url=base_url, session=session))

        @app.event("message")
        async def answer_message(event, say):
            if event.get("channel_type") == "im" and "bot_id" not in event and "subtype" not in event:
                messages.insert({"chat_id": event["channel"], "text": event["text"]})
                text = await fetch_completion(session, event["text"])
                for start in range(0, len(text), MAX_MESSAGE_CHARS):
                    await say(text[start : start + MAX_MESSAGE_CHARS], unfurl_links=False, unfurl_media=False)

        await AsyncSocketModeHandler(app, app_token).connect_async()
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
