"""The task benchmark's recordings still come out right, and its checks can fail."""

from tests.bench.tasks import recordings
from tests.bench.tasks.definitions import TASKS
from tests.bench.tasks.meter import count_shared_bytes
from tests.bench.tasks.outcome import TaskOutcome
from tests.bench.tasks.runner import find_failure
from tests.bench.tasks.section import open_task_runner

REPLAYED_TASK_NUMBERS = (1, 2, 3, 9, 13, 14, 20)


async def test_recordings_replay_to_the_right_data(tmp_path, monkeypatch):
    monkeypatch.delenv("OTW_BENCH_PROVIDER_URL", raising=False)
    async with open_task_runner(tmp_path, "telegram") as runner:
        for task in map(TASKS.get, REPLAYED_TASK_NUMBERS):
            if not task.continues:
                assert find_failure(task, TaskOutcome(runner.app, None, runner.app.trades))
            result = await runner.run_task(task)
            assert (result.failure, len(result.requests)) == ("", len(recordings.load_recording(task)))


def test_every_task_has_a_recording():
    assert [number for number, task in TASKS.items() if not recordings.load_recording(task)] == []


def test_shared_prefix_is_counted_in_bytes():
    assert [count_shared_bytes(b"abcd", other) for other in (b"", b"abx", b"abcd", b"abcde")] == [0, 2, 4, 4]
