"""Batches of writes and their undo, approved with the button"""

import time
from functools import partial

from tests.bench.harness import open_harness, sample_interleaved
from tests.bench.results import Measurement
from tests.support.scripted_model import make_tool_reply, make_write_call

BATCH_SIZES = (1, 25)
ROW_LABELS = {"prompt": "DM to approval prompt", "receipt": "button to receipt", "cpu": "CPU"}
TRADE = {"ticker": "NVDA", "side": "long", "currency": "USD", "quantity": 50, "entry_price": 131.2}


async def run_section(config):
    measurements = []
    for platform in config.platforms:
        async with open_harness(platform) as system:
            product = await system.start_product(platform)
            await _measure_batch_and_undo(system, product, 1)
            for batch_size in BATCH_SIZES:
                [result] = await sample_interleaved(
                    config.get_sample_count(5), partial(_measure_batch_and_undo, system, product, batch_size)
                )
                measurements += [
                    Measurement(f"{action} of {batch_size}: {ROW_LABELS[key]}", platform, seconds, "ms")
                    for (action, key), seconds in result.items()
                ]
    return measurements


async def _measure_batch_and_undo(system, product, batch_size):
    bodies = [TRADE | {"quantity": quantity} for quantity in range(1, batch_size + 1)]
    calls = (make_write_call("POST", "/api/journal/trades", body, final=True) for body in bodies)
    system.provider.enqueue_replies(make_tool_reply(*calls))
    batch_result = await _measure_approval(product, "Log these trades.")
    assert len(system.app.trades) == batch_size
    undo_result = await _measure_approval(product, product.format_command("undo"))
    assert not system.app.trades
    return {
        (action, key): seconds
        for action, result in (("Batch", batch_result), ("Undo", undo_result))
        for key, seconds in result.items()
    }


async def _measure_approval(product, text):
    user, cpu_seconds, started_at = product.user, product.cpu_seconds, time.perf_counter()
    user.send_text(text)
    prompt = await user.wait_for_approval_prompt()
    await product.wait_until_cpu_idle()
    approved_at = time.perf_counter()
    user.press_button(prompt, next(iter(prompt.buttons)))
    receipt_at = await product.wait_for_text("Approved and done", approved_at)
    await product.wait_until_idle()
    return {
        "prompt": prompt.versions[0][0] - started_at,
        "receipt": receipt_at - approved_at,
        "cpu": product.cpu_seconds - cpu_seconds,
    }
