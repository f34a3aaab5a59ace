"""A worker and a caller whose key covers only their queue."""

import pytest

from blizzard import NotAllowed
from blizzard.tasks import TaskFailed
from tests.harness.processes import PATIENCE_SECONDS
from tests.tasks import jobs
from tests.tasks.conftest import running_worker


def test_tasks_need_a_key_to_their_queue_and_no_more(rig, tmp_path, monkeypatch):
    own, foreign = rig.new_queue(max_attempts=None), rig.new_queue()
    key = rig.new_key(own)
    monkeypatch.setenv("BLIZZARD_MASTER", rig.address)
    monkeypatch.setenv("BLIZZARD_KEY_FILE", str(key))
    echo, refuse = (task.options(queue=own.name) for task in (jobs.echo, jobs.refuse))
    flags = "--key-file", key, "--processes", 1, "--queue"
    with jobs.app as app, running_worker(rig.address, tmp_path / "log", *flags, own.name):
        texts = ["small", "large" * 100_000]
        assert echo.submit(echo.map(texts)).result(PATIENCE_SECONDS) == texts
        with pytest.raises(TaskFailed, match="Refusal: no"):
            echo.submit(failed := refuse.submit("no")).result(PATIENCE_SECONDS)
        # Django's `get_result` rebuilds a failed call from these two.
        assert failed.track().state == "dead" and b"no" in app.client.read(failed.id).body
        theirs = app.call(foreign.enqueue(b""))
        for refused in (
            lambda: jobs.echo.options(queue=foreign.name).submit(1),
            lambda: echo.submit(theirs),
            lambda: theirs.result(PATIENCE_SECONDS),
        ):
            with pytest.raises(NotAllowed):
                refused()
    with running_worker(rig.address, tmp_path / "refused", *flags, foreign.name) as worker:
        assert worker.wait() == 1
    [line] = (tmp_path / "refused").read_text().splitlines()
    assert line.startswith("blizzard: ") and foreign.name in line
