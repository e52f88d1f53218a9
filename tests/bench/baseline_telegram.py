"""The Telegram baseline: a bare bot that logs each DM, makes one streamed model call and replies."""

import asyncio
import json
import os

import aiohttp
import sqlite_utils
from telegram import Bot

MAX_MESSAGE_CHARS = 4096


async def fetch_completion(session, text):
    body = {"model": "baseline", "stream": True, "messages": [{"role": "user", "content": text}]}
    deltas = []
    async with session.post(os.environ["OTW_BENCH_MODEL_URL"] + "/chat/completions", json=body) as response:
        response.raise_for_status()
        async for line in response.content:
            if line.startswith(b"data: {"):
                deltas += [choice["delta"].get("content") or "" for choice in json.loads(line[6:])["choices"]]
    return "".join(deltas)


async def answer_message(session, message):
    text = await fetch_completion(session, message.text)
    for start in range(0, len(text), MAX_MESSAGE_CHARS):
        await message.reply_text(text[start : start + MAX_MESSAGE_CHARS], disable_web_page_preview=True)


async def main():
    bot = Bot(os.environ["OTW_BENCH_BOT_CREDENTIAL"], base_url=os.environ["OTW_CHAT_TELEGRAM_API"] + "/bot")
    messages = sqlite_utils.Database(memory=True).table("messages")
    async with bot, aiohttp.ClientSession() as session, asyncio.TaskGroup() as answer_tasks:
        offset = None
        while True:
            for update in await bot.get_updates(offset, timeout=30):
                offset = update.update_id + 1
                if update.message and update.message.text:
                    messages.insert({"chat_id": update.message.chat_id, "text": update.message.text})
                    answer_tasks.create_task(answer_message(session, update.message))


if __name__ == "__main__":
    asyncio.run(main())
