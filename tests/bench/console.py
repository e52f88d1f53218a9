"""Each page of the console, with 100 bindings and a million audit rows"""

import time
from functools import partial

import aiohttp

from tests.bench import seed_data
from tests.bench.commands import MAX_DOCTOR_SECONDS
from tests.bench.harness import open_harness, sample_interleaved
from tests.bench.results import Measurement
from tests.support.browser import start_console_process
from tests.support.harness import PLATFORMS

MAX_PAGE_SECONDS = 0.1
PAGE_PATHS = """
/ /bindings/50 /bindings/new /tokens /tokens/50 /providers /providers/1 /personas /personas/1 /settings /audit
/audit?before=500000 /audit?binding=bot1 /audit?kind=pairing /audit?sender=2 /audit?binding=bot1&kind=refusal
/audit?sender=1&kind=pairing /audit?sender=1&binding=bot1 /doctor
""".split()  # noqa: SIM905


async def run_section(config):
    cookie_jar = aiohttp.CookieJar(unsafe=True)
    async with (
        open_harness(*PLATFORMS) as system,
        aiohttp.ClientSession(cookie_jar=cookie_jar, raise_for_status=True) as session,
    ):
        seed_data.populate_state(system)

        async def measure_start():
            started_at = time.perf_counter()
            async with start_console_process(system, "--no-browser"):
                return {"time": time.perf_counter() - started_at}

        async def measure_page(url):
            started_at = time.perf_counter()
            async with session.get(url, allow_redirects=False) as response:
                assert response.status == 200
                await response.read()
            return {"time": time.perf_counter() - started_at}

        async with start_console_process(system, "--no-browser") as (_, link):
            async with session.get(link) as response:
                base_url = str(response.url).rstrip("/")
            samplers = (partial(measure_page, base_url + path) for path in PAGE_PATHS)
            page_results = await sample_interleaved(config.get_sample_count(9), *samplers)
        [start_result] = await sample_interleaved(config.get_sample_count(3), measure_start)
    return [
        Measurement("`console`, until its link", "time", start_result["time"], "ms"),
        *(
            Measurement(
                f"`{path}`",
                "time",
                result["time"],
                "ms",
                max_value=MAX_DOCTOR_SECONDS if path == "/doctor" else MAX_PAGE_SECONDS,
            )
            for path, result in zip(PAGE_PATHS, page_results, strict=True)
        ),
    ]
