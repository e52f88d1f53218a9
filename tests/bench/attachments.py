"""Attachments, from the DM to the model's answer"""

import random
from functools import partial

from common.attachments.limits import MAX_DOWNLOAD_BYTES, MAX_ROWS
from tests.bench.harness import open_harness, sample_interleaved
from tests.bench.results import Measurement, list_cost_measurements
from tests.fakes.platform import FakeFile
from tests.support.files import PDF

PDF_SIZES = {"100 KB": 100_000, "20 MB": MAX_DOWNLOAD_BYTES}
CSV_LINE_COUNTS = (100, MAX_ROWS)


def build_pdf(size_bytes):
    header, line_break, trailer = PDF.partition(b"\n")
    padding = random.Random(1).randbytes(size_bytes - len(PDF))
    return FakeFile("statement.pdf", "application/pdf", header + line_break + padding + trailer)


def build_csv(row_count):
    rows = (
        f"2026-03-{index % 28 + 1:02},NVDA,buy,{index + 1},{100 + index / 100:.2f}"
        for index in range(row_count)
    )
    return FakeFile("fills.csv", "text/csv", "\n".join(["date,ticker,side,quantity,price", *rows]).encode())


async def run_section(config):
    files = {f"A PDF of {label}": build_pdf(size_bytes) for label, size_bytes in PDF_SIZES.items()}
    files |= {f"A CSV file of {count:,} lines": build_csv(count - 1) for count in CSV_LINE_COUNTS}
    measurements = []
    for platform in config.platforms:
        async with open_harness(platform) as system:
            product = await system.start_product(platform)
            system.provider.responder = lambda _: "Seen."
            samplers = (partial(_measure_attachment, system, product, file) for file in files.values())
            results = await sample_interleaved(config.get_sample_count(3), *samplers)
            for label, result in zip(files, results, strict=True):
                measurements += list_cost_measurements(label, platform, result)
            measurements.append(Measurement("The worker's peak RSS", platform, product.peak_rss_bytes, "MiB"))
    return measurements


async def _measure_attachment(system, product, file):
    result = await product.measure_job(partial(product.user.send_input, "files", [file]))
    request = system.provider.model_requests.pop()
    assert request.attachments == [(file.media_type, file.data)] or "upload" in request.messages[-1]["text"]
    # Otherwise the next request would include this file.
    await product.measure_job(partial(product.user.send_text, product.format_command("new")))
    return result
