"""The files that the tasks send."""

from resvg_py import svg_to_bytes

from common.query import charts
from tests.bench.tasks.journal import BROKER_FILLS, get_broker_fill_time
from tests.fakes.platform import FakeFile

VOICE_TRANSCRIPT = "Bought twenty five Oracle, O R C L, at 171.30."
SCREENSHOT_LINES = (
    "Order filled",
    "BUY 15 COST",
    "Costco Wholesale",
    "Avg price 921.40 USD",
    "Commission 1.00 USD",
)


def create_voice_note():
    """Return only an Ogg header. The fake transcriber answers `VOICE_TRANSCRIPT` for any audio."""
    return FakeFile("voice.ogg", "audio/ogg", b"OggS" + bytes(24) + b"OpusHead" + bytes(200), is_voice=True)


def create_screenshot():
    lines = "".join(
        f'<text x="30" y="{70 + 60 * index}">{line}</text>' for index, line in enumerate(SCREENSHOT_LINES)
    )
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="540" height="360" font-size="34">{lines}</svg>'
    fonts = {"font_family": charts.FONT_FAMILY, "font_files": list(map(str, charts.FONT_PATHS))}
    return FakeFile(
        "order.png", "image/png", bytes(svg_to_bytes(svg_string=svg, background="white", **fonts))
    )


def create_broker_csv():
    rows = [
        f"{get_broker_fill_time(index):%Y-%m-%d %H:%M};{ticker};BUY;{quantity};{price:.2f};USD".replace(
            ".", ","
        )
        for index, (ticker, quantity, price) in enumerate(BROKER_FILLS)
    ]
    lines = ["Trade confirmations", "", "Time;Symbol;Side;Quantity;Price;Currency", *rows]
    return FakeFile("fills.csv", "text/csv", "\r\n".join(lines).encode("utf-8-sig"))
