"""`blizzard work`, mostly as a real process that runs real commands."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from structlog.testing import capture_logs

from blizzard import Client, MessageFailed
from blizzard.cli.command_run import CommandRun
from blizzard.cli.command_worker import Worker
from blizzard.hangup import stop_on_hangup
from tests.harness.forking import Forked, run_forked
from tests.harness.processes import (
    BLIZZARD,
    ENVIRONMENT,
    PATIENCE_SECONDS,
    is_running,
    local_cluster,
    wait_until,
)

# Says that it has started, then runs until the test lets it end.
GATED = 'echo $$ > "started-$(cat)"; until [ -e go ]; do sleep 0.02; done'


@pytest.fixture
def start_worker(shared_cluster, queue, tmp_path):
    """Starts `blizzard work` on a line of shell, in `tmp_path`, with its log in the file `log`."""
    workers = []

    def start(script, *options):
        command = ["work", queue.name, *options, "--", "sh", "-c", script]
        environment = {**ENVIRONMENT, "BLIZZARD_MASTER": shared_cluster.address}
        with (tmp_path / "log").open("wb") as log:
            workers.append(Forked(*command, cwd=tmp_path, env=environment, stderr=log))
        return workers[-1]

    yield start
    (tmp_path / "go").touch()
    for worker in workers:
        worker.terminate()
        worker.wait(PATIENCE_SECONDS)


def text_of(path):
    return wait_until(lambda: path.exists() and path.read_text())


def wait_for_log(directory, text):
    wait_until(lambda: text in (directory / "log").read_text())


def run(script, body=b"", timeout=PATIENCE_SECONDS):
    return CommandRun(["sh", "-c", script], os.environb).finish(body, timeout, abort=lambda: False)


def test_the_output_can_be_the_result(start_worker, shared_client, queue):
    queue.configure(max_attempts=1)
    good, huge = queue.enqueue_many([r"printf 'a\n\377'", "head -c 16777217 /dev/zero"])
    start_worker("sh", "--result")
    assert shared_client.result(good, wait=PATIENCE_SECONDS) == b"a\n\xff"
    with pytest.raises(MessageFailed, match="over 16 MiB"):
        shared_client.result(huge, wait=PATIENCE_SECONDS)


def test_the_command_gets_the_message_and_its_status_settles_it(
    start_worker, shared_client, queue, tmp_path
):
    queue.configure(max_attempts=2, backoff=(0, 0))
    body, key = b"$(touch injected)\0\xff" * 20_000, "`touch injected` é"
    good = queue.enqueue(body, key=key, priority=-7, tenant="acme")
    bad = queue.enqueue(b"", key="a\0b", tenant="c\0d")
    start_worker(
        'cat > "$BLIZZARD_ID"; echo "$BLIZZARD_ATTEMPTS" >> "$BLIZZARD_ID.attempts"; '
        'printf %s "$BLIZZARD_KEY" > "$BLIZZARD_ID.key"; '
        'printf %s "$BLIZZARD_PRIORITY $BLIZZARD_TENANT" > "$BLIZZARD_ID.rank"; '
        '[ -s "$BLIZZARD_ID" ] || { echo it is empty >&2; exit 3; }'
    )
    assert queue.join(PATIENCE_SECONDS)
    assert (tmp_path / good).read_bytes() == body
    assert (tmp_path / f"{good}.key").read_bytes() == key.encode()
    assert text_of(tmp_path / f"{good}.rank") == "-7 acme"
    assert not (tmp_path / "injected").exists()
    assert shared_client.track(good).state == "done"
    assert text_of(tmp_path / f"{bad}.attempts") == "1\n2\n"
    failed = shared_client.track(bad)
    assert (failed.state, failed.error) == ("dead", "exit status 3: it is empty")
    assert "it is empty" in (tmp_path / "log").read_text().splitlines()


def test_a_failure_keeps_the_end_of_a_long_standard_error():
    failure = run("seq 50000 >&2; kill -9 $$", body=b"never read" * 100_000)
    assert failure.startswith("killed by signal 9: ") and failure.endswith("49999\n50000")
    assert len(failure) <= 1000


def test_a_child_left_behind_does_not_hold_the_slot(tmp_path):
    assert run(f"sleep 600 & echo $! > '{tmp_path}/pid'") is None
    child = int(text_of(tmp_path / "pid"))
    assert is_running(child)
    os.kill(child, signal.SIGKILL)


def test_a_timeout_nacks(start_worker, shared_client, queue):
    queue.configure(max_attempts=1)
    id = queue.enqueue(b"")
    start_worker("sleep 600", "--timeout", "100ms")
    assert queue.join(PATIENCE_SECONDS)
    assert shared_client.track(id).error == "timed out after 0.1 s"


def test_a_timeout_kills_the_whole_process_group(tmp_path):
    started = CommandRun(["sh", "-c", f"sleep 600 & echo $! > '{tmp_path}/pid'; wait"], os.environb)
    child = int(text_of(tmp_path / "pid"))
    assert started.finish(b"", 0.01, abort=lambda: False).startswith("timed out")
    wait_until(lambda: not is_running(child))


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_only_free_slots_lease_and_a_signal_lets_them_finish(
    start_worker, queue, tmp_path, stop_signal
):
    queue.enqueue_many(list("abcde"))
    worker = start_worker(GATED, "--concurrency", "2")
    for body in "ab":
        text_of(tmp_path / f"started-{body}")
    assert queue.stats().items() >= {"leased": 2, "ready": 3, "waiting_consumers": 0}.items()
    os.killpg(worker.pid, stop_signal)  # To the group, as a terminal sends Ctrl-C.
    wait_for_log(tmp_path, "stopping")
    assert queue.stats()["leased"] == 2
    (tmp_path / "go").touch()
    assert worker.wait(PATIENCE_SECONDS) == 0
    assert queue.stats()["done"] == 2
    rest = [(message.body, message.attempts) for message in queue.dequeue_many(5)]
    assert rest == [(b"c", 1), (b"d", 1), (b"e", 1)]


def test_a_second_signal_kills_the_command_at_no_cost(start_worker, queue, tmp_path):
    queue.enqueue("a")
    worker = start_worker(GATED, "--concurrency", "2")
    command = int(text_of(tmp_path / "started-a"))
    wait_until(lambda: queue.stats()["waiting_consumers"] == 1)
    worker.terminate()
    wait_until(lambda: queue.stats()["waiting_consumers"] == 0)
    worker.terminate()
    assert worker.wait(PATIENCE_SECONDS) == 0
    assert not is_running(command)
    assert queue.dequeue().attempts == 1


def test_a_closed_terminal_lets_the_command_finish_and_be_settled(
    shared_cluster, shared_client, queue, tmp_path
):
    id = queue.enqueue("a")
    flags = "--master", shared_cluster.address, "--concurrency", "2"
    command = [*BLIZZARD, "work", queue.name, *flags, "--", "sh", "-c", f"{GATED}; exit 3"]
    terminal, line = os.openpty()
    # The tests themselves may be running under nohup.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, stderr=line) as worker:
        try:
            signal.signal(signal.SIGHUP, inherited)
            os.close(line)
            text_of(tmp_path / "started-a")
            wait_until(lambda: queue.stats()["waiting_consumers"] == 1)
            os.close(terminal)
            worker.send_signal(signal.SIGHUP)
            wait_until(lambda: queue.stats()["waiting_consumers"] == 0)
            worker.send_signal(signal.SIGHUP)
            (tmp_path / "go").touch()
            assert worker.wait(PATIENCE_SECONDS) == 0
        finally:
            (tmp_path / "go").touch()
            worker.kill()
    assert shared_client.track(id).error == "exit status 3"


def test_an_ignored_hangup_stays_ignored():
    inherited = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        stop_on_hangup(pytest.fail)
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, inherited)


def test_a_lost_lease_is_logged_and_work_goes_on(start_worker, shared_client, queue, tmp_path):
    id = queue.enqueue("a")
    start_worker(GATED)
    text_of(tmp_path / "started-a")
    assert shared_client.revoke(id)
    (tmp_path / "go").touch()
    assert queue.join(PATIENCE_SECONDS)
    [line] = (tmp_path / "log").read_text().splitlines()
    assert "lease lost" in line and id in line
    assert shared_client.track(id).attempts == 2


@pytest.mark.parametrize("content", [None, "no first line"], ids=["missing", "not a program"])
def test_a_command_that_cannot_run_costs_no_attempt(shared_cluster, queue, tmp_path, content):
    program = tmp_path / "program"
    if content is not None:
        program.write_text(content)
        program.chmod(0o755)
    queue.enqueue("a")
    result = run_forked("work", queue.name, "--master", shared_cluster.address, "--", program)
    assert result.returncode == 1
    assert result.stderr.decode().splitlines()[-1].startswith(f"blizzard: cannot run '{program}'")
    assert queue.dequeue().attempts == 1


def test_a_missing_queue_is_an_error(shared_cluster, queue_name):
    result = run_forked("work", queue_name, "--master", shared_cluster.address, "--", "true")
    assert result.returncode == 1
    [line] = result.stderr.decode().splitlines()
    assert line.startswith("blizzard: ") and queue_name in line


def test_it_outlasts_a_master_that_is_away_for_longer_than_a_call_waits(tmp_path, monkeypatch):
    # In this process, so that the client can give up sooner than its default half minute.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("blizzard.actors.client.api.consuming.pacing._POLL_SECONDS", 0.1)
    with (
        local_cluster(tmp_path / "cluster", nodes=1) as cluster,
        Client(cluster.address) as client,
        Client(cluster.address, timeout=0.5) as impatient,
        capture_logs() as logs,
        ThreadPoolExecutor(1) as pool,
    ):
        queue = client.create_queue("jobs", tolerate=0)
        id = queue.enqueue("a")
        worker = Worker(impatient.queue("jobs"), ["sh", "-c", GATED], timeout=None)
        working = pool.submit(worker.run, 2)
        try:
            text_of(tmp_path / "started-a")
            cluster._processes.kill("master")
            (tmp_path / "go").touch()
            # One slot has given up on an ack, and the other on a dequeue.
            wait_until(lambda: {entry.get("id") for entry in list(logs)} == {id, None})
            cluster._processes.start("master")
            queue.enqueue("b")
            assert queue.join(PATIENCE_SECONDS)
            assert queue.stats()["done"] == 2
        finally:
            worker.interrupt()
            worker.interrupt()
        working.result()


def test_the_command_gets_the_headers(start_worker, queue, tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "BLIZZARD_HEADER_INHERITED", "from another message")
    headers = {
        "content-type": "$(touch injected) é",
        "Content_Type": "the same variable",
        "huge": "x" * 200_000,
        "a=b é": b"\0\xff",
    }
    queue.enqueue(b"", headers=headers)
    start_worker("env | grep -a ^BLIZZARD_HEADER_ > variables")
    assert queue.join(PATIENCE_SECONDS)
    assert sorted((tmp_path / "variables").read_bytes().splitlines()) == [
        b"BLIZZARD_HEADER_A_B__=\\0\xff",
        "BLIZZARD_HEADER_CONTENT_TYPE=$(touch injected) é".encode(),
    ]
    assert (tmp_path / "log").read_text().count("header left out") == 2
