"""Renders docs/chat.png from the real worker's messages in the demo: `python -m tests.demo.screenshot`.

It needs Chromium, and Debian's fonts-inter and fonts-noto-color-emoji.
"""

import asyncio
import base64
import html
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.demo.scenario import create_demo_user, submit_line
from tests.support.browser import launch_chromium
from tests.support.harness import ROOT, SystemHarness

# The lines that are submitted before each phone is drawn. "Approve" presses that button.
PHONE_LINES = (
    ["/positions", "Bought 50 NVDA at 182.40"],
    ["Approve", "/month"],
    ["Which ticker made the most?", "Chart my P&L by month"],
)
SPAN_TAGS = {"bold": "b", "italic": "i", "code": "code", "pre": "code"}


def render_text(message):
    remaining_text, parts = message.text, []
    for style, span_text in message.styled_spans:
        prefix, _, remaining_text = remaining_text.partition(span_text)
        parts += [html.escape(prefix), f"<{SPAN_TAGS[style]}>{html.escape(span_text)}</{SPAN_TAGS[style]}>"]
    return "".join(parts) + html.escape(remaining_text)


def render_message(message):
    images = "".join(
        f'<img src="data:image/png;base64,{base64.b64encode(file.data).decode()}">' for file in message.files
    )
    text = f"<p>{render_text(message)}</p>" if message.text else ""
    buttons = "".join(f"<span>{html.escape(label)}</span>" for label in message.buttons)
    return f'<div class="received">{images}{text}<nav>{buttons}</nav></div>'


def render_phone(user, sent_lines):
    bubbles = {message.id: render_message(message) for message in user.messages}
    bubbles |= {
        key: f'<div class="sent"><p>{html.escape(line)}</p></div>' for key, line in sent_lines.items()
    }
    chat = "".join(bubble for _, bubble in sorted(bubbles.items()))
    return f"<section><header>otw-chat</header><main>{chat}</main><footer>Message</footer></section>"


async def record_phones(system):
    user, sent_lines, phones = await create_demo_user(system), {}, []
    user.messages.clear()
    for lines in PHONE_LINES:
        for line in lines:
            await submit_line(user, line)
            if line != "Approve":
                sent_lines[user.bot.account.last_message_ids[int(user.id)]] = line
        phones.append(render_phone(user, sent_lines))
    return phones


async def main(temporary_directory):
    async with SystemHarness(temporary_directory, ["telegram"]) as system, launch_chromium() as browser:
        phones = await record_phones(system)
        page = await browser.new_page(device_scale_factor=1.5)
        await page.set_content("<!doctype html>" + "".join(phones))
        await page.add_style_tag(path=Path(__file__).with_suffix(".css"))
        await page.locator("body").screenshot(path=ROOT / "docs" / "chat.png", omit_background=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        asyncio.run(main(temporary_directory))
