"""Renders docs/console.png from demo data: `python -m tests.e2e.console.screenshot`.

Given an output directory, it instead saves every page there, at desktop and phone width, light and dark.
"""

import asyncio
import itertools
import json
import random
import sys
import time
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from common.admin.operations import personas
from common.state import audit, settings
from tests.support.browser import launch_chromium, start_console_process
from tests.support.harness import ROOT, SystemHarness

DEMO_BINDINGS = [
    ("journal", "telegram", "journal_bot", "journal coach", ["Owner"]),
    ("research", "slack", "research_bot", "analyst", ["Owner", "Desk"]),
    ("backtests", "discord", "backtests_bot", "default", []),
]
DEMO_TOOL_CALLS = [
    ("read", "GET /api/todos", '{"path": "/api/todos"}', "read-only", "ok"),
    ("write", "POST /api/todos", '{"method": "POST", "body": {"name": "Review the week"}}', "approved", "ok"),
    ("write", "DELETE /api/todos/7", '{"method": "DELETE", "path": "/api/todos/7"}', "refused", "not sent"),
]
PAGE_PATHS = (
    "bindings/1 bindings/new tokens tokens/1 providers providers/new "
    "personas personas/2 audit doctor settings x"
)


async def seed_demo_data(system):
    database, rng = system.database, random.Random(4)
    skill = {"name": "friday-recap", "description": "Sums up the week.", "body": "List the closed trades."}
    coach = {"name": "journal coach", "system_prompt": "You review trades.", "skills": [skill["name"]]}
    personas.import_personas(database, json.dumps({"personas": [coach], "skills": [skill]}).encode())
    personas.add_persona(
        database, "analyst", prompt="You compare backtests, and say what the numbers do not show."
    )
    for binding_id, (name, platform, bot_name, persona, sender_names) in enumerate(DEMO_BINDINGS, 1):
        bot = system.add_binding(platform, persona=persona)
        bot.account.name = bot_name
        await system.workers[platform].start()
        await bot.wait_until_connected()
        database.update_row("bindings", binding_id, name=name)
        for user_id, sender_name in enumerate(sender_names, 1000):
            database.insert_row(
                "senders", binding_id=binding_id, user=user_id, name=sender_name, paired_at=time.time()
            )
        for days_ago in range(30):
            day = settings.get_local_time(database).date() - timedelta(days=days_ago)
            tokens = rng.randrange(2000, 60_000) // (5 if day.weekday() > 4 else 1)
            database.insert_row(
                "usage", binding_id=binding_id, day=day.isoformat(), tokens=tokens, cost=tokens / 1e6
            )
    actor = audit.Actor("journal", "telegram", "1000")
    for kind, action, detail, decision, outcome in DEMO_TOOL_CALLS:
        audit.record_event(database, kind, action, actor, detail=detail, decision=decision, outcome=outcome)
    audit.count_denials(database, audit.Actor("journal", "telegram"), "not paired", 3)


async def capture_all_pages(page, home_url, output_directory):
    await page.get_by_label("Pair with journal").click()
    for width, scheme, path in itertools.product((1000, 375), ("light", "dark"), ["", *PAGE_PATHS.split()]):
        await page.set_viewport_size({"width": width, "height": 640})
        await page.emulate_media(color_scheme=scheme)
        await page.goto(home_url + path)
        name = f"{width}-{scheme}-{path.replace('/', '-') or 'overview'}.png"
        await page.screenshot(path=output_directory / name, full_page=True, scale="css")


async def main(temporary_directory, output_directory=None):
    async with (
        SystemHarness(temporary_directory) as system,
        start_console_process(system, "--no-browser") as (_, link),
        launch_chromium() as browser,
    ):
        await seed_demo_data(system)
        page = await browser.new_page(viewport={"width": 900, "height": 600}, device_scale_factor=1.5)
        await page.goto(link)
        home_url = page.url
        await page.get_by_label("Pair with backtests").click()
        await page.goto(home_url)
        await page.mouse.move(0, 0)
        if output_directory:
            await capture_all_pages(page, home_url, Path(output_directory))
        else:
            await page.screenshot(path=ROOT / "docs" / "console.png", full_page=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        asyncio.run(main(temporary_directory, *sys.argv[1:]))
