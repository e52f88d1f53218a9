"""A streamed answer in Markdown, by its length in characters, at four to a token"""

import asyncio
import time
from functools import partial

from tests.bench.harness import open_harness, sample_interleaved
from tests.bench.results import Measurement
from tests.bench.single_binding import compare_exchanges, compare_memory
from tests.fakes.provider.server import ScriptedReply

CHARS_PER_TOKEN = 4
TINY_CHARS, SHORT_CHARS, MEDIUM_CHARS, LONG_CHARS = 400, 1_200, 25_000, 100_000
MAX_DELAY_SECONDS = 0.010
MAX_GROWTH_RATIO = 1.25  # Allows for noise. Quadratic work would give 4.
USER_TEXT = "Tell me about the week."
FIRST_TOKEN, LAST_TOKEN = "Now ", "Fin."
CLOSING_SENTENCE = "\n\nAll but the last word is here by now. "
PASSAGE = """the week's **best trade** was a long in `SPY`, held for three days and closed at its target.
The risk stayed *under one percent* of the account throughout.

- Entry at 412.50, on a break of the opening range
- Exit at 419.25, in two equal parts

| Day | Result |
| --- | --- |
| Monday | +120 |
| Tuesday | -45 |

```
size = risk / (entry - stop)
```

Next, """


def build_answer(char_count):
    body_chars = char_count - len(FIRST_TOKEN + CLOSING_SENTENCE + LAST_TOKEN)
    passage_count, padding_chars = divmod(body_chars, len(PASSAGE))
    padding = ("so on " * padding_chars)[:padding_chars]
    return FIRST_TOKEN + PASSAGE * passage_count + padding + CLOSING_SENTENCE + LAST_TOKEN


async def run_section(config):
    measurements = []
    for platform in config.platforms:
        async with open_harness(platform) as system:
            baseline, product = await system.start_targets(platform)
            measurements += await _measure_delays(system, baseline, product, platform, config)
            measurements += await _measure_cpu(system, baseline, product, platform, config)
            measurements.append(compare_memory("Memory after these, PSS", platform, baseline, product))
    return measurements


async def _measure_delays(system, baseline, product, platform, config):
    cold = await _measure_paced_stream(system, product, SHORT_CHARS)
    baseline_short, short = await sample_interleaved(
        config.get_sample_count(9),
        partial(_measure_paced_stream, system, baseline, SHORT_CHARS, is_streaming=False),
        partial(_measure_paced_stream, system, product, SHORT_CHARS),
    )
    [long] = await sample_interleaved(
        config.get_sample_count(3), partial(_measure_paced_stream, system, product, LONG_CHARS)
    )
    rows = (
        (f"{SHORT_CHARS:,}, the first after a start: last token to end", cold["end"], None),
        (f"{SHORT_CHARS:,}: first token to first text", short["first"], None),
        (f"{SHORT_CHARS:,}: last token to end", short["end"], baseline_short["end"]),
        (f"{LONG_CHARS:,}: first token to first text", long["first"], None),
        (f"{LONG_CHARS:,}: last token to end", long["end"], None),
    )
    return [
        Measurement(label, platform, seconds, "ms", baseline_seconds, max_value=MAX_DELAY_SECONDS)
        for label, seconds, baseline_seconds in rows
    ]


async def _measure_paced_stream(system, target, char_count, *, is_streaming=True):
    """Time the display of the first and the last token.

    A real model is far slower than the bot, so this one waits for the bot after its first token and before
    its last. It sends the others in a burst, which saves the minutes that they would take.
    """
    provider = system.provider
    reply = ScriptedReply(build_answer(char_count), chunk_chars=CHARS_PER_TOKEN, resume_event=asyncio.Event())
    request_index, started_at = len(provider.model_requests), time.perf_counter()
    provider.enqueue_replies(reply)
    target.user.send_text(USER_TEXT)
    await provider.wait_until(
        lambda: any(each.first_token_at for each in provider.model_requests[request_index:])
    )
    request = provider.model_requests[request_index]
    first_text_at = request.first_token_at
    if is_streaming:
        first_text_at = await target.wait_for_text(FIRST_TOKEN.strip(), started_at)
    await target.wait_until_cpu_idle()
    burst_event, reply.resume_event = reply.resume_event, asyncio.Event()
    reply.pause_after_deltas = char_count // CHARS_PER_TOKEN - 1
    burst_event.set()
    if char_count > SHORT_CHARS:  # Otherwise the last token would trigger every message but the first.
        await target.wait_for_text("All but the last word", started_at)
    await asyncio.sleep(0.02)
    await target.wait_until_cpu_idle()
    reply.resume_event.set()
    last_text_at = await target.wait_for_text(LAST_TOKEN, started_at)
    await target.wait_until_idle()
    return {"first": first_text_at - request.first_token_at, "end": last_text_at - request.last_token_at}


async def _measure_cpu(system, baseline, product, platform, config):
    async def measure_burst(target, char_count):
        system.provider.enqueue_replies(ScriptedReply(build_answer(char_count), chunk_chars=CHARS_PER_TOKEN))
        return await target.measure_exchange(USER_TEXT, LAST_TOKEN)

    async def sample_bursts(sample_count, char_count):
        samplers = (partial(measure_burst, target, char_count) for target in (baseline, product))
        return await sample_interleaved(config.get_sample_count(sample_count), *samplers)

    # The headline section's answer is plain text, which needs no Markdown parser.
    measurements = compare_exchanges(f"{TINY_CHARS}", platform, *await sample_bursts(24, TINY_CHARS))
    cpu_per_char = {}
    for char_count in (SHORT_CHARS, MEDIUM_CHARS, LONG_CHARS):
        baseline_result, result = await sample_bursts(3, char_count)
        cpu_per_char[char_count] = result["cpu"] / char_count
        measurements.append(
            Measurement(f"{char_count:,}: CPU", platform, result["cpu"], "ms", baseline_result["cpu"])
        )
    growth_ratio = cpu_per_char[LONG_CHARS] / cpu_per_char[MEDIUM_CHARS]
    label = f"CPU per character, {LONG_CHARS:,} over {MEDIUM_CHARS:,}"
    return [*measurements, Measurement(label, platform, growth_ratio, "", max_value=MAX_GROWTH_RATIO)]
