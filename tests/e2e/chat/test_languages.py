"""The chat is in the sender's language, while the model, the exact call and `status` stay in English."""

import json

import pytest

from tests.fakes.provider.server import ApiError, ScriptedReply
from tests.invariants.prompt_parser import extract_code_blocks
from tests.support.scripted_model import make_tool_reply, make_write_call

TRADE = {"ticker": "SAP", "side": "long", "quantity": 1500, "entry_price": 1.234, "currency": "EUR"}


async def test_choice_precedes_the_setting_which_precedes_the_platform(system, owner, platform):
    account = owner.bot.account
    user = owner.bot.create_unpaired_user()
    account.user_languages[user.id] = "pt-BR"
    welcome = "You are paired" if platform == "discord" else "Pareamento concluído"
    await user.send_and_wait(owner.bot.issue_pairing_code(), welcome)
    if platform == "discord":  # It reveals the language only with a press.
        user.send_text("add Margin")
        prompt = await user.wait_for_approval_prompt()
        user.press_button(prompt, "Refuse")
        await user.wait_for_text("Recusado. Nada foi enviado.")
        await user.wait_until_idle()
    if platform == "telegram":
        await system.wait_until(lambda: account.menus_by_language)
        assert {code: dict(menu)["help"] for code, menu in account.menus_by_language.items()} == {
            "pt": "Listar os comandos"
        }
        assert dict(account.menu)["help"] == "List the commands"
    await owner.send_and_wait("!language", "Language: English")

    system.set_setting("language", "fr")
    await user.send_and_wait("!language klingon", "Cette langue n’est pas disponible.")
    await user.send_and_wait("!language ZH", "语言：中文")
    await user.send_and_wait("!new", "对话已删除")
    await user.send_and_wait("!language auto", "Français")
    system.set_setting("language", "auto")
    await user.send_and_wait("!stop", "Não há nada em andamento.")


@pytest.mark.parametrize("platform", ["slack"])
async def test_slack_needs_no_scope_for_the_language(system, platform):
    bot = system.add_binding(platform)
    bot.account.scopes.remove("users:read")
    await system.workers[platform].start()
    await bot.wait_until_connected()
    owner = await bot.create_paired_user()
    await owner.send_and_wait("!language es", "Idioma: Español")
    assert not bot.platform.get_requests("language")


async def test_only_the_chat_is_translated(system, platform):
    system.set_setting("language", "de")
    bot = system.add_binding(platform, {"journal": "rwd"})
    await system.workers[platform].start()
    await bot.wait_until_connected()
    owner = bot.create_unpaired_user()
    await owner.send_and_wait(bot.issue_pairing_code(), "Du bist gekoppelt")

    system.provider.enqueue_replies(make_tool_reply(make_write_call(path="/api/journal/trades", body=TRADE)))
    owner.send_text("1500 SAP zu 1,234 gekauft")
    prompt = await owner.wait_for_text("🔐 Diese Änderung freigeben?")
    assert list(prompt.buttons) == ["Freigeben", "Ablehnen"]
    assert "Long 1500 zu 1,234 EUR" in prompt.text
    assert '"entry_price": 1.234' in prompt.text
    await owner.send_and_wait("ja", "Result:")
    assert "🚫 Abgelehnt. Nichts wurde gesendet." in prompt.text
    assert not system.app.writes

    owner.press_button(prompt, "Erneut fragen")
    second_prompt = await owner.wait_for_text("Zum Freigeben antworte mit ok oder yes.")
    ((_, displayed_call),) = extract_code_blocks([second_prompt])
    owner.press_button(second_prompt, "Freigeben")
    await system.wait_until(lambda: "✅ Freigegeben und ausgeführt." in second_prompt.text)
    await owner.wait_until_idle()
    (request,) = system.app.get_requests("otw_write")
    assert json.loads(displayed_call.removeprefix("POST /api/journal/trades")) == request.payload["body"]
    assert list(second_prompt.buttons) == ["Rückgängig"]
    await owner.send_and_wait("!positions", "SAP long 1\u202f500 @ 1,234 EUR")

    system.provider.enqueue_replies(ScriptedReply("Freigegeben und ausgeführt."), ApiError(402))
    await owner.send_and_wait("und?", "💬 Der Agent sagt: Freigegeben und ausgeführt.")
    history = str(system.provider.model_requests[-1].messages)
    assert "`SAP` long 1,500 @ 1.234 EUR" in history
    assert "Offene Positionen" not in history
    await owner.send_and_wait("weiter", "hat kein Guthaben mehr")
    assert "has no credit left" in str(bot.status)
