"""What the model is told about the app, and about its filters. This is platform-independent."""

import json

import pytest

from tests.support.scripted_model import make_read_call, make_tool_reply

MAX_PREFIX_BYTES = 14_000


@pytest.fixture
def platform():
    return "telegram"


async def test_prompt_is_stable_and_an_ignored_filter_never_passes_for_applied(system, owner):
    system.set_setting("timezone", "Europe/Rome")
    system.app.set_levels(owner.bot.bearer, dict.fromkeys(system.app.modules, "rwd"))
    strategy = system.app.add_row("strategies", name="Breakout")
    for exit_price, exit_time in ((1, "2020-11-30T22:30:00Z"), (20, "2020-12-31T22:30:00Z")):
        system.app.add_trade(entry_price=10, quantity=1, exit_price=exit_price, exit_at=exit_time)
    calls = [
        make_read_call(
            "/api/journal/breakdown?from=2020-12-01&to=2020-12-31", pick=["breakdown.realized_pnl"]
        ),
        make_read_call("/api/journal/trades?status=open"),
        make_read_call("/api/backtest/runs?ticker=SPY"),
    ]
    system.provider.enqueue_replies(make_tool_reply(*calls))

    await owner.send_and_wait("December?", "Result:")
    await owner.send_and_wait("thanks")

    first, second, last = system.provider.model_requests
    translated, refused, withheld = (message["text"] for message in second.messages[-3:])
    assert json.loads(translated.rpartition("\n")[2]) == {"breakdown.realized_pnl": 10}
    assert "ignores the parameter `status`" in refused
    assert "not filtered" in withheld
    assert len(system.app.get_requests("otw_read")) == 2
    assert f'"Breakout" {strategy["id"]}' in first.system_prompt
    assert last.system_prompt == first.system_prompt
    assert first.size_bytes <= MAX_PREFIX_BYTES
