"""What the model receives for each kind of input that a platform delivers."""

import pytest

from common.agent.user_input import FORWARDED_LABEL, SPLIT_LABEL
from tests.fakes.platform import FakeFile
from tests.support.scripted_model import make_tool_reply, make_write_call


def get_user_text(system):
    """Return the text of all user messages in the latest model request."""
    messages = system.provider.model_requests[-1].messages
    return "\n".join(message["text"] for message in messages if message["role"] == "user")


async def wait_for_user_text(system, owner, *expected_texts):
    await system.wait_until(
        lambda: (
            system.provider.model_requests and all(text in get_user_text(system) for text in expected_texts)
        )
    )
    await owner.wait_until_idle()


async def test_links_tables_quotes_and_forwards_reach_the_model(system, owner):
    system.provider.responder = lambda _: "AAPL is open."
    owner.send_input("service_message")
    owner.send_input("link", "the report", "https://a.test/r")
    await wait_for_user_text(system, owner, "the report", "(https://a.test/r)")
    assert owner.texts[1:] == ["AAPL is open."]

    owner.send_input("table", [["Ticker", "Price"], ["MSFT", "412.50"]])
    await wait_for_user_text(system, owner, "Ticker\tPrice\nMSFT\t412.50")

    owner.send_text("close this one", reply_to_id=owner.messages[1].id)
    await wait_for_user_text(system, owner, "> AAPL is open.", "close this one")

    owner.send_input("forward", "BUY TSLA", "log this")
    await wait_for_user_text(system, owner, f"{FORWARDED_LABEL}\n> BUY TSLA", "\nlog this")

    request_count = len(system.provider.model_requests)
    owner.send_input("unreadable")
    await owner.wait_for_text("cannot read")
    owner.send_input("mention", "!lock" if owner.bot.platform.name == "slack" else "/lock")
    await system.wait_until(lambda: not system.database.fetch_value("SELECT on_since FROM instance"))
    assert len(system.provider.model_requests) == request_count


async def test_edit_replaces_an_open_prompt(system, owner):
    system.provider.responder = lambda request: (
        "Refused."
        if request.messages[-1]["role"] == "tool"
        else make_tool_reply(make_write_call(body={"name": request.messages[-1]["text"].split()[-1]}))
    )
    message_id = owner.send_text("Bought 10 AAPL at 2410")
    assert "2410" in (await owner.wait_for_approval_prompt()).text
    owner.edit_text(message_id, "Bought 10 AAPL at 241.0")
    prompt = await owner.wait_for_text("241.0")
    assert "Approve" in prompt.buttons


@pytest.mark.parametrize("platform", ["telegram", "slack"])
async def test_split_paste_is_one_turn(system, owner):
    system.provider.responder = lambda _: "Noted."
    first_part = "Sold MSFT at 412.50\n" * 190 + "Sold MSFT at 4"
    owner.send_text(first_part)
    owner.send_text("12.50")
    await wait_for_user_text(system, owner, first_part, f"{SPLIT_LABEL}\n12.50")
    assert owner.texts[1:] == ["Noted."]


@pytest.mark.parametrize("platform", ["telegram"])
async def test_split_paste_and_album_each_count_once_towards_the_rate_limit(system, owner):
    system.provider.responder = lambda _: "Noted."
    system.set_setting("rate-limit", 3)  # The pairing code is the first.
    for text in ("a" * 4096, "b" * 4096, "last part"):
        owner.send_text(text)
    await wait_for_user_text(system, owner, "last part")
    texts = ["first file", "second file", "third file"]
    owner.send_input("files", [FakeFile("notes.txt", "text/plain", text.encode()) for text in texts])
    await wait_for_user_text(system, owner, *texts)
    assert set(owner.texts[1:]) == {"Noted."}


@pytest.mark.parametrize("platform", ["telegram"])
async def test_split_paste_that_refuses_a_prompt_is_one_turn(system, owner):
    owner.send_text("add Margin")
    prompt = await owner.wait_for_approval_prompt()
    system.provider.responder = lambda _: "Noted."
    owner.send_text("a" * 4096)
    owner.send_text("last part")
    await wait_for_user_text(system, owner, "a" * 4096, "last part")
    assert owner.texts[1:] == [prompt.text, "Noted."]


@pytest.mark.parametrize("platform", ["telegram"])
async def test_answer_stays_in_its_topic(owner):
    await owner.send_and_wait("one", is_topic_message=True, message_thread_id=7)
    await owner.send_and_wait("two")
    sends = [request.payload for request in owner.bot.platform.get_requests("send")[1:]]
    assert [payload.get("message_thread_id") for payload in sends] == [7, None]
