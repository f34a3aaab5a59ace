"""`blizzard worker` when tasks crash, hang or run long, and when it is signalled."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from blizzard import InvalidArgument
from blizzard.tasks import TaskFailed
from blizzard.tasks.worker.loading import load
from tests.harness.processes import (
    BLIZZARD,
    ENVIRONMENT,
    PATIENCE_SECONDS,
    is_running,
    wait_until,
)
from tests.tasks import jobs
from tests.tasks.conftest import JOBS
from tests.tasks.jobs import add, marks_in


def failure(call):
    with pytest.raises(TaskFailed) as caught:
        call.result(PATIENCE_SECONDS)
    return caught.value


def test_a_crash_or_a_timeout_is_charged_to_its_own_call_alone(app, here, start_worker, tmp_path):
    before = here(jobs.note).map([tmp_path / "notes"] * 100)
    crash = here(jobs.crash).submit(tmp_path / "crashes")
    overrun = here(jobs.overrun).submit(tmp_path / "helper")
    after = here(jobs.note).map([tmp_path / "notes"] * 100)
    polite = here(jobs.overrun_politely).submit(tmp_path / "cleaned")
    assert start_worker("--until-idle").wait() == 0

    assert failure(crash).name == "ProcessDied" and "signal 9" in failure(crash).text
    assert len(marks_in(tmp_path / "crashes")) == 2
    assert (failure(overrun).name, failure(polite).name) == ("TimeoutError", "TimeoutError")
    assert not is_running(*marks_in(tmp_path / "helper"))
    assert marks_in(tmp_path / "cleaned") and "asyncio.sleep(600)" in failure(polite).traceback
    assert len(marks_in(tmp_path / "notes")) == 200
    assert {call.track().attempts for call in before + after} == {1}


def test_threads_and_coroutines_run_side_by_side_and_a_death_among_them_finds_its_cause(
    app, here, start_worker, tmp_path
):
    start_worker("--concurrency", 8)
    (meeting := tmp_path / "meeting").mkdir()
    calls = [here(it).submit(meeting, 8) for it in [jobs.meet, jobs.meet_on_threads] * 4]
    assert len(set(app.gather(calls, PATIENCE_SECONDS))) == 1

    marks, gate = tmp_path / "marks", tmp_path / "gate"
    bystander = here(jobs.gated).submit(marks, gate)
    crash = here(jobs.crash).submit(tmp_path / "crashes", marks)
    wait_until(lambda: len(marks_in(marks)) == 2)
    gate.touch()
    assert bystander.result(PATIENCE_SECONDS) == 1
    assert failure(crash).name == "ProcessDied"

    marks.unlink(), gate.unlink()
    bystander = here(jobs.gated).submit(marks, gate)
    wait_until(marks.exists)
    assert failure(here(jobs.block_the_loop).submit()).name == "TimeoutError"
    gate.touch()
    assert bystander.result(PATIENCE_SECONDS) == 1


def test_a_long_task_runs_once_and_strands_none_and_a_killed_worker_loses_none(
    app, here, start_worker, tmp_path
):
    marks, notes = tmp_path / "marks", tmp_path / "notes"
    others = here(jobs.note).map([notes] * 100)
    stuck = here(jobs.stuck).submit(marks)
    others += here(jobs.note).map([notes] * 100)
    first = start_worker()
    [child] = wait_until(lambda: marks_in(marks))
    # While its only process holds the GIL, the worker acks what had ended, and hands back the rest.
    queue = app.client.queue(stuck.track().queue)
    wait_until(lambda: queue.stats()["leased"] == 1)
    assert queue.stats()["done"] == len(marks_in(notes)) > 0

    # Neither it nor a delayed call runs twice, though a dead worker would be noticed sooner.
    others.append(here(jobs.note, delay=2.5).submit(notes))
    start_worker("--concurrency", 2)
    app.gather(others, PATIENCE_SECONDS)
    assert (len(marks_in(notes)), marks_in(marks)) == (201, [child])
    assert {call.track().attempts for call in others} == {1}

    first.process.kill()
    wait_until(lambda: not is_running(child))
    wait_until(lambda: len(marks_in(marks)) == 2)
    # That was its last attempt, so the worker, which has room, must not run it a third time.
    assert app.client.revoke(stuck.id)
    failure(stuck)
    assert len(marks_in(marks)) == 2


def test_sigterm_lets_running_tasks_finish_and_a_second_one_kills_them(
    app, here, start_worker, tmp_path
):
    marks = tmp_path / "marks"
    finishing, killed = here(jobs.gated).map([marks] * 2, [tmp_path / "gate", tmp_path / "shut"])
    waiting = here(add).submit(1)
    worker = start_worker("--concurrency", 2)
    wait_until(lambda: len(marks_in(marks)) == 2)
    for pid in (worker.process.pid, marks_in(marks)[0]):  # As systemd does it.
        os.kill(pid, signal.SIGTERM)
    worker.wait_for("stopping")
    (tmp_path / "gate").touch()
    assert finishing.result(PATIENCE_SECONDS) == 1
    worker.process.send_signal(signal.SIGINT)
    assert worker.wait() == 0
    assert [(it.track().state, it.track().attempts) for it in (killed, waiting)] == [
        ("ready", 0)
    ] * 2
    assert not is_running(marks_in(marks)[0])


def test_running_tasks_finish_when_the_terminal_closes(
    app, here, queue_name, shared_cluster, tmp_path
):
    call = here(jobs.gated).submit(tmp_path / "marks", tmp_path / "gate")
    flags = "--processes", "1", "--queue", queue_name, "--master", shared_cluster.address
    ours, theirs = pty.openpty()
    # The tests themselves may be running under nohup.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    worker = subprocess.Popen([*BLIZZARD, "worker", JOBS, *flags], env=ENVIRONMENT, stderr=theirs)
    try:
        signal.signal(signal.SIGHUP, inherited)
        os.close(theirs)
        wait_until((tmp_path / "marks").exists)
        os.close(ours)
        worker.send_signal(signal.SIGHUP)
        (tmp_path / "gate").touch()
        assert (worker.wait(PATIENCE_SECONDS), call.result(0)) == (0, 1)
    finally:
        worker.kill()
        worker.wait()


def run_on_a_terminal(*flags):
    """What a worker shows until it is idle."""
    ours, theirs = pty.openpty()
    command = [*BLIZZARD, "worker", JOBS, "--processes", "1", "--until-idle", *flags]
    with subprocess.Popen(command, env=ENVIRONMENT | {"TERM": "xterm"}, stderr=theirs) as worker:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    assert worker.returncode == 0
    return shown


def test_priority_tenants_and_queues_decide_the_order_and_a_bar_counts_them_all(
    app, here, tmp_path, queue_name, shared_cluster
):
    notes, other = tmp_path / "notes", f"{queue_name}-other"
    here(jobs.note, tenant="big").map([notes] * 200, ["flood"] * 200)
    here(jobs.note, tenant="small").submit(notes, "small")
    here(jobs.note, priority=5).submit(notes, "urgent")
    jobs.note.options(queue=other).submit(notes, "other")
    here(jobs.note, delay=0.3).submit(notes, "delayed")
    here(jobs.refuse, priority=-1).submit("no")
    shown = run_on_a_terminal(
        "--queue", queue_name, "--queue", other, "--master", shared_cluster.address
    )
    assert b"205/205" in shown and b"1 failed" in shown and b"Refusal: no" in shown
    order = notes.read_text().split()
    assert order[:4] == ["urgent", "other", "flood", "small"]
    assert (len(order), order.count("delayed")) == (204, 1)


APP = """
from pathlib import Path
from blizzard.tasks import App, current

app = App()
app.queue({queue!r}, rate=(3, 3600))

@app.task(queue={queue!r}, every=0.1)
def {name}() -> None:
    with open("runs", "a") as runs:
        print(current().headers["due"], file=runs)
"""


def test_two_workers_share_one_schedule_and_one_rate_and_follow_the_code(
    app, start_worker, tmp_path, queue_name
):
    def schedules():
        return [each["name"] for each in app.client.schedules() if each["queue"] == queue_name]

    module = f"shop_{queue_name[-8:]}"
    (tmp_path / f"{module}.py").write_text(APP.format(queue=queue_name, name="tick"))
    queue = app.client.create_queue(queue_name)
    app.client.schedule(f"by hand {queue_name}", queue, b"", every=86400)
    workers = [start_worker(app=module) for _ in range(2)]
    for worker in workers:
        worker.wait_for("ready")
    wait_until(lambda: (it := queue.stats())["held_back_by"] == "rate" and not it["leased"])
    runs = (tmp_path / "runs").read_text().split()
    assert len(runs) == len(set(runs)) == 3

    (tmp_path / f"{module}.py").write_text(APP.format(queue=queue_name, name="renamed"))
    start_worker(app=module).wait_for("ready")
    assert schedules() == [f"by hand {queue_name}", f"task:{module}.renamed"]
    for name in schedules():
        app.client.unschedule(name)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("shop.py", "'shop.py' is not a module's name"),
        ("no_such.module:app", "there is no module 'no_such.module'"),
        ("tests.tasks.jobs:add", "try tests.tasks.jobs:app"),
    ],
)
def test_an_app_that_cannot_be_found(target, words, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(InvalidArgument, match=re.escape(words)):
        load(target, None, None)


def test_a_worker_whose_processes_cannot_start_says_so_and_ends(start_worker, tmp_path):
    (tmp_path / "once.py").write_text(
        "import os\nfrom tests.tasks.jobs import app\nos.mkdir('only the first import works')"
    )
    assert start_worker(app="once").wait() == 1
    last_line = (tmp_path / "log-0").read_text().splitlines()[-1]
    assert last_line == "blizzard: a worker's process ended with exit status 1 before it was ready"
