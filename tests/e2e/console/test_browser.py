"""The console in Chromium, from an empty state through pairing to removal."""

import asyncio
import json
import re

import pytest
from aiohttp import web
from playwright.async_api import expect

from common.admin.console.routes import ROUTES
from common.admin.console.server import ConsoleServer
from common.admin.operations import personas, providers, senders
from common.state import settings
from tests.fakes.server import FakeServer
from tests.support.browser import start_console_process
from tests.support.harness import DEFAULT_LEVELS, TIMEOUT_SECONDS, BoundBot

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


async def submit_form(page, button_name, **fields):
    for name, value in fields.items():
        await page.locator(f"#{name}").fill(value)
    async with page.expect_navigation():
        await page.get_by_role("button", name=button_name, exact=True).click()


async def follow_links(page, *link_names):
    for name in link_names:
        async with page.expect_navigation():
            await page.get_by_role("link", name=name, exact=True).click()


async def focus_with_tab_key(page, selector):
    for _ in range(30):
        await page.keyboard.press("Tab")
        if await page.locator(f"{selector}:focus-visible").count():
            return
    raise AssertionError(f"30 presses of Tab did not focus {selector}")


@pytest.mark.timeout(300)
async def test_setup_pairing_and_removal_work_in_a_browser(system, browser):
    system.set_switch(False)
    providers.remove_provider(system.database, "main")
    telegram = system.platforms["telegram"]
    bot = BoundBot(system, "phone", telegram, telegram.add_bot(), system.app.add_token(DEFAULT_LEVELS))
    system.bots.append(bot)
    page, browser_errors, requested_urls = await browser.new_page(), [], []
    page.on("console", lambda line: line.type == "error" and browser_errors.append(line.text))
    page.on("pageerror", lambda error: browser_errors.append(str(error)))
    page.on("request", lambda request: requested_urls.append(request.url))

    async with start_console_process(system, "--no-browser") as (process, link):
        await page.goto(link)
        await follow_links(page, "Add a token")
        await page.get_by_label("External").check()
        await submit_form(page, "Add token", name="journal", url=system.app.origin, secret=f"{bot.bearer} x")
        await expect(page.locator("form").get_by_role("alert")).to_contain_text("has a space")
        await expect(page.get_by_label("Name")).to_have_value("journal")
        await expect(page.get_by_label("MCP token")).to_have_value("")
        await submit_form(page, "Add token", secret=f"Bearer {bot.bearer} ")
        await expect(page.get_by_role("listitem")).to_contain_text("External")

        await follow_links(page, "Providers", "Add a provider", "OpenRouter")
        await expect(page.get_by_label("Base URL")).to_have_value("https://openrouter.ai/api/v1")
        await submit_form(
            page, "Add provider", url=system.provider.url, secret=system.provider.api_key, model="small"
        )

        await follow_links(page, "Personas")
        export = json.dumps({"personas": [{"name": "coach", "system_prompt": "Be brief.\nBe kind."}]})
        file = {
            "name": "persona_export.json",
            "mimeType": "application/json",
            "buffer": export.encode("utf-8-sig"),
        }
        await page.get_by_label("Import the app's export").set_input_files(file)
        await submit_form(page, "Import")
        await follow_links(page, "coach")
        await submit_form(page, "Save")
        await expect(page.get_by_role("status")).to_have_text("Nothing was changed.")
        await submit_form(page, "Save", prompt="Be brief.\nBe exact.")
        await follow_links(page, "Add a persona")
        await submit_form(page, "Add persona", name="analyst", prompt="Compare backtests.")
        prompts = [persona.prompt for persona in personas.list_personas(system.database)]
        assert prompts[1:] == ["Be brief.\nBe exact.", "Compare backtests."]

        await follow_links(page, "Overview", "Add a binding")
        await page.get_by_label("Persona").select_option("coach")
        await submit_form(page, "Add binding", name="phone", secret=bot.account.credential)
        await follow_links(page, "Overview")
        await submit_form(page, "Save", **{"pairing-minutes": "5"})
        await focus_with_tab_key(page, "#switch")
        await page.keyboard.press("Space")
        await expect(page.get_by_role("switch")).to_be_checked()
        await expect(page.locator("#bindings")).to_contain_text("No worker")

        # A live update of the row must keep the keyboard focus and the unsaved input.
        await page.get_by_label("Pairing window").fill("77")
        await focus_with_tab_key(page, "#pair-1")
        await system.workers["telegram"].start()
        await expect(page.locator("#bindings")).to_contain_text("Connected")
        await expect(page.get_by_label("Pairing window")).to_have_value("77")
        await page.keyboard.press("Enter")

        timer = page.get_by_role("timer")
        await expect(timer).to_have_text(re.compile(r"0[45]:\d\d left"))
        await expect(timer).not_to_have_text(await timer.inner_text())
        await expect(page.get_by_role("img", name="QR code")).to_be_visible()
        user = bot.create_unpaired_user()
        await user.send_and_wait(await page.locator("#code").inner_text(), "You are paired")
        await expect(page.locator("#senders")).to_contain_text(user.id)
        await expect(timer).to_have_count(0)

        await user.send_and_wait("list", "Result:")
        assert "Be exact." in str(system.provider.model_requests[1].body)  # The first is the probe.
        await expect(page.locator("#usage")).to_contain_text("Busiest day")
        await follow_links(page, "Audit trail")
        await page.get_by_label("Kind").select_option("read")
        await submit_form(page, "Filter", sender=user.id)
        await expect(page.get_by_role("listitem")).to_have_text([re.compile("GET /api/todos")])

        await follow_links(page, "Overview")
        await submit_form(page, re.compile(f"Remove .*{user.id}"))
        assert senders.list_senders(system.database) == []
        await follow_links(page, "phone")
        await page.get_by_role("switch", name="Enabled").click()
        await expect(page.locator("#title")).to_contain_text("Disabled")
        await page.get_by_text("Remove this binding").click()
        await submit_form(page, "Remove phone")
        await expect(page.locator("#bindings")).to_contain_text("Three steps")

        assert [line for line in browser_errors if "status of 422" not in line] == []
        assert {url.split("/")[2] for url in requested_urls} == {link.split("/")[2]}
        await submit_form(page, "Close console")
        await expect(page.locator("body")).to_contain_text("The console has closed")
        assert await asyncio.wait_for(process.wait(), TIMEOUT_SECONDS) == 0


async def test_every_page_fits_a_phone_and_labels_its_controls(system, console, browser):
    system.add_binding("telegram").issue_pairing_code()
    for table in ("bindings", "tokens", "providers", "personas"):
        system.database.update_row(table, 1, name="w" * 100)
    system.database.insert_row("skills", name="w" * 100, description="", enabled=True, body="")
    system.database.insert_row("senders", binding_id=1, user="1", name="w" * 80, paired_at=0)
    page = await browser.new_page(viewport={"width": 320, "height": 640})
    await page.goto(console.link)
    home_url = page.url.rstrip("/")
    unlabelled_count_script = """() =>
        [...document.querySelectorAll("input:not([type=hidden]), select, textarea, button")]
        .filter(control => !(control.labels.length || control.ariaLabel))
        .filter(control => !control.matches("button:not(:empty)")).length"""
    for path in sorted({path.format(id=record_id) for path in ROUTES for record_id in ("new", 1)}):
        await page.goto(home_url + path)
        await page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
        assert await page.evaluate("document.documentElement.scrollWidth") == 320, path
        assert await page.evaluate(unlabelled_count_script) == 0, path
    light_background = await page.evaluate("getComputedStyle(document.body).backgroundColor")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).not_to_have_css("background-color", light_background)


async def test_other_local_app_receives_no_secret_and_an_open_tab_times_out(system, browser):
    other_app, received_headers = FakeServer(), []

    async def handle_request(request):
        received_headers.append(str(dict(request.headers)))
        return web.Response(text="<p>Another app</p>", content_type="text/html")

    other_app.application.router.add_get("/{any:.*}", handle_request)
    page = await browser.new_page()
    async with (
        other_app,
        ConsoleServer(system.paths, 0, idle_timeout_seconds=3) as console,
    ):  # The timeout exceeds the poll interval.
        await page.goto(console.link)
        home_url, [cookie] = page.url, await page.context.cookies()
        assert cookie["httpOnly"]
        async with page.expect_navigation():
            await page.evaluate("url => { location = url }", other_app.origin)
        assert received_headers
        assert not [
            headers for headers in received_headers if cookie["value"] in headers or cookie["path"] in headers
        ]

        # A cross-origin page cannot post to the console, even if it knows the URL.
        fields = '<input name="do" value="switch"><input name="on" value="no"><button>Go</button>'
        await page.set_content(f'<form method="post" action="{home_url}">{fields}</form>')
        await submit_form(page, "Go")
        await expect(page.locator("main")).to_contain_text("did not come from the console's own page")
        assert settings.is_switch_on(system.database)

        await page.goto(home_url)
        await asyncio.wait_for(console.wait_until_closed(), TIMEOUT_SECONDS)
    await expect(page.get_by_role("alert")).to_contain_text("The console has closed")
