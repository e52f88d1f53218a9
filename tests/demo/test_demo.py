import os
import re
import subprocess
import sys
from pathlib import Path

import pexpect
import psutil
import pytest

from tests.demo import model
from tests.fakes.platform import PNG_SIGNATURE
from tests.support.harness import ROOT

DEMO_COMMAND = [sys.executable, "-m", "tests.demo"]


@pytest.fixture
def environment(tmp_path):
    """Direct every file that the demo could create to `tmp_path`."""
    return os.environ | dict.fromkeys(("HOME", "TMPDIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))


def test_every_example_works_and_ctrl_c_cleans_up(environment, tmp_path):
    demo = pexpect.spawn(
        DEMO_COMMAND[0], DEMO_COMMAND[1:], cwd=ROOT, env=environment, encoding="utf-8", timeout=60
    )

    def submit_line(line):
        demo.sendline(line)
        demo.expect_exact("you> ")
        return demo.before

    with demo:
        demo.expect_exact("you> ")
        assert "fake servers" in demo.before
        assert all(example in demo.before for example in model.EXAMPLES)
        trade, close, todos, ranking, chart, schedule, note = model.EXAMPLES
        prompt = submit_line(trade)
        assert all(part in prompt for part in ("POST /api/journal/trades", "Long 50 at 182.4", "[ Approve ]"))
        assert "Open quantity: 50" in submit_line("approve")
        assert "NVDA long 50 @ 182.40" in submit_line("/positions")
        assert "Open quantity: 50 → 0" in submit_line(close)
        assert "Net P&L: +380.00 USD" in submit_line("approve")
        assert "[ One by one ]" in submit_line(todos)
        assert "[ Undo ]" in submit_line("approve all")
        assert "roll the hedge" in submit_line("/todos")
        assert 'Delete todo "roll the hedge"' in submit_line("/undo")
        assert "✅" in submit_line("approve all")
        assert "roll the hedge" not in submit_line("/todos")
        assert re.search(r"NVDA +\d+ +[+-][\d,]+\.\d\d", submit_line(ranking))
        chart_path = Path(re.search(r"file://(.+\.png)", submit_line(chart))[1])
        assert chart_path.read_bytes().startswith(PNG_SIGNATURE)
        assert submit_line(schedule).count("18:00") == 3
        assert "✅" in submit_line("approve")
        assert "I risk 1% a trade" in submit_line(note)
        assert "[ Ask again ]" in submit_line("no")
        assert "Locked" in submit_line("/lock")
        assert "I am a script" in submit_line("hello")

        (worker,) = psutil.Process(demo.pid).children()
        assert worker.cmdline()[-1] == "telegram_worker"
        demo.sendintr()
        assert "Traceback" not in demo.read()
    assert demo.exitstatus == 0
    assert not worker.is_running()
    assert not list(tmp_path.iterdir())


def test_piped_lines_are_answered_in_order(environment):
    lines = f"\ufeffadd milk\r\n\r\n YES \r\n{'x' * 5000}\r\nadd tea\r\n".encode() + b"\xff\n"
    result = subprocess.run(DEMO_COMMAND, input=lines, cwd=ROOT, env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert all(text in result.stdout for text in (b"Approved and done", b"at most 4096", b"Refused"))
